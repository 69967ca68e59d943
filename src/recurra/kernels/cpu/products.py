"""Rows times a matrix, as tiles of sums that stay in registers.

A packed matrix is a run of panels. A panel is [words of depth, panel width] and contiguous, so a
tile reads it front to back; it stays in the cache while all rows pass by. An int8 panel has two
more lines: first each column's initial sum, and last its scale.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from recurra.kernels.buffers import ceiling, round_up
from recurra.kernels.cpu.dots import TILE_ROWS, dot_for
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.rounding import rounded_stride
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import LINE, Int, Pointer, Vector

WIDEST_PANEL = 64
SLICE = 64
"""The words of a panel's depth that are packed at a time. They fit the first-level cache."""

# The bits of a product's `mode`.
LAST_FIRST = 1  # start with the panels that the last call left in the cache
IN_PLACE = 2  # `weights` lists the addresses of the matrices, which are not packed


def panel_width(target: Target, columns: int) -> int:
    """How many of a matrix's `columns` one tile covers. Five vectors go as 3 + 3, not 4 + 4."""
    vectors, most = ceiling(columns, target.lanes), target.registers // 8
    if vectors <= most or most < 4:
        return target.lanes * min(vectors, most)
    # Three vectors are a little slower than four, so they must save some padding.
    return target.lanes * (3 if 1.03 * round_up(vectors, 3) < round_up(vectors, 4) else 4)


class Panels(NamedTuple):
    """How a matrix is packed: `number` panels of `size` floats."""

    words: int
    width: int
    number: int
    size: int

    @classmethod
    def of(cls, target: Target, depth: int, columns: int) -> "Panels":
        words, width = ceiling(depth, target.per_word), panel_width(target, columns)
        lines = words + 2 * (target.dtype == "int8")
        return cls(words, width, ceiling(columns, width), lines * width)


def tile(
    code: Code,
    sums: Sequence[Sequence[Vector]],
    depth: Int | int,
    left: Callable[[Int, int], Vector],
    right: Callable[[Int, int], Vector],
    ahead: Callable[[Int], None] = lambda _: None,
) -> list[list[Vector]]:
    """`sums[r][c]` plus the dots of the words `left(k, r)` and `right(k, c)` for `k < depth`.

    `left` gives one lane. `ahead` may prefetch. Each sum is taken in the order of `k`, so a result
    does not depend on the shape of its tile, nor therefore on the rest of the batch.
    """
    add = dot_for(code.target).add
    totals = [[code.variable(total) for total in row] for row in sums]
    rows, columns = range(len(sums)), range(len(sums[0]))
    # The shorter side waits in registers while the longer one streams past it.
    pairs = [(r, c) for r in rows for c in columns]
    pairs.sort(key=lambda pair: pair[len(rows) < len(columns)])
    with code.loop(0, depth) as k:
        ahead(k)
        lefts: dict[int, Vector] = {}
        rights: dict[int, Vector] = {}
        for r, c in pairs:
            if c not in rights:
                rights[c] = right(k, c)
            if r not in lefts:
                lefts[r] = left(k, r).spread(sums[r][0].lanes)
            totals[r][c].set(add(totals[r][c].get(), lefts[r], rights[c]))
    return [[total.get() for total in row] for row in totals]


class Shape(NamedTuple):
    depth: int
    columns: int
    operand_stride: int  # before any rounding
    target_stride: int


def product_function(
    module: Module, shape: Shape, pack_slice: Code | None = None, tallest: int = TILE_ROWS
) -> Code:
    """`product(target, operand, weights, rows, mode, spare, part, parts)`.

    It writes one of `parts` shares of the panels, each whole, and so past `shape.columns`. Unless
    the type is float32, `operand` is what `rounding_function` left. With `pack_slice` it can work
    `IN_PLACE`, through a slice at `spare`, to the same result. A low `tallest` compiles sooner.
    """
    parameters = Pointer, Pointer, Pointer, Int, Int, Pointer, Int, Int
    with module.function("product", *parameters) as code:
        _Product(code, shape, pack_slice).emit(min(tallest, dot_for(module.target).rows))
    return code


class _Product:
    def __init__(self, code: Code, shape: Shape, pack_slice: Code | None) -> None:
        self.code, self.shape, self.pack_slice = code, shape, pack_slice
        self.target, self.operand, self.weights, self.rows, mode, self.spare, part, parts = (
            code.arguments
        )
        self.panels = Panels.of(code.target, shape.depth, shape.columns)
        self.stride = rounded_stride(code.target, shape.depth) or shape.operand_stride
        self.first, self.stop = (self.panels.number * n // parts for n in (part, part + 1))
        self.last_first, self.in_place = (mode & LAST_FIRST) > 0, (mode & IN_PLACE) > 0

    def emit(self, tallest: int) -> None:
        code, rows, panels = self.code, self.rows, self.panels
        heights, count = range(1, tallest + 1), self.stop - self.first
        zero, whole_depth = code.integer(0), code.integer(panels.words)

        # Few rows would leave the FMA units waiting, so their tiles span several panels.
        busy = dot_for(code.target).sums * code.target.lanes
        spans = {h: min(ceiling(busy, h * panels.width), panels.number) for h in heights}
        spans = {height: span for height, span in spans.items() if span > 1}
        done = code.variable(zero)
        for height in code.cases(self.in_place.select(0, rows), list(spans)):
            done.set(count - count % spans[height])
            with code.loop(0, done.get(), spans[height]) as index:
                panel = self.panel(index, spans[height])
                right = self.weights + panel * panels.size
                self.multiply(zero, height, panel, spans[height], right, zero, whole_depth)

        # Tiles of even height (7 rows as 4 + 3, not 6 + 1), for the same reason.
        tiles = (rows + (tallest - 1)) // tallest
        least, taller = rows // tiles, rows % tiles
        step = self.in_place.select(SLICE, whole_depth)
        slices = self.in_place.select(code.integer(ceiling(panels.words, SLICE)), 1)
        with code.loop(done.get(), count) as index, code.loop(0, slices) as n:
            panel, start = self.panel(index, 1), n * step
            right = self.weights + (panel * panels.size + start * panels.width)
            if self.pack_slice:
                with code.when(self.in_place):
                    code.call(self.pack_slice, self.spare, self.weights, panel, start)
                right = self.in_place.select(self.spare, right)
            depth = (whole_depth - start).at_most(step)
            following = self.last_first.select(code.integer(-panels.size), panels.size)
            with code.loop(0, tiles) as number:
                row = number * least + number.at_most(taller)
                # The first tiles each fetch a share of the next panel.
                fetches = (number * LINE < panels.width) & ~self.in_place
                ahead = right + fetches.select(following + number * depth * LINE, 0)
                for height in code.cases((number < taller).select(least + 1, least), heights):
                    self.multiply(row, height, panel, 1, right, start, depth, ahead)

    def panel(self, index: Int, span: int) -> Int:
        panel: Int = self.last_first.select(self.stop - span - index, self.first + index)
        return panel

    def multiply(
        self,
        row: Int,
        height: int,
        panel: Int,
        span: int,
        right: Pointer,
        start: Int,
        depth: Int,
        ahead: Pointer | None = None,
    ) -> None:
        """A tile of `height` rows and `span` panels, over `depth` words from `start`."""
        code, panels, lanes = self.code, self.panels, self.code.target.lanes
        is_int8 = code.target.dtype == "int8"
        left: Pointer = self.operand + (row * self.stride + start)
        corner: Pointer = self.target + (row * self.shape.target_stride + panel * panels.width)
        columns = range(0, span * panels.width, lanes)

        def line(k: Int | int, c: int) -> Vector:
            which, column = divmod(columns[c], panels.width)
            return (right + k * panels.width + (which * panels.size + column)).load(lanes)

        def place(r: int, c: int) -> Pointer:
            return corner + (r * self.shape.target_stride + columns[c])

        def prefetch(k: Int) -> None:
            if ahead is not None:
                (ahead + k * LINE).prefetch()

        initial = [line(0, c) if is_int8 else code.vector(0, lanes) for c in range(len(columns))]
        sums = [[code.variable(total) for total in initial] for _ in range(height)]
        if self.pack_slice and span == 1:
            with code.when(start > 0):
                for r, totals in enumerate(sums):
                    for c, total in enumerate(totals):
                        total.set(place(r, c).load(lanes))
        results = tile(
            code,
            [[total.get() for total in totals] for totals in sums],
            depth,
            lambda k, r: (left + k + r * self.stride).load(1),
            lambda k, c: line(k + int(is_int8), c),
            prefetch,
        )
        scales = [line(panels.words + 1, c) for c in range(len(columns) * is_int8)]
        for r, row_results in enumerate(results):
            if is_int8:
                own = (left + ((r + 1) * self.stride - 1)).broadcast(lanes)
                pairs = zip(row_results, scales, strict=True)
                row_results = [total.bits().to_float() * scale * own for total, scale in pairs]
            for c, result in enumerate(row_results):
                place(r, c).store(result)

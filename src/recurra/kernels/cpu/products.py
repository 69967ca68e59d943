"""Rows times a packed matrix, as tiles of sums that stay in registers.

A packed matrix is a run of panels. A panel is [depth, panel width] and contiguous, so a tile
reads it front to back; it stays in the cache while all rows pass by.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from recurra.kernels.buffers import ceiling
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import Int, Pointer, Vector

# Six rows of two vectors fill AVX2's 16 registers (12 sums and 3 operands); of four, the 32 others.
TILE_ROWS = 6
# Two FMA units of latency four need this many independent sums to be busy.
BUSY_SUMS = 8
LINE = 16  # floats in a cache line


def panel_width(target: Target, columns: int) -> int:
    """How many of a matrix's `columns` one tile covers. Five vectors go as 3 + 3, not 4 + 4."""
    vectors = ceiling(columns, target.lanes)
    return target.lanes * ceiling(vectors, ceiling(vectors, target.registers // 8))


def tile(
    code: Code,
    sums: Sequence[Sequence[Vector]],
    depth: Int | int,
    left: Callable[[Int, int], Vector],
    right: Callable[[Int, int], Vector],
    ahead: Callable[[Int], None] = lambda _: None,
) -> list[list[Vector]]:
    """`sums[r][c]` plus the sum over `k < depth` of `left(k, r) * right(k, c)`.

    `left` gives one lane. `ahead` may prefetch. Each sum is taken in the order of `k`, so a result
    does not depend on the shape of its tile, nor therefore on the rest of the batch.
    """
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
            lanes = rights[c].lanes
            factor = lefts[r] if lefts[r].lanes == lanes else lefts[r].spread(lanes)
            totals[r][c].set(factor.fma(rights[c], totals[r][c].get()))
    return [[total.get() for total in row] for row in totals]


class Shape(NamedTuple):
    depth: int
    columns: int
    operand_stride: int
    target_stride: int


def product_function(module: Module, shape: Shape, tallest: int = TILE_ROWS) -> Code:
    """`product(target, operand, packed, rows)`. It writes whole panels, past `shape.columns`.

    There is code for tiles of each height up to `tallest`, so a low one compiles sooner.
    """
    lanes = module.target.lanes
    width = panel_width(module.target, shape.columns)
    vectors, panels = width // lanes, ceiling(shape.columns, width)
    heights = range(1, tallest + 1)

    with module.function("product", Pointer, Pointer, Pointer, Int) as code:
        target, operand, packed, rows = code.arguments

        def multiply(row: Int, height: int, panel: Int, span: int) -> None:
            """A tile of `height` rows and `span` panels."""
            left: Pointer = operand + row * shape.operand_stride
            right: Pointer = packed + panel * shape.depth * width

            def weights(k: Int, column: int) -> Vector:
                offset = column // vectors * shape.depth * width + column % vectors * lanes
                return (right + k * width + offset).load(lanes)

            def next_panel(k: Int) -> None:
                for line in range(0, width if span == 1 else 0, LINE):
                    (right + k * width + (shape.depth * width + line)).prefetch()

            sums = tile(
                code,
                [[code.vector(0, lanes)] * (vectors * span)] * height,
                shape.depth,
                lambda k, r: (left + k + r * shape.operand_stride).load(1),
                weights,
                next_panel,
            )
            corner = target + (row * shape.target_stride + panel * width)
            for r, totals in enumerate(sums):
                for c, total in enumerate(totals):
                    (corner + (r * shape.target_stride + c * lanes)).store(total)

        # Few rows would leave the FMA units waiting, so their tiles span several panels.
        spans = {height: ceiling(BUSY_SUMS, height * vectors) for height in heights}
        spans = {height: span for height, span in spans.items() if 1 < span <= panels}
        done = code.variable(code.integer(0))
        for height in code.cases(rows, list(spans)):
            whole = panels - panels % spans[height]
            with code.loop(0, whole, spans[height]) as panel:
                multiply(code.integer(0), height, panel, spans[height])
            done.set(code.integer(whole))

        # Tiles of even height (7 rows as 4 + 3, not 6 + 1), for the same reason.
        tiles = (rows + (tallest - 1)) // tallest
        least, taller = rows // tiles, rows % tiles
        with code.loop(done.get(), panels) as panel, code.loop(0, tiles) as index:
            row = index * least + index.at_most(taller)
            for height in code.cases((index < taller).select(least + 1, least), heights):
                multiply(row, height, panel, 1)
    return code

"""The weights' gradients: sums over all tokens, taken after the backward pass.

Threads share the rows of each gradient rather than the tokens, so nothing is added up afterwards.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from recurra.kernels.buffers import WeightGradient, ceiling
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu.dots import TILE_ROWS
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import Memory
from recurra.kernels.cpu.products import WIDEST_PANEL, panel_width, tile
from recurra.kernels.cpu.rounding import across
from recurra.kernels.cpu.sweeps import token_buffers
from recurra.kernels.cpu.table import Parameters
from recurra.kernels.cpu.values import LINE, Condition, Int, Pointer, Vector
from recurra.kernels.plan import Plan

# A panel of this many words fits the first-level cache, and a slab of this many rows the second.
_DEPTH = 128
_ROWS = 32 * TILE_ROWS
_PIECE = 8  # one load and one store move a tile's rows; the next piece overwrites the surplus
_TILE = _DEPTH + 8  # floats for each of a tile's rows in the slab, with room for the last surplus
_SLAB = _TILE * _ROWS
SCRATCH_FLOATS = _SLAB + _DEPTH * WIDEST_PANEL


class _Rows(NamedTuple):
    """A row for each token."""

    start: Pointer
    stride: int


class _Shape(NamedTuple):
    columns: int
    left_stride: int
    right_stride: int


def emit_gradients(module: Module, plan: Plan, memory: Memory) -> None:
    """`gradients(table)`, which any number of threads may run together."""
    # Weights with the same gradient, such as PyTorch's paired biases, share the work.
    twins: dict[WeightGradient, list[str]] = defaultdict(list)
    for gradient in plan.gradients:
        twins[replace(gradient, weight="")].append(gradient.weight)
    # Large pieces first, so that the threads finish together.
    ordered = sorted(twins, key=lambda gradient: -len(gradient.shape))
    slabs = [
        g.heads * ceiling(g.shape[0] // g.heads, _ROWS) if len(g.shape) == 2 else 1 for g in ordered
    ]

    with module.function("gradients", Pointer) as code:
        (table,) = code.arguments
        parameters = Parameters(table, len(memory.callers(plan.sweep(True))), memory.shapes)
        scratch = table.pointer(field.SCRATCH) + table.take_ticket(field.WORKER) * SCRATCH_FLOATS
        directions, tokens = table.integer(field.DIRECTIONS), table.integer(field.TOKENS)
        items = directions * sum(slabs)
        with code.flushing_denormals(), code.tickets(table, field.WORK, items) as item:
            direction, slab = item % directions, item // directions
            blocks = table.pointer(field.TAPE), table.pointer(field.GRADIENTS)
            bases = token_buffers(memory, *blocks, direction, tokens)
            for gradient, count in zip(ordered, slabs, strict=True):
                with code.when((slab > -1) & (slab < count)):
                    height, columns = (*gradient.shape, 1)[:2]
                    height, own = height // gradient.heads, count // gradient.heads  # of a head
                    each, head = ceiling(height, own * TILE_ROWS) * TILE_ROWS, slab // own
                    first = (slab % own * each).at_most(height)
                    rows = (height - first).at_most(each)
                    first += head * height
                    target, *copies = (
                        parameters.gradient(name, direction) + first * columns
                        for name in twins[gradient]
                    )
                    # The first product stores its sums, which spares the gradient two passes.
                    has_product = len(gradient.shape) == 2 and len(gradient.terms) > 0
                    with code.when(tokens * int(has_product) < 1):
                        target.clear(rows * columns)
                    for number, term in enumerate(gradient.terms):
                        left, *right = (bases[view.buffer] + view.start for view in term)
                        strides = [memory.stride(view.buffer) for view in term]
                        if right:
                            function = module.once(_product_function, _Shape(columns, *strides))
                            arrays = target, left + first, right[0] + head * columns, scratch
                            code.call(function, *arrays, rows, tokens, number)
                        else:
                            function = module.once(_sum_function, height, *strides)
                            code.call(function, target, left, tokens)
                    for copy in copies:
                        copy.copy_from(target, rows * columns)
                slab -= count


def _sum_function(module: Module, width: int, stride: int) -> Code:
    """`add_rows(target, source, tokens)`."""
    run = 32  # summed apart from the total, which keeps the rounding error small
    with module.function("add_rows", Pointer, Pointer, Int) as code:
        target, source, tokens = code.arguments
        with code.loop(0, tokens, run) as first:
            for column, lanes in code.chunks(width, 4 * code.target.lanes):
                total = code.variable(code.vector(0, lanes))
                with code.loop(first, (first + run).at_most(tokens)) as token:
                    total.set(total.get() + (source + token * stride + column).load(lanes))
                (target + column).store((target + column).load(lanes) + total.get())
    return code


def _product_function(module: Module, shape: _Shape) -> Code:
    """`add_product(target, left, right, scratch, rows, tokens, earlier)` adds `left.T @ right`.

    Without `earlier` terms, it replaces what is in `target`.
    """
    with module.function("add_product", *[Pointer] * 4, Int, Int, Int) as code:
        _Product(code, shape).emit()
    return code


class _Product:
    def __init__(self, code: Code, shape: _Shape) -> None:
        self.code, self.shape = code, shape
        self.target, left, right, self.slab, self.rows, self.tokens, self.earlier = code.arguments
        self.left, self.right = _Rows(left, shape.left_stride), _Rows(right, shape.right_stride)
        self.panel, self.width = self.slab + _SLAB, panel_width(code.target, shape.columns)

    def emit(self) -> None:
        code, lanes, per_word = self.code, self.code.target.lanes, self.code.target.per_word
        with code.loop(0, self.tokens, _DEPTH * per_word) as first:
            depth = ((self.tokens - first + per_word - 1) // per_word).at_most(_DEPTH)
            # The slab is [tiles, depth, tile rows]. A short last tile reads on into the next
            # columns, or the spare line of `allocate`, and its extra sums are dropped.
            with code.loop(0, depth) as k, code.loop(0, self.rows, TILE_ROWS) as row:
                piece = self.words(self.left, first + k * per_word, row, _PIECE, _PIECE)
                (self.slab + row * _TILE + k * TILE_ROWS).store(piece)
            tiles = code.variable(code.integer(0))
            for column, columns in code.chunks(self.shape.columns, self.width):
                vectors = [min(lanes, columns - start) for start in range(0, columns, lanes)]
                with code.loop(0, depth) as k:
                    for c, count in enumerate(vectors):
                        token, start = first + k * per_word, column + c * lanes
                        line = self.words(self.right, token, start, count, lanes)
                        (self.panel + k * self.width + c * lanes).store(line)
                with code.loop(0, self.rows, TILE_ROWS) as row:
                    ahead = self.fetching(first + _DEPTH * per_word, tiles.get())
                    self.add_tile(row, column, vectors, depth, first + self.earlier > 0, ahead)
                    tiles.set(tiles.get() + 1)

    def words(self, rows: _Rows, token: Int, column: Int, count: int, lanes: int) -> Vector:
        """Of `count` columns at this token, and in bfloat16 at the next if there is one."""
        pieces = [(rows.start + token * rows.stride + column).load(count)]
        if self.code.target.per_word == 2:
            following = (token + 1).at_most(self.tokens - 1)
            piece = (rows.start + following * rows.stride + column).load(count)
            pieces.append((following > token).select(piece, 0))
        return across(self.code.target, pieces, lanes)

    def fetching(self, token: Int, number: Int) -> Callable[[Int], None]:
        """The first tiles each prefetch one cache line of every token in the next block."""
        code, per_word, column = self.code, self.code.target.per_word, number * LINE
        beyond = column - (self.rows + LINE)
        is_left, is_wanted = beyond < 0, (beyond < self.shape.columns) & (token < self.tokens)
        stride = is_left.select(code.integer(self.left.stride), self.right.stride)
        start = is_left.select(self.left.start + column, self.right.start + beyond) + token * stride
        start, stride = is_wanted.select(start, self.panel), is_wanted.select(stride, 0)

        def prefetch(k: Int) -> None:
            for n in range(per_word):
                (start + k * (stride * per_word) + stride * n).prefetch()

        return prefetch

    def add_tile(
        self,
        row: Int,
        column: Int,
        vectors: Sequence[int],
        depth: Int,
        adds: Condition,
        ahead: Callable[[Int], None],
    ) -> None:
        """Add or store one tile, but for any of its rows that are past the last."""
        code, stride, lanes = self.code, self.shape.columns, self.code.target.lanes
        corner, left = self.target + (row * stride + column), self.slab + row * _TILE
        for r in range(TILE_ROWS):
            for line in range(0, sum(vectors), LINE):
                (corner + (r * stride + line)).prefetch()
        sums = tile(
            code,
            [[code.vector(0, lanes)] * len(vectors)] * TILE_ROWS,
            depth,
            lambda k, r: (left + k * TILE_ROWS + r).load(1),
            lambda k, c: (self.panel + k * self.width + c * lanes).load(lanes),
            ahead,
        )
        # A branch, since reading a fresh page before writing it would fault twice.
        for adding in code.cases(adds.select(code.integer(1), 0), [0, 1]):
            for r, totals in enumerate(sums):
                with code.when(row + r < self.rows):
                    for c, (total, count) in enumerate(zip(totals, vectors, strict=True)):
                        place, own = corner + (r * stride + c * lanes), total.shuffle(range(count))
                        place.store(place.load(count) + own if adding else own)

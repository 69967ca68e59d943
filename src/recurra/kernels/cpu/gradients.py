"""The weights' gradients: sums over all tokens, taken after the backward pass.

Threads share the rows of each gradient rather than the tokens, so nothing is added up afterwards.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from recurra.kernels.buffers import WeightGradient, ceiling
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import Memory
from recurra.kernels.cpu.products import TILE_ROWS, panel_width, tile
from recurra.kernels.cpu.sweeps import token_buffers
from recurra.kernels.cpu.values import Int, Pointer

# The argument is a table of int64: these, then each direction's addresses of the gradients.
WORK, WORKER, SCRATCH, TAPE, GRADIENTS, DIRECTIONS, TOKENS, TARGETS = range(8)

# A panel of this many tokens fits the first-level cache, and a slab of this many rows the second.
_TOKENS = 192
_ROWS = 32 * TILE_ROWS
_WIDEST_PANEL = 64
_PIECE = 8  # one load and one store move a tile's rows; the next piece overwrites the surplus
_TILE = _TOKENS + 8  # floats for each of a tile's rows in the slab, with room for the last surplus
_SLAB = _TILE * _ROWS
SCRATCH_FLOATS = _SLAB + _TOKENS * _WIDEST_PANEL


class _Shape(NamedTuple):
    columns: int
    left_stride: int
    right_stride: int


def emit_gradients(module: Module, gradients: Sequence[WeightGradient], memory: Memory) -> None:
    """`gradients(table)`, which any number of threads may run together."""
    # Weights with the same gradient, such as PyTorch's paired biases, share the work.
    twins: dict[WeightGradient, list[int]] = defaultdict(list)
    for number, gradient in enumerate(gradients):
        twins[replace(gradient, weight="")].append(number)
    # Large pieces first, so that the threads finish together.
    ordered = sorted(twins, key=lambda gradient: -len(gradient.shape))
    slabs = [ceiling(g.shape[0], _ROWS) if len(g.shape) == 2 else 1 for g in ordered]
    add_product = cache(partial(_product_function, module))
    add_rows = cache(partial(_sum_function, module))

    with module.function("gradients", Pointer) as code:
        (table,) = code.arguments
        scratch = table.pointer(SCRATCH) + table.take_ticket(WORKER) * SCRATCH_FLOATS
        directions, tokens = table.integer(DIRECTIONS), table.integer(TOKENS)
        with code.flushing_denormals(), code.tickets(table, WORK, directions * sum(slabs)) as item:
            direction, slab = item % directions, item // directions
            blocks = table.pointer(TAPE), table.pointer(GRADIENTS)
            bases = token_buffers(memory, *blocks, direction, tokens)
            for gradient, count in zip(ordered, slabs, strict=True):
                with code.when((slab > -1) & (slab < count)):
                    height, columns = (*gradient.shape, 1)[:2]
                    each = ceiling(height, count * TILE_ROWS) * TILE_ROWS
                    first = (slab * each).at_most(height)
                    rows = (height - first).at_most(each)
                    target, *copies = (
                        table.pointer(direction * len(gradients) + TARGETS + n) + first * columns
                        for n in twins[gradient]
                    )
                    target.clear(rows * columns)
                    for term in gradient.terms:
                        left, *right = (bases[view.buffer] + view.start for view in term)
                        strides = [memory.stride(view.buffer) for view in term]
                        if right:
                            function = add_product(_Shape(columns, *strides))
                            code.call(function, target, left + first, *right, scratch, rows, tokens)
                        else:
                            code.call(add_rows(height, *strides), target, left, tokens)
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
    """`add_product(target, left, right, scratch, rows, tokens)` adds `left.T @ right`."""
    lanes, width = module.target.lanes, panel_width(module.target, shape.columns)
    with module.function("add_product", Pointer, Pointer, Pointer, Pointer, Int, Int) as code:
        target, left, right, slab, rows, tokens = code.arguments
        panel = slab + _SLAB
        with code.loop(0, tokens, _TOKENS) as first:
            depth = (tokens - first).at_most(_TOKENS)
            # The slab is [tiles, tokens, tile rows]. A short last tile reads on into the next
            # columns, or the spare line of `allocate`, and its extra sums are dropped.
            with code.loop(0, depth) as k, code.loop(0, rows, TILE_ROWS) as row:
                piece = (left + (first + k) * shape.left_stride + row).load(_PIECE)
                (slab + row * _TILE + k * TILE_ROWS).store(piece)

            for column, columns in code.chunks(shape.columns, width):
                vectors = [min(lanes, columns - start) for start in range(0, columns, lanes)]
                with code.loop(0, depth) as k:
                    source = right + (first + k) * shape.right_stride + column
                    (source + width).prefetch()
                    (panel + k * width).store(source.load(columns))
                with code.loop(0, rows, TILE_ROWS) as row:
                    _add_tile(
                        code,
                        target + (row * shape.columns + column),
                        shape.columns,
                        rows - row,
                        slab + row * _TILE,
                        panel,
                        width,
                        vectors,
                        depth,
                    )
    return code


def _add_tile(
    code: Code,
    target: Pointer,
    stride: int,
    rows: Int,
    left: Pointer,
    right: Pointer,
    width: int,
    vectors: Sequence[int],
    depth: Int,
) -> None:
    """Add one tile to `target`, or its first `rows` rows if there are no more."""
    lanes = code.target.lanes
    for r in range(TILE_ROWS):
        (target + r * stride).prefetch()
    sums = tile(
        code,
        [[code.vector(0, count) for count in vectors]] * TILE_ROWS,
        depth,
        lambda k, r: (left + k * TILE_ROWS + r).load(1),
        lambda k, c: (right + k * width + c * lanes).load(vectors[c]),
    )
    for r, totals in enumerate(sums):
        with code.when(rows > r):
            for c, total in enumerate(totals):
                place = target + (r * stride + c * lanes)
                place.store(place.load(total.lanes) + total)

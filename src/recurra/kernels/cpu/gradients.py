"""The weights' gradients: sums over all tokens, taken after the backward pass.

Threads share the rows of each gradient rather than the tokens, so nothing is added up afterwards.
"""

from collections import defaultdict
from collections.abc import Sequence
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
_ROWS = 64 * TILE_ROWS
_PIECE = 8  # one load and one store move a tile's rows; the next piece overwrites the surplus
_TILE = _DEPTH + 8  # floats for each of a tile's rows in the slab, with room for the last surplus
_SLAB = _TILE * _ROWS
SCRATCH_FLOATS = _SLAB + _DEPTH * WIDEST_PANEL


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
    slabs = [ceiling(g.shape[0], _ROWS) if len(g.shape) == 2 else 1 for g in ordered]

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
                    each = ceiling(height, count * TILE_ROWS) * TILE_ROWS
                    first = (slab * each).at_most(height)
                    rows = (height - first).at_most(each)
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
                            arrays = target, left + first, *right, scratch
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
    lanes, width = module.target.lanes, panel_width(module.target, shape.columns)
    per_word = module.target.per_word
    with module.function("add_product", *[Pointer] * 4, Int, Int, Int) as code:
        target, left, right, slab, rows, tokens, earlier = code.arguments
        panel = slab + _SLAB

        def words(source: Pointer, stride: int, token: Int, count: int, lanes: int) -> Vector:
            """Of `count` columns at this token, and in bfloat16 at the next if there is one."""
            pieces = [(source + token * stride).load(count)]
            if per_word == 2:
                following = (source + (token + 1).at_most(tokens - 1) * stride).load(count)
                pieces.append((token + 1 < tokens).select(following, 0))
            return across(module.target, pieces, lanes)

        with code.loop(0, tokens, _DEPTH * per_word) as first:
            depth = ((tokens - first + per_word - 1) // per_word).at_most(_DEPTH)
            # The slab is [tiles, depth, tile rows]. A short last tile reads on into the next
            # columns, or the spare line of `allocate`, and its extra sums are dropped.
            with code.loop(0, depth) as k, code.loop(0, rows, TILE_ROWS) as row:
                piece = words(left + row, shape.left_stride, first + k * per_word, _PIECE, _PIECE)
                (slab + row * _TILE + k * TILE_ROWS).store(piece)

            for column, columns in code.chunks(shape.columns, width):
                vectors = [min(lanes, columns - start) for start in range(0, columns, lanes)]
                with code.loop(0, depth) as k:
                    for c, count in enumerate(vectors):
                        source, token = right + column + c * lanes, first + k * per_word
                        line = words(source, shape.right_stride, token, count, lanes)
                        (panel + k * width + c * lanes).store(line)
                with code.loop(0, rows, TILE_ROWS) as row:
                    corner = target + (row * shape.columns + column)
                    factors, adds = (slab + row * _TILE, panel), first + earlier > 0
                    _add_tile(
                        code, corner, shape.columns, rows - row, vectors, factors, depth, adds
                    )
    return code


def _add_tile(
    code: Code,
    target: Pointer,
    stride: int,
    rows: Int,
    vectors: Sequence[int],
    factors: tuple[Pointer, Pointer],
    depth: Int,
    adds: Condition,
) -> None:
    """Add or store one tile, or its first `rows` rows if there are no more."""
    (left, right), lanes, width = factors, code.target.lanes, panel_width(code.target, stride)
    for r in range(TILE_ROWS):
        for line in range(0, sum(vectors), LINE):
            (target + (r * stride + line)).prefetch()
    sums = tile(
        code,
        [[code.vector(0, lanes)] * len(vectors)] * TILE_ROWS,
        depth,
        lambda k, r: (left + k * TILE_ROWS + r).load(1),
        lambda k, c: (right + k * width + c * lanes).load(lanes),
    )
    for r, totals in enumerate(sums):
        with code.when(rows > r):
            for c, (total, count) in enumerate(zip(totals, vectors, strict=True)):
                place = target + (r * stride + c * lanes)
                place.store(total.shuffle(range(count)) + adds.select(place.load(count), 0))

"""Copying weights from where the caller keeps them into the panels that products read."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from recurra.kernels.buffers import Kind, Pass, Product, ceiling
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import Memory, products
from recurra.kernels.cpu.products import panel_width
from recurra.kernels.cpu.values import Int, Pointer, Vector

# The argument is a table of int64: these, then each direction's addresses of the weights.
WORK, DIRECTIONS, PACKED, WEIGHTS = range(4)

# Each thread takes a share of every matrix.
_SHARES = 8


def emit_packing(
    module: Module, sweep: Pass, memory: Memory, shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """`pack(table)`, for the weights in the order of `shapes`."""
    block = memory.weights(sweep)
    with module.function("pack", Pointer) as code:
        (table,) = code.arguments
        with code.tickets(table, WORK, table.integer(DIRECTIONS) * _SHARES) as item:
            direction, share = item // _SHARES, item % _SHARES
            packed = table.pointer(PACKED) + direction * block.size
            first = direction * len(shapes) + WEIGHTS
            weights = {name: table.pointer(first + n) for n, name in enumerate(shapes)}
            for product in {p.weights: p for p in products(sweep)}.values():
                stack = [(weights[name], shapes[name][0]) for name in product.weights]
                pack = _pack_as_stored if product.transposed else _pack_transposing
                pack(code, product, stack, packed + block.starts[product.weights], share)
            with code.when(share.equals(0)):
                for buffer in sweep.buffers(Kind.VECTOR):
                    source = weights[buffer.name.removeprefix("vector.")]
                    for column, lanes in code.chunks(buffer.width, code.target.lanes):
                        (packed + block.starts[buffer] + column).store(
                            (source + column).load(lanes)
                        )


def _row(stack: Sequence[tuple[Pointer, int]], row: Int, width: int) -> Pointer:
    """A row of stacked matrices. Past their end, which pads a panel, it is the last row."""
    *firsts, end = accumulate((rows for _, rows in stack), initial=0)
    row = row.at_most(end - 1)
    origin = stack[0][0]
    for (matrix, _), first in zip(stack[1:], firsts[1:], strict=True):
        origin = (row < first).select(origin, matrix + -first * width)
    return origin + row * width


def _share(count: int, share: Int) -> tuple[Int, Int]:
    return share * count // _SHARES, (share + 1) * count // _SHARES


def _pack_as_stored(
    code: Code, product: Product, stack: Sequence[tuple[Pointer, int]], packed: Pointer, share: Int
) -> None:
    """For `operand @ M`: a panel's rows are pieces of the matrix's rows."""
    depth, columns = product.operand.width, product.target.width
    width = panel_width(code.target, columns)
    # A few rows at a time, so that each panel gets a run of writes rather than a single line.
    run = 8
    with code.loop(*_share(ceiling(depth, run), share)) as group:
        ks = [(group * run + r).at_most(depth - 1) for r in range(run)]
        rows = [_row(stack, k, columns) for k in ks]
        for column, lanes in code.chunks(columns, width):
            for k, row in zip(ks, rows, strict=True):
                piece = (row + column).load(lanes)
                padded = piece.shuffle([min(lane, lanes - 1) for lane in range(width)])
                (packed + (column * depth + k * width)).store(padded)


def _pack_transposing(
    code: Code, product: Product, stack: Sequence[tuple[Pointer, int]], packed: Pointer, share: Int
) -> None:
    """For `operand @ M.T`: a panel's columns are the matrix's rows."""
    depth, columns = product.operand.width, product.target.width
    width, side = panel_width(code.target, columns), min(code.target.lanes, 8)
    first, stop = _share(ceiling(columns, width), share)
    with code.loop(first, stop) as panel, code.loop(0, width, side) as column:
        rows = [_row(stack, panel * width + column + r, depth) for r in range(side)]
        corner = packed + (panel * (depth * width) + column)
        for k, lanes in code.chunks(depth, side):
            padding = [min(lane, lanes - 1) for lane in range(side)]
            square = _transposed([(row + k).load(lanes).shuffle(padding) for row in rows])
            for line in range(lanes):
                (corner + (k + line) * width).store(square[line])


def _transposed(rows: list[Vector]) -> list[Vector]:
    """Swap each bit of the row's number with the same bit of the lane's, one bit a round."""
    side, bit = len(rows), 1
    while bit < side:
        low = [side + lane - bit if lane & bit else lane for lane in range(side)]
        high = [side + lane if lane & bit else lane + bit for lane in range(side)]
        rows = [
            rows[r - bit].shuffle(high, rows[r]) if r & bit else rows[r].shuffle(low, rows[r + bit])
            for r in range(side)
        ]
        bit *= 2
    return rows

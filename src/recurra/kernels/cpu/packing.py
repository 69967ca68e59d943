"""Copying weights from where the caller keeps them into the panels that products read.

Weights that may change between calls are packed by generated code, and kept ones by NumPy.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import ShapeError
from recurra.kernels.buffers import Buffer, Kind, Pass, Product, ceiling, round_up
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu.dots import dot_for
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import Floats, Memory, allocate, products
from recurra.kernels.cpu.products import SLICE, Panels
from recurra.kernels.cpu.rounding import across, along
from recurra.kernels.cpu.table import Parameters
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import LINE, Int, Pointer, Vector
from recurra.modelfile.quantisation import quantise

# Each thread takes a share of every matrix.
_SHARES = 8
_DEEPEST_INT8 = 2**31 // 127**2


class Stack(NamedTuple):
    """A head of a product's matrices: each one's rows, the rows' length, and its `transposed`."""

    heights: tuple[int, ...]
    length: int
    transposed: bool

    @classmethod
    def of(cls, product: Product, shapes: Mapping[str, tuple[int, ...]]) -> "Stack":
        heights = tuple(shapes[name][0] // product.heads for name in product.weights)
        return cls(heights, shapes[product.weights[0]][1], product.transposed)

    def panels(self, target: Target) -> Panels:
        sizes = sum(self.heights), self.length
        return Panels.of(target, *(sizes if self.transposed else sizes[::-1]))

    def of_head(self, code: Code, matrices: Sequence[Pointer], head: Int) -> Pointer:
        """An array of the addresses of a head's blocks."""
        pairs = zip(matrices, self.heights, strict=True)
        return code.array([matrix + head * (height * self.length) for matrix, height in pairs])

    def row(self, matrices: Sequence[Pointer], row: Int) -> Pointer:
        """Past the last row, which pads a panel, it is the last again."""
        *firsts, end = accumulate(self.heights, initial=0)
        row, origin = row.at_most(end - 1), matrices[0]
        for matrix, first in zip(matrices[1:], firsts[1:], strict=True):
            origin = (row < first).select(origin, matrix + -first * self.length)
        return origin + row * self.length


def packing_level(product: Product, sweep: Pass) -> int:
    """The least value of the field `PACKED` at which this product's weights are packed."""
    stepwise = any(isinstance(s, Product) and s.weights == product.weights for s in sweep.step)
    return field.RECURRENT if stepwise else field.ALL


def emit_packing(module: Module, sweep: Pass, memory: Memory) -> None:
    """`pack(table)`, which any number of threads may run together."""
    block = memory.weights(sweep)
    with module.function("pack", Pointer) as code:
        (table,) = code.arguments
        parameters = Parameters(table, len(memory.callers(sweep)), memory.shapes)
        with code.tickets(table, field.WORK, table.integer(field.DIRECTIONS) * _SHARES) as item:
            direction, share = item // _SHARES, item % _SHARES
            packed = table.pointer(field.WEIGHTS) + direction * block.size
            for product in {p.weights: p for p in products(sweep)}.values():
                with code.when(table.integer(field.PACKED) > packing_level(product, sweep) - 1):
                    matrices = [parameters.weight(w, direction) for w in product.weights]
                    stack = Stack.of(product, memory.shapes)
                    panels, start = stack.panels(code.target), block.starts[product.weights]
                    with code.loop(0, product.heads) as head:
                        place = packed + (head * (panels.number * panels.size) + start)
                        _pack_share(code, stack, stack.of_head(code, matrices, head), place, share)
            with code.when(share.equals(0)):
                for buffer in sweep.buffers(Kind.VECTOR):
                    source = parameters.weight(buffer.name.removeprefix("vector."), direction)
                    for column, lanes in code.chunks(buffer.width, code.target.lanes):
                        (packed + block.starts[buffer] + column).store(
                            (source + column).load(lanes)
                        )


def _pack_share(code: Code, stack: Stack, matrices: Pointer, packed: Pointer, share: Int) -> None:
    """The slices go in the order in which their numbers lie in the matrices."""
    panels = stack.panels(code.target)
    slices = ceiling(panels.words, SLICE)
    first, stop = ((share + n) * (panels.number * slices) // _SHARES for n in (0, 1))
    with code.loop(first, stop) as number:
        if stack.transposed:
            panel, start = number % panels.number, number // panels.number * SLICE
        else:
            panel, start = number // slices, number % slices * SLICE
        place = packed + (panel * panels.size + start * panels.width)
        code.call(code.module.once(slice_function, stack), place, matrices, panel, start)


def slice_function(module: Module, stack: Stack) -> Code:
    """`pack_slice(packed, matrices, panel, start)` packs a panel's words of depth from `start`."""
    with module.function("pack_slice", Pointer, Pointer, Int, Int) as code:
        packed, addresses, panel, start = code.arguments
        panels = stack.panels(module.target)
        matrices = [addresses.pointer(n) for n in range(len(stack.heights))]
        pack = _pack_as_stored if stack.transposed else _pack_transposing
        origin = packed + start * -panels.width
        pack(code, stack, matrices, origin, panel, start, (start + SLICE).at_most(panels.words))
    return code


def _pack_as_stored(
    code: Code,
    stack: Stack,
    matrices: Sequence[Pointer],
    packed: Pointer,
    panel: Int,
    start: Int,
    stop: Int,
) -> None:
    """For `operand @ M`: a panel's lines are pieces of the matrix's rows."""
    target, depth = code.target, sum(stack.heights)
    width, lanes = stack.panels(target).width, target.lanes
    widths = sorted({min(width, stack.length), stack.length % width or width})
    for columns in code.cases((stack.length - panel * width).at_most(width), widths):
        with code.loop(start, stop) as k:
            numbers = [k * target.per_word + n for n in range(target.per_word)]
            rows = [stack.row(matrices, number) + panel * width for number in numbers]
            for column in range(0, width, lanes):
                count = min(columns - column, lanes)
                pieces = [(r + column).load(count) for r in rows if count > 0]
                if len(pieces) > 1 and depth % 2:
                    pieces[1] = (numbers[1] < depth).select(pieces[1], 0)
                words = across(target, pieces, lanes) if pieces else code.vector(0, lanes)
                (packed + (k * width + column)).store(words)


def _pack_transposing(
    code: Code,
    stack: Stack,
    matrices: Sequence[Pointer],
    packed: Pointer,
    panel: Int,
    start: Int,
    stop: Int,
) -> None:
    """For `operand @ M.T`: a panel's columns are the matrix's rows."""
    target, side = code.target, code.target.lanes
    width = stack.panels(target).width
    whole, rest = divmod(stack.length, side * target.per_word)

    def square(rows: Sequence[Pointer], corner: Pointer, k: Int, count: int) -> None:
        for row in rows:
            for line in range(0, count, LINE):
                (row + (k + SLICE) * target.per_word + line).prefetch()
        lines = _transposed([along(target, row + k * target.per_word, count) for row in rows])
        for line in range(ceiling(count, target.per_word)):
            (corner + (k + line) * width).store(lines[line])

    with code.loop(0, width, side) as column:
        first = panel * width + column
        if any(height % side for height in stack.heights):
            rows = [stack.row(matrices, first + r) for r in range(side)]
        else:
            top = stack.row(matrices, first.at_most(sum(stack.heights) - side))
            rows = [top + r * stack.length for r in range(side)]
        if whole:
            with code.loop(start, stop.at_most(whole * side), side) as k:
                square(rows, packed + column, k, side * target.per_word)
        if rest:
            with code.when(stop > whole * side):
                square(rows, packed + column, code.integer(whole * side), rest)


def _transposed(rows: list[Vector]) -> list[Vector]:
    """Squares of four lanes first, and then the order of the squares: each round is one shuffle."""
    side = len(rows)
    zips = [[n // 4 * 4 + half + n % 4 // 2 + n % 2 * side for n in range(side)] for half in (0, 2)]
    for _ in range(2):
        pairs = [(rows[r], rows[r + 2]) for r in range(side) if r % 4 < 2]
        rows = [first.shuffle(order, second) for first, second in pairs for order in zips]
    unzips = [[n // 4 * 8 + odd + n % 4 for n in range(side)] for odd in (0, 4)]
    for _ in range(side // 8):
        pairs = [(rows[r], rows[r + 4]) for r in range(side) if r % 8 < 4]
        rows = [first.shuffle(order, second) for order in unzips for first, second in pairs]
    return rows


def packed_weights(
    memory: Memory, sweep: Pass, sides: Sequence[Mapping[str, Floats]]
) -> tuple[Floats, int]:
    """Each direction's weights in the form that a pass reads, and their address."""
    block, heads = memory.weights(sweep), {p.weights: p.heads for p in products(sweep)}
    packed, address = allocate(len(sides) * block.size)
    for own, weights in zip(packed.reshape(len(sides), block.size), sides, strict=True):
        if {name: (w.shape, w.dtype) for name, w in weights.items()} != {
            name: (shape, packed.dtype) for name, shape in memory.shapes.items()
        }:
            raise ValueError(f"expected float32 weights of the shapes {memory.shapes}")
        for key, start in block.starts.items():
            if isinstance(key, Buffer):
                values = weights[key.name.removeprefix("vector.")]
            else:
                values = packed_panels(memory.target, [weights[name] for name in key], heads[key])
            stop = start + len(values)
            own[start:stop], own[stop : round_up(stop, LINE)] = values, 0
    return packed, address


def packed_panels(target: Target, matrices: Sequence[Floats], heads: int) -> Floats:
    """The panels for `operand @ M.T`, for weights that are packed once and kept."""
    by_head = zip(*(np.split(matrix, heads) for matrix in matrices), strict=True)
    packed = [_packed_head(target, np.vstack(own) if own[1:] else own[0]) for own in by_head]
    return np.concatenate(packed) if heads > 1 else packed[0]


def _packed_head(target: Target, matrix: Floats) -> Floats:
    columns, depth = matrix.shape
    panels = Panels.of(target, depth, columns)
    if target.dtype == "int8":
        words = _int8_words(target, matrix)
    elif target.dtype == "bfloat16":
        bits = np.pad(matrix, ((0, 0), (0, depth % 2))).view(np.uint32)
        to_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        rounded = np.where(np.isnan(bits.view(np.float32)), 0x7FC0, to_even)
        words = np.ascontiguousarray(rounded, np.uint16).view(np.int32)
    else:
        words = matrix.view(np.int32)
    packed, _ = allocate(panels.number * panels.size)
    by_column = packed.view(np.int32).reshape(panels.number, -1, panels.width).swapaxes(1, 2)
    whole, rest = divmod(columns, panels.width)
    by_column[:whole] = words[: columns - rest].reshape(whole, panels.width, words.shape[1])
    by_column[whole:] = 0
    by_column[whole:, :rest] = words[columns - rest :]
    return packed


def _int8_words(target: Target, matrix: Floats) -> NDArray[np.int32]:
    """For each row of the matrix: the initial sum, the numbers and their scale."""
    columns, depth = matrix.shape
    if depth > _DEEPEST_INT8:
        raise ShapeError(f"int8 takes products of up to {_DEEPEST_INT8:,} inputs, got {depth:,}")
    with np.errstate(invalid="ignore"):  # a weight that is not finite makes its row's scale so
        integers, scales = quantise(matrix, (1,))
    words = np.zeros((columns, ceiling(depth, 4) + 2), np.int32)
    words[:, 0] = -dot_for(target).offset * integers.sum(1)
    words.view(np.int8)[:, 4 : 4 + depth] = integers
    words[:, -1:] = scales.view(np.int32)
    return words

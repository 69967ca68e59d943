"""Rounding a product's factors from float32 into words of the target's type.

In int8 each row has its own scale, so its result does not depend on the other rows.
"""

from collections.abc import Sequence

from llvmlite import ir

from recurra.kernels.buffers import ceiling, round_up
from recurra.kernels.cpu.dots import BF16, dot_for
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.functions import ROUNDER
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import I8, I16, LINE, Int, Pointer, Vector, intrinsic

# A row of smaller numbers than this rounds to zeros, since its scale would be subnormal.
_SMALLEST = 1e-35


def _bfloat16(target: Target, first: Vector, second: Vector) -> Int:
    """The bits of the nearest bfloat16 to each lane of `first`, and then of `second`."""
    builder, lanes = first.builder, 2 * first.lanes
    if dot_for(target).extension == "avx512bf16":
        name = f"llvm.x86.avx512bf16.cvtne2ps2bf16.{16 * lanes}"
        both = intrinsic(builder, name, ir.VectorType(BF16, lanes), second.value, first.value)
        return Int(builder, builder.bitcast(both, ir.VectorType(I16, lanes)))
    x = first.shuffle(range(lanes), second)
    to_even = x.bits() + 0x7FFF + (x.bits() >> 16 & 1)
    bits: Int = x.equals(x).select(to_even >> 16, 0x7FC0)
    return bits.resized(I16)


def along(target: Target, row: Pointer, count: int) -> Vector:
    """A vector of float32 or bfloat16 words from the next `count` numbers of a row, then zeros."""
    lanes = target.lanes
    parts = [
        (row + start).load(min(count - start, lanes)).widened(lanes, 0)
        for start in range(0, count, lanes)
    ]
    if target.per_word == 1:
        return parts[0]
    return _bfloat16(target, *[*parts, parts[0].filled(0)][:2]).bits_as_float()


def across(target: Target, rows: Sequence[Vector], lanes: int) -> Vector:
    """Float32 or bfloat16 words, each from one lane of a word's rows. The rest are zeros."""
    parts = [row.widened(lanes, 0) for row in rows]
    if target.per_word == 1:
        return parts[0]
    both = _bfloat16(target, *parts)
    return both.shuffle([n // 2 + n % 2 * lanes for n in range(2 * lanes)]).bits_as_float()


def rounded_stride(target: Target, depth: int) -> int:
    """Floats from one rounded row to the next: its words, and for int8 its scale in the last."""
    if target.per_word == 1:
        return 0
    words = round_up(ceiling(depth, target.per_word), target.lanes) + (target.dtype == "int8")
    return (ceiling(words, LINE) | 1) * LINE  # an odd number of lines spreads over the cache


def rounding_function(module: Module, depth: int, stride: int) -> Code:
    """`round_rows(rounded, operand, rows)`, for rows of `depth` numbers, `stride` apart."""
    target, own_stride = module.target, rounded_stride(module.target, depth)
    with module.function("round_rows", Pointer, Pointer, Int) as code:
        rounded, operand, rows = code.arguments
        if target.dtype == "int8":
            _emit_int8(code, rounded, own_stride, operand, stride, depth, rows)
        else:
            with code.loop(0, rows) as row:
                for column, count in code.chunks(depth, 2 * target.lanes):
                    words = along(target, operand + row * stride + column, count)
                    (rounded + row * own_stride + column // 2).store(words)
    return code


def _emit_int8(
    code: Code,
    rounded: Pointer,
    own_stride: int,
    operand: Pointer,
    stride: int,
    depth: int,
    rows: Int,
) -> None:
    """All scales first, so that one row's long wait for its maximum overlaps with the next's."""
    lanes, scales = code.target.lanes, rounded + (own_stride - 1)
    with code.loop(0, rows) as row:
        # Compared as integers, in which a NaN is the largest and so reaches the result.
        largest = code.variable(code.vector(_SMALLEST, lanes).bits())
        for column, count in code.chunks(depth, lanes):
            numbers = (operand + row * stride + column).load(count).widened(lanes, 0)
            largest.set(largest.get().at_least(abs(numbers).bits()))
        (scales + row * own_stride).store(largest.get().max().bits_as_float() * (1 / 127))
    with code.loop(0, rows) as row:
        inverse = (1 / (scales + row * own_stride).load(1)).spread(lanes)
        for column, count in code.chunks(depth, lanes):
            numbers = (operand + row * stride + column).load(count).widened(lanes, 0)
            whole = numbers.fma(inverse, ROUNDER + dot_for(code.target).offset)
            words = whole.bits().resized(I8).bits_as_float()
            (rounded + row * own_stride + column // 4).store(words)

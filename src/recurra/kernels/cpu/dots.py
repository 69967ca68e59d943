"""The innermost step of every product, for each type of number and each instruction set.

A lane is a *word* of 32 bits: one float32, two bfloat16 or four int8. A dot multiplies the numbers
of two words pair by pair, and adds the products to the lane's sum, which is float32, or int32 for
int8. The portable forms define the result. `Vector` carries the bits, whatever they stand for.
"""

from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import I8, I16, I32, Int, Vector, intrinsic

# Six rows of two vectors fill AVX2's 16 registers (12 sums and 3 operands); of four, the 32 others.
TILE_ROWS = 6
# Two FMA units of latency four need this many independent sums to be busy.
BUSY_SUMS = 8


class Dot(NamedTuple):
    """`add(sums, left, right)`, and what a processor needs for it."""

    dtype: str
    add: Callable[[Vector, Vector, Vector], Vector]
    extension: str | None = None
    lanes: tuple[int, ...] = (4, 8, 16)
    rows: int = TILE_ROWS  # the tallest tile that leaves it enough registers
    offset: int = 0  # added to each int8 on the left, for an instruction that takes them unsigned
    sums: int = BUSY_SUMS  # the fewest that a low tile should have


class _BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's type, which llvmlite lacks."""

    width = 16

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


BF16 = _BFloat()


def _call(name: str, result: ir.Value, *arguments: Int) -> Int:
    """An instruction whose result has the type of `result`."""
    values = (argument.value for argument in arguments)
    return arguments[0].like(intrinsic(arguments[0].builder, name, result.type, *values))


def _float32(sums: Vector, left: Vector, right: Vector) -> Vector:
    return left.fma(right, sums)


def _bfloat16(sums: Vector, left: Vector, right: Vector) -> Vector:
    """The upper halves first. Their products are exact, so only the additions round."""
    for shift in (0, 16):
        a, b = ((each.bits() << shift & -0x10000).bits_as_float() for each in (left, right))
        sums = a.fma(b, sums)
    return sums


def _bfloat16_x86(sums: Vector, left: Vector, right: Vector) -> Vector:
    name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * sums.lanes}"
    factors = (each.bits(BF16).value for each in (left, right))
    return sums.like(intrinsic(sums.builder, name, sums.value.type, sums.value, *factors))


def _bfloat16_arm(sums: Vector, left: Vector, right: Vector) -> Vector:
    """It adds the two products first and rounds to odd, so a sum's last bit may differ."""
    name = "llvm.aarch64.neon.bfdot.v4f32.v8bf16"
    factors = (each.bits(BF16).value for each in (left, right))
    return sums.like(intrinsic(sums.builder, name, sums.value.type, sums.value, *factors))


def _int8(sums: Vector, left: Vector, right: Vector) -> Vector:
    """Written as pairs of 16-bit products, which most processors do in one instruction."""
    total = sums.bits()
    for shift in (8, 0):
        a, b = ((each.bits(I16) << shift >> 8).resized(I32) for each in (left, right))
        products = a * b
        even, odd = (products.shuffle(range(first, 2 * sums.lanes, 2)) for first in (0, 1))
        total += even + odd
    return total.bits_as_float()


def _int8_vnni(sums: Vector, left: Vector, right: Vector) -> Vector:
    name, total = f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}", sums.bits()
    return _call(name, total.value, total, left.bits(), right.bits()).bits_as_float()


def _int8_avx2(sums: Vector, left: Vector, right: Vector) -> Vector:
    """The left's signs move to the right. Two products of 127 by 127 then fit 16 bits."""
    total, shorts, a, b = sums.bits(), sums.bits(I16), left.bits(I8), right.bits(I8)
    magnitudes = (a < 0).select(0 - a, a)
    signed = _call("llvm.x86.avx2.psign.b", b.value, b, a)
    pairs = _call("llvm.x86.avx2.pmadd.ub.sw", shorts.value, magnitudes, signed)
    fours = _call("llvm.x86.avx2.pmadd.wd", total.value, pairs, pairs.like(pairs.operand(1)))
    return (total + fours).bits_as_float()


def _int8_wasm(sums: Vector, left: Vector, right: Vector) -> Vector:
    """The portable form, in which LLVM does not see this instruction."""
    total = sums.bits()
    for shift in (8, 0):
        a, b = (each.bits(I16) << shift >> 8 for each in (left, right))
        total += _call("llvm.wasm.dot", total.value, a, b)
    return total.bits_as_float()


def _int8_arm(sums: Vector, left: Vector, right: Vector) -> Vector:
    name, total = "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.bits()
    return _call(name, total.value, total, right.bits(I8), left.bits(I8)).bits_as_float()


DOTS = (
    # V8 loads all of a tile's operands before it multiplies, and on x86 has 15 registers for them.
    Dot("float32", _float32, "simd128", lanes=(4,), rows=4, sums=6),
    Dot("float32", _float32),
    Dot("bfloat16", _bfloat16_x86, "avx512bf16"),
    Dot("bfloat16", _bfloat16_arm, "bf16", lanes=(4,)),
    Dot("bfloat16", _bfloat16, rows=4),
    Dot("int8", _int8_vnni, "avx512vnni", offset=128),
    Dot("int8", _int8_vnni, "avxvnni", lanes=(4, 8), offset=128),
    Dot("int8", _int8_avx2, "avx2", lanes=(8,), rows=5),
    Dot("int8", _int8_arm, "dotprod", lanes=(4,)),
    Dot("int8", _int8_wasm, "simd128", lanes=(4,), rows=4, sums=6),
    Dot("int8", _int8, rows=4),
)
"""The fastest of each type first, and the portable one last."""


def dot_for(target: Target) -> Dot:
    usable = {None, *target.extensions}
    found = next(
        dot
        for dot in DOTS
        if dot.dtype == target.dtype and dot.extension in usable and target.lanes in dot.lanes
    )
    # A target that dispatches has the vectors of its AVX2 variant, each in two registers.
    return found._replace(rows=found.rows // 3, sums=4) if target.dispatches else found

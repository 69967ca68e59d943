"""Elementary functions as straight-line vector code, since LLVM's own become scalar calls.

Each is within a few units in the last place, and passes NaN and infinities on as libm does.
"""

import math
from collections.abc import Sequence

from llvmlite import ir

from recurra.kernels.cpu.values import I32, I64, Int, Vector

# Minimax fits for relative error: tanh(x) / x in x² on [0, 9] to 2e-8,
# and exp(x) on [-ln 2 / 2, ln 2 / 2] to 9e-8.
_TANH_ABOVE = (1.0, 0.133839804, 0.0034989962, 2.06612647e-05, 1.34198249e-08)
_TANH_BELOW = (1.0, 0.467173019, 0.0258902068, 0.000329103858, 7.80473059e-07)
_EXP = (1.0, 0.999999705, 0.499991462, 0.166676401, 0.0418983896, 0.00829022924)
# A least-squares fit to 3e-7 of the normal distribution's tail beyond x, over t exp(-x² / 2),
# in t = 2 / (2 + x) for x up to 15.
_TAIL = (
    *(0.199474069, 0.199317919, 0.152398038, 0.0245260314, 0.067271673),
    *(-0.500165706, 0.614175831, -0.322881585, 0.0658838471),
)
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7))

# Adding this rounds a small float32 to an integer, which then stands in the sum's low bits.
ROUNDER = 1.5 * 2**23
# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_SQRT_HALF_BITS = 0x3F3504F3


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.filled(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _power_of_two(exponent: Int) -> Vector:
    """Zero for -127 and infinity for 128."""
    return ((exponent + 127) << 23).bits_as_float()


def _reduced(x: Vector, sign: int) -> tuple[Vector, Int]:
    """`x - n ln 2` for the nearest whole n, and `sign * n` in an integer's low bits.

    The integer has float32's bias of 127 added, which costs nothing here.
    """
    shifted = x.fma(sign / math.log(2), ROUNDER + 127)
    whole = shifted - (ROUNDER + 127)
    return whole.fma(-sign * _LN2_LOW, whole.fma(-sign * _LN2_HIGH, x)), shifted.bits()


def exp(x: Vector) -> Vector:
    rest, bits = _reduced(x.at_least(-105).at_most(89), 1)
    exponent = bits - x.filled(ROUNDER + 127).bits()
    # In two halves, because 2^128 overflows although some of its multiples do not.
    half = exponent >> 1
    return _polynomial(rest, _EXP) * _power_of_two(half) * _power_of_two(exponent - half)


def sigmoid(x: Vector) -> Vector:
    # Through exp rather than tanh, so that small results keep their precision. Padé's quotient for
    # it is shorter than a polynomial, and shares the division that a sigmoid needs anyway.
    rest, bits = _reduced(x.at_least(-89).at_most(88), -1)
    square = rest * rest
    even, odd = square.fma(1 / 10, 1), square.fma(1 / 120, 1 / 2) * rest
    above, below = even + odd, even - odd
    return above / below.fma((bits << 23).bits_as_float(), above)


def tanh(x: Vector) -> Vector:
    # The fit passes 1 before 12, so large arguments give exactly 1 and a gradient of exactly 0.
    x = x.at_least(-12).at_most(12)
    square = x * x
    ratio = x * _polynomial(square, _TANH_ABOVE) / _polynomial(square, _TANH_BELOW)
    return ratio.at_least(-1).at_most(1)


def _log1p(x: Vector) -> Vector:
    """log(1 + x) for x in [-1/2, 1], as twice the series of atanh(x / (2 + x))."""
    s = x / (x + 2)
    return s * _polynomial(s * s, [2 / odd for odd in range(1, 15, 2)])


def log(x: Vector) -> Vector:
    exponent = (x.bits() - _SQRT_HALF_BITS) >> 23
    mantissa = (x.bits() - (exponent << 23)).bits_as_float()  # in [√½, √2)
    finite = exponent.to_float().fma(math.log(2), _log1p(mantissa - 1))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    result: Vector = ((x > 0) & (x < math.inf)).select(finite, special)
    return result


def softplus(x: Vector) -> Vector:
    return x.at_least(0) + _log1p(exp(-abs(x)))


def normal_cdf(x: Vector) -> Vector:
    t = 2 / (abs(x) + 2)
    tail = t * _polynomial(t, _TAIL) * exp(x * x * -0.5)
    result: Vector = (x < 0).select(tail, 1 - tail)
    return result


def sin(x: Vector) -> Vector:
    return _sine(x, 0.0)


def cos(x: Vector) -> Vector:
    return _sine(x, 0.5)


def _sine(x: Vector, half_turns: float) -> Vector:
    """sin(x + π half_turns). The reduction is in float64, and so to 1e-7 for |x| up to 1e9."""
    builder, doubles = x.builder, ir.VectorType(ir.DoubleType(), x.lanes)

    def constant(number: float) -> ir.Value:
        return ir.Constant(doubles, [number] * x.lanes)

    turns = builder.fmul(builder.fpext(x.value, doubles), constant(1 / math.pi))
    turns = builder.fadd(turns, constant(half_turns)) if half_turns else turns
    shifted = builder.fadd(turns, constant(1.5 * 2**52))
    rest = builder.fsub(turns, builder.fsub(shifted, constant(1.5 * 2**52)))
    angle = x.like(builder.fptrunc(builder.fmul(rest, constant(math.pi)), x.value.type))
    angle = angle.at_least(-math.pi / 2).at_most(math.pi / 2)  # for when rounding has failed
    whole = Int(builder, builder.bitcast(shifted, ir.VectorType(I64, x.lanes))).resized(I32)
    sine = (angle * _polynomial(angle * angle, _SINE)).at_least(-1).at_most(1)
    return (sine.bits() ^ (whole << 31)).bits_as_float()

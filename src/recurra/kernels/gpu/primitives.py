"""The Triton functions that generated kernels call."""

# Triton reads annotations as types of its own, so only constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

import triton
import triton.language as tl

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_STORE_16, _STORE_32 = (
    tl.constexpr(f"{{ .reg .pred p; setp.ne.s32 p, $3, 0; @p st.global.b{bits} [$1], $2; }}")
    for bits in (16, 32)
)


@triton.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@triton.jit
def tanh(x):
    # The closed form cancels near zero, where Taylor's series is good to 5e-8.
    square = x * x
    series = 1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    return tl.where(square < 0.09, x * series, 1 - 2 / (1 + tl.exp(2 * x)))


@triton.jit
def softplus(x):
    small = tl.exp(-tl.abs(x))
    # log(1 + small), as twice the series of atanh, which keeps the precision of tiny results.
    s = small / (2 + small)
    q = s * s
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    return tl.where(x < 0, 0.0, x) + s * series


@triton.jit
def largest(x, axis: tl.constexpr):
    """`tl.max`, but a NaN is not passed over."""
    is_nan = x != x
    return tl.max(tl.where(is_nan, float("-inf"), x), axis) + tl.sum(tl.where(is_nan, x, 0.0), axis)


@triton.jit
def store_as_held(pointers, values, mask):
    """`tl.store` by whichever threads hold the values.

    Triton's own first moves a short row to other threads, which takes two barriers each time.
    """
    if _INTERPRETED:
        tl.store(pointers, values, mask)
    else:
        stored = values.to(pointers.dtype.element_ty)
        address, wanted = pointers.to(tl.int64), mask.to(tl.int32)
        if stored.dtype.primitive_bitwidth == 32:
            arguments = [address, stored.to(tl.int32, bitcast=True), wanted]
            tl.inline_asm_elementwise(_STORE_32, "=r,l,r,r", arguments, tl.int32, False, 1)
        else:
            arguments = [address, stored.to(tl.int16, bitcast=True), wanted]
            tl.inline_asm_elementwise(_STORE_16, "=r,l,h,r", arguments, tl.int32, False, 1)


@triton.jit
def add_slices(parts):
    """The sum over the first axis, of which each warp holds one slice.

    After `tl.sum` every warp would hold, and go on to work on, the whole result. A product with
    ones leaves each thread its own share.
    """
    rows: tl.constexpr = parts.shape[1]
    columns: tl.constexpr = parts.shape[2]
    terms = tl.permute(parts, (1, 2, 0))
    # `tl.dot` wants 16 terms, and there are 4 or 8.
    terms = tl.join(terms, tl.zeros_like(terms))
    if parts.shape[0] == 4:
        terms = tl.join(terms, tl.zeros_like(terms))
    terms = tl.permute(tl.reshape(terms, (rows, columns, 16)), (0, 2, 1))
    ones = tl.full((rows, 1, 16), 1.0, tl.float32)
    return tl.reshape(tl.dot(ones, terms, input_precision="ieee"), (rows, columns))


@triton.jit
def arrive(counter):
    """Tell the group that all this program has stored so far may be read."""
    tl.debug_barrier()
    tl.atomic_add(counter, 1, sem="release", scope="gpu")


@triton.jit
def wait(counter, arrivals):
    while tl.atomic_add(counter, 0, sem="acquire", scope="gpu") < arrivals:
        pass
    tl.debug_barrier()


@triton.jit
def copy_matrix(
    target,
    source,
    tile,
    rows: tl.constexpr,
    columns: tl.constexpr,
    heads: tl.constexpr,
    transposed: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
    side: tl.constexpr,
):
    """One square of a [rows, columns] matrix or its transpose, padded to [height, width].

    The source has only the blocks on the diagonal. The target is [width / depth, height, depth].
    """
    across: tl.constexpr = (width + side - 1) // side
    row = (tile // across * side + tl.arange(0, side))[:, None]
    column = (tile % across * side + tl.arange(0, side))[None, :]
    if transposed:
        down, along = column, row
    else:
        down, along = row, column
    along = along - down // (rows // heads) * (columns // heads)
    exists = (down < rows) & (along >= 0) & (along < columns // heads)
    values = tl.load(source + down * (columns // heads) + along, mask=exists, other=0.0)
    place = (column // depth * height + row) * depth + column % depth
    tl.store(target + place, values, mask=(row < height) & (column < width))


@triton.jit
def copy_vector(target, source, width: tl.constexpr, side: tl.constexpr):
    for start in range(0, width, side):
        column = start + tl.arange(0, side)
        tl.store(target + column, tl.load(source + column, mask=column < width), column < width)

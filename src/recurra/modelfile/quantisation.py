"""Matrices as 8-bit integers with a scale for each row or column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# A smaller matrix saves fewer bytes than its scales add to the header.
_FEWEST_NUMBERS = 256
# With shorter rows, a scale for each would be over a tenth of the result.
SHORTEST_ROW = 32
# A scale keeps 11 significant bits. So 127 times it is exact in float32, and rounding a matrix
# for a second time changes nothing.
_SCALE_BITS = np.uint32(0xFFFFE000)


def is_matrix(tensor: NDArray[Any]) -> bool:
    """Whether this is a tensor of weights that is worth rounding."""
    return tensor.dtype == np.float32 and tensor.ndim > 1 and tensor.size >= _FEWEST_NUMBERS


def quantise(matrix: Floats, axes: tuple[int, ...] = ()) -> tuple[NDArray[np.int8], Floats]:
    """Integers from -127 to 127, and scales that are shared along `axes` and broadcast to them."""
    if not axes:
        is_narrow = matrix[0].size < min(SHORTEST_ROW, len(matrix))
        axes = (0,) if is_narrow else tuple(range(1, matrix.ndim))
    largest = np.abs(matrix).max(axes, keepdims=True)
    scales = np.maximum(largest / np.float32(127), np.finfo(np.float32).tiny)
    scales = (scales.view(np.uint32) & _SCALE_BITS).view(np.float32)
    return np.rint(matrix / scales).astype(np.int8), scales


def dequantise(integers: NDArray[Any], scales: NDArray[Any]) -> Floats:
    """What `quantise` gave these for, to within half a scale. Other arrays are a `ValueError`."""
    fits = all(size in (1, full) for size, full in zip(scales.shape, integers.shape, strict=True))
    if not fits or integers.dtype != np.int8 or scales.dtype != np.float32:
        raise ValueError("the scales do not fit their matrix")
    with np.errstate(all="ignore"):  # `ModelFile.tensor` refuses what is not finite.
        matrix: Floats = integers * scales
    return matrix

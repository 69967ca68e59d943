"""The contents of a file of format 2: matrices in int8, and the rest deflated."""

import json
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.modelfile.quantising import dequantise, is_matrix, quantise

Tensors = dict[str, NDArray[Any]]

MAX_EXPANSION = 16
"""A deflated tensor is at most this many times its stored size, which bounds a reader's memory."""

_SETTINGS, _SCALES = ":settings", ":scales"
# A tensor that other programs can read as it is, is worth a few more bytes.
_LEAST_SAVING = 0.1
_ENTRY_BYTES = 64
_DTYPES = {np.dtype(code).name: np.dtype(code).newbyteorder("<") for code in "?bBhHiIqQefd"}


def pack(settings: str, tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """The dtype and shape of each tensor that was deflated, and the tensors to store."""
    stored: Tensors = {_SETTINGS: np.frombuffer(settings.encode(), np.uint8)}
    for name, tensor in sorted(tensors.items()):
        if name.endswith((_SETTINGS, _SCALES)):
            raise ValueError(f"the name of the tensor {name!r} is reserved")
        if is_matrix(tensor):
            stored[name], stored[name + _SCALES] = quantise(tensor)
        else:
            stored[name] = tensor
    deflated = {}
    for name, tensor in stored.items():
        stream = _deflate(tensor)
        if len(stream) + _ENTRY_BYTES <= (1 - _LEAST_SAVING) * tensor.nbytes:
            deflated[name] = [tensor.dtype.name, list(tensor.shape)]
            stored[name] = np.frombuffer(stream, np.uint8)
    return deflated, stored


def unpack(deflated: Any, stored: Tensors) -> tuple[Any, Tensors]:
    """The settings and tensors. A flaw is a `LookupError`, `TypeError` or `ValueError`."""
    tensors = dict(stored)
    for name, (dtype, shape) in dict(deflated).items():
        tensors[name] = _inflate(stored[name].tobytes(), _DTYPES[dtype], shape)
    settings = json.loads(tensors.pop(_SETTINGS).tobytes())
    for name in [name for name in tensors if name.endswith(_SCALES)]:
        matrix = name.removesuffix(_SCALES)
        tensors[matrix] = dequantise(tensors[matrix], tensors.pop(name))
    return settings, tensors


def _deflate(tensor: NDArray[Any]) -> bytes:
    numbers = np.ascontiguousarray(tensor, _DTYPES[tensor.dtype.name]).reshape(-1, 1)
    # The first bytes of all numbers, then the second bytes, and so on: high bytes are much alike.
    planes = numbers.view(np.uint8).T.tobytes()
    # Huffman codes alone suit noise best, and never shrink anything more than eight times.
    coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    streams = [coder.compress(planes) + coder.flush()]
    if tensor.dtype != np.int8:
        streams.append(zlib.compress(planes))
    return min((s for s in streams if len(planes) <= MAX_EXPANSION * len(s)), key=len)


def _inflate(stream: bytes, dtype: np.dtype[Any], shape: Any) -> NDArray[Any]:
    most = MAX_EXPANSION * len(stream)
    if len(shape) > 32 or not all(type(n) is int and 0 < n <= most for n in shape):
        raise ValueError("a deflated tensor has no proper shape")
    size = math.prod(shape) * dtype.itemsize
    if size > most:
        raise ValueError("a deflated tensor expands too much")
    decoder = zlib.decompressobj()
    try:
        planes = decoder.decompress(stream, size + 1)
    except zlib.error as error:
        raise ValueError(error) from error
    if len(planes) != size or not decoder.eof:
        raise ValueError("a deflated tensor does not have its stated size")
    numbers = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1).T.copy()
    return numbers.view(dtype).reshape(shape)

"""How code reads a program's tensors. Embedded code stores them in as few bytes as it can.

Code in this process reads the model's own arrays, since it serves every model of the same shapes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.program.shard import Shard
from recurra.kernels.cpu.values import Int, Pointer, Vector
from recurra.modelfile.quantisation import dequantise, is_matrix, quantise
from recurra.program import Program

# Embedded code keeps only a key's low bytes. With up to four keys in a bucket, it takes about one
# unknown text in 3e11 for a known one.
_SHORT_KEY = 5


def as_int8(matrix: Floats) -> tuple[NDArray[np.int8], Floats] | None:
    """The integers and scales of a matrix that has been rounded to int8."""
    if is_matrix(matrix):
        rounded = quantise(matrix)
        if np.array_equal(dequantise(*rounded), matrix):
            return rounded
    return None


def _narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


class Tensor:
    """A matrix or a vector. Functions that an operation calls are passed its `address`."""

    def __init__(self, shard: Shard, name: str) -> None:
        stored = shard.program.tensors[name]
        self._width = stored.shape[1] if stored.ndim > 1 else 1
        self._scales: Floats | None = None
        self._distinct: Floats | None = None
        if not shard.code.target.embedded:
            self.address, self._dtype = shard.tensor(name), stored.dtype
            return
        if stored.dtype == np.int32:
            stored = _narrowed(stored)
        elif rounded := as_int8(stored):
            stored, self._scales = rounded
        elif stored.ndim == 1:  # such as IDF weights, which follow from small counts
            distinct, codes = np.unique(stored, return_inverse=True)
            if distinct.nbytes + _narrowed(codes).nbytes < stored.nbytes:
                stored, self._distinct = _narrowed(codes), distinct
        self.address, self._dtype = shard.code.address(shard.module.data(stored)), stored.dtype

    def integer(self, address: Pointer, row: Int, column: Int | int = 0) -> Int:
        """An element of a tensor of integers that are not negative."""
        return address.unsigned(row * self._width + column, 8 * self._dtype.itemsize)

    def floats(
        self, code: Code, address: Pointer, row: Int, column: Int | int = 0, lanes: int = 1
    ) -> Vector:
        if self._distinct is not None:
            distinct = code.address(code.module.data(self._distinct))
            return (distinct + self.integer(address, row)).load(1)
        if self._dtype != np.int8:
            return (address + (row * self._width + column)).load(lanes)
        numbers = address.load_int8(row * self._width + column, lanes)
        if self._scales is None:
            return numbers
        scales = code.address(code.module.data(self._scales))
        if len(self._scales) > 1:
            return numbers * (scales + row).broadcast(lanes)
        return numbers * (scales + column).load(lanes)


def find(shard: Shard, name: str, key: Int, stop: Int | int = 2**62) -> Int:
    """The last place before `stop` where the key stands among the keys `name`, or -1."""
    count, is_embedded = len(shard.program.tensors[name]), shard.code.target.embedded
    bits = max(count.bit_length() - 2 * is_embedded, 1)
    start_bits = 16 if count < 2**16 else 32
    keys = shard.constant(_short_keys, name) if is_embedded else shard.tensor(name)
    starts = shard.constant(_starts, name, bits, start_bits)
    function = shard.module.once(_find_function, start_bits)
    return shard.code.call(function, key, keys, starts, bits, stop)


def _short_keys(program: Program, _target: object, name: str) -> NDArray[np.uint8]:
    """With padding, since a key is read as 8 bytes."""
    low = program.tensors[name].view(np.uint8).reshape(-1, 8)[:, :_SHORT_KEY]
    return np.pad(low.ravel(), (0, 8 - _SHORT_KEY))


def _starts(program: Program, _target: object, name: str, bits: int, start_bits: int) -> Any:
    """Where the keys with each value of their top `bits` begin. Those are a bucket."""
    counts = np.bincount((program.tensors[name] >> 64 - bits).astype(np.intp), minlength=2**bits)
    return np.concatenate([[0], counts.cumsum()]).astype(f"uint{start_bits}")


def _find_function(module: Module, start_bits: int) -> Code:
    size = _SHORT_KEY if module.target.embedded else 8
    with module.function("find", Int, Pointer, Pointer, Int, Int, result=Int) as code:
        key, keys, starts, bits, stop = code.arguments
        first, end = (starts.unsigned(key.top_bits(bits) + n, start_bits) for n in (0, 1))
        found = code.variable(code.integer(-1))
        with code.loop(first, end.at_most(stop)) as place:
            difference = keys.after_bytes(place * size).unsigned(0, 64) ^ key
            found.set((difference << 64 - 8 * size).equals(0).select(place, found.get()))
        code.result = found.get()
    return code

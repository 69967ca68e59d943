"""The one argument of a kernel's functions: a table of int64.

It has these fields, then the address of each of the caller's buffers, then that of each parameter
in one direction and in the other, and then those of the parameters' gradients.
"""

from array import array
from collections.abc import Iterable
from functools import lru_cache

from recurra.graph.layouts import Layout
from recurra.kernels.cpu.values import Int, Pointer

(
    WORK,  # counts the pieces of work taken
    WORKER,  # counts the threads that have come
    SCRATCH,
    WEIGHTS,  # the packed ones
    TAPE,
    GRADIENTS,
    BOARDS,  # of the teams
    PARTS,  # the threads of each team
    PACKED,  # which weights are, as below
    PLACES,  # the address of what `places` gives
    DIRECTIONS,
    SIZE,
    TOKENS,
    SHARDS,  # from here on, the fields of `Packing`
    FIRST_SEQUENCE,
    SEQUENCES,
    FIRST_STEP,
    FIRST_TOKEN,
    ROWS,
    BUFFERS,
) = range(20)

# Packed are no weights; the vectors and the matrices that each step reads; or all.
NONE, RECURRENT, ALL = range(3)


@lru_cache(maxsize=64)
def places(layout: Layout) -> "array[int]":
    """The number of a direction's parameters, then each weight's parameter and offset."""
    pairs = (number for name in sorted(layout.graph.weights) for number in layout.offsets[name])
    return array("q", [len(layout.shapes), *pairs])


class Parameters:
    """Finds weights, or their gradients, in the caller's parameters."""

    def __init__(self, table: Pointer, buffers: int, weights: Iterable[str]) -> None:
        self._table, self._first, self._names = table, BUFFERS + buffers, sorted(weights)

    def weight(self, name: str, direction: Int) -> Pointer:
        own = self._table.pointer(PLACES)
        entry = 1 + 2 * self._names.index(name)
        parameter = direction * own.integer(0) + own.integer(entry)
        return self._table.pointer(self._first + parameter) + own.integer(entry + 1)

    def gradient(self, name: str, direction: Int) -> Pointer:
        return self.weight(name, direction + self._table.integer(DIRECTIONS))

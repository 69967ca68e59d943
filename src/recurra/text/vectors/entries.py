"""What every source of vectors is read into."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from recurra.errors import RecurraError

# Squares of these still fit in float32, so nothing overflows on the way to the table.
LARGEST_VALUE = 1e15
MAX_SOURCE_WIDTH = 8192


class VectorsError(RecurraError):
    """A source of vectors that cannot be found, read or used."""


class Entry(NamedTuple):
    """A word as its source spells it, or a piece that `continues` a word, and its vector."""

    text: str
    continues: bool
    row: NDArray[Any]

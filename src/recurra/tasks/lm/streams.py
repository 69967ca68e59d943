"""A text as several streams that are read side by side, a window at a time."""

from collections.abc import Sequence
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from recurra.tasks.lm.vocabulary import Ids


class Window(NamedTuple):
    """The next piece of stream number `stream`: it begins at `start`, and may be its `first`."""

    stream: int
    start: int
    first: bool


class Streams(Sequence[list[Window]]):
    """One pass over a text of `tokens`, as batches of a window from each stream.

    The text is a ring, on which the streams begin evenly spaced from `offset`. So every token is
    a target, all windows are full, and another offset cuts the windows at other places.
    """

    def __init__(self, tokens: int, count: int, window: int, offset: int = 0) -> None:
        self._starts = [offset + stream * tokens // count for stream in range(count)]
        self._steps = range(0, -(-tokens // count), window)

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, number: int) -> list[Window]: ...

    @overload
    def __getitem__(self, number: slice) -> list[list[Window]]: ...

    def __getitem__(self, number: int | slice) -> list[Window] | list[list[Window]]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        passed = self._steps[number]
        return [Window(n, start + passed, not passed) for n, start in enumerate(self._starts)]


def gather(ids: Ids, batch: Sequence[Window], window: int) -> NDArray[np.int64]:
    """The tokens [window + 1, len(batch)]. Each row holds the targets of the row before it."""
    positions = np.add.outer(np.arange(-1, window), [each.start for each in batch])
    return np.asarray(ids[positions % len(ids)], np.int64)

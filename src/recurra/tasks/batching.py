"""Cutting examples into batches: of similar lengths, to spare padding, or just as they come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")

# Lengths are jittered by this factor before sorting, so that batches differ from epoch to epoch.
_JITTER = 0.1


def shuffled_batches(lengths: Sequence[int], size: int, seed: int, epoch: int) -> list[list[int]]:
    """An epoch's batches of example indices, each of about `size` steps, padding included."""
    rng = np.random.default_rng([seed, epoch])
    jittered = np.asarray(lengths) * rng.uniform(1 - _JITTER, 1 + _JITTER, len(lengths))
    batches = _padded_batches(np.argsort(jittered).tolist(), lengths, size)
    return [batches[number] for number in rng.permutation(len(batches))]


def sorted_batches(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Batches for predicting, shortest first."""
    return _padded_batches(sorted(range(len(lengths)), key=lengths.__getitem__), lengths, size)


def filled_batches(items: Iterable[T], cost: Callable[[T], int], size: int) -> Iterator[list[T]]:
    """`items` in their order, read lazily. A batch ends once its items cost `size` or more."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += cost(item)
        if total >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def ragged_batches(order: Iterable[int], lengths: Sequence[int], size: int) -> list[list[int]]:
    """Indices in `order`, in batches whose lengths add up to `size` at most, or of one example.

    Nothing is padded, so there is no reason to sort by length.
    """
    batches: list[list[int]] = []
    room = 0
    for number in order:
        if not batches or lengths[number] > room:
            batches.append([])
            room = size
        batches[-1].append(number)
        room -= lengths[number]
    return batches


def _padded_batches(order: Iterable[int], lengths: Sequence[int], size: int) -> list[list[int]]:
    batches: list[list[int]] = []
    longest = 0
    for number in order:
        longest = max(longest, lengths[number])
        if not batches or longest * (len(batches[-1]) + 1) > size:
            batches.append([])
            longest = lengths[number]
        batches[-1].append(number)
    return batches

"""Batches of examples of similar length, so that little work goes into padding."""

from collections.abc import Iterable, Sequence

import numpy as np

# Lengths are blurred by this factor before sorting, so that batches differ from epoch to epoch.
_BLUR = 0.1


def shuffled_batches(lengths: Sequence[int], size: int, seed: int, epoch: int) -> list[list[int]]:
    """An epoch's batches of examples' numbers, each of about `size` steps, padding included."""
    rng = np.random.default_rng([seed, epoch])
    blurred = np.asarray(lengths) * rng.uniform(1 - _BLUR, 1 + _BLUR, len(lengths))
    batches = _cut(np.argsort(blurred).tolist(), lengths, size)
    return [batches[number] for number in rng.permutation(len(batches))]


def sorted_batches(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Batches for predicting, shortest first."""
    return _cut(sorted(range(len(lengths)), key=lengths.__getitem__), lengths, size)


def _cut(order: Iterable[int], lengths: Sequence[int], size: int) -> list[list[int]]:
    batches: list[list[int]] = []
    longest = 0
    for number in order:
        longest = max(longest, lengths[number])
        if not batches or longest * (len(batches[-1]) + 1) > size:
            batches.append([])
            longest = lengths[number]
        batches[-1].append(number)
    return batches

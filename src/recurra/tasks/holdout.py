"""Set examples aside at random, because files are often sorted."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def hold_out(
    examples: Sequence[T],
    key: Callable[[T], str],
    *,
    share: float = 0.05,
    most: int = 500,
    fewest: int = 100,
) -> tuple[list[T], list[T]]:
    """The examples to train on and those to validate on. Those with one `key` stay together.

    It takes `share` of the distinct keys, `most` at most, and none if there are under `fewest`.
    """
    groups = shuffled_groups(examples, key)
    count = min(round(share * len(groups)), most) if len(groups) >= fewest else 0
    return (
        [example for group in groups[count:] for example in group],
        [example for group in groups[:count] for example in group],
    )


def shuffled_groups(examples: Iterable[T], key: Callable[[T], str]) -> list[list[T]]:
    """The examples of each key, in an order that looks random and follows from the keys."""
    groups: dict[bytes, list[T]] = {}
    for example in examples:
        digest = hashlib.sha256(key(example).encode(errors="replace")).digest()
        groups.setdefault(digest, []).append(example)
    return [groups[digest] for digest in sorted(groups)]

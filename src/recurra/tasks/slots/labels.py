"""What a slot is called, and the tags that mark its tokens.

Tag 0 is outside every slot. Label `n` begins with tag `2n + 1` and goes on with tag `2n + 2`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Label(NamedTuple):
    """A slot's name with its role and group. The network learns each combination apart."""

    slot: str
    role: str | None = None
    group: str | None = None

    def __str__(self) -> str:
        role = "" if self.role is None else f":{self.role}"
        group = "" if self.group is None else f"#{self.group}"
        return self.slot + role + group


def shared_traits(labels: Sequence[Label]) -> NDArray[np.float32]:
    """`[tags, traits]`: which tags have the same label, word in their name, or place in a slot."""
    traits: list[set[object]] = [set()]
    for label in labels:
        words = re.findall(r"[^\W_]+", str(label).lower())
        traits += [{label, *words, place} for place in (0, 1)]
    counts = Counter(trait for own in traits for trait in own)
    # A word that only one label has says no more than the label.
    shared = [t for t, count in counts.items() if count > 2 or not isinstance(t, str)]
    columns = sorted(shared, key=repr)
    return np.array([[trait in own for trait in columns] for own in traits], np.float32)


class Run(NamedTuple):
    """The tokens from `first` up to `stop` fill the slot whose label has this number."""

    label: int
    first: int
    stop: int


def tag_count(labels: int) -> int:
    return 2 * labels + 1


def inside_tag(label: int) -> int:
    return 2 * label + 2


def legal_moves(labels: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which tag may follow which `[from, to]`, and which may start a sentence `[tags]`."""
    start = np.ones(tag_count(labels), np.bool_)
    start[2::2] = False
    moves = np.tile(start, (len(start), 1))
    inside = np.flatnonzero(~start)
    moves[inside - 1, inside] = moves[inside, inside] = True
    return moves, start


def to_tags(runs: Iterable[Run], length: int) -> list[int]:
    tags = [0] * length
    for label, first, stop in runs:
        tags[first:stop] = [inside_tag(label)] * (stop - first)
        tags[first] -= 1
    return tags


def to_runs(tags: Sequence[int]) -> Iterator[Run]:
    """The slots of a legal sequence of tags."""
    for first, tag in enumerate(tags):
        if tag % 2:
            stop = first + 1
            while stop < len(tags) and tags[stop] == tag + 1:
                stop += 1
            yield Run(tag // 2, first, stop)

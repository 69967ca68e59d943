"""What a slot is called, and the tags that mark its tokens.

Tag 0 is outside every slot. Label `n` begins with tag `2n + 1` and goes on with tag `2n + 2`.
"""

import re
from collections import Counter
from collections.abc import Sequence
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


def tag_count(labels: int) -> int:
    return 2 * labels + 1

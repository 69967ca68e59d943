"""The hash by which a model knows a piece of text without holding it. Its result is a *key*.

It is fast and not cryptographic: whoever has the keys can test guesses against them.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

EMPTY = 0xCBF29CE484222325
"""The key of the empty text."""

# 2^64 over the golden ratio. It spreads even single characters over the top bits.
_MULTIPLIER = 0x9E3779B97F4A7C15
# Below this many texts, a step in NumPy takes longer than the steps in Python.
_FEW = 16


def step(key: Any, code_point: Any) -> Any:
    """The key of a text with one more character: for ints, uint64 arrays and generated code."""
    key = (key ^ code_point) * _MULTIPLIER & 0xFFFFFFFFFFFFFFFF
    return key ^ (key >> 32 & 0xFFFFFFFF)


def key_of(text: str, after: int = EMPTY) -> int:
    """The key of `text`, or of the text whose key is `after` followed by `text`."""
    for character in text:
        after = step(after, ord(character))
    return after


def code_points(text: str) -> bytes:
    """Four bytes for each character."""
    return text.encode("utf-32-le", "surrogatepass")


def keys_of(texts: Sequence[str]) -> Keys:
    """`key_of` for many texts at once."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    codes = np.frombuffer(code_points("".join(texts)), "<u4")
    starts = lengths.cumsum() - lengths
    keys = np.full(len(texts), EMPTY, np.uint64)
    done, unfinished = 0, np.flatnonzero(lengths)
    while len(unfinished) > _FEW:
        keys[unfinished] = step(keys[unfinished], codes[starts[unfinished] + done])
        done += 1
        unfinished = unfinished[lengths[unfinished] > done]
    for number in unfinished.tolist():
        keys[number] = key_of(texts[number][done:], int(keys[number]))
    return keys


def sorted_keys(texts: Iterable[str]) -> tuple[Keys, NDArray[np.intp]]:
    """The keys in rising order, which hides that of the texts, and the text that each came from."""
    keys = keys_of(list(texts))
    order = keys.argsort(kind="stable")
    return keys[order], order


def stored_value(value: str, folded: str) -> str | list[int]:
    """`value`, or only the places of its capitals if it is otherwise the text `folded`.

    Those give it back to whoever types it, and to nobody else.
    """
    places = [place for place, character in enumerate(value) if character.isupper()]
    return places if with_capitals(folded, places) == value else value


def with_capitals(folded: str, places: Collection[int]) -> str:
    return "".join(each.upper() if place in places else each for place, each in enumerate(folded))


class KeySet:
    """Sorted keys, asked about by their texts."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys

    def positions(self, text: str) -> range:
        """Where the key of `text` stands, if anywhere."""
        key = np.uint64(key_of(text))
        return range(self.keys.searchsorted(key), self.keys.searchsorted(key, "right"))

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and bool(self.positions(text))

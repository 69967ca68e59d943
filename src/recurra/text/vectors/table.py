"""The table of vectors, and the rule by which a word is looked up in it."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import regex
from numpy.typing import NDArray

from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import EMPTY, Keys, key_of, sorted_keys
from recurra.modelfile.quantisation import quantise

CONTINUATION = "##"
"""Marks a piece that does not start its word. No token starts this way."""

MAX_WORD = 100
"""Longer words have no vector, as in BERT. It bounds the search for pieces."""

_ACCENT = regex.compile(r"\p{Mn}")
_CACHED_WORDS = 16_384
_CONTINUING = key_of(CONTINUATION)


class Vectors:
    """Gives a word the mean of its pieces' vectors, or zeros if the pieces cannot spell it.

    The vector of the piece with `keys[i]` is `rows[i] * scales[i]`. `notices` is for whoever built
    the table.
    """

    def __init__(self, keys: Keys, rows: NDArray[np.int8], scales: NDArray[np.float32]) -> None:
        self.keys, self._rows, self._scales = keys, rows, scales
        self._numbers = dict(zip(keys.tolist(), range(len(keys)), strict=True))
        self._cached_numbers = lru_cache(_CACHED_WORDS)(self._spell)
        self._cached_vector = lru_cache(_CACHED_WORDS // 4)(self._vector)
        self.notices: tuple[str, ...] = ()

    @classmethod
    def of(cls, pieces: Sequence[str], vectors: NDArray[np.float32]) -> Self:
        """The table of `vectors [pieces, width]`, rounded to eight bits."""
        keys, order = sorted_keys(pieces)
        rows, scales = quantise(vectors[order], (1,))
        return cls(keys, rows, scales[:, 0])

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        # The caches cannot be pickled, and a copy must not share them.
        return type(self), (self.keys, self._rows, self._scales)

    @property
    def width(self) -> int:
        return int(self._rows.shape[1])

    def lookup(self, words: Sequence[str]) -> NDArray[np.float32]:
        """The vectors `[words, width]` of folded words, as `Token.word` holds them."""
        vectors = np.zeros((len(words), self.width), np.float32)
        for position, word in enumerate(words):
            vectors[position] = self._cached_vector(self.numbers(word))
        return vectors

    def numbers(self, word: str) -> tuple[int, ...]:
        """The rows of the pieces of `word`, or else of `word` without its accents, or else none."""
        return self._cached_numbers(word) if len(word) <= MAX_WORD else ()

    def tensors(self) -> dict[str, NDArray[Any]]:
        """What a model file must hold for `restore`."""
        return {
            "vectors.keys": self.keys,
            "vectors.rows": self._rows,
            "vectors.scales": self._scales,
        }

    @classmethod
    def restore(cls, file: ModelFile) -> Self | None:
        """The table in `file`, or None if it has none."""
        if not any(name.startswith("vectors.") for name in file.tensors):
            return None
        keys = file.keys("vectors.keys")
        rows = file.tensor("vectors.rows", (len(keys), None), np.int8)
        table = cls(keys, rows, file.tensor("vectors.scales", (len(keys),)))
        if len(table._numbers) != len(keys):
            raise file.invalid("a piece stands twice in its vectors")
        if not rows.size:
            raise file.invalid("its vectors have no columns")
        return table

    def _vector(self, numbers: tuple[int, ...]) -> NDArray[np.float32]:
        total = np.zeros(self.width, np.float32)
        for number in numbers:
            total += self._rows[number] * self._scales[number]
        return total / np.float32(max(len(numbers), 1))

    def _spell(self, word: str) -> tuple[int, ...]:
        return self._longest_first(word) or self._longest_first(_unaccented(word))

    def _longest_first(self, word: str) -> tuple[int, ...]:
        numbers: list[int] = []
        while word:
            # SentencePiece starts some words with a lone space, then a piece that continues it.
            found = None if numbers else self._longest(EMPTY, word)
            found = found or self._longest(_CONTINUING, word)
            if found is None:
                return ()
            number, word = found
            numbers.append(number)
        return tuple(numbers)

    def _longest(self, key: int, text: str) -> tuple[int, str] | None:
        """The row of the longest piece that goes on from `key` into `text`, and what is left."""
        found = None
        for end, character in enumerate(text, 1):
            key = key_of(character, key)
            if key in self._numbers:
                found = self._numbers[key], text[end:]
        return found


def _unaccented(word: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFD", word))

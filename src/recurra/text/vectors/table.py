"""The table of vectors, and the rule by which a word is looked up in it."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recurra.modelfile import ModelFile

CONTINUATION = "##"
"""Marks a piece that does not start its word. No token starts this way."""

MAX_WORD = 100
"""Longer words have no vector, as in BERT. It bounds the search for pieces."""

_CACHED_WORDS = 4096


class Vectors:
    """Gives a word the mean of its pieces' vectors, or zeros if the pieces cannot spell it.

    The vector of `pieces[i]` is `rows[i] * scales[i]`. `notices` is for whoever built the table.
    """

    def __init__(
        self, pieces: Sequence[str], rows: NDArray[np.int8], scales: NDArray[np.float32]
    ) -> None:
        self._numbers = dict(zip(pieces, range(len(pieces)), strict=True))
        self._rows = rows  # [pieces, width]
        self._scales = scales  # [pieces]
        self._cached = lru_cache(_CACHED_WORDS)(self._vector)
        self.notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self._numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cache cannot be pickled, and a copy must not share it.
        return type(self), (list(self._numbers), self._rows, self._scales)

    @property
    def width(self) -> int:
        return int(self._rows.shape[1])

    def lookup(self, words: Sequence[str]) -> NDArray[np.float32]:
        """The vectors `[words, width]` of folded words, as `Token.word` holds them."""
        vectors = np.zeros((len(words), self.width), np.float32)
        for position, word in enumerate(words):
            if len(word) <= MAX_WORD:
                vectors[position] = self._cached(word)
        return vectors

    def split(self, word: str) -> list[str]:
        """The pieces of `word`, or else those of `word` without its accents, or else none."""
        if len(word) > MAX_WORD:
            return []
        return self._longest_first(word) or self._longest_first(_unaccented(word))

    def numbers(self, word: str) -> list[int]:
        """The rows of the pieces of `word`."""
        return [self._numbers[piece] for piece in self.split(word)]

    def tensors(self) -> dict[str, NDArray[Any]]:
        """What a model file must hold for `restore`."""
        return {
            "vectors.pieces": np.frombuffer("\n".join(self._numbers).encode(), np.uint8),
            "vectors.rows": self._rows,
            "vectors.scales": self._scales,
        }

    @classmethod
    def restore(cls, file: ModelFile) -> Self | None:
        """The table in `file`, or None if it has none."""
        if not any(name.startswith("vectors.") for name in file.tensors):
            return None
        try:
            pieces = file.tensor("vectors.pieces", (None,), np.uint8).tobytes().decode().split("\n")
        except UnicodeDecodeError:
            raise file.invalid("the pieces of its vectors are not UTF-8") from None
        rows = file.tensor("vectors.rows", (len(pieces), None), np.int8)
        table = cls(pieces, rows, file.tensor("vectors.scales", (len(pieces),)))
        if len(table) != len(pieces):
            raise file.invalid("a piece stands twice in its vectors")
        if not table.width:
            raise file.invalid("its vectors have no columns")
        return table

    def _vector(self, word: str) -> NDArray[np.float32]:
        numbers = self.numbers(word)
        total = np.zeros(self.width, np.float32)
        for number in numbers:
            total += self._rows[number] * self._scales[number]
        return total / np.float32(max(len(numbers), 1))

    def _longest_first(self, word: str) -> list[str]:
        pieces: list[str] = []
        while word:
            # SentencePiece starts some words with a lone space, then a piece that continues it.
            found = None if pieces else self._longest("", word)
            found = found or self._longest(CONTINUATION, word)
            if found is None:
                return []
            piece, word = found
            pieces.append(piece)
        return pieces

    def _longest(self, mark: str, text: str) -> tuple[str, str] | None:
        """The longest piece with `mark` that starts `text`, and the rest of `text`."""
        for end in range(len(text), 0, -1):
            if (piece := mark + text[:end]) in self._numbers:
                return piece, text[end:]
        return None


def _unaccented(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")

"""What the network is told of a word: which it is, how it is spelt, and its pretrained vector."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recurra.text.tokens import fold, is_punctuation, is_unspaced, tokenize
from recurra.text.vectors import Vectors

UNKNOWN = 0
"""The number of a word that training never saw. Known words count from 1."""

MAX_WORDS = 100_000
MAX_PIECES = 20_000
# Only so much of a word is read, which bounds the work for one of any length.
_LONGEST = 60
_CACHED_WORDS = 2**15


class Features(NamedTuple):
    """Of a list of words."""

    numbers: NDArray[np.int64]  # [words]
    pieces: NDArray[np.int64]  # those of each distinct word in turn
    offsets: NDArray[np.int64]  # [distinct words], where its pieces start
    vectors: NDArray[np.float32]  # [distinct words, width], where the width may be 0
    distinct: NDArray[np.int64]  # [words], which distinct word each is


class Lexicon:
    """The folded words and the pieces of spelling that have learnt embeddings."""

    def __init__(
        self, words: Sequence[str], pieces: Sequence[str], vectors: Vectors | None
    ) -> None:
        self.words, self.pieces, self.vectors = list(words), list(pieces), vectors
        self.vector_width = vectors.width if vectors else 0
        self._words = {word: number for number, word in enumerate(words, 1)}
        self._pieces = {piece: number for number, piece in enumerate(pieces)}
        self._cached = lru_cache(_CACHED_WORDS)(self._describe)

    @classmethod
    def learn(cls, words: Iterable[str], vectors: Vectors | None) -> Self:
        """The commonest words, and the pieces that the most different words share."""
        counts: Counter[str] = Counter()
        pieces: Counter[str] = Counter()
        for word, count in Counter(word[:_LONGEST] for word in words).items():
            counts[fold(word)] += count
            pieces.update(_pieces(word))
        shared = [piece for piece, count in pieces.most_common(MAX_PIECES) if count > 1]
        return cls([word for word, _ in counts.most_common(MAX_WORDS)], shared, vectors)

    def features(self, words: Iterable[str]) -> Features:
        """Those of at least one word."""
        places: dict[str, int] = {}
        distinct = np.array([places.setdefault(word, len(places)) for word in words])
        described = [self._cached(word[:_LONGEST]) for word in places]
        numbers, pieces, vectors = zip(*described, strict=True)
        return Features(
            np.array(numbers)[distinct],
            np.fromiter(chain.from_iterable(pieces), np.int64),
            np.cumsum([0, *map(len, pieces[:-1])]),
            np.array(vectors),
            distinct,
        )

    def _describe(self, word: str) -> tuple[int, list[int], NDArray[np.float32]]:
        pieces = [self._pieces[piece] for piece in _pieces(word) if piece in self._pieces]
        vector = np.zeros(self.vector_width, np.float32)
        if self.vectors and (tokens := tokens_of(word)):
            vector = self.vectors.lookup(tokens).mean(axis=0)
        return self._words.get(fold(word), UNKNOWN), pieces, vector


def tokens_of(word: str) -> list[str]:
    """The tokens whose mean vector is the word's: `well` and `made` for `well-made`."""
    tokens = [token.word for token in tokenize(word[:_LONGEST])]
    return [token for token in tokens if not is_punctuation(token)] or tokens


def _pieces(word: str) -> list[str]:
    """Runs of three and four characters, single ones of Chinese, and marks of case and digits."""
    folded = f"<{fold(word)}>"
    pieces = [folded[at : at + size] for size in (3, 4) for at in range(len(folded) - size + 1)]
    pieces += filter(is_unspaced, folded)
    marks = {"A": word[0].isupper(), "0": any(map(str.isdigit, word))}
    return pieces + [mark for mark, holds in marks.items() if holds]

"""The vocabulary and its embeddings, a recursive layer, and a classifier on every node."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recurra.graph import Cell
from recurra.nn import Recursive
from recurra.tasks.batching import ragged_batches
from recurra.tasks.tree.data import Tree
from recurra.text.tokens import fold, is_punctuation, is_unspaced, tokenize
from recurra.text.vectors import Vectors

UNKNOWN = 0
"""The number of a word that training never saw. Known words count from 1."""

_MAX_WORDS = 100_000
_MAX_NGRAMS = 20_000
# Only so much of a word is read, which bounds the work for one of any length.
_LONGEST = 60
_CACHED_WORDS = 2**15

_INPUT_DROPOUT = 0.4
_OUTPUT_DROPOUT = 0.3
# Pretrained vectors have a mean square of 1, which would drown the learnt embeddings.
_VECTOR_SCALE = 0.5
_SCORED_NODES = 4_000


class WordFeatures(NamedTuple):
    """Of a list of words."""

    numbers: NDArray[np.int64]  # [words]
    ngrams: NDArray[np.int64]  # those of each distinct word in turn
    offsets: NDArray[np.int64]  # [distinct words], where its n-grams start
    vectors: NDArray[np.float32]  # [distinct words, width], where the width may be 0
    distinct: NDArray[np.int64]  # [words], which distinct word each is


class Vocabulary:
    """The folded words and the character n-grams that have learnt embeddings."""

    def __init__(
        self, words: Sequence[str], ngrams: Sequence[str], vectors: Vectors | None
    ) -> None:
        self.words, self.ngrams, self.vectors = list(words), list(ngrams), vectors
        self.vector_width = vectors.width if vectors else 0
        self._words = {word: number for number, word in enumerate(words, 1)}
        self._ngrams = {ngram: number for number, ngram in enumerate(ngrams)}
        self._cached = lru_cache(_CACHED_WORDS)(self._describe)

    @classmethod
    def learn(cls, words: Iterable[str], vectors: Vectors | None) -> Self:
        """The commonest words, and the n-grams that the most different words share."""
        counts: Counter[str] = Counter()
        ngrams: Counter[str] = Counter()
        for word, count in Counter(word[:_LONGEST] for word in words).items():
            counts[fold(word)] += count
            ngrams.update(_character_ngrams(word))
        shared = [ngram for ngram, count in ngrams.most_common(_MAX_NGRAMS) if count > 1]
        return cls([word for word, _ in counts.most_common(_MAX_WORDS)], shared, vectors)

    def features(self, words: Iterable[str]) -> WordFeatures:
        """Those of at least one word."""
        places: dict[str, int] = {}
        distinct = np.array([places.setdefault(word, len(places)) for word in words])
        described = [self._cached(word[:_LONGEST]) for word in places]
        numbers, ngrams, vectors = zip(*described, strict=True)
        return WordFeatures(
            np.array(numbers)[distinct],
            np.fromiter(chain.from_iterable(ngrams), np.int64),
            np.cumsum([0, *map(len, ngrams[:-1])]),
            np.array(vectors),
            distinct,
        )

    def _describe(self, word: str) -> tuple[int, list[int], NDArray[np.float32]]:
        ngrams = [self._ngrams[ngram] for ngram in _character_ngrams(word) if ngram in self._ngrams]
        vector = np.zeros(self.vector_width, np.float32)
        if self.vectors and (tokens := tokens_of(word)):
            vector = self.vectors.lookup(tokens).mean(axis=0)
        return self._words.get(fold(word), UNKNOWN), ngrams, vector


def tokens_of(word: str) -> list[str]:
    """The tokens whose mean vector is the word's: `well` and `made` for `well-made`."""
    tokens = [token.word for token in tokenize(word[:_LONGEST])]
    return [token for token in tokens if not is_punctuation(token)] or tokens


def _character_ngrams(word: str) -> list[str]:
    """Runs of three and four characters, single ones of Chinese, and marks of case and digits."""
    folded = f"<{fold(word)}>"
    ngrams = [folded[at : at + size] for size in (3, 4) for at in range(len(folded) - size + 1)]
    ngrams += filter(is_unspaced, folded)
    marks = {"A": word[0].isupper(), "0": any(map(str.isdigit, word))}
    return ngrams + [mark for mark, holds in marks.items() if holds]


class Shape(NamedTuple):
    embedding: int
    hidden: int
    layers: int


class Ranking(NamedTuple):
    """Of one tree, best first."""

    labels: NDArray[np.int64]  # [nodes, top]
    probabilities: NDArray[np.float32]  # [nodes, top]


class Network(nn.Module):
    """A word is its own embedding plus the mean of its n-grams', beside its pretrained vector.

    Model files call the n-grams `pieces`.
    """

    def __init__(self, cell: Cell, shape: Shape, vocabulary: Vocabulary, labels: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.words = nn.Embedding(len(vocabulary.words) + 1, shape.embedding, sparse=True)
        rows = max(len(vocabulary.ngrams), 1)
        self.pieces = nn.EmbeddingBag(rows, shape.embedding, sparse=True)
        width = shape.embedding + vocabulary.vector_width
        self.encoder = Recursive(cell, width, shape.hidden, shape.layers, dropout=_OUTPUT_DROPOUT)
        self.classifier = nn.Linear(self.encoder.output_size, labels)
        for table in (self.words, self.pieces):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, trees: Sequence[Tree], features: WordFeatures | None = None) -> Tensor:
        """The scores [nodes, labels] of the trees' nodes in turn. `features` are of their words."""
        features = features or self.features(trees)
        device = self.classifier.weight.device
        numbers, ngrams, offsets, vectors, distinct = (
            torch.as_tensor(array, device=device) for array in features
        )
        learnt = self.words(numbers) + self.pieces(ngrams, offsets).index_select(0, distinct)
        x = torch.cat([learnt, _VECTOR_SCALE * vectors.index_select(0, distinct)], dim=1)
        x = nn.functional.dropout(x, _INPUT_DROPOUT, self.training)
        outputs, _ = self.encoder(x, joined_parents(trees))
        scores: Tensor = self.classifier(
            nn.functional.dropout(outputs, _OUTPUT_DROPOUT, self.training)
        )
        return scores

    def features(self, trees: Sequence[Tree]) -> WordFeatures:
        return self.vocabulary.features(word for tree in trees for word in tree.words)

    def ranked(self, trees: Sequence[Tree], top: int = 1) -> list[Ranking]:
        """The `top` labels of each node of each tree."""
        found: list[Ranking] = []
        sizes = [tree.size for tree in trees]
        for batch in ragged_batches(range(len(trees)), sizes, _SCORED_NODES):
            chosen = [trees[number] for number in batch]
            with torch.no_grad():
                best = self(chosen).float().softmax(dim=1).topk(top)
            ends = np.cumsum([tree.size for tree in chosen[:-1]], dtype=np.int64)
            labels, chances = (np.split(t.numpy(force=True), ends) for t in best[::-1])
            found += map(Ranking, labels, chances)
        return found


def joined_parents(trees: Sequence[Tree]) -> NDArray[np.int64]:
    """The parents of all the trees' nodes, numbered in turn."""
    sizes = [tree.size for tree in trees]
    parents = np.fromiter(chain.from_iterable(tree.parents for tree in trees), np.int64)
    return np.where(parents < 0, -1, parents + np.repeat(np.cumsum([0, *sizes[:-1]]), sizes))

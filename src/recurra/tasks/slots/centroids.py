"""How near a sentence is to each intent, by the mean of its words' vectors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recurra.program import Linear, Pool, ProgramBuilder
from recurra.tasks.slots.corpus import Sentence
from recurra.text.vectors import Vectors

# A cosine counts for this much beside a margin of the intents' SVM.
_WEIGHT = 4.0


class Centroids:
    """The mean direction of each intent's sentences."""

    def __init__(self, sentences: Sequence[Sentence], vectors: Vectors, intent_count: int) -> None:
        self.vectors = vectors
        labelled = [sentence for sentence in sentences if sentence.intent is not None]
        sums = np.zeros((intent_count, vectors.width), np.float32)
        np.add.at(sums, np.array([s.intent for s in labelled], int), self._directions(labelled))
        self.weights = _WEIGHT * _unit(sums).T  # [width, intents]

    def margins(self, sentences: Sequence[Sentence]) -> NDArray[np.float32]:
        """`[sentences, intents]`: the weighted cosines."""
        return self._directions(sentences) @ self.weights

    def emit(self, b: ProgramBuilder, vectors: str) -> str:
        """Add the operations from the value of the words' `vectors` to the `margins`."""
        direction = b(Pool("direction", vectors, "direction"))
        return b(Linear("cosines", direction, b.tensor("centroids", self.weights)))

    def _directions(self, sentences: Sequence[Sentence]) -> NDArray[np.float32]:
        sums = [self.vectors.lookup(sentence.phrase.words).sum(0) for sentence in sentences]
        return _unit(np.array(sums, np.float32).reshape(-1, self.vectors.width))


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    scaled: NDArray[np.float32] = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    return scaled

"""How near a sentence is to each intent, by the mean of its words' vectors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recurra.program import Linear, Pool, ProgramBuilder
from recurra.tasks.slots.corpus import Sentence
from recurra.text.vectors import Vectors

# A cosine counts for this much beside a margin of the intents' SVM.
_WEIGHT = 6.0


def directions(sentences: Sequence[Sentence], vectors: Vectors) -> NDArray[np.float32]:
    """`[sentences, width]`: the sum of each one's word vectors, scaled to length 1."""
    sums = [vectors.lookup(sentence.phrase.words).sum(0) for sentence in sentences]
    return _unit(np.array(sums, np.float32).reshape(-1, vectors.width))


class Centroids:
    """The mean direction of each intent's sentences, given their `directions`."""

    def __init__(
        self, sentences: Sequence[Sentence], directions: NDArray[np.float32], intent_count: int
    ) -> None:
        sums = np.zeros((intent_count + 1, directions.shape[1]), np.float32)
        np.add.at(sums, [-1 if s.intent is None else s.intent for s in sentences], directions)
        self.weights = _WEIGHT * _unit(sums[:-1]).T  # [width, intents]

    def emit(self, b: ProgramBuilder, vectors: str) -> str:
        """Add the operations from the words' `vectors` to the sentence's weighted cosines."""
        direction = b(Pool("direction", vectors, "direction"))
        return b(Linear("cosines", direction, b.tensor("centroids", self.weights)))


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    scaled: NDArray[np.float32] = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    return scaled

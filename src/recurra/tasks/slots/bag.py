"""A linear scorer of intents over a sentence's words, word pairs and stems.

Its scores are added to the network's. It errs in other places, and needs far fewer examples.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_STEM = 4


def terms(words: Sequence[str]) -> list[str]:
    """A sentence's distinct terms, in order. An empty word stands for either end."""
    pairs = map(" ".join, pairwise(["", *words, ""]))
    stems = [f"{word[:_STEM]}-" for word in words if len(word) >= _STEM]
    return list(dict.fromkeys([*words, *pairs, *stems]))


class Bag:
    """Scores a sentence whose terms count by their `rarity [terms]`, scaled to length 1."""

    def __init__(
        self,
        known: list[str],
        rarity: NDArray[np.float32],
        weights: NDArray[np.float32],
        bias: NDArray[np.float32],
    ) -> None:
        self.terms, self.rarity, self.weights, self.bias = known, rarity, weights, bias
        self._numbers = dict(zip(known, range(len(known)), strict=True))

    def numbers(self, words: Sequence[str]) -> list[int]:
        """The numbers of a sentence's known terms."""
        return [number for number in map(self._numbers.get, terms(words)) if number is not None]

    def scores(self, words: Sequence[str]) -> NDArray[np.float32]:
        """`[intents]`, from `weights [terms, intents]` and `bias [intents]`."""
        numbers = np.array(self.numbers(words), np.intp)
        rarity = self.rarity.take(numbers)
        length = float(rarity.dot(rarity)) ** 0.5 or 1.0
        scores: NDArray[np.float32] = rarity.dot(self.weights.take(numbers, 0)) / length + self.bias
        return scores

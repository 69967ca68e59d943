"""Draw text from a language model, a token at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.tasks.lm.scorer import LogProbabilities, Scorer
from recurra.tasks.lm.vocabulary import UNKNOWN, Ids, Vocabulary
from recurra.tasks.shared.settings import check_whole

# What would command a terminal, reorder a line, or fail to be written as UTF-8.
_UNSAFE = regex.compile(r"(?![\n\t])[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]")
_LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Sampling:
    """How a token is chosen. `temperature` acts first, then `top_k`, then `top_p`."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        check_whole("top_k", self.top_k, 1, _LARGEST)
        check_whole("seed", self.seed, 0, _LARGEST)
        if not (isinstance(self.temperature, Real) and 0 <= float(self.temperature) < math.inf):
            raise RecurraError(f"temperature must be a number from 0, but is {self.temperature!r}.")
        if not (isinstance(self.top_p, Real) and 0 < float(self.top_p) <= 1):
            raise RecurraError(f"top_p must be above 0 and at most 1, but is {self.top_p!r}.")

    def choose(self, scores: LogProbabilities, rng: np.random.Generator) -> int:
        """The number of one of `scores`, which need not be normalised."""
        if self.temperature < 1e-6:
            return int(scores.argmax())
        kept = None
        if self.top_k is not None and self.top_k < len(scores):
            kept = np.sort(scores.argpartition(-self.top_k)[-self.top_k :])
            scores = scores[kept]
        weights = np.exp((scores - scores.max()) * np.float32(1 / self.temperature))
        if self.top_p < 1:
            weights = _nucleus(weights, self.top_p)
        totals = weights.cumsum(dtype=np.float64)
        drawn = totals.searchsorted(rng.random() * totals[-1], side="right")
        return int(drawn if kept is None else kept[drawn])


def _nucleus(weights: NDArray[np.float32], share: float) -> NDArray[np.float32]:
    """`weights` with only the fewest of the largest that make up `share` of their sum."""
    falling = np.sort(weights)[::-1]
    totals = falling.cumsum(dtype=np.float64)
    last = totals.searchsorted(share * totals[-1])
    kept = weights > falling[last]
    kept[np.flatnonzero(weights == falling[last])[: last + 1 - np.count_nonzero(kept)]] = True
    return np.where(kept, weights, np.float32(0))


def speakable(vocabulary: Vocabulary) -> Ids:
    """The tokens that may be generated. `<unk>` is one only if the text was written with it."""
    allowed = np.array([not _UNSAFE.search(token) for token in vocabulary.tokens])
    allowed[UNKNOWN] = vocabulary.marked
    return np.flatnonzero(allowed)


def draw(scorer: Scorer[Any], state: Any, allowed: Ids, sampling: Sampling) -> Iterator[int]:
    """The tokens after `state`, without end. Each is computed only when it is asked for."""
    rng = np.random.default_rng(sampling.seed)
    while True:
        place = sampling.choose(scorer.next(state).take(allowed), rng)
        yield int(allowed[place])
        state = scorer.advance(state, allowed[place : place + 1])

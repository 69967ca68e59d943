"""Choosing tokens: sampling a continuation, and ranking the fillers of a blank."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.tasks.base import check_whole
from recurra.tasks.lm.scorer import LogProbabilities, Scorer
from recurra.tasks.lm.vocabulary import END, UNKNOWN, Ids, Vocabulary

# What would command a terminal, reorder a line, or fail to be written as UTF-8.
_UNSAFE = regex.compile(r"(?![\n\t])[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]")
_LARGEST = 2**63 - 1
_BLOCK = 512

_LONGEST_TAIL = 256
_MOST_SCORED = 30_000

# The search looks at the first 1, 4, 16 ... tokens after the blank, with ever fewer candidates.
_STAGES = (1, 4, 16, 64, _LONGEST_TAIL)
_LOGITS_A_STAGE, _TOKENS_A_STAGE, _FEWEST_CANDIDATES = 20_000_000, 20_000, 16

Probabilities = NDArray[np.float64]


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
        weights = scores - scores[scores.argmax()]  # which is quicker than `max`
        if self.temperature != 1:
            weights *= np.float32(1 / self.temperature)
        np.exp(weights, weights)
        if self.top_p < 1:
            weights = _nucleus(weights, self.top_p)
        drawn = _draw(weights, rng.random())
        return drawn if kept is None else int(kept[drawn])


def _draw(weights: NDArray[np.float32], share: float) -> int:
    """The first place at which the running total passes this share of the whole."""
    exact = weights.astype(np.float64)
    if len(exact) <= _BLOCK:
        totals = np.add.accumulate(exact)
        return int(totals.searchsorted(share * totals.item(-1), "right"))
    # A running total is slow, so it is taken over blocks and then within one.
    ends = np.add.accumulate(np.add.reduceat(exact, np.arange(0, len(exact), _BLOCK)))
    point = share * ends.item(-1)
    block = int(ends.searchsorted(point, "right"))
    totals = np.add.accumulate(exact[block * _BLOCK : (block + 1) * _BLOCK])
    # Rounding could carry the point past the last weight that is not zero.
    rest = min(point - (ends.item(block - 1) if block else 0), math.nextafter(totals.item(-1), 0))
    return block * _BLOCK + int(totals.searchsorted(rest, "right"))


def _nucleus(weights: NDArray[np.float32], share: float) -> NDArray[np.float32]:
    """`weights` with only the fewest of the largest that make up `share` of their sum."""
    falling = np.sort(weights)[::-1]
    totals = falling.cumsum(dtype=np.float64)
    last = totals.searchsorted(share * totals[-1])
    kept = weights > falling[last]
    kept[np.flatnonzero(weights == falling[last])[: last + 1 - np.count_nonzero(kept)]] = True
    return np.where(kept, weights, np.float32(0))


def allowed_tokens(vocabulary: Vocabulary) -> Ids:
    """The tokens that may be generated. `<unk>` is one only if the text was written with it."""
    allowed = np.array([not _UNSAFE.search(token) for token in vocabulary.tokens])
    allowed[UNKNOWN] = vocabulary.marked
    return np.flatnonzero(allowed)


def sample(scorer: Scorer[Any], state: Any, allowed: Ids, sampling: Sampling) -> Iterator[int]:
    """The tokens after `state`, without end. Each is computed only when it is asked for."""
    rng = np.random.default_rng(sampling.seed)
    scores, read = scorer.next(state), scorer.follow(state)
    while True:
        token = allowed.item(sampling.choose(scores[allowed], rng))
        yield token
        scores = read(token)


def search_fillers(
    scorer: Scorer[Any], state: Any, after: Ids, candidates: Ids, top: int
) -> tuple[Ids, Probabilities]:
    """The best of `candidates`, at least `top` and in no order, with their shares of them all.

    Each candidate costs a softmax for every token of `after`, so a large vocabulary is narrowed
    in stages. A candidate that drops out keeps the share that it then had.
    """
    first = scorer.next(state)
    budget = min(_LOGITS_A_STAGE // len(first), _TOKENS_A_STAGE)
    shares = _normalised(first[candidates])
    lengths = sorted({min(stage, len(after)) for stage in _STAGES} - {0})
    for length, following in zip(lengths, [*lengths[1:], None], strict=False):
        if following and len(candidates) * following <= budget:
            continue  # The next stage can afford them all.
        kept = np.argsort(-shares, kind="stable")[: max(budget // length, top, _FEWEST_CANDIDATES)]
        candidates = candidates[kept]
        rows = np.column_stack([candidates, np.tile(after[:length], (len(kept), 1))])
        shares = shares[kept].sum() * _normalised(scorer.compare(state, rows).sum(1, np.float64))
    return candidates, shares


def score_choices(
    scorer: Scorer[Any], state: Any, after: Ids, choices: Sequence[Ids], penalties: Sequence[float]
) -> Probabilities:
    """The share of each of `choices`, after its penalty is taken from its log-probability."""
    texts = [(*choice.tolist(), *after[:_LONGEST_TAIL].tolist()) for choice in choices]
    lengths = np.array(list(map(len, texts)))
    if len(texts) * lengths.max() > _MOST_SCORED:
        raise RecurraError(
            f"Expected at most {_MOST_SCORED:,} tokens to score, but there are {len(texts):,} "
            f"choices of up to {lengths.max():,} with the text after the blank. Give fewer or "
            "shorter ones."
        )
    inside = np.arange(lengths.max()) < lengths[:, None]
    rows = np.full(inside.shape, END)
    rows[inside] = np.concatenate(texts)
    scores = scorer.compare(state, rows).sum(1, np.float64, where=inside) - penalties
    return _exclusive(_normalised(scores), texts)


def _exclusive(shares: Probabilities, texts: Sequence[tuple[int, ...]]) -> Probabilities:
    """Take from each text the share of the longer ones that begin with it.

    Otherwise `new` could never lose to `new york` at the end of a text.
    """
    own = shares.copy()
    numbers = {text: number for number, text in enumerate(texts)}
    lengths = sorted(set(map(len, texts)), reverse=True)
    for text, share in zip(texts, shares, strict=True):
        beginnings = (text[:length] for length in lengths if length < len(text))
        if longest := next(filter(numbers.__contains__, beginnings), None):
            own[numbers[longest]] -= share
    own = own.clip(0)
    own /= own.sum()
    return own


def _normalised(scores: NDArray[np.floating[Any]]) -> Probabilities:
    weights: Probabilities = np.exp(scores.astype(np.float64) - scores.max())
    weights /= weights.sum()
    return weights

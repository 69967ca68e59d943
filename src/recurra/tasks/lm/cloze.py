"""Rank the fillers of a blank by the probability of the whole text that each would make."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.tasks.lm.scorer import Scorer
from recurra.tasks.lm.vocabulary import END, Ids

LONGEST_TAIL = 256
MOST_SCORED = 30_000

# The search looks at the first 1, 4, 16 ... tokens after the blank, with ever fewer candidates.
_STAGES = (1, 4, 16, 64, LONGEST_TAIL)
_LOGITS_A_STAGE, _TOKENS_A_STAGE, _FEWEST_CANDIDATES = 20_000_000, 20_000, 16

Probabilities = NDArray[np.float64]


def search(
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


def weigh(
    scorer: Scorer[Any], state: Any, after: Ids, choices: Sequence[Ids], handicaps: Sequence[float]
) -> Probabilities:
    """The share of each of `choices`, after its handicap is taken from its log-probability."""
    texts = [(*choice.tolist(), *after[:LONGEST_TAIL].tolist()) for choice in choices]
    lengths = np.array(list(map(len, texts)))
    if len(texts) * lengths.max() > MOST_SCORED:
        raise RecurraError(
            f"Expected at most {MOST_SCORED:,} tokens to score, but there are {len(texts):,} "
            f"choices of up to {lengths.max():,} with the text after the blank. Give fewer or "
            "shorter ones."
        )
    inside = np.arange(lengths.max()) < lengths[:, None]
    rows = np.full(inside.shape, END)
    rows[inside] = np.concatenate(texts)
    scores = scorer.compare(state, rows).sum(1, np.float64, where=inside) - handicaps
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

"""A token's influence on an answer: how far the answer's log-odds fall when the token is hidden.

Unlike a gradient this has a sign, sees through saturated gates, and covers the parts of a model
that have no derivative: the lists of a slot model, and all of an n-gram model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.explain import ExplainError

Odds = NDArray[np.float64]
Picks = NDArray[np.intp]

# Keeps the log-odds of a certain or impossible answer finite.
_LEAST_SHARE = 1e-12


def likeliest(shares: NDArray[Any], first: Sequence[int] | Picks, count: int) -> Picks:
    """`[places, count]`: each place's answer from `first`, then its likeliest other answers."""
    keys = -shares
    keys[np.arange(len(keys)), first] = -np.inf
    return np.argsort(keys, axis=1, kind="stable")[:, :count].copy()


def log_odds(shares: NDArray[Any], picks: Picks) -> Odds:
    """The log-odds of `picks`, from `shares [places, answers]` in proportion to probabilities."""
    # In float64 the other answers' sum survives the subtraction of a share that is nearly all.
    total = shares.sum(1, np.float64, keepdims=True)
    if not (np.isfinite(total).all() and total.all()):
        raise ExplainError("The model's values overflow on this text. Give a shorter one.")
    own = np.take_along_axis(shares, picks, 1) / total
    odds: Odds = np.log(own + _LEAST_SHARE) - np.log(1 - own + _LEAST_SHARE)
    return odds


def answers(names: Sequence[str | None], odds: Odds, hidden: Odds) -> list[dict[str, Any]]:
    """One place's answers, from their `odds [answers]` and those with each token `hidden`."""
    return [
        {"name": name, "odds": float(own), "influence": own - without}
        for name, own, without in zip(names, odds, hidden.T, strict=True)
    ]

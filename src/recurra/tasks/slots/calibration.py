"""Rescale the model's probabilities so that they say how often it is right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from recurra.program.operations import SURE
from recurra.tasks.slots.metrics import Outcome

# The pull towards the defaults, which keeps a few validation sentences from deciding much.
_PRIOR = 10.0


@dataclass(frozen=True)
class Calibration:
    """Intents' scores are multiplied by `intent_scale`, and a slot's log-odds scaled and shifted.

    The defaults are what held-out data asked for on small English and Chinese corpora.
    """

    intent_scale: float = 1.0
    slot_scale: float = 0.85
    slot_shift: float = -0.4


USUAL, UNCALIBRATED = Calibration(), Calibration(1.0, 1.0, 0.0)
# A model is too sure of what it has learnt from another model's labels, and more so from its own.
TAUGHT, SELF_TAUGHT = Calibration(0.45, 0.65, -0.3), Calibration(0.65, 0.55, -0.6)


def calibrate(outcomes: Sequence[Outcome], usual: Calibration = USUAL) -> Calibration:
    """The best calibration for an `UNCALIBRATED` model's outcomes on sentences it never saw."""
    return Calibration(_intent_scale(outcomes, usual), *_slot_scale_and_shift(outcomes, usual))


def _intent_scale(outcomes: Sequence[Outcome], usual: Calibration) -> float:
    judged = [(e, p) for e, p, _ in outcomes if e.intent is not None and p.ranking]
    if not judged:
        return usual.intent_scale
    right = np.array([example.intent == prediction.intent for example, prediction in judged])
    ranked = np.array([[each.confidence for each in p.ranking] for _, p in judged])

    def cost(factor: float) -> float:
        shares = ranked ** (factor * usual.intent_scale)
        return _log_loss(shares[:, 0] / shares.sum(1), right) + _PRIOR * math.log(factor) ** 2

    return float(min(np.geomspace(1 / 3, 3, 41), key=cost) * usual.intent_scale)


def _slot_scale_and_shift(outcomes: Sequence[Outcome], usual: Calibration) -> tuple[float, float]:
    confidences, hits = [], []
    for example, prediction, _ in outcomes:
        wanted = {(s.slot, s.role, s.group, s.start, s.end) for s in example.slots}
        confidences += [slot.confidence for slot in prediction.slots]
        hits += [(s.slot, s.role, s.group, s.start, s.end) in wanted for s in prediction.slots]
    log_odds = np.log(confidences) - np.log1p(np.negative(confidences))
    right = np.array(hits, bool)

    def cost(change: tuple[float, float]) -> float:
        factor, offset = change
        moved = factor * usual.slot_scale * log_odds + offset + usual.slot_shift
        pull = _PRIOR * (math.log(factor) ** 2 + offset**2 / 4)
        return _log_loss(1 / (1 + np.exp(-moved)), right) + pull

    factor, offset = min(product(np.geomspace(1 / 3, 3, 21), np.linspace(-2, 2, 21)), key=cost)
    return float(factor * usual.slot_scale), float(offset + usual.slot_shift)


def _log_loss(confidence: NDArray[np.floating], right: NDArray[np.bool_]) -> float:
    return float(-np.log(np.where(right, confidence, 1 - confidence).clip(min=1 - SURE)).sum())

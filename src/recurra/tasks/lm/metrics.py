"""Perplexity over every token of a text."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recurra.errors import DataError
from recurra.tasks.lm.scorer import Scorer
from recurra.tasks.lm.vocabulary import MARKER, UNKNOWN, Vocabulary


@dataclass(frozen=True)
class Evaluation:
    """`loss` is in nats a token, over all `tokens`: line ends and unknown ones too.

    `unknown_rate` is the percentage that was scored as unknown. `marked_rate` is the part of that
    which the text itself wrote as `<unk>`.
    """

    perplexity: float
    loss: float
    unit: str
    tokens: int
    unknown_rate: float
    marked_rate: float

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra eval --json` prints."""
        return asdict(self)


def perplexity(loss: float) -> float:
    """The exponential of `loss`, kept finite."""
    return math.exp(min(loss, 700))


def evaluate(scorer: Scorer[Any], vocabulary: Vocabulary, blocks: Iterable[str]) -> Evaluation:
    """Read the text once from its start, so that each token is scored given all before it."""
    state, total, count, unknown, marked = scorer.start(), 0.0, 0, 0, 0
    for tokens in filter(None, vocabulary.tokenizer.tokenize_blocks(blocks)):
        ids = vocabulary.numbers(tokens)
        scores, state = scorer.read(state, ids)
        total -= float(scores.sum(dtype=np.float64))
        count += len(ids)
        unknown += int(np.count_nonzero(ids == UNKNOWN))
        marked += tokens.count(MARKER)
    if not count:
        raise DataError("Expected text to score, but it is empty.")
    loss, unit = total / count, vocabulary.tokenizer.unit
    rates = 100 * unknown / count, 100 * marked / count
    return Evaluation(perplexity(loss), loss, unit, count, *rates)

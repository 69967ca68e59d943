"""What a model makes of unlabelled sentences, and which of those are unrelated chatter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recurra.program.words import TokenSpan
from recurra.tasks.slots.corpus import Phrase, Sentence
from recurra.tasks.slots.features import terms
from recurra.tasks.slots.model import Reading, SlotModel
from recurra.text.tokens import Tokens

# The shares of proper sentences that may be lost with the chatter.
_LEAST_LOST, _MOST_LOST = 0.01, 0.2
_BATCH = 256
# The estimate of the intents' frequencies is drawn towards an even one by these.
_EVEN_SHARE, _EVEN_COUNT = 0.1, 2
_PRIOR_ROUNDS, _PROPAGATIONS = 20, 3
_NEIGHBOURS, _FROM_NEIGHBOURS, _LINES_AN_INTENT = 6, 0.6, 20


class PseudoLabel(NamedTuple):
    """A sentence's likeliest spans and each intent's probability."""

    spans: tuple[TokenSpan, ...]
    intents: NDArray[np.float32]
    confidence: float = 1.0

    def of(self, phrase: Phrase) -> Sentence:
        intent = int(self.intents.argmax()) if self.intents.size else None
        return Sentence(phrase, self.spans, intent, terms(phrase.words))


def label_with(
    model: SlotModel, phrases: Sequence[Phrase]
) -> tuple[list[PseudoLabel], NDArray[np.float64]]:
    """A slot model's labels, and each sentence's familiarity."""
    answer = model.function(["slots", "familiarity", *(["intents"] if model.intents else [])])
    labels, familiarities = [], []
    for start in range(0, len(phrases), _BATCH):
        batch = phrases[start : start + _BATCH]
        readings = [Reading("", False, Tokens(list(p.words), [], []), p.marks) for p in batch]
        rows, familiarity, *chances = answer(*model.arguments(readings))
        familiarities += familiarity[:, 0].tolist()
        by_sentence = np.split(rows, np.cumsum([len(p.words) for p in batch])[:-1])
        intents = chances[0].copy() if chances else np.zeros((len(batch), 0), np.float32)
        for own, each in zip(by_sentence, intents, strict=True):
            found = [(first, *row) for first, row in enumerate(own.tolist()) if row[1]]
            spans = tuple(
                TokenSpan(int(n), first, first + int(size)) for first, n, size, _ in found
            )
            confidence = min((row[-1] for row in found), default=1.0) * max(each, default=1.0)
            labels.append(PseudoLabel(spans, each, confidence))
    return labels, np.array(familiarities)


def with_own_prior(chances: Tensor) -> Tensor:
    """Probabilities `[sentences, intents]`, for the intents' frequencies among these sentences.

    Examples have about as many of each intent, and logs do not. This is the EM algorithm of
    Saerens, Latinne and Decaestecker (2002).
    """
    (count, intents), adjusted = chances.shape, chances
    for _ in range(_PRIOR_ROUNDS):
        prior = adjusted.sum(0) + _EVEN_SHARE * count / intents + _EVEN_COUNT
        adjusted = functional.normalize(chances * prior, 1)
    return adjusted


def smoothed(chances: Tensor, directions: Tensor) -> Tensor:
    """Label propagation: each sentence's probabilities move towards those of its neighbours."""
    if len(chances) < _LINES_AN_INTENT * chances.shape[1]:
        return chances  # The neighbours would be of other intents.
    # The nearest is the sentence itself.
    parts = [
        (part @ directions.T).topk(_NEIGHBOURS + 1)[1][:, 1:] for part in directions.split(_BATCH)
    ]
    neighbours, result = torch.cat(parts), chances
    for _ in range(_PROPAGATIONS):
        result = chances.lerp(functional.embedding_bag(neighbours, result), _FROM_NEIGHBOURS)
    return result


def familiarity(own: NDArray[np.floating], others: NDArray[np.floating]) -> NDArray[np.float64]:
    """For each of the `others`, the share of the user's `own` scores that are no higher."""
    return (np.searchsorted(np.sort(own), others, "right") + 1) / (len(own) + 1)


def is_chatter(familiarities: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which sentences are more likely foreign than proper.

    The familiarities of proper sentences are spread evenly from 0 to 1, and those of foreign ones
    pile up near 0. The line is drawn where the sentences stop being twice as dense as that.
    """
    ordered = np.sort(familiarities)
    lines = ordered[ordered <= _MOST_LOST]
    excess = np.searchsorted(ordered, lines, "right") / max(len(ordered), 1) - 2 * lines
    line = lines[excess.argmax()] if (excess > 0).any() else 0.0
    return familiarities <= max(line, _LEAST_LOST)

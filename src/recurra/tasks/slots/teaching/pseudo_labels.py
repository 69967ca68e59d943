"""What a model makes of unlabelled sentences, and which of those are unrelated chatter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.program.words import TokenSpan
from recurra.tasks.slots.corpus import Phrase, Sentence
from recurra.tasks.slots.features import terms
from recurra.tasks.slots.model import Reading, SlotModel
from recurra.text.tokens import Tokens

# The shares of proper sentences that may be lost with the chatter.
_LEAST_LOST, _MOST_LOST = 0.01, 0.2
_BATCH = 256


class PseudoLabel(NamedTuple):
    """A sentence's likeliest spans with their confidence, and each intent's probability."""

    spans: tuple[TokenSpan, ...]
    intents: NDArray[np.float32]
    span_confidence: float

    @property
    def confidence(self) -> float:
        return self.span_confidence * (float(self.intents.max()) if self.intents.size else 1)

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
            labels.append(PseudoLabel(spans, each, min((row[-1] for row in found), default=1.0)))
    return labels, np.array(familiarities)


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

"""Telling sentences like the training data from the rest, with no example of the rest.

A sentence's fit is the best margin of the intents' SVM, less the novelty of its frame: its words
with each slot reduced to its label. Slots' values are expected to be new, and frames are not. How
well proper sentences fit is learnt by cross-validating those two parts, which are quick to train.
"""

from collections.abc import Sequence
from itertools import pairwise
from random import Random

import numpy as np

from recurra.modelfile.hashing import sorted_keys
from recurra.program import ProgramBuilder, Scope
from recurra.program.words import fit, frame, is_strange, novelty
from recurra.tasks.slots.corpus import Sentence
from recurra.tasks.slots.features import with_kinds
from recurra.tasks.slots.intent_svm import IntentSvm

_FOLDS = 5
# In a handful of examples, a few share no word with the rest by chance.
_ACCIDENTS = 3
_ENOUGH_FITS = 2000


class ScopeStatistics:
    """The frames that training saw, and how its own sentences fared when they were held out."""

    def __init__(self, sentences: Sequence[Sentence], intent_count: int) -> None:
        self._bigrams, self._unigrams = _seen(sentences)
        # A copy on the other side would make a held-out sentence look more familiar than a new one.
        distinct = list({sentence.phrase.words: sentence for sentence in sentences}.values())
        Random(0).shuffle(distinct)
        size = min(-(-len(distinct) // _FOLDS), _ENOUGH_FITS)
        self._fits: list[float] = []
        strange = 0
        for first in range(0, min(len(distinct), _ENOUGH_FITS), size):
            held, rest = distinct[first : first + size], distinct[:first] + distinct[first + size :]
            seen, margins = _seen(rest), IntentSvm(rest, intent_count).margins(held)
            vocabulary = {word for sentence in rest for word in sentence.phrase.words}
            for sentence, own in zip(held, margins, strict=True):
                words = sentence.phrase.words
                self._fits.append(fit(own, novelty(frame(words, sentence.spans), *seen)))
                strange += is_strange(with_kinds(words), vocabulary)
        # Answers with people's names can be strange, and then such sentences are in scope.
        self._strange_share = max(strange - _ACCIDENTS, 0) / len(self._fits)

    def emit(self, b: ProgramBuilder, features: str, spans: str, margins: str | None) -> str:
        """Add the operation that gives a sentence's familiarity."""
        bigrams = b.tensor("scope.bigrams", sorted_keys(self._bigrams)[0], np.uint64)
        unigrams = b.tensor("scope.unigrams", sorted_keys(self._unigrams)[0], np.uint64)
        known = "words.keys", bigrams, unigrams
        fits = b.tensor("scope.fits", sorted(self._fits))
        return b(Scope("familiarity", features, spans, margins, *known, fits, self._strange_share))


def _seen(sentences: Sequence[Sentence]) -> tuple[set[str], set[str]]:
    """The bigrams and the unigrams of the sentences' frames."""
    pairs = {pair for s in sentences for pair in pairwise(frame(s.phrase.words, s.spans))}
    return set(map(" ".join, pairs)), {word for _, word in pairs}

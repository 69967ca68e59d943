"""Learn how well proper sentences fit, by cross-validating the parts that are quick to train."""

from collections.abc import Sequence
from random import Random

from recurra.tasks.slots.corpus import Sentence
from recurra.tasks.slots.intent_svm import fit_bag
from recurra.tasks.slots.scope import Scope, is_strange, steps

_FOLDS = 5
# In a handful of examples, a few share no word with the rest by chance.
_ACCIDENTS = 3
_ENOUGH_FITS = 2000


def fit_scope(sentences: Sequence[Sentence], intent_count: int, threshold: float) -> Scope:
    # A copy on the other side would make a held-out sentence look more familiar than a new one.
    distinct = list({sentence.piece.words: sentence for sentence in sentences}.values())
    Random(0).shuffle(distinct)
    size = min(-(-len(distinct) // _FOLDS), _ENOUGH_FITS)
    fits, strange = [], 0
    for first in range(0, min(len(distinct), _ENOUGH_FITS), size):
        rest = distinct[:first] + distinct[first + size :]
        bag, scope = fit_bag(rest, intent_count), Scope(_steps(rest))
        known = {word for sentence in rest for word in sentence.piece.words}
        for piece, runs, _ in distinct[first : first + size]:
            margin = max(bag.scores(piece.words).tolist(), default=0.0)
            fits.append(scope.fit(piece.words, runs, margin))
            strange += is_strange(piece.words, known.__contains__)
    return Scope(_steps(sentences), fits, max(strange - _ACCIDENTS, 0) / len(fits), threshold)


def _steps(sentences: Sequence[Sentence]) -> set[tuple[str, str]]:
    return {step for piece, runs, _ in sentences for step in steps(piece.words, runs)}

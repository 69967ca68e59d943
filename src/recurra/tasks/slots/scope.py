"""Telling sentences like the training data from the rest, with no example of the rest.

A sentence's fit is the best margin of the linear intent scorer, less the novelty of its frame: its
words with each slot reduced to its name. Slots' values are expected to be new, and frames are not.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse, pairwise
from typing import Any, Self

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks.slots.labels import Run
from recurra.text.tokens import is_punctuation, is_unspaced

DEFAULT_THRESHOLD = 0.02

# The novelty of a step in a frame that is new, but leads to a known word. To a new word it is 1.
_NEW_STEP = 0.35
_MARGIN_WEIGHT = 0.7


def steps(words: Sequence[str], runs: Iterable[Run]) -> list[tuple[str, str]]:
    """The neighbours in a sentence's frame. An empty word stands for either end."""
    frame, done = [""], 0
    for label, first, stop in runs:
        frame += words[done:first]
        frame.append(f"<{label}>")
        done = stop
    return list(pairwise([*frame, *words[done:], ""]))


def is_strange(words: Sequence[str], knows: Callable[[str], bool]) -> bool:
    """Whether a text is mere punctuation, or has several words of which none is known.

    One new word may well be an answer, such as a name.
    """
    length = 0.0
    for word in words:
        if word[0].isalnum() and knows(word):
            return False
        if word[0].isalpha():
            length += 0.5 if is_unspaced(word) else 1
    return length >= 2 or all(map(is_punctuation, words))


class Scope:
    """The steps that training saw, and how its own sentences fared when they were held out.

    Attributes:
        strange_share: The share of them that were strange, as answers with people's names are.
        threshold: The least familiarity of a sentence in scope.
    """

    def __init__(
        self,
        known: Iterable[tuple[str, str]],
        fits: Iterable[float] = (),
        strange_share: float = 0.0,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> None:
        self._steps = set(known)
        self._words = {word for _, word in self._steps}
        self._fits = sorted(fits)
        self.strange_share, self.threshold = strange_share, threshold

    def fit(self, words: Sequence[str], runs: Iterable[Run], margin: float) -> float:
        own = steps(words, runs)
        new = filterfalse(self._steps.__contains__, own)
        novelty = sum(_NEW_STEP if word in self._words else 1 for _, word in new)
        # Between a sum, which would reject long sentences, and a mean, which would short ones.
        return float(_MARGIN_WEIGHT * margin - novelty / len(own) ** 0.5)

    def has_seen(self, words: Sequence[str], runs: Sequence[Run]) -> bool:
        """Whether training saw these very words as a sentence, or as good as."""
        return not runs and self._steps.issuperset(steps(words, runs))

    def familiarity(self, fit: float) -> float:
        """The share of sentences in scope that fit no better: a conformal p-value."""
        return (bisect_right(self._fits, fit) + 1) / (len(self._fits) + 1)

    def to_json(self) -> dict[str, Any]:
        return {
            "steps": sorted(map(" ".join, self._steps)),
            "fits": self._fits,
            "strange_share": self.strange_share,
            "threshold": self.threshold,
        }

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        """The scope whose `to_json` is the file's setting `scope`."""
        threshold = file.setting("scope.threshold", float, minimum=0)
        strange_share = file.setting("scope.strange_share", float, minimum=0)
        if max(threshold, strange_share) > 1:
            raise file.invalid("its scope's threshold and share should be at most 1")
        known = (step.partition(" ")[::2] for step in file.setting("scope.steps", list[str]))
        return cls(known, file.setting("scope.fits", list[float]), strange_share, threshold)


def check_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise RecurraError(
            "The scope threshold is the share of proper sentences that may be turned away, so it "
            f"must be from 0 to 1, but is {threshold!r}."
        )
    return threshold

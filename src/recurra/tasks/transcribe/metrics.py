"""Error rates of transcriptions."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from rapidfuzz.distance import Levenshtein


@dataclass(frozen=True)
class Evaluation:
    """Percentages over the whole set, so that a long text counts for more than a short one.

    Attributes:
        cer: Insertions, deletions and substitutions for each character, spaces included.
        wer: The same for words, which are what spaces separate.
        sentence_accuracy: The samples with no mistake at all.
    """

    cer: float
    wer: float
    sentence_accuracy: float
    samples: int
    characters: int
    words: int

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra eval --json` prints."""
        return asdict(self)


def score(truths: Iterable[str], hypotheses: Iterable[str]) -> Evaluation:
    pairs = list(zip(truths, hypotheses, strict=True))
    characters = sum(len(truth) for truth, _ in pairs)
    words = sum(len(truth.split()) for truth, _ in pairs)
    wrong_characters = sum(Levenshtein.distance(*pair) for pair in pairs)
    wrong_words = sum(Levenshtein.distance(a.split(), b.split()) for a, b in pairs)
    return Evaluation(
        cer=100 * wrong_characters / max(characters, 1),
        wer=100 * wrong_words / max(words, 1),
        sentence_accuracy=100 * sum(a == b for a, b in pairs) / len(pairs),
        samples=len(pairs),
        characters=characters,
        words=words,
    )

"""BLEU and chrF, as sacreBLEU computes them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import regex
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

_LETTER = regex.compile(r"\p{L}")
_HAN = regex.compile(r"\p{Han}")
_OTHER_UNSPACED = regex.compile(
    r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
# One Chinese character says as much as several letters, so this share is most of the meaning.
_UNSPACED_SHARE = 0.25


@dataclass(frozen=True)
class Evaluation:
    """Scores of a whole corpus, with one reference for each sentence.

    Attributes:
        bleu: From 0 to 100. `signature` has sacreBLEU's settings, which a comparison must share.
        chrf: The F-score of character sequences, from 0 to 100.
        length_ratio: The translations' length over the references', in BLEU's tokens.
    """

    bleu: float
    chrf: float
    length_ratio: float
    sentences: int
    signature: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class References:
    """Reference translations, prepared once so that each validation can be scored quickly."""

    def __init__(self, references: Sequence[str]) -> None:
        # `force` silences a warning about text that is already tokenised, as some corpora are.
        self._bleu = BLEU(tokenize=tokeniser(references), force=True, references=[references])
        self._chrf = CHRF(references=[references])

    def score(self, translations: Sequence[str]) -> Evaluation:
        bleu = self._bleu.corpus_score(translations, None)
        chrf = self._chrf.corpus_score(translations, None)
        signature = str(self._bleu.get_signature())
        return Evaluation(bleu.score, chrf.score, bleu.ratio, len(translations), signature)


def tokeniser(references: Sequence[str]) -> str:
    """sacreBLEU's default would take a whole clause for one word in a script without spaces."""
    text = "".join(references)
    letters, han, other = (each.subn("", text)[1] for each in (_LETTER, _HAN, _OTHER_UNSPACED))
    if han + other <= _UNSPACED_SHARE * letters:
        return "13a"
    return "char" if other > _UNSPACED_SHARE * han else "zh"

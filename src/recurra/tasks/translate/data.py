"""Sentence pairs: which can be used, which are held out, and their units."""

import hashlib
import reprlib
import unicodedata
from collections.abc import Sequence

import numpy as np
import regex

from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.tasks.holdout import hold_out
from recurra.tasks.pairs import Pair, read_pairs
from recurra.tasks.translate.sentences import split_sentences
from recurra.tasks.translate.subwords import SubwordTokenizer, as_source

MAX_CHARACTERS = 1000
"""The longest sentence. Attention's cost is the product of the two lengths."""

MOST_GROWTH = float(MAX_CHARACTERS)

# With fewer sources of several sentences than this share, a model learns to drop all but one.
_PARAGRAPHS = 0.1

_NOT_WORDS = regex.compile(r"[\p{P}\s]+")


def read(source: Source, notify: Notify) -> list[Pair]:
    """The pairs that have text on both sides, and not too much. A notice names the others."""
    kept: list[Pair] = []
    left_out: dict[str, list[Pair]] = {}
    for pair in read_pairs(source, ("source", "target"), notify):
        if max(len(pair.left), len(pair.right)) > MAX_CHARACTERS:
            reason = f"a side of more than {MAX_CHARACTERS:,} characters; split it into sentences"
        elif not (as_source(pair.left) and as_source(pair.right)):
            reason = "an empty side; give each source its translation"
        else:
            # Accents that macOS stored apart would be learnt and scored as other letters.
            kept.append(pair._replace(right=unicodedata.normalize("NFC", pair.right)))
            continue
        left_out.setdefault(reason, []).append(pair)
    for reason, (first, *others) in left_out.items():
        if not kept:
            raise DataError(
                f"{first.place}: no pair can be used. {reprlib.repr(first.left)} has {reason}."
            )
        more = f", like {len(others):,} more," if others else ""
        notify(f"{first.place}: left out{more} for {reason}.")
    return kept


def split(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """The pairs to train on and to validate on. A source has all of its translations on one side,
    whatever its letter case and punctuation."""
    return hold_out(pairs, lambda pair: _NOT_WORDS.sub("", as_source(pair.left).casefold()))


class Corpus:
    """Training pairs in units that were learnt from them.

    Attributes:
        lengths: The mean length of each pair's two sides, which is what the pair costs.
        growth: How many times as many units as its source a translation may have.
        sentences: How many sentences of a paragraph the sources teach to read at once.
    """

    def __init__(self, pairs: Sequence[Pair], merges: int | None) -> None:
        sources, targets = [as_source(p.left) for p in pairs], [p.right for p in pairs]
        self.source_units = SubwordTokenizer.learn(sources, merges)
        self.target_units = SubwordTokenizer.learn(targets, merges)
        self.sources = list(map(self.source_units.encode, sources))
        self.targets = list(map(self.target_units.encode, targets))
        read, written = (np.array(list(map(len, side))) for side in (self.sources, self.targets))
        self.lengths: list[int] = ((read + written) // 2).tolist()
        self.growth = round(1.25 * float(np.quantile(written / read, 0.999, method="higher")), 2)
        counts = np.array([len(split_sentences(source)) for source in sources])
        paragraphs = (counts > 1).mean() >= _PARAGRAPHS
        self.sentences = int(np.quantile(counts, 0.99, method="higher")) if paragraphs else 1


def fingerprint(pairs: Sequence[Pair]) -> str:
    """What tells one list of pairs from another."""
    digest = hashlib.sha256()
    for pair in pairs:
        digest.update(ascii((pair.left, pair.right)).encode())
    return digest.hexdigest()

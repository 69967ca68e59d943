"""What a program can tell from words: the names of their features, and how familiar they are."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple


class WordKind:
    """The bits of a word's kind. The caller sets them, so that a program needs no Unicode data."""

    # At most one of these four.
    DIGITS = 1
    UNSPACED = 2  # one character of a script such as Chinese
    LETTERS = 4
    SYMBOL = 8

    STARTS_ALPHABETIC = 16
    STARTS_ALPHANUMERIC = 32
    PUNCTUATION = 64
    MASHED = 128  # letters that no language has in this order, as from mashing a keyboard


class Words(NamedTuple):
    """The words of sentences laid end to end, and the `WordKind` of each."""

    words: Sequence[str]
    kinds: Sequence[int]


class Field(NamedTuple):
    name: str
    size: int


_FIELD = re.compile(r"\{(word|previous|next|(?:prefix|suffix|length):[1-9])\}")


@dataclass(frozen=True)
class Template:
    """A feature template: how one of a word's features is named.

    In `name`, `{word}`, `{previous}` and `{next}` stand for the word and its neighbours, which are
    empty past a sentence's ends. `{prefix:N}` and `{suffix:N}` are the word's first and last N
    characters, and `{length:N}` is its length, counted up to N.

    Only words of this `kind` and of at least `shortest` characters have the feature.
    """

    name: str
    kind: Literal["any", "digits", "unspaced", "letters", "symbol"] = "any"
    shortest: int = 0

    @cached_property
    def kind_bit(self) -> int:
        """The bit of `WordKind` that a word must have, or 0."""
        return getattr(WordKind, self.kind.upper(), 0)

    @cached_property
    def parts(self) -> list[str | Field]:
        """The name as plain text and fields."""
        parts: list[str | Field] = []
        for number, part in enumerate(_FIELD.split(self.name)):
            name, _, size = part.partition(":")
            parts.append(Field(name, int(size or 0)) if number % 2 else part)
        return [part for part in parts if part]

    def names(self, sentence: Words) -> list[str | None]:
        """The feature's name at each word, or None where the word does not have it."""
        words, bit = sentence.words, self.kind_bit
        columns = [_column(part, words) for part in self.parts]
        return [
            "".join(parts) if kind & bit == bit and len(word) >= self.shortest else None
            for word, kind, *parts in zip(words, sentence.kinds, *columns, strict=False)
        ]


def _column(part: str | Field, words: Sequence[str]) -> Sequence[str]:
    match part:
        case Field("word"):
            return words
        case Field("previous"):
            return ["", *words]
        case Field("next"):
            return [*words[1:], ""]
        case Field("prefix", size):
            return [word[:size] for word in words]
        case Field("suffix", size):
            return [word[-size:] for word in words]
        case Field("length", size):
            return [str(min(len(word), size)) for word in words]
    return [str(part)] * len(words)


def feature_names(templates: Iterable[Template], sentence: Words) -> list[str]:
    """The distinct names that the templates give anywhere in a sentence."""
    names = (name for template in templates for name in template.names(sentence))
    return [name for name in dict.fromkeys(names) if name is not None]


class TokenSpan(NamedTuple):
    """The tokens from `first` up to `stop` have the label of this number."""

    label: int
    first: int
    stop: int


def to_tags(spans: Iterable[TokenSpan], length: int) -> list[int]:
    """The BIO tags of a sentence with these spans, numbered as `Crf` has them."""
    tags = [0] * length
    for label, first, stop in spans:
        tags[first:stop] = [2 * label + 1] + [2 * label + 2] * (stop - first - 1)
    return tags


def from_tags(tags: Iterable[int]) -> tuple[TokenSpan, ...]:
    """The inverse of `to_tags`."""
    spans: list[TokenSpan] = []
    for place, tag in enumerate(tags):
        if tag % 2:
            spans.append(TokenSpan(tag // 2, place, place + 1))
        elif tag:
            spans[-1] = spans[-1]._replace(stop=place + 1)
    return tuple(spans)


# The novelty of a bigram that is new, but leads to a known word. To a new word it is 1.
NEW_BIGRAM = 0.35
# Fits that differ by less are the same fit, rounded in two ways.
SAME_FIT = 1e-5


def frame(words: Sequence[str], spans: Iterable[TokenSpan]) -> list[str]:
    """The delexicalised sentence, with `<label>` for each span and an empty word at either end."""
    items, done = [""], 0
    for label, first, stop in spans:
        items += [*words[done:first], f"<{label}>"]
        done = stop
    return [*items, *words[done:], ""]


def novelty(items: Sequence[str], bigrams: Container[str], unigrams: Container[str]) -> float:
    """How much of a `frame` is new."""
    new = [word for before, word in pairwise(items) if f"{before} {word}" not in bigrams]
    total = sum(NEW_BIGRAM if word in unigrams else 1 for word in new)
    # Between a sum, which would reject long sentences, and a mean, which would short ones.
    return float(total / (len(items) - 1) ** 0.5)


def fit(margin: float, frame_novelty: float, evidence: float, prior: float) -> float:
    """How like the training data a sentence is.

    A bare name gives no evidence either way, and the detector's `prior` is not held against it.
    """
    detected = evidence + prior if evidence else 0.0
    return margin - frame_novelty + detected


def is_strange(sentence: Words, vocabulary: Container[str], knows_mashing: bool = True) -> bool:
    """Whether a text is mere punctuation, or has several words of which none is known.

    One new word may well be an answer, such as a name, unless it is mashed.
    """
    length = 0.0
    for word, kind in zip(*sentence, strict=True):
        if kind & WordKind.STARTS_ALPHANUMERIC and word in vocabulary:
            return False
        if kind & WordKind.STARTS_ALPHABETIC:
            length += 0.5 if kind & WordKind.UNSPACED else 1
        length += knows_mashing and bool(kind & WordKind.MASHED)
    return length >= 2 or all(kind & WordKind.PUNCTUATION for kind in sentence.kinds)

"""Tokens with one tag each, in any common scheme, turned into text with spans."""

import re
from collections.abc import Sequence
from dataclasses import replace

import regex

from recurra.tasks.slots.data.example import DataError, Span
from recurra.tasks.slots.data.messages import quote

# No two schemes give a letter different meanings, so none has to be detected: in BIO, IOB1,
# BIOES, BILOU and BMES alike, a tag carries on the slot before it or it starts a new one.
TAG = re.compile(r"([BIMELSU])[-_](.+)", re.IGNORECASE)
_CARRIES_ON = "IMEL"
_ENDS = "ELSU"

# Chinese and Japanese, with their punctuation and full-width forms.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\u3000-\u303f\uff00-\uff65]")


def join_tagged(tokens: Sequence[str], tags: Sequence[str], source: str) -> tuple[str, list[Span]]:
    """The sentence that the tokens make, and the spans that the tags mark in it."""
    text, starts = _join(tokens)
    spans: list[Span] = []
    unfinished = None
    for token, start, tag in zip(tokens, starts, tags, strict=True):
        if tag in ("O", "o"):
            unfinished = None
            continue
        if not (match := TAG.fullmatch(tag)):
            raise DataError(
                f"{source}: expected a tag such as O, B-city or I-city for {quote(token)}, but got "
                f"{quote(tag)}. A slot's name follows one of B-, I-, M-, E-, L-, S- and U-."
            )
        end = start + len(token) if token.strip() else start
        letter, slot = match[1].upper(), match[2]
        if letter in _CARRIES_ON and slot == unfinished:
            spans[-1] = replace(spans[-1], end=end)
        else:
            spans.append(Span(slot, start, end))
        unfinished = None if letter in _ENDS else slot
    return text, [span for given in spans if (span := _without_blanks(given, text))]


def _without_blanks(span: Span, text: str) -> Span | None:
    """A blank token carries a slot on, but cannot be either end of it."""
    covered = text[span.start : span.end]
    start = span.end - len(covered.lstrip())
    return Span(span.slot, start, start + len(covered.strip())) if covered.strip() else None


def _join(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """Put one space between tokens, but none beside Chinese. Also give each token's offset."""
    # Chinese cut into single characters has its numbers and Latin words cut up too.
    by_character = all(len(token) <= 1 for token in tokens) and any(map(_UNSPACED.match, tokens))
    pieces: list[str] = []
    starts: list[int] = []
    length = 0
    blank = ""  # what a blank token puts before the next one
    for token in tokens:
        if not token.strip():
            starts.append(length)
            blank = token or " "
            continue
        joined = not pieces or by_character or _UNSPACED.search(pieces[-1][-1] + token[0])
        gap = (pieces and blank) or ("" if joined else " ")
        starts.append(length + len(gap))
        pieces.append(gap + token)
        length, blank = length + len(pieces[-1]), ""
    return "".join(pieces), starts

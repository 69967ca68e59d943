"""Tokens with one tag each, in any common scheme, turned into text with spans."""

import re
from collections.abc import Sequence
from dataclasses import replace

import regex

from recurra.tasks.slots.data.example import DataError, Span
from recurra.tasks.slots.data.messages import quote

# No two schemes give a letter different meanings, so none has to be detected: in BIO, IOB1,
# BIOES, BILOU and BMES alike, a tag carries on the slot before it or it starts a new one.
_TAG = re.compile(r"([BIMELSU])[-_](.+)", re.IGNORECASE)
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
        if not (match := _TAG.fullmatch(tag)):
            raise DataError(
                f"{source}: expected a tag such as O, B-city or I-city for {quote(token)}, but got "
                f"{quote(tag)}. A slot's name follows one of B-, I-, M-, E-, L-, S- and U-."
            )
        letter, slot = match[1].upper(), match[2]
        if letter in _CARRIES_ON and slot == unfinished:
            spans[-1] = replace(spans[-1], end=start + len(token))
        else:
            spans.append(Span(slot, start, start + len(token)))
        unfinished = None if letter in _ENDS else slot
    return text, spans


def _join(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """Put one space between tokens, but none beside Chinese. Also give each token's offset."""
    # Chinese cut into single characters has its numbers and Latin words cut up too.
    by_character = all(len(token) == 1 for token in tokens) and any(map(_UNSPACED.match, tokens))
    pieces: list[str] = []
    starts: list[int] = []
    length = 0
    for token in tokens:
        if pieces and not by_character and not _UNSPACED.search(pieces[-1][-1] + token[0]):
            pieces.append(" ")
            length += 1
        starts.append(length)
        pieces.append(token)
        length += len(token)
    return "".join(pieces), starts

"""Cut text into fine tokens that keep their offsets into the untouched text."""

import re
import unicodedata
from typing import Literal, NamedTuple

import regex

from recurra.errors import RecurraError

MAX_CHARACTERS = 20_000

# Scripts that join words, or words and particles, with no space: each grapheme is a token.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_LETTER = rf"[\p{{L}}--[{UNSPACED}]]"

#: A run of letters, a run of digits (but not a keycap emoji), or one visible grapheme.
TOKEN_PATTERN = (
    rf"{_LETTER}[{_LETTER}\p{{M}}]*|(?:\p{{Nd}}(?![\uFE0F\u20E3]))+|(?![\s\p{{Cc}}\p{{Cf}}])\X"
)

# A flag is one grapheme, but `\X` would count back over all the flags before it.
_FLAG = r"\p{GCB=RI}{2}(?![\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}])"
_TOKEN = regex.compile(f"{_FLAG}|{TOKEN_PATTERN}", regex.V1)
# No language puts more marks on a letter, and sorting them takes quadratic time.
_PILED_MARKS = regex.compile(r"(\p{M}{30})\p{M}+")
# The same pattern for lower-case ASCII, where it takes half the time.
_ASCII_TOKEN = re.compile(r"[a-z]+|[0-9]+|[!-~]")
_PUNCTUATION = regex.compile(r"[\p{P}~]+")
_new = tuple.__new__  # A named tuple's own constructor costs as much as finding the token.
_UNSPACED_START = regex.compile(f"[{UNSPACED}]")


class TextTooLongError(RecurraError):
    """A text has more than `MAX_CHARACTERS` characters."""


class Token(NamedTuple):
    """`word` is the folded form of `text[start:end]`."""

    word: str
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    """Return the tokens of `text`: `250g` gives two, and so does `台北`."""
    check_length(text)
    if text.isascii():
        found = _ASCII_TOKEN.finditer(text.lower())
        return [_new(Token, (m[0], m.start(), m.end())) for m in found]
    return [_new(Token, (fold(m[0]), m.start(), m.end())) for m in _TOKEN.finditer(text)]


def check_length(text: str) -> None:
    """Refuse a text that is too long to be one request."""
    if len(text) > MAX_CHARACTERS:
        raise TextTooLongError(
            f"Expected a text of at most {MAX_CHARACTERS:,} characters, but this one has more. "
            "Split it into sentences."
        )


def fold(word: str) -> str:
    """Remove the differences of case, width and composition, which never change an answer."""
    if word.isascii():
        return word.lower()
    # NFKC puts a space before a lone accent, and a word must hold none.
    folded = normalised("NFKC", word).casefold().replace(" ", "") or word
    # Turkish pairs İ with i and I with ı, so all four must meet for case not to matter.
    return folded.replace("i\u0307", "i").replace("ı", "i").replace("’", "'")


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    """`text` in a Unicode normal form, with at most 30 combining marks in a row."""
    if len(text) > 30 and not text.isascii():
        text = _PILED_MARKS.sub(r"\1", text)
    return unicodedata.normalize(form, text)


def is_punctuation(word: str) -> bool:
    return not word.isalnum() and _PUNCTUATION.fullmatch(word) is not None


def is_unspaced(word: str) -> bool:
    """Whether the token is one character of a script such as Chinese, not a whole word."""
    return not word.isascii() and _UNSPACED_START.match(word) is not None

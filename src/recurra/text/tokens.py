"""Cut text into fine tokens that keep their offsets into the untouched text."""

import re
import unicodedata
from functools import lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple

import regex

from recurra.errors import RecurraError

MAX_CHARACTERS = 20_000

# Scripts that join words, or words and particles, with no space: each grapheme is a token.
_SCRIPTS = "Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar Tibetan"
# Exports pass the public patterns on, so they do without set operations, on which engines disagree.
UNSPACED = "[" + "".join(rf"\p{{sc={script}}}" for script in _SCRIPTS.split()) + "]"
LETTER = rf"(?!{UNSPACED})\p{{L}}"
PUNCTUATION = r"[\p{P}~]+"

TOKEN_PATTERN = (
    rf"{LETTER}(?:{LETTER}|\p{{M}})*|(?:\p{{Nd}}(?![\uFE0F\u20E3]))+|(?![\s\p{{Cc}}\p{{Cf}}])\X"
)
"""A run of letters, a run of digits (but not a keycap emoji), or one visible grapheme."""

# Turkish pairs İ with i and I with ı, so all four must meet for case not to matter.
REPLACEMENTS = (("i\u0307", "i"), ("ı", "i"), ("’", "'"))

# A flag is one grapheme, but `\X` would count back over all the flags before it.
_FLAG = r"\p{GCB=RI}{2}(?![\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}])"
# No language puts more marks on a letter, and sorting them takes quadratic time.
_PILED_MARKS = regex.compile(r"(\p{M}{30})\p{M}+")
# The same pattern for lower-case ASCII, where it takes half the time.
_ASCII_TOKEN = re.compile(r"([a-z]+|[0-9]+|[!-~])")
_CAPTURED_TOKEN = f"({TOKEN_PATTERN})"
_PUNCTUATION = regex.compile(PUNCTUATION)
_UNSPACED_START = regex.compile(UNSPACED)


class TextTooLongError(RecurraError):
    """A text has more than `MAX_CHARACTERS` characters."""


class Token(NamedTuple):
    """`word` is the folded form of `text[start:end]`."""

    word: str
    start: int
    end: int


class Tokens(NamedTuple):
    """A text's tokens as three lists, which are far quicker to make than a `Token` for each."""

    words: list[str]
    starts: list[int]
    ends: list[int]


def split(text: str) -> Tokens:
    """The tokens of `text`: `250g` gives two, and so does `台北`."""
    check_length(text)
    # What lies before the first token, the token, what lies before the second, and so on.
    if text.isascii():
        parts = _ASCII_TOKEN.split(text.lower())
        words = parts[1::2]
    else:
        parts = compiled(_CAPTURED_TOKEN).split(text)
        words = [_fold_character(part) if len(part) == 1 else fold(part) for part in parts[1::2]]
    ends = list(accumulate(map(len, parts)))
    return Tokens(words, ends[:-1:2], ends[1::2])


def tokenize(text: str) -> list[Token]:
    """The same tokens, one by one."""
    return list(map(Token, *split(text)))


@lru_cache(maxsize=16)
def compiled(pattern: str) -> regex.Pattern[str]:
    """A pattern that has `TOKEN_PATTERN` in it, made to take linear time."""
    return regex.compile(pattern.replace(TOKEN_PATTERN, f"{_FLAG}|{TOKEN_PATTERN}"))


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
    for old, new in REPLACEMENTS:
        folded = folded.replace(old, new)
    return folded


_fold_character = lru_cache(maxsize=8192)(fold)


def normalised(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """`text` in a Unicode normal form, with at most 30 combining marks in a row."""
    if len(text) > 30 and not text.isascii():
        text = _PILED_MARKS.sub(r"\1", text)
    return unicodedata.normalize(form, text)


def is_punctuation(word: str) -> bool:
    return not word.isalnum() and _PUNCTUATION.fullmatch(word) is not None


def is_unspaced(word: str) -> bool:
    """Whether the token is one character of a script such as Chinese, not a whole word."""
    return not word.isascii() and _UNSPACED_START.match(word) is not None

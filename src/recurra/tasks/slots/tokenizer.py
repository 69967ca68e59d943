"""A slot model's tokens: those of any text, with numbers kept whole and private ones masked."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

import regex

from recurra.text.tokens import LETTER, TOKEN_PATTERN, Tokens, check_length, compiled, fold, split

EMAIL_WORD = "<email>"
"""The word of every e-mail address."""

# Each pattern here is also exported, so it keeps to what other languages' engines have.
_ALPHANUMERIC = rf"(?:{LETTER}|[\p{{Nd}}\p{{M}}])"
_EMAIL = (
    rf"(?:{_ALPHANUMERIC}(?:{_ALPHANUMERIC}|[-._+%'．＿]){{0,127}})?[@＠]"
    rf"(?:(?:{_ALPHANUMERIC}|-){{1,63}}[.．]){{1,8}}(?:{LETTER}){{2,63}}"
)
# Six digits are a one-time code. Seven Chinese numerals are no date.
PRIVATE_NUMBER = (
    r"\p{Nd}(?:[-‐-―−－.．/／()（）\s]{0,3}\p{Nd}){5,}"
    r"|[〇零幺一二两三四五六七八九](?:[- ]?[〇零幺一二两三四五六七八九]){6,}"
)
_PRIVATE_NUMBER = regex.compile(PRIVATE_NUMBER)

_SEPARATORS, _SIGNS, _SIGNS_AFTER_HAN = "-−–.,:/'", "-−–.", "-−"
_NUMBER_MARK = regex.compile(
    rf"[{_SEPARATORS}](?=\d)"
    rf"(?:(?<=(\d).)|(?<=(?:^|[\s(]).)(?<=[{_SIGNS}])|(?<=\p{{Han}}[{_SIGNS_AFTER_HAN}]))"
)
_DIGIT_OR_AT = re.compile(r"[0-9@]")


def number_marks(texts: Iterable[str]) -> list[str]:
    """The forms of the signs and separators in the texts' numbers: `-0` or `0.0`, say."""
    found = (match for text in texts for match in _NUMBER_MARK.finditer(text))
    return sorted({f"{'0' * bool(match[1])}{match[0]}0" for match in found})


def private_parts(text: str) -> list[str]:
    """The long numbers and the e-mail addresses in a text."""
    return [*_PRIVATE_NUMBER.findall(text), *(regex.findall(_EMAIL, text) if _has_at(text) else ())]


class Tokenizer:
    """A sign or separator whose form is not among `number_marks` joins its number's token.

    With `masks_private`, an e-mail address is one token with `EMAIL_WORD`, and each digit of a long
    number reads as zero. Their keys would give them away, since all of them can be tried.
    """

    def __init__(self, number_marks: Collection[str], masks_private: bool = True) -> None:
        self.number_marks, self.masks_private = list(number_marks), masks_private

    def __call__(self, text: str) -> Tokens:
        if text.isascii() and not _DIGIT_OR_AT.search(text):
            return split(text)
        check_length(text)
        if _has_at(text) or _NUMBER_MARK.search(text):
            found = list(self._pattern.finditer(text))
            words = [fold(match[1]) if match[1] else EMAIL_WORD for match in found]
            tokens = Tokens(words, [m.start() for m in found], [m.end() for m in found])
        else:
            tokens = split(text)
        if self.masks_private:
            for match in _PRIVATE_NUMBER.finditer(text):
                _mask(tokens, *match.span())
        return tokens

    def to_json(self) -> dict[str, Any]:
        return {"number_marks": self.number_marks, "masks_private": self.masks_private}

    @property
    def pattern(self) -> str:
        """A token. Group 1 is its word, unless it is an e-mail address."""

        def unknown(marks: str, before: str = "") -> str:
            chosen = "".join(m for m in marks if f"{before}{m}0" not in self.number_marks)
            return "[" + chosen.replace("-", r"\-") + "]" if chosen else "(?!)"

        sign = rf"(?<![^\s(]){unknown(_SIGNS)}|(?<=\p{{sc=Han}}){unknown(_SIGNS_AFTER_HAN)}"
        more = rf"(?<=\p{{Nd}}){unknown(_SEPARATORS, '0')}(?=\p{{Nd}})(?:{TOKEN_PATTERN})"
        token = rf"(?:(?:{sign})(?=\p{{Nd}}))?({TOKEN_PATTERN})(?:{more})*"
        return f"{_EMAIL}|{token}" if self.masks_private else token

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        return compiled(self.pattern)


def _has_at(text: str) -> bool:
    return "@" in text or "＠" in text


def _mask(tokens: Tokens, start: int, end: int) -> None:
    """Zeros for the digits of the tokens that overlap a span."""
    for place in range(bisect_right(tokens.ends, start), bisect_left(tokens.starts, end)):
        if (word := tokens.words[place])[0].isalnum():
            tokens.words[place] = len(word) * ("0" if word[0].isdigit() else "零")

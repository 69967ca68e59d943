"""A slot model's tokens: those of any text, adapted to what its training data showed."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import regex

from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import key_of
from recurra.program import ProgramBuilder
from recurra.text.tokens import (
    LETTER,
    PUNCTUATION,
    REPLACEMENTS,
    TOKEN_PATTERN,
    UNSPACED,
    Tokens,
    check_length,
    compiled,
    fold,
    is_unspaced,
    split,
)

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset, Example

EMAIL_WORD = "<email>"
"""The word of every e-mail address."""

# Each pattern here is also exported, so it keeps to what other languages' engines have.
_ALPHANUMERIC = rf"(?:{LETTER}|[\p{{Nd}}\p{{M}}])"
_EMAIL = (
    rf"(?:{_ALPHANUMERIC}(?:{_ALPHANUMERIC}|[-._+%'=’－．＿＋％＇]){{0,127}})?[@＠]"
    rf"(?:(?:{_ALPHANUMERIC}|[-－]){{1,63}}[.．]){{1,8}}(?:{LETTER}){{2,63}}"
)
_GAP = r"[-‐-―−－ー._．＿·/／()（）\s\p{Cf}]"
_NUMERAL = "[〇零幺一二两三四五六七八九]"
# Six digits are a one-time code, and seven with Chinese numerals among them are no date. A comma
# joins only what cannot be thousands.
_PRIVATE_NUMBER = regex.compile(
    r"(?:\p{Nd}{3,4}[,，、] ?){1,4}\p{Nd}{4}(?!\p{Nd})"
    rf"|(?<![周期拜])(?:\p{{Nd}}|{_NUMERAL})(?:{_GAP}{{0,4}}(?:\p{{Nd}}|{_NUMERAL})){{6,}}"
    rf"|\p{{Nd}}(?:{_GAP}{{0,4}}\p{{Nd}}){{5}}"
)
_HAN = regex.compile(r"\p{Han}")

_SEPARATORS, _SIGNS, _SIGNS_AFTER_HAN, _PERCENT = "-−–.,:/'", "-−–.", "-−", "%％‰"
_NUMBER_MARK = regex.compile(
    rf"[{_SEPARATORS}](?=\d)"
    rf"(?:(?<=(\d).)|(?<=(?:^|[\s(]).)(?<=[{_SIGNS}])|(?<=\p{{Han}}[{_SIGNS_AFTER_HAN}]))"
    rf"|(?<=\d)[{_PERCENT}]"
)
# The most marks that join a word on either side, as in `C++`.
_MOST_MARKS = 3
# Brackets and quotes enclose a value, and are no part of its word.
_JOINING_MARK = regex.compile(r"(?![\p{Ps}\p{Pe}\p{Pi}\p{Pf}'\"])[\p{P}\p{Sm}]")
_DIGIT_OR_AT = re.compile(r"[0-9@]")


def private_parts(text: str) -> list[str]:
    """The long numbers and the e-mail addresses in a text."""
    return [*_PRIVATE_NUMBER.findall(text), *(regex.findall(_EMAIL, text) if _has_at(text) else ())]


@dataclass(frozen=True)
class Tokenizer:
    """Cuts a text into folded words with their offsets.

    Attributes:
        number_marks: The forms that training saw of signs and separators in numbers, such as `-0`,
            `0.0` and `0%`. Any other joins its number's token.
        masks_private: An e-mail address is one token with `EMAIL_WORD`, and each digit of a long
            number reads as zero. Their keys would give them away, since all of them can be tried.
        simplified: From the code point of a traditional Chinese character to the simplified one.
        forms: The keys of words that keep their capitals, as `US`, or marks at their edge, as `c#`.
    """

    number_marks: Sequence[str]
    masks_private: bool = True
    simplified: Mapping[int, int] = field(default_factory=dict)
    forms: Set[int] = frozenset()

    @classmethod
    def learn(cls, data: "Dataset") -> Self:
        texts = [example.text for example in data.examples]
        listed = list(chain.from_iterable(data.lookups.values()))
        found = (match for text in texts for match in _NUMBER_MARK.finditer(text))
        marks = {f"0{m[0]}" if m[0] in _PERCENT else f"{'0' * bool(m[1])}{m[0]}0" for m in found}
        plain = cls(sorted(marks), True, _simplified() if any(map(_HAN.search, texts)) else {})
        forms = _cased_words(plain, data.examples) | _marked_words(plain, listed, data.examples)
        return replace(plain, forms=frozenset(map(key_of, forms)))

    def __call__(self, text: str) -> Tokens:
        if text.isascii() and not _DIGIT_OR_AT.search(text):
            tokens = split(text)
        else:
            check_length(text)
            tokens = self._split(self.simplify(text))
        return self._with_forms(text, tokens) if self.forms else tokens

    def simplify(self, text: str) -> str:
        """The text in simplified characters, each in its place."""
        return text.translate(self.simplified) if self.simplified and not text.isascii() else text

    def store(self, b: ProgramBuilder) -> dict[str, Any]:
        """Keep the tables as tensors, and give the setting `tokenizer`."""
        b.tensor("tokenizer.simplified", np.reshape([*self.simplified.items()], (-1, 2)), np.int32)
        b.tensor("tokenizer.forms", sorted(self.forms), np.uint64)
        return {"number_marks": list(self.number_marks), "masks_private": self.masks_private}

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        pairs = file.tensor("tokenizer.simplified", (None, 2), np.int32)
        if pairs.size and not 0x3400 <= pairs.min() <= pairs.max() < 0x40000:
            raise file.invalid("it simplifies characters that are not Chinese")
        return cls(
            file.setting("tokenizer.number_marks", list[str]),
            file.setting("tokenizer.masks_private", bool),
            dict(pairs.tolist()),
            frozenset(file.keys("tokenizer.forms").tolist()),
        )

    def export_metadata(self) -> dict[str, Any]:
        return {
            "simplified": list(self.simplified.items()),
            "token": self.pattern,
            "email_word": EMAIL_WORD,
            "replacements": REPLACEMENTS,
            "private_number": _PRIVATE_NUMBER.pattern if self.masks_private else None,
            "forms": np.array(sorted(self.forms), np.uint64),
            "punctuation": f"^{PUNCTUATION}$",
            "unspaced": f"^{UNSPACED}",
        }

    def _split(self, text: str) -> Tokens:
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

    def _with_forms(self, text: str, tokens: Tokens) -> Tokens:
        words, starts, ends = tokens
        # Capitals say nothing in a sentence that has no other letters.
        has_case = len(words) == 1 or not text.isupper()
        joined, first = Tokens([], [], []), 0
        while first < len(words):
            stop, word = first + 1, words[first]
            most = 1 if "".join(words[first : first + 2]).isalnum() else _MOST_MARKS + 1
            for end in range(min(first + most, len(words)), first + 1, -1):
                touching = starts[first + 1 : end] == ends[first : end - 1]
                if touching and key_of(form := "".join(words[first:end])) in self.forms:
                    stop, word = end, form
                    break
            typed = text[starts[first] : ends[stop - 1]]
            cased = has_case and typed != word and key_of(typed) in self.forms
            joined.words.append(typed if cased else word)
            joined.starts.append(starts[first])
            joined.ends.append(ends[stop - 1])
            first = stop
        return joined

    @property
    def pattern(self) -> str:
        """A token. Group 1 is its word, unless it is an e-mail address."""

        def unknown(marks: str, before: str = "", after: str = "0") -> str:
            chosen = "".join(m for m in marks if f"{before}{m}{after}" not in self.number_marks)
            return "[" + chosen.replace("-", r"\-") + "]" if chosen else "(?!)"

        sign = rf"(?<![^\s(]){unknown(_SIGNS)}|(?<=\p{{sc=Han}}){unknown(_SIGNS_AFTER_HAN)}"
        more = rf"(?<=\p{{Nd}}){unknown(_SEPARATORS, '0')}(?=\p{{Nd}})(?:{TOKEN_PATTERN})"
        percent = rf"(?<=\p{{Nd}}){unknown(_PERCENT, '0', '')}"
        token = rf"(?:(?:{sign})(?=\p{{Nd}}))?({TOKEN_PATTERN})(?:{more})*(?:{percent})?"
        return f"{_EMAIL}|{token}" if self.masks_private else token

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        return compiled(self.pattern)


def _has_at(text: str) -> bool:
    return "@" in text or "＠" in text


def _mask(tokens: Tokens, start: int, end: int) -> None:
    """Zeros for the digits of the tokens that overlap a span."""
    for place in range(bisect_right(tokens.ends, start), bisect_left(tokens.starts, end)):
        if (word := tokens.words[place])[0].isalnum() and word != "ー":  # a letter, used as a dash
            tokens.words[place] = len(word) * ("0" if word[0].isdigit() else "零")


@cache
def _simplified() -> dict[int, int]:
    """OpenCC's choice for each character by itself, so that offsets stay as they are."""
    import opencc

    characters = list(map(chr, range(0x3400, 0xA000)))
    converted = opencc.OpenCC("t2s").convert("\n".join(characters)).split("\n")
    # OpenCC leaves these to its tables for Taiwan, which would also change simplified text.
    table = dict(zip(characters, converted, strict=True)) | {"著": "着", "妳": "你"}
    return {ord(old): ord(table.get(new, new)) for old, new in table.items() if old != new}


def _cased_words(tokenizer: Tokenizer, examples: "Sequence[Example]") -> set[str]:
    """Words whose capitals alone tell two readings apart, as in `to US` and `to us`.

    Both must stand after the same word, and the two spellings must never share a reading.
    """
    readings: dict[str, dict[str, Counter[object]]] = {}
    contexts: dict[str, set[tuple[str, ...]]] = {}
    for example in examples:
        words, starts, ends = tokenizer(example.text)
        if len(words) > 1 and example.text.isupper():
            continue
        slots = {(span.start, span.end): span.slot for span in example.slots}
        for place, (word, start, end) in enumerate(zip(words, starts, ends, strict=True)):
            typed, slot = example.text[start:end], slots.get((start, end))
            # A sentence's first capital is no choice, and a word in a longer value proves nothing.
            in_longer = not slot and any(a < end and start < b for a, b in slots)
            if word.isalpha() and not in_longer and (place or not typed.istitle() or slot):
                alone = example.intent if len(words) == 1 and not slot else None
                readings.setdefault(word, {}).setdefault(typed, Counter())[slot, alone] += 1
                context = ("after", words[place - 1]) if place else ("before", *words[1:2])
                contexts.setdefault(typed, set()).add(context)
    return {
        typed
        for word, own in readings.items()
        for typed in own
        if typed != word in own
        and contexts[typed] & contexts[word]
        and own[typed].keys().isdisjoint(own[word])
    }


def _marked_words(
    tokenizer: Tokenizer, values: Iterable[str], examples: "Sequence[Example]"
) -> set[str]:
    """The words of listed values that begin or end in marks, as `.net` and `c#` do."""
    forms = set()
    for value in values:
        for chunk in {*value.split()[:1], *value.split()[-1:]}:
            if chunk.isalnum():
                continue
            words = tokenizer(chunk).words
            for end in (words, words[::-1]):
                count = next((n for n, w in enumerate(end) if not _JOINING_MARK.fullmatch(w)), 0)
                if (
                    0 < count <= _MOST_MARKS
                    and end[count].isalpha()
                    and not is_unspaced(end[count])
                ):
                    forms.add("".join(words[: count + 1] if end is words else words[-count - 1 :]))
    # Where an example's slot stops short of the marks, they stay apart.
    trial = replace(tokenizer, forms=frozenset(map(key_of, forms)))
    for example in examples if forms else ():
        edges = [edge for span in example.slots for edge in (span.start, span.end)]
        for word, start, stop in zip(*trial(example.text), strict=True):
            if any(start < edge < stop for edge in edges):
                forms.discard(word)
    return forms

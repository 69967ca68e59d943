"""Cut text into a language model's tokens, and join tokens into text again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self

import regex

from recurra.text.tokens import is_unspaced, normalised

Unit = Literal["word", "char"]
LINE_END = "\n"
LONGEST_WORD = 200

_MARKS = r"""[.,;:!?"()\[\]{}“”„«»‹›…¿¡。，；：！？]"""
_PIECE = regex.compile(rf"({_MARKS}*)(.*[^{_MARKS}])({_MARKS}*)", regex.V1 | regex.S)
_WORD = regex.compile(r"\S+|\n")
_LAST_GRAPHEME = regex.compile(r"\X\Z")
_ATTACHED = regex.compile(r"\w[,;:!?](?!\S)|\w\.[ \t]*$|\p{Ll}{3}\. \p{Lu}", regex.M)
_DETACHED = regex.compile(r"(?<!\S)[.,;:!?](?!\S)")


@dataclass(frozen=True)
class Units:
    """Characters are code points. Words are what white space separates, and the line end.

    With `punctuation`, the marks at either end of a word are tokens too. Such a token holds a
    space on its outer side, as `", "` and `" ("` do, so that text can be joined as it was.
    """

    unit: Unit
    punctuation: bool = False

    @classmethod
    def choose(cls, sample: str, unit: Unit | None = None) -> Self:
        """The units that suit a text. Text that is already tokenised is left as it is."""
        if unit == "char" or (unit is None and lacks_spaces(sample)):
            return cls("char")
        attached = len(_ATTACHED.findall(sample))
        # Tokenised text has a few attached full stops too, in abbreviations.
        return cls("word", attached > max(len(_DETACHED.findall(sample)), len(sample) / 2000))

    def cut(self, text: str) -> list[str]:
        """The tokens of `text`, in Unicode NFC."""
        text = normalised("NFC", text)
        if self.unit == "char":
            return list(text)
        words: list[str] = _WORD.findall(text)
        if not self.punctuation:
            return words
        tokens = []
        for word in words:
            if (word[0].isalnum() and word[-1].isalnum()) or not (found := _PIECE.fullmatch(word)):
                tokens.append(word)
                continue
            opening, middle, closing = found.groups()
            tokens += filter(None, (opening and " " + opening, middle, closing and closing + " "))
        return tokens

    def cut_around(self, left: str, right: str) -> tuple[list[str], list[str]]:
        """The tokens on each side of a blank, to which punctuation clings as to any word."""
        *before, last = self.cut(left + "x")
        first, *after = self.cut("x" + right)
        return before if last == "x" else self.cut(left), after if first == "x" else self.cut(right)

    def cut_blocks(self, blocks: Iterable[str]) -> Iterator[list[str]]:
        """The tokens of a text that arrives in blocks, which may end within a word."""
        rest = ""
        for block in blocks:
            text, rest = rest + block, ""
            if self.unit == "char" and (last := _LAST_GRAPHEME.search(text[-32:])):
                text, rest = text[: -len(last[0])], last[0]  # Its accent may be yet to come.
            elif self.unit == "word" and text and not text[-1].isspace():
                rest = text.rsplit(None, 1)[-1]
                text = text[: -len(rest)]
                rest = rest[: LONGEST_WORD + 1]  # It is unknown however long it grows.
            yield self.cut(text)
        yield self.cut(rest)

    def spell(self, token: str, previous: str = LINE_END) -> str:
        """What `token` adds to a text that ends in the token `previous`."""
        if self.unit == "char":
            return token
        joined = LINE_END in (previous, token) or previous[0] == " " or token[-1] == " "
        return ("" if joined else " ") + token.strip(" ")


def lacks_spaces(sample: str) -> bool:
    """Whether a text is mostly in long runs, as Chinese is unless it has been segmented."""
    runs = sample.split()
    long = (r for r in runs if len(r) > 30 or (len(r) > 4 and sum(map(is_unspaced, r)) > 4))
    # A text with one run a line has no words to learn from either, as a list of names has not.
    lines = sum(1 for line in sample.split(LINE_END) if line.strip())
    return 4 * sum(map(len, long)) > sum(map(len, runs)) or len(runs) < 1.2 * lines

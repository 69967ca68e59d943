"""A language model's tokenizer, by words or by characters, and its vocabulary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, Self

import numpy as np
import regex
from numpy.typing import NDArray

from recurra.modelfile import ModelFile
from recurra.text.tokens import is_unspaced, normalised

Unit = Literal["word", "char"]
LINE_END = "\n"
LONGEST_WORD = 200

Ids = NDArray[np.integer[Any]]

END, UNKNOWN = 0, 1
MARKER = "<unk>"
DEFAULT_SIZE = 30_000
MAX_SIZE = 1_000_000
# In a text shorter than this most words occur once, and nothing would be left without them.
_FEWEST_TOKENS_TO_PRUNE = 2_000

_MARKS = r"""[.,;:!?"()\[\]{}“”„«»‹›…¿¡。，；：！？]"""
_PIECE = regex.compile(rf"({_MARKS}*)(.*[^{_MARKS}])({_MARKS}*)", regex.V1 | regex.S)
_WORD = regex.compile(r"\S+|\n")
_LAST_GRAPHEME = regex.compile(r"\X\Z")
_ATTACHED = regex.compile(r"\w[,;:!?](?!\S)|\w\.[ \t]*$|\p{Ll}{3}\. \p{Lu}", regex.M)
_DETACHED = regex.compile(r"(?<!\S)[.,;:!?](?!\S)")


@dataclass(frozen=True)
class Tokenizer:
    """Characters are code points. Words are what white space separates, and the line end.

    With `punctuation`, the marks at either end of a word are tokens too. Such a token holds a
    space on its outer side, as `", "` and `" ("` do, so that text can be joined as it was.
    """

    unit: Unit
    punctuation: bool = False

    @classmethod
    def choose(cls, sample: str, unit: Unit | None = None) -> Self:
        """The tokenizer that suits a text. Text that is already tokenised is left as it is."""
        if unit == "char" or (unit is None and lacks_spaces(sample)):
            return cls("char")
        attached = len(_ATTACHED.findall(sample))
        # Tokenised text has a few attached full stops too, in abbreviations.
        return cls("word", attached > max(len(_DETACHED.findall(sample)), len(sample) / 2000))

    def tokenize(self, text: str) -> list[str]:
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

    def tokenize_around(self, left: str, right: str) -> tuple[list[str], list[str]]:
        """The tokens on each side of a blank, to which punctuation clings as to any word."""
        *before, last = self.tokenize(left + "x")
        first, *after = self.tokenize("x" + right)
        return (
            before if last == "x" else self.tokenize(left),
            after if first == "x" else self.tokenize(right),
        )

    def tokenize_blocks(self, blocks: Iterable[str]) -> Iterator[list[str]]:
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
            yield self.tokenize(text)
        yield self.tokenize(rest)

    def detokenize(self, token: str, previous: str = LINE_END) -> str:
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


class Vocabulary:
    """Token 0 is the line end. Token 1 is any unknown token, and also the word `<unk>` itself.

    The rest follow by falling frequency. `marked` says that the text wrote rare words as `<unk>`.
    """

    def __init__(
        self, tokenizer: Tokenizer, tokens: Sequence[str], *, marked: bool = False
    ) -> None:
        self.tokenizer, self.tokens, self.marked = tokenizer, tuple(tokens), marked
        self._numbers = {token: number for number, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    @classmethod
    def from_counts(
        cls, tokenizer: Tokenizer, counts: Mapping[str, int], size: int = DEFAULT_SIZE
    ) -> Self:
        """The commonest tokens. Those seen once are left out, to teach where unknown ones occur.

        A text that writes most of its rare words as `<unk>` teaches that by itself, and keeps the
        rest. A stray `<unk>` among many rare words does not.
        """
        rare = sum(count == 1 for token, count in counts.items() if token != MARKER)
        marked = counts.get(MARKER, 0) >= max(rare, 1)
        least = 1 if marked or sum(counts.values()) < _FEWEST_TOKENS_TO_PRUNE else 2
        kept = [
            token
            for token, count in counts.items()
            if count >= least and len(token) <= LONGEST_WORD and token not in (LINE_END, MARKER)
        ]
        kept.sort(key=lambda token: (-counts[token], token))
        return cls(tokenizer, [LINE_END, MARKER, *kept[: size - 2]], marked=marked)

    def encode(self, text: str) -> Ids:
        """The ids of a typed text's tokens. No line end is added."""
        return self.typed(self.tokenizer.tokenize(text))

    def typed(self, tokens: Sequence[str]) -> Ids:
        """As `numbers`, but a token that is only known in lower case is read as that."""
        return self.numbers([t if t in self._numbers else t.lower() for t in tokens])

    def unknown(self, tokens: Sequence[str]) -> list[str]:
        """Those of the typed `tokens` that are not known, each once."""
        found = zip(tokens, self.typed(tokens) == UNKNOWN, strict=True)
        missing = (token for token, unknown in found if unknown and token != MARKER)
        return list(dict.fromkeys(map(self.tokenizer.detokenize, missing)))

    def numbers(self, tokens: Sequence[str]) -> Ids:
        """The id of each token."""
        return np.fromiter(map(self._numbers.get, tokens, repeat(UNKNOWN)), np.int64, len(tokens))

    def to_json(self) -> dict[str, Any]:
        """What a model file holds as its setting `vocabulary`."""
        return {
            "unit": self.tokenizer.unit,
            "punctuation": self.tokenizer.punctuation,
            "marked": self.marked,
            "tokens": list(self.tokens),
        }

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """The checked vocabulary of a model file."""
        unit = file.setting("vocabulary.unit", str)
        tokens = file.setting("vocabulary.tokens", list[str])
        if unit not in ("word", "char"):
            raise file.invalid(f"the unit should be 'word' or 'char', but is {unit[:20]!r}")
        if tokens[:2] != [LINE_END, MARKER] or len(set(tokens)) != len(tokens):
            raise file.invalid(f"the tokens should be distinct, the line end and {MARKER} first")
        longest = LONGEST_WORD if unit == "word" else 1
        if not (2 < len(tokens) <= MAX_SIZE and all(0 < len(t) <= longest for t in tokens[2:])):
            raise file.invalid(
                f"there should be 3 to {MAX_SIZE:,} tokens, of 1 to {longest} characters"
            )
        punctuation = file.setting("vocabulary.punctuation", bool)
        tokenizer = Tokenizer("word", punctuation) if unit == "word" else Tokenizer("char")
        return cls(tokenizer, tokens, marked=file.setting("vocabulary.marked", bool))

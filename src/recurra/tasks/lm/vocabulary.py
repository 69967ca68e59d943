"""The tokens that a language model knows, by number."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recurra.modelfile import ModelFile
from recurra.tasks.lm.units import LINE_END, LONGEST_WORD, Units

Ids = NDArray[np.integer[Any]]

END, UNKNOWN = 0, 1
MARKER = "<unk>"
DEFAULT_SIZE = 30_000
MAX_SIZE = 1_000_000
# In a text shorter than this most words occur once, and nothing would be left without them.
_FEWEST_TOKENS_TO_PRUNE = 2_000


class Vocabulary:
    """Token 0 is the line end. Token 1 is any unknown token, and also the word `<unk>` itself.

    The rest follow by falling frequency. `marked` says that the text wrote rare words as `<unk>`.
    """

    def __init__(self, units: Units, tokens: Sequence[str], *, marked: bool = False) -> None:
        self.units, self.tokens, self.marked = units, tuple(tokens), marked
        self._numbers = {token: number for number, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    @classmethod
    def from_counts(cls, units: Units, counts: Mapping[str, int], size: int = DEFAULT_SIZE) -> Self:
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
        return cls(units, [LINE_END, MARKER, *kept[: size - 2]], marked=marked)

    def encode(self, text: str) -> Ids:
        """The numbers of a typed text's tokens. No line end is added."""
        return self.typed(self.units.cut(text))

    def typed(self, tokens: Sequence[str]) -> Ids:
        """As `numbers`, but a token that is only known in lower case is read as that."""
        return self.numbers([t if t in self._numbers else t.lower() for t in tokens])

    def unknown(self, tokens: Sequence[str]) -> list[str]:
        """Those of the typed `tokens` that are not known, each once."""
        found = zip(tokens, self.typed(tokens) == UNKNOWN, strict=True)
        return list({self.units.spell(t): t for t, unknown in found if unknown and t != MARKER})

    def numbers(self, tokens: Sequence[str]) -> Ids:
        """The number of each token."""
        return np.fromiter(map(self._numbers.get, tokens, repeat(UNKNOWN)), np.int64, len(tokens))

    def to_json(self) -> dict[str, Any]:
        """What a model file holds as its setting `vocabulary`."""
        return {
            "unit": self.units.unit,
            "punctuation": self.units.punctuation,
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
        units = Units("word", punctuation) if unit == "word" else Units("char")
        return cls(units, tokens, marked=file.setting("vocabulary.marked", bool))

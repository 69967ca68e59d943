"""The canonical forms of slots' values. A model holds those, and only keys of their synonyms."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import key_of
from recurra.program import ProgramBuilder
from recurra.tasks.slots.tokenizer import private_parts
from recurra.text.tokens import fold

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset


class Synonyms:
    """From the key of a folded text, alone or followed by a line with its slot, to its value.

    Attributes:
        left_out: How many synonyms were not kept, because their keys would give them away.
    """

    def __init__(self, values: Mapping[int, str], left_out: int = 0) -> None:
        self._values, self.left_out = dict(sorted(values.items())), left_out

    @classmethod
    def of(cls, data: "Dataset") -> Self:
        """A slot's own synonyms come before its entity's. In a conflict the commonest wins."""
        spans = [(example.text, span) for example in data.examples for span in example.slots]
        values = {(_folded(text), ""): value for text, value in data.synonyms.items()}
        for slot in {span.slot for _, span in spans}:
            for text, value in data.entity_synonyms.get(data.entity_of(slot), {}).items():
                values[_folded(text), f"\n{slot}"] = value
        given = Counter(
            ((_folded(text[span.start : span.end]), f"\n{span.slot}"), span.value)
            for text, span in spans
            if span.value is not None
        )
        values |= dict(synonym for synonym, _ in reversed(given.most_common()))
        kept = {
            key_of(text + slot): value
            for (text, slot), value in values.items()
            if all(_bare(part) in _bare(value) for part in private_parts(text))
        }
        return cls(kept, len(values) - len(kept))

    def store(self, b: ProgramBuilder) -> list[str]:
        """Keep the keys as a tensor, and give the setting `synonyms`: the value of each."""
        b.tensor("synonyms.keys", list(self._values), np.uint64)
        return list(self._values.values())

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        values = file.setting("synonyms", list[str])
        keys = file.tensor("synonyms.keys", (len(values),), np.uint64)
        return cls(dict(zip(keys.tolist(), values, strict=True)))

    def value(self, slot: str, text: str) -> str:
        """The canonical form of `text` in this slot, or the text itself."""
        if not self._values:
            return text
        key = key_of(_folded(text))
        return self._values.get(key_of(f"\n{slot}", key), self._values.get(key, text))


def _folded(text: str) -> str:
    return " ".join(map(fold, text.split()))


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, _folded(text)))

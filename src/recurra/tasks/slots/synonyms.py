"""The canonical forms of slots' values. A model holds those, and only keys of their synonyms."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import key_of, stored_value, with_capitals
from recurra.program import ProgramBuilder
from recurra.tasks.slots.tokenizer import Tokenizer, private_parts
from recurra.text.tokens import fold

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset


class Synonyms:
    """From the key of a folded text, alone or followed by a line with its slot, to its value.

    Attributes:
        left_out: How many synonyms were not kept, because their keys would give them away.
    """

    def __init__(
        self, values: Mapping[int, str | list[int]], tokenizer: Tokenizer, left_out: int = 0
    ) -> None:
        self._simplify = tokenizer.simplify
        self._values, self.left_out = dict(sorted(values.items())), left_out

    @classmethod
    def of(cls, data: "Dataset", tokenizer: Tokenizer) -> Self:
        """A slot's own synonyms come before its entity's. In a conflict the commonest wins."""
        spans = [(example.text, span) for example in data.examples for span in example.slots]
        pairs = [(text, "", value) for text, value in data.synonyms.items()]
        slots = sorted(data.slot_names())
        for slot in slots:
            own = data.entity_synonyms.get(data.entity_of(slot), {})
            pairs += [(text, f"\n{slot}", value) for text, value in own.items()]

        def folded(text: str) -> str:
            return _folded(tokenizer.simplify(text))

        given = Counter(
            (folded(text[span.start : span.end]), f"\n{span.slot}", span.value)
            for text, span in spans
            if span.value is not None
        )
        pairs += [synonym for synonym, _ in reversed(given.most_common())]
        # A canonical value is its own synonym, in any case, unless it is another's.
        values = {(folded(value), slot): value for _, slot, value in pairs}
        values |= {(folded(text), slot): value for text, slot, value in pairs}
        for slot in (slot for slot in slots if slot not in data.closed):
            ids: dict[str, set[str]] = {}
            for name, own_ids in data.ids.get(data.entity_of(slot), {}).items():
                ids.setdefault(folded(name), set()).update(own_ids)
            values |= {(name, f"\n{slot}"): min(own) for name, own in ids.items() if len(own) == 1}
        # An entry of a list is its own synonym too, but that declares no output.
        declared = {value for (text, _), value in values.items() if text != folded(value)}
        kept = {
            key_of(text + slot): stored_value(value, text)
            for (text, slot), value in values.items()
            if all(value in declared and _bare(p) in _bare(value) for p in private_parts(text))
        }
        lost = [own for (text, slot), own in values.items() if key_of(text + slot) not in kept]
        return cls(kept, tokenizer, sum(value in declared for value in lost))

    def store(self, b: ProgramBuilder) -> list[str | list[int]]:
        """Keep the keys as a tensor, and give the setting `synonyms`: the value of each."""
        b.tensor("synonyms.keys", list(self._values), np.uint64)
        return list(self._values.values())

    @classmethod
    def restore(cls, file: ModelFile, tokenizer: Tokenizer) -> Self:
        values = file.setting("synonyms", list[str | list[int]])
        keys = file.tensor("synonyms.keys", (len(values),), np.uint64)
        return cls(dict(zip(keys.tolist(), values, strict=True)), tokenizer)

    def texts(self) -> list[str]:
        """The canonical forms that the model holds as text."""
        return [value for value in self._values.values() if isinstance(value, str)]

    def value(self, slot: str, text: str) -> str:
        """The canonical form of `text` in this slot, or the text itself."""
        if not self._values:
            return text
        folded = _folded(self._simplify(text))
        key = key_of(folded)
        value = self._values.get(key_of(f"\n{slot}", key), self._values.get(key, text))
        return value if isinstance(value, str) else with_capitals(folded, value)


def _folded(text: str) -> str:
    return " ".join(map(fold, text.split()))


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, _folded(text)))

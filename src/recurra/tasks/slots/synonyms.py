"""The canonical forms of slots' values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from recurra.modelfile import ModelFile
from recurra.tasks.slots.data import Dataset
from recurra.text.tokens import fold


@dataclass(frozen=True)
class Synonyms:
    """Folded text to its canonical form, in one slot or else in every slot."""

    by_slot: dict[str, dict[str, str]]
    shared: dict[str, str]

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """A slot's own synonyms come before its entity's. In a conflict the commonest wins."""
        spans = [(example.text, span) for example in data.examples for span in example.slots]
        by_slot = {
            slot: _folded(data.entity_synonyms.get(data.entity_of(slot), {}))
            for slot in sorted({span.slot for _, span in spans})
        }
        given = Counter(
            (span.slot, _key(text[span.start : span.end]), span.value)
            for text, span in spans
            if span.value is not None
        )
        for (slot, key, value), _ in reversed(given.most_common()):
            by_slot[slot][key] = value
        return cls({slot: own for slot, own in by_slot.items() if own}, _folded(data.synonyms))

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        return cls(
            file.setting("synonyms.by_slot", dict[str, dict[str, str]]),
            file.setting("synonyms.shared", dict[str, str]),
        )

    def value(self, slot: str, text: str) -> str:
        """The canonical form of `text` in this slot, or the text itself."""
        if not (self.shared or slot in self.by_slot):
            return text
        key = _key(text)
        return self.by_slot.get(slot, {}).get(key, self.shared.get(key, text))


def _key(text: str) -> str:
    return " ".join(map(fold, text.split()))


def _folded(synonyms: Mapping[str, str]) -> dict[str, str]:
    return {_key(text): value for text, value in synonyms.items()}

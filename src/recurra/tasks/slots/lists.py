"""Closed lists, and the values that they give to slots."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import KeySet, sorted_keys
from recurra.program import ProgramBuilder
from recurra.tasks.slots import typos
from recurra.tasks.slots.entries import Entries, Entry, Id
from recurra.tasks.slots.prediction import Slot
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.tokenizer import Tokenizer

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset

_PLACES = "closed.places"


class Lists:
    """The lists whose entries a model can give. It has no state, so threads may share it.

    Attributes:
        by_slot: The lists of each slot that has any.
        closed: The slots whose values must be on one.
    """

    def __init__(
        self,
        by_slot: Mapping[str, Sequence[Entries]],
        places: KeySet,
        tokenizer: Tokenizer,
        synonyms: Synonyms,
    ) -> None:
        self.by_slot, self.closed = by_slot, frozenset(by_slot)
        self._places, self._simplify, self._synonyms = places, tokenizer.simplify, synonyms

    @classmethod
    def of(cls, data: "Dataset", tokenizer: Tokenizer, synonyms: Synonyms) -> Self:
        made: list[tuple[object, Entries]] = []
        by_slot = {}
        for slot in sorted(data.closed):
            entity = data.entity_of(slot)
            content = data.lookups.get(entity), data.ids.get(entity)
            # `origin` and `destination` often have the same long list.
            entries = next((own for other, own in made if other == content), None)
            if entries is None:
                entries = Entries.of(data.entries(entity), tokenizer.simplify)
                made.append((content, entries))
            by_slot[slot] = [entries]
        real = typos.real_places() if by_slot else ()
        places = sorted_keys({typos.plain(tokenizer.simplify(name)) for name in real})[0]
        return cls(by_slot, KeySet(places), tokenizer, synonyms)

    def store(self, b: ProgramBuilder) -> dict[str, Any]:
        """Keep the lists as tensors, and give the setting `closed` if there are any."""
        if not self.by_slot:
            return {}
        distinct = list(dict.fromkeys(own for (own,) in self.by_slot.values()))
        for number, entries in enumerate(distinct):
            entries.store(b, f"closed.{number}")
        b.tensor(_PLACES, self._places.keys, np.uint64)
        return {"closed": {slot: distinct.index(own) for slot, (own,) in self.by_slot.items()}}

    @classmethod
    def restore(cls, file: ModelFile, tokenizer: Tokenizer, synonyms: Synonyms) -> Self:
        numbers = file.setting("closed", dict[str, int]) if "closed" in file.settings else {}
        lists = {n: Entries.restore(file, f"closed.{n}") for n in set(numbers.values())}
        places = KeySet(file.keys(_PLACES) if numbers else np.zeros(0, np.uint64))
        return cls({slot: [lists[n]] for slot, n in numbers.items()}, places, tokenizer, synonyms)

    def key(self, text: str) -> str:
        return typos.plain(self._simplify(text))

    def resolve(self, slots: Iterable[Slot]) -> None:
        """Give each slot that is on a list its entry's value. A closed one says whether it is."""
        for slot in slots:
            if slot.slot not in self.by_slot:
                continue
            values = self._exactly(slot.slot, slot.text, str(slot.value))
            if slot.slot in self.closed:
                exact, values = bool(values), values or self.nearly(slot.slot, slot.text)
                slot.value, slot.resolved = slot.text, len(values) == 1
                slot.exact = exact if slot.resolved else None
            if len(values) == 1:
                (slot.value,) = values

    def nearly(self, slot: str, text: str) -> set[Id]:
        """The values that a text which is not listed may be a mistake for."""
        key, lists = self.key(text), self.by_slot[slot]
        is_real, is_chinese = key in self._places, typos.has_han(key)
        if len(key) < 2 or (is_real and is_chinese):
            return set()
        if alike := [entry for own in lists for entry in own.sounding_like(key)]:
            return self._values(slot, alike)
        near = [] if is_real else [entry for own in lists for entry in own.one_edit_from(key)]
        typed = self._simplify(text)
        meant = [entry for entry in near if typos.is_typo(typed, self._simplify(entry.name))]
        # Any other name that is as near casts doubt, however unlikely that slip would be.
        return self._values(slot, near if meant and not is_chinese else meant)

    def _exactly(self, slot: str, text: str, synonym: str) -> set[Id]:
        lists = self.by_slot[slot]
        for said in dict.fromkeys([text, synonym]):
            # A caller's entry overrides a trained one of the same name.
            if found := next(filter(None, (own.exactly(self.key(said)) for own in lists)), None):
                if len(values := self._values(slot, found)) > 1:  # `Xi'an` and `Xian`, say
                    typed = " ".join(said.casefold().split())
                    same = [entry for entry in found if entry.name.casefold() == typed]
                    return self._values(slot, same) or values
                return values
        is_id = synonym != text and any(own.has_id(synonym) for own in lists)
        return {synonym} if is_id else set()

    def _values(self, slot: str, entries: Iterable[Entry]) -> set[Id]:
        """The distinct values. Names without ids that differ only in their spelling are one."""
        entries = list(entries)
        with_id = {self.key(name) for name, own in entries if own is not None}
        names = {self.key(name): name for name, own in reversed(entries) if own is None}
        values: set[Id] = {own for _, own in entries if own is not None}
        return values | {self._canonical(slot, names[key]) for key in names.keys() - with_id}

    def _canonical(self, slot: str, name: str) -> Id:
        """What a listed name without an id stands for, which may have one."""
        if (value := self._synonyms.value(slot, name)) == name:
            return name
        found = (entry for own in self.by_slot[slot] for entry in own.exactly(self.key(value)))
        ids = {entry.id for entry in found if entry.id is not None}
        return ids.pop() if len(ids) == 1 else value

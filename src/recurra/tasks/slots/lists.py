"""Closed lists and callers' lists: where a text has their names, and the values that they give."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import KeySet, sorted_keys
from recurra.program import ProgramBuilder
from recurra.program.operations import LONGEST_ENTRY
from recurra.tasks.slots import typos
from recurra.tasks.slots.entries import Entries, Entry, Id
from recurra.tasks.slots.prediction import Slot
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.tokenizer import Tokenizer
from recurra.text.files import quote
from recurra.text.tokens import Tokens

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset

Lookups = Mapping[str, Iterable[str] | Mapping[str, Id]]
"""From a slot to some more of its names, alone or with their ids."""
Found = dict[tuple[int, int], set[str]]
"""From the first token and the stop of a name to the slots that list it."""

_PLACES = "closed.places"
_LONGEST_TYPO = 200


class Lists:
    """The lists whose entries a model can give. It never changes, so threads may share it.

    Attributes:
        by_slot: The lists of each slot that has any, with those that a caller gave first.
        closed: The slots whose values must be on one.
        entities: The slots of each entity, which share their lists.
        given: The lists that a caller gave, by slot.
        exact_only: Whether only a name as it is listed has a value, as in WebAssembly and C.
    """

    exact_only = False

    def __init__(
        self,
        closed: Mapping[str, Entries],
        entities: Mapping[str, Sequence[str]],
        places: KeySet,
        tokenizer: Tokenizer,
        synonyms: Synonyms,
    ) -> None:
        self.by_slot = {slot: [entries] for slot, entries in closed.items()}
        self.closed, self.entities = frozenset(closed), entities
        self.given: dict[str, list[Entries]] = {}
        self._places, self._simplify, self.synonym = places, tokenizer.simplify, synonyms.value

    @classmethod
    def of(cls, data: "Dataset", tokenizer: Tokenizer, synonyms: Synonyms) -> Self:
        made: list[tuple[object, Entries]] = []
        closed = {}
        for slot in sorted(data.closed):
            entity = data.entity_of(slot)
            content = data.lookups.get(entity), data.ids.get(entity)
            # `origin` and `destination` often have the same long list.
            entries = next((own for other, own in made if other == content), None)
            if entries is None:
                entries = Entries.of(data.entries(entity), tokenizer.simplify)
                made.append((content, entries))
            closed[slot] = entries
        real = typos.real_places() if closed else ()
        parts = [f" {word}" for word in typos.name_parts()] if closed else []
        places = sorted_keys({*parts, *(typos.plain(tokenizer.simplify(name)) for name in real)})[0]
        # These are the gazetteer's lists, so an entity that only a regex or a kind finds has none.
        marked = (data.entity_of(span.slot) for example in data.examples for span in example.slots)
        entities: dict[str, list[str]] = {name: [] for name in (*data.lookups, *marked)}
        for slot in sorted(data.slot_names()):
            entities.get(data.entity_of(slot), []).append(slot)
        return cls(closed, entities, KeySet(places), tokenizer, synonyms)

    def store(self, b: ProgramBuilder) -> dict[str, Any]:
        """Keep the lists as tensors, and give the settings `entities` and, if any, `closed`."""
        if not self.closed:
            return {"entities": self.entities}
        distinct = list(dict.fromkeys(own for (own,) in self.by_slot.values()))
        for number, entries in enumerate(distinct):
            entries.store(b, f"closed.{number}")
        b.tensor(_PLACES, self._places.keys, np.uint64)
        numbers = {slot: distinct.index(own) for slot, (own,) in self.by_slot.items()}
        return {"entities": self.entities, "closed": numbers}

    @classmethod
    def restore(cls, file: ModelFile, tokenizer: Tokenizer, synonyms: Synonyms) -> Self:
        numbers = file.setting("closed", dict[str, int]) if "closed" in file.settings else {}
        lists = {n: Entries.restore(file, f"closed.{n}") for n in set(numbers.values())}
        places = KeySet(file.keys(_PLACES) if numbers else np.zeros(0, np.uint64))
        entities = (
            file.setting("entities", dict[str, list[str]]) if "entities" in file.settings else {}
        )
        closed = {slot: lists[number] for slot, number in numbers.items()}
        return cls(closed, entities, places, tokenizer, synonyms)

    def with_lookups(self, lookups: object, slots: Sequence[str]) -> Self:
        """A copy that also has a caller's names for some of `slots`, or for their entities."""
        if not isinstance(lookups, Mapping):
            raise RecurraError(
                "Expected lookups as a dict from a slot to its names, such as "
                f'{{"contact": ["Mum"]}}, but got {type(lookups).__name__}.'
            )
        twin = copy(self)
        twin.by_slot, twin.given = dict(self.by_slot), dict(self.given)
        for name, given in lookups.items():
            sharing = (own for own in self.entities.values() if name in own)
            served = next(sharing, [name]) if name in slots else self.entities.get(name)
            if not served:
                raise RecurraError(
                    f"Expected lookups for the model's slots, but got {quote(name)}. It has "
                    f"{', '.join(slots[:30]) or 'none'}."
                )
            entries = Entries.of(_checked(name, given), self._simplify)
            for slot in served:
                twin.by_slot[slot] = [entries, *twin.by_slot.get(slot, ())]
                twin.given[slot] = [entries, *twin.given.get(slot, ())]
        return twin

    def found_in(self, text: str, tokens: Tokens) -> Found:
        """Every listed name that a text has."""
        return self._found(text, tokens, self.by_slot)

    def given_in(self, text: str, tokens: Tokens) -> Found:
        """The same for callers' lists alone."""
        return self._found(text, tokens, self.given)

    def _found(self, text: str, tokens: Tokens, by_slot: Mapping[str, list[Entries]]) -> Found:
        found: Found = {}
        for entries in dict.fromkeys(own for lists in by_slot.values() for own in lists):
            for first, stop, key in self.runs(text, tokens, entries.begins):
                if entries.has(key):
                    slots = (slot for slot, lists in by_slot.items() if entries in lists)
                    found.setdefault((first, stop), set()).update(slots)
        return found

    def runs(
        self, text: str, tokens: Tokens, may_begin: Callable[[str], bool]
    ) -> Iterator[tuple[int, int, str]]:
        """The first token, the stop and the key of each run of tokens that may begin a name."""
        text, (_, starts, ends) = self._simplify(text), tokens
        alone = [typos.plain(text[start:end]) for start, end in zip(starts, ends, strict=True)]
        for first, key in enumerate(alone):
            if not key or not may_begin(key):
                continue
            yield first, first + 1, key
            for last in range(first + 1, min(first + LONGEST_ENTRY, len(alone))):
                if alone[last]:
                    if not may_begin(key := typos.plain(text[starts[first] : ends[last]])):
                        break
                    yield first, last + 1, key

    def warm_up(self) -> None:
        """Load the libraries that the first misspelt name would wait for."""
        for slot in self.closed:
            for text in ("qqqqq", "龘龘"):
                self._nearly(slot, text)

    def key(self, text: str) -> str:
        return typos.plain(self._simplify(text))

    def resolve(self, slots: Iterable[Slot]) -> None:
        """Give each slot that is on a list its entry's value. A closed one says whether it is."""
        for slot in slots:
            if slot.slot in self.by_slot:
                self._resolve(slot)

    def _resolve(self, slot: Slot) -> None:
        values = self._exactly(slot.slot, slot.text, str(slot.value))
        if slot.slot in self.closed:
            exact, values = bool(values), values or self._nearly(slot.slot, slot.text)
            slot.value, slot.resolved = slot.text, len(values) == 1
            slot.exact = exact if slot.resolved else None
        if len(values) == 1:
            (slot.value,) = values

    def values(self, slot: str, text: str) -> set[Id]:
        """What a text may stand for in a closed slot."""
        return self._exactly(slot, text, self.synonym(slot, text)) or self._nearly(slot, text)

    def has(self, slot: Slot) -> bool:
        return any(own.has(self.key(slot.text)) for own in self.by_slot.get(slot.slot, ()))

    def is_place(self, text: str) -> bool:
        return self.key(text) in self._places

    def is_name_part(self, word: str) -> bool:
        """Whether a word is common in the names of places, as `north` and `beach` are."""
        return f" {word}" in self._places

    def may_be_mistake(self, slot: str, text: str) -> bool:
        """False only if fuzzy matching would give this text no value."""
        key = self.key(text)
        return self._is_searched(key) and any(own.may_resemble(key) for own in self.by_slot[slot])

    def _is_searched(self, key: str) -> bool:
        return 2 <= len(key) <= _LONGEST_TYPO and not (typos.has_han(key) and key in self._places)

    def _nearly(self, slot: str, text: str) -> set[Id]:
        """The values that a text which is not listed may be a mistake for."""
        if self.exact_only or not self._is_searched(key := self.key(text)):
            return set()
        lists, is_real, is_chinese = self.by_slot[slot], key in self._places, typos.has_han(key)

        def found(search: Callable[[Entries, str], list[Entry]]) -> list[Entry]:
            """Less those that an earlier list overrides, as in `_exactly`."""
            return [
                entry
                for number, own in enumerate(lists)
                for entry in search(own, key)
                if not any(other.has(self.key(entry.name)) for other in lists[:number])
            ]

        if alike := found(Entries.sounding_like):
            return self._values(slot, alike)
        near = [] if is_real else found(Entries.one_edit_from)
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
        if (value := self.synonym(slot, name)) == name:
            return name
        found = (entry for own in self.by_slot[slot] for entry in own.exactly(self.key(value)))
        ids = {entry.id for entry in found if entry.id is not None}
        return next(iter(ids)) if len(ids) == 1 else value


def _checked(slot: str, given: Any) -> Iterator[tuple[str, Id]]:
    """A caller's names with their ids. A pair may stand for a name that has several."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise RecurraError(
            f"Expected the lookups of {quote(slot)} as a list of names or as {{name: id}}, but "
            f"got {type(given).__name__}."
        )
    for item in given.items() if isinstance(given, Mapping) else given:
        name, own = item if isinstance(item, tuple) and len(item) == 2 else (item, "")
        if not isinstance(name, str) or not isinstance(own, str | int) or isinstance(own, bool):
            raise RecurraError(
                f"Expected each name in the lookups of {quote(slot)} as a str, and any id as a str "
                f"or an int, but got {reprlib.repr(item)}."
            )
        yield " ".join(name.split()), own

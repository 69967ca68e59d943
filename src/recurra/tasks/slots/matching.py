"""Slots that need no examples, because a regex, a list or a kind finds them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import key_of, sorted_keys
from recurra.program import ProgramBuilder
from recurra.tasks.slots.asking import is_short_answer
from recurra.tasks.slots.lists import Lists
from recurra.tasks.slots.negation import blanked
from recurra.tasks.slots.prediction import OUT_OF_SCOPE, Prediction, Slot
from recurra.tasks.slots.regexes import PatternError, Patterns
from recurra.tasks.slots.tokenizer import Tokenizer, private_parts
from recurra.text.tokens import Tokens, split
from recurra.values import KINDS

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset

_KEYS = "matched.keys"
_LONGEST_NAME = 200


class Rule(NamedTuple):
    """What finds a slot.

    Attributes:
        longest: The characters in the longest plain name of its list, or 0 if no list finds it.
        yields_to: The other slots that the examples mark where it matches. Those keep their place.
    """

    regexes: list[str]
    longest: int
    kind: str | None
    yields_to: list[str]


class Match(NamedTuple):
    slot: str
    start: int
    end: int
    by_kind: bool = False


class Matcher:
    """A model's rules. A list that is not closed is kept as keys of each name and its slot."""

    def __init__(
        self, rules: Mapping[str, Rule], keys: Sequence[int], tokenizer: Tokenizer
    ) -> None:
        self.rules, self._keys, self._simplify = dict(rules), frozenset(keys), tokenizer.simplify
        self.regexes = Patterns({slot: r.regexes for slot, r in rules.items() if r.regexes})
        self.kinds = {slot: rule.kind for slot, rule in rules.items() if rule.kind}

    @classmethod
    def of(
        cls, data: "Dataset", kinds: Mapping[str, str], tokenizer: Tokenizer, lists: Lists
    ) -> Self:
        rules, names = {}, set()
        for slot, allowed in sorted(data.matched.items()):
            entity = data.entity_of(slot)
            regexes = data.regexes.get(slot, data.regexes.get(entity, ()))
            listed = data.lookups.get(entity, ()) if "list" in allowed else ()
            is_closed = slot in data.closed and "list" in allowed
            own = set() if is_closed else {lists.key(n) for n in listed if not private_parts(n)}
            names |= {f"{name}\n{slot}" for name in own}
            rules[slot] = Rule(
                list(regexes) if "regex" in allowed else [],
                _LONGEST_NAME if is_closed else min(max(map(len, own), default=0), _LONGEST_NAME),
                kinds.get(slot) if "kind" in allowed else None,
                [],
            )
            if not any(rules[slot]):
                raise DataError(
                    f"Nothing can match the slot {slot!r}. Give it a regex of that name, "
                    f"--lookup {slot}=FILE or --kind {slot}=KIND."
                )
        matcher = cls(rules, sorted_keys(names)[0].tolist(), tokenizer)
        for example in data.examples if rules else ():
            if example.slots:
                for match in matcher._matches(example.text, lists):
                    rivals = {s.slot for s in example.slots if _overlap(s, match)} - {match.slot}
                    own_rivals = rules[match.slot].yields_to
                    own_rivals[:] = sorted({*own_rivals, *rivals})
        return matcher

    def store(self, b: ProgramBuilder) -> dict[str, Any]:
        """Keep the keys as a tensor, and give the setting `matched` if there are any rules."""
        if not self.rules:
            return {}
        b.tensor(_KEYS, sorted(self._keys), np.uint64)
        return {"matched": {slot: rule._asdict() for slot, rule in self.rules.items()}}

    @classmethod
    def restore(cls, file: ModelFile, tokenizer: Tokenizer) -> Self:
        rules = {}
        for slot, stored in file.setting("matched", dict[str, dict[str, Any]]).items():
            own = ModelFile(file.task, stored, {}, file.source)
            rules[slot] = Rule(
                own.setting("regexes", list[str]),
                own.setting("longest", int, minimum=0, maximum=_LONGEST_NAME),
                own.setting("kind", str | None),
                own.setting("yields_to", list[str]),
            )
            if rules[slot].kind not in (None, *KINDS):
                raise file.invalid(f"each of its kinds should be one of {', '.join(KINDS)}")
        try:
            return cls(rules, file.keys(_KEYS).tolist(), tokenizer)
        except PatternError as error:
            raise file.invalid(str(error).removesuffix(". Simplify it.")) from None

    def add(
        self,
        found: Prediction,
        lists: Lists,
        read: Callable[[str], Prediction],
        is_sure: Callable[[Slot], bool],
    ) -> None:
        """Add the matches to what the network found, in place of any slots that they displace.

        `read` gives the network's answer for a text, and `is_sure` says whether one of its slots
        has a value that is known to be right for it.
        """
        text, kept = found.text, list[Match]()
        matches = self._matches(text, lists)
        taken, learnt = [False] * len(text), _by_character(found.slots)
        for match in sorted(matches, key=lambda m: (m.start - m.end, m.by_kind, m.start)):
            met = {s.start: s for n in range(match.start, match.end) if (s := learnt.get(n))}
            if not any(taken[match.start : match.end]) and not any(
                self._yields(match, slot, is_sure) for slot in met.values()
            ):
                kept.append(match)
                taken[match.start : match.end] = [True] * (match.end - match.start)
        slots = [slot for slot in found.slots if not any(taken[slot.start : slot.end])]
        displaced = [slot for slot in found.slots if any(taken[slot.start : slot.end])]
        # `Oslo AB123` may have passed for one city, and an unknown code for a foreign sentence.
        others = [slot for slot in displaced if slot.slot not in self.rules]
        if kept and (others or not found.in_scope):
            rest = read(blanked(text, [match[1:3] for match in kept]))
            if not found.in_scope and found.intent != OUT_OF_SCOPE:
                found.in_scope = rest.in_scope or is_short_answer(split(text), kept)
            for slot in rest.slots:
                stop = next((n for n in range(slot.start, slot.end) if taken[n]), slot.end)
                said = text[slot.start : stop].rstrip()
                value, end = lists.synonym(slot.slot, said), slot.start + len(said)
                if any(old.start <= slot.start and end <= old.end for old in others):
                    slot.end, slot.text, slot.value = end, said, value
                    slots.append(slot)
        for name, start, end, _ in kept:
            same = next((s for n in range(start, end) if (s := learnt.get(n))), None)
            role, group = (same.role, same.group) if same and same.slot == name else (None, None)
            said = text[start:end]
            slots.append(Slot(name, start, end, said, lists.synonym(name, said), 1.0, role, group))
        found.slots = sorted(slots, key=lambda slot: slot.start)

    def _yields(self, match: Match, slot: Slot, is_sure: Callable[[Slot], bool]) -> bool:
        if slot.slot == match.slot:  # The network's span may be the wider expression.
            is_longer = slot.end - slot.start > match.end - match.start
            return match.by_kind or (is_longer and is_sure(slot))
        return slot.slot in self.rules[match.slot].yields_to or (
            slot.start <= match.start and match.end <= slot.end and is_sure(slot)
        )

    def _matches(self, text: str, lists: Lists) -> Iterator[Match]:
        if slots := tuple(self.regexes.sources):
            for number, start, end in self.regexes.spans(text, self._simplify(text)):
                if said := text[start:end].strip():
                    start = text.index(said, start)
                    yield Match(slots[number], start, start + len(said))
        if listed := {slot for slot, rule in self.rules.items() if rule.longest}:
            _, starts, ends = tokens = split(text)
            for (first, stop), names in lists.found_in(text, tokens).items():
                yield from (Match(s, starts[first], ends[stop - 1]) for s in sorted(names & listed))
            yield from self._hashed(text, tokens, lists, sorted(listed - lists.closed))
        if self.kinds:
            from recurra.values.search import find  # Only now, since it loads the grammar.

            for slot, kind in self.kinds.items():
                yield from (Match(slot, *span, True) for span in find(text, kind))

    def _hashed(self, text: str, tokens: Tokens, lists: Lists, slots: list[str]) -> Iterator[Match]:
        longest = max((self.rules[slot].longest for slot in slots), default=0)
        for first, stop, name in lists.runs(text, tokens, lambda name: len(name) <= longest):
            key = key_of(name)
            for slot in slots:
                if key_of(f"\n{slot}", key) in self._keys:
                    yield Match(slot, tokens.starts[first], tokens.ends[stop - 1])


def _overlap(one: Any, other: Any) -> bool:
    return bool(one.start < other.end and other.start < one.end)


def _by_character(slots: Sequence[Slot]) -> dict[int, Slot]:
    return {place: slot for slot in slots for place in range(slot.start, slot.end)}

"""The checks that every example passes, whichever format it came from."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from recurra.tasks.slots.data.dataset import (
    DataError,
    Dataset,
    Example,
    Partition,
    ReadOptions,
    Rule,
    Span,
)
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.regexes import PatternError, Patterns
from recurra.text.files import (
    TextFile,
    TextFileError,
    decode,
    printable,
    quote,
    read_standard_input,
    read_text,
)
from recurra.values import Kind

MAX_NAME = 200

PARTITIONS: dict[str, Partition] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Collector:
    """Gathers what the readers find into a checked `Dataset`.

    A `thorough` one goes on after a mistake, and keeps every error and every notice.
    """

    def __init__(self, options: ReadOptions | None = None, *, thorough: bool = False) -> None:
        self.options: ReadOptions = options or {}
        self.examples: list[Example] = []
        self.errors: list[str] = []
        self.items = 0  # examples, values, patterns and errors, to tell a file that gave nothing
        self.fallback: dict[str, float] = {}
        self.closed: set[str] = set()
        self.matched: dict[str, tuple[Rule, ...]] = {}
        self.ignores_case: Callable[[str], bool] = lambda _: False  # by a regex's name
        self._thorough = thorough
        self._visited: set[str] = set()
        self._starts = [0]  # of each file's examples
        self._synonyms: dict[str | None, dict[str, str]] = {}  # by entity; None is every slot
        self._lookups: dict[str, dict[str, str]] = {}  # entity to value to its first place
        self._ids: dict[str, dict[str, tuple[str, ...]]] = {}
        self._complete: set[str] = set()  # entities that are closed to all but their examples
        self._regexes: dict[str, dict[str, None]] = {}
        self._entities: dict[str, str] = {}
        self._kinds: dict[str, Kind] = {}
        self._notices: list[str] = []
        self._counts: Counter[str] = Counter()
        self._notes: dict[str, list[str]] = {}

    def first_visit(self, path: Path) -> bool:
        """Whether this is the first time that the path is met, under any of its names."""
        real = os.path.realpath(path)
        new = real not in self._visited
        self._visited.add(real)
        self._starts.append(len(self.examples))
        return new

    def open(self, path: Path, data: bytes | None = None) -> TextFile:
        """Read a file's text, or decode its `data`, and keep what there is to say about that."""
        encoding = self.options.get("encoding")
        try:
            if data is not None:
                file = decode(data, str(path), encoding=encoding)
            elif str(path) == "-":
                file = read_standard_input(encoding=encoding)
            else:
                file = read_text(path, encoding=encoding)
        except TextFileError as error:
            raise DataError(str(error)) from None
        self._notices += file.notices
        return file

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Enclose a part whose mistake does not spoil the parts after it."""
        try:
            yield
        except DataError as error:
            self.fail(error)

    def fail(self, error: DataError) -> None:
        if not self._thorough:
            raise error
        self.errors.append(str(error))
        self.items += 1

    def note(self, source: str, what: str, detail: str = "") -> None:
        """Count something harmless. Each kind gives one notice, at its first place."""
        if self._thorough or not self._counts[what]:
            notice = f"{source}: {what}" + (f": {detail}" if detail else "")
            self._notes.setdefault(what, []).append(notice)
        self._counts[what] += 1

    def first_skip(self) -> str | None:
        """The first notice of something skipped, to explain why there are no examples."""
        return next((f"{n[0]}." for what, n in self._notes.items() if "skipped" in what), None)

    def tell(self, source: str, message: str) -> None:
        """Give a notice that is never merged with others."""
        self._notices.append(f"{source}: {message}.")

    def add(
        self,
        text: str,
        intent: str | None,
        slots: Iterable[Span],
        source: str,
        partition: str | None = None,
        confidence: float | None = None,
        *,
        states_slots: bool = True,
        asked: Iterable[str] = (),
    ) -> None:
        """Check an example and keep it.

        `states_slots` is false where a row with no slots looks the same as one not yet labelled.
        """
        _check_unicode(text, source)
        spans: list[Span] = []
        for given in sorted(slots, key=lambda span: span.start):
            span = self._span(text, given, source)
            if spans and span.start < spans[-1].end:
                raise DataError(
                    f"{source}: {_describe(spans[-1], text)} overlaps {_describe(span, text)}. "
                    "A character can be in one slot only, so remove or shorten one of them."
                )
            spans.append(span)
        if text.strip():
            intent = _name(intent, "intent", source)
            part = _partition(partition, source)
            labelled = bool(states_slots or intent or spans)
            names = tuple({_required_name(n, "slot", source): 0 for n in asked}) if asked else ()
            example = Example(text, intent, tuple(spans), source, part, confidence, labelled, names)
            self.examples.append(example)
            self.items += 1
        else:
            self.note(source, "skipped an example with no text")

    def onto_raw(
        self, text: str, spans: list[Span], raw: str, source: str
    ) -> tuple[str, list[Span]]:
        """The raw sentence with its spans, or the labelled one if the two have different words."""
        if (aligned := align(text, spans, raw)) is not None:
            return raw, aligned
        what = "the raw text has other words than the labelled text, which is used"
        self.note(source, what, f"{quote(raw)} and {quote(text)}")
        return text, spans

    def add_synonym(self, text: str, value: str, source: str, entity: str | None = None) -> None:
        """Let `text` stand for `value` in an entity or in every slot, whatever its letter case."""
        _check_unicode(text, source)
        value = _name(value, "synonym", source) or text
        synonyms = self._synonyms.setdefault(_name(entity, "entity", source), {})
        earlier = synonyms.setdefault(text.casefold(), value)
        self.items += 1
        if earlier != value:
            detail = f"{quote(text)} stands for {quote(earlier)}, not {quote(value)}"
            self.note(source, "kept the first of a synonym's two meanings", detail)

    def add_lookup(self, entity: str, value: str, source: str) -> None:
        self.add_lookups(entity, [(value, "", source)])

    def add_lookups(self, entity: str, entries: Iterable[tuple[str, str, str]]) -> None:
        """List names under an entity. Each comes with its id, which may be empty, and its place."""
        values: dict[str, str] = {}
        for name, own, source in entries:
            _check_unicode(name, source)
            if not (name := " ".join(name.split())):
                continue
            if not values:
                entity = _required_name(entity, "lookup list", source)
                values = self._lookups.setdefault(entity, values)
            values.setdefault(name, source)
            self.items += 1
            if checked := _name(own, "id", source):
                ids = self._ids.setdefault(entity, {})
                if checked not in (earlier := ids.get(name, ())):
                    ids[name] = (*earlier, checked)
                    if len(earlier) == 1:
                        what = "a listed name has several ids, so it gets none of them"
                        self.note(source, what, quote(name))

    def close_entity(self, entity: str) -> None:
        """Close every slot of an entity to all but its list and its values in the examples."""
        self._complete.add(entity)

    def match(self, slot: str, rules: Iterable[Rule], source: str) -> None:
        """Let those of these rules that the slot has find it."""
        slot = _required_name(slot, "slot", source)
        self.matched[slot] = tuple(sorted({*self.matched.get(slot, ()), *rules}))

    def add_regex(self, name: str, pattern: str, source: str) -> None:
        _check_unicode(pattern, source)
        name = _required_name(name, "regex", source)
        try:
            Patterns({name: [pattern]})
        except PatternError as error:
            raise DataError(f"{source}: {printable(str(error))}") from None
        self._regexes.setdefault(name, {})[pattern] = None
        self.items += 1

    def set_entity(self, slot: str, entity: str, kind: Kind | None, source: str) -> None:
        """Say which entity a slot holds, and what that entity resolves to."""
        slot, entity = (
            _required_name(slot, "slot", source),
            _required_name(entity, "entity", source),
        )
        if slot not in self._entities and kind:
            self._kinds[slot] = kind
        if (earlier := self._entities.setdefault(slot, entity)) != entity:
            self._kinds.pop(slot, None)
            what = "a slot with two entities keeps the first, and its values are not resolved"
            self.note(source, what, f"{quote(slot)} is {quote(earlier)} and {quote(entity)}")

    def set_kind(self, slot: str, kind: Kind) -> None:
        self._kinds.setdefault(slot, kind)

    def regex_names(self) -> list[str]:
        return list(self._regexes)

    def lookup_names(self) -> list[str]:
        return list(self._lookups)

    def entity_of(self, slot: str) -> str:
        return self._entities.get(slot, slot)

    def values_of(self, entity: str) -> list[str]:
        return list(self._lookups.get(entity, ()))

    def slot_names(self) -> set[str]:
        return {span.slot for example in self.examples for span in example.slots}

    def finish(self) -> Dataset:
        """Look across the examples for likely slips, and return everything."""
        if not self._thorough:  # A thorough report has a section of its own for these.
            self._note_repeats()
        self._note_spellings()
        if any(example.intent for example in self.examples):
            for example in self.examples:
                if example.labelled and not example.intent:
                    self.note(example.source, "no intent, though other examples have one")
        else:
            self._label_negatives()
        self._note_unmarked_questions()
        for example in self.examples if self._complete else ():
            for span in example.slots:
                if (entity := self.entity_of(span.slot)) in self._complete:
                    self.closed.add(span.slot)
                    self.add_lookup(entity, example.text[span.start : span.end], example.source)
        marked = set(map(self.entity_of, self.slot_names() | self.matched.keys()))
        for entity, values in self._lookups.items():
            if entity not in marked:
                what = "no example marks the slot of a lookup list, so it cannot be predicted"
                self.note(next(iter(values.values())), what, quote(entity))
        notices = list(self._notices)
        for what, notes in self._notes.items():
            more = self._counts[what] - len(notes)
            notices += (note + (f" (and {more:,} more)." if more else ".") for note in notes)
        return Dataset(
            tuple(self.examples),
            self._synonyms.get(None, {}),
            tuple(notices),
            entities={slot: name for slot, name in self._entities.items() if slot != name},
            entity_synonyms={name: table for name, table in self._synonyms.items() if name},
            lookups={name: tuple(values) for name, values in self._lookups.items()},
            regexes={name: self._patterns(name) for name in self._regexes},
            kinds=self._kinds,
            fallback=self.fallback,
            encoding=self.options.get("encoding"),
            ids=self._ids,
            closed=frozenset(self.closed),
            matched=self.matched,
        )

    def _patterns(self, name: str) -> tuple[str, ...]:
        flag = "(?i)" if self.ignores_case(name) else ""
        return tuple(flag + pattern.removeprefix(flag) for pattern in self._regexes[name])

    def _span(self, text: str, span: Span, source: str) -> Span:
        slot = _required_name(span.slot, "slot", source)
        if not 0 <= span.start < span.end <= len(text):
            raise DataError(
                f"{source}: slot {quote(slot)} runs from {quote(span.start)} to "
                f"{quote(span.end)}, but expected 0 <= start < end <= {len(text)}, the length of "
                "the text. Offsets count code points from 0, and the end is exclusive."
            )
        covered = text[span.start : span.end]
        trimmed = covered.strip()
        if not trimmed:
            raise DataError(
                f"{source}: slot {quote(slot)} covers only white space. Move it, or remove it."
            )
        if trimmed != covered:
            self.note(source, "trimmed white space from a slot", quote(covered))
        start = span.end - len(covered.lstrip())
        if (slot, trimmed) == (
            span.slot,
            covered,
        ) and span.value is span.role is span.group is None:
            return span
        _check_unicode(span.value or "", source)
        value = None if span.value in ("", covered, trimmed) else span.value
        role, group = _name(span.role, "role", source), _name(span.group, "group", source)
        return Span(slot, start, start + len(trimmed), value, role, group)

    def _label_negatives(self) -> None:
        """With no intents, a bare text has no slots if its file marks slots, and never "none"."""
        for start, end in pairwise([*self._starts, len(self.examples)]):
            rows = self.examples[start:end]
            if {bool(row.slots) for row in rows if row.labelled} == {True}:
                self.examples[start:end] = (replace(row, labelled=True) for row in rows)

    def _note_repeats(self) -> None:
        seen: dict[tuple[str, ...], Example] = {}
        for example in filter(lambda example: example.labelled, self.examples):
            first = seen.setdefault((example.text, *sorted(example.asked)), example)
            if first is example:
                continue
            if first.intent != example.intent:
                what = "the same sentence stands under two intents"
            elif first.slots != example.slots:
                what = "the same sentence is labelled with different slots"
            else:
                what = "the same example appears twice"
            self.note(example.source, what, f"{quote(example.text)} is also at {first.source}")

    def _note_unmarked_questions(self) -> None:
        if answers := [example for example in self.examples if example.asked]:
            labels = {Label(s.slot, s.role, s.group) for e in self.examples for s in e.slots}
            names = {name for label in labels for name in (label.slot, str(label))}
            names.update(self.matched)
            for example in answers if names else ():
                for name in (name for name in example.asked if name not in names):
                    self.note(example.source, "no example marks a slot that was asked", quote(name))

    def _note_spellings(self) -> None:
        names: dict[tuple[str, str], str] = {}
        for example in self.examples:
            names.setdefault(("intents", example.intent or ""), example.source)
            for span in example.slots:
                names.setdefault(("slots", span.slot), example.source)
        spellings: dict[tuple[str, str], str] = {}
        for (kind, name), source in names.items():
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".。")
            if (first := spellings.setdefault((kind, plain), name)) != name:
                what = f"two {kind} are spelt almost alike, and are kept apart"
                self.note(source, what, f"{quote(first)} and {quote(name)}")


def align(text: str, spans: list[Span], raw: str) -> list[Span] | None:
    """The spans' places in `raw`, if it differs from `text` in spacing and letter case alone."""
    if text == raw:
        return spans
    old, new = _without_spaces(text), _without_spaces(raw)
    if old != new and list(map(str.casefold, old)) != list(map(str.casefold, new)):
        return None
    places, moved = _visible(text), _visible(raw)
    aligned = []
    for span in spans:
        first, stop = bisect_left(places, span.start), bisect_left(places, span.end)
        if first >= stop:
            return None
        start, end = moved[first], moved[stop - 1] + 1
        aligned.append(Span(span.slot, start, end, span.value, span.role, span.group))
    return aligned


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _visible(text: str) -> list[int]:
    return [offset for offset, character in enumerate(text) if not character.isspace()]


def _name(name: str | None, kind: str, source: str) -> str | None:
    """Names are printed and stored as they are, so they must be short and printable."""
    if not name:
        return None
    name = name.strip()
    if len(name) > MAX_NAME or (not name.isprintable() and _CONTROL.search(name)):
        raise DataError(
            f"{source}: expected the {kind}'s name to be at most {MAX_NAME} characters, none of "
            f"them a tab or other control character, but got {quote(name)}. Rename it."
        )
    return name or None


def _required_name(name: str, kind: str, source: str) -> str:
    if (checked := _name(name, kind, source)) is None:
        article = "an" if kind == "entity" else "a"
        raise DataError(f"{source}: {article} {kind} has an empty name. Name it, or remove it.")
    return checked


def _partition(name: str | None, source: str) -> Partition | None:
    key = (name or "").strip().lower()
    if key and key not in PARTITIONS:
        raise DataError(
            f"{source}: expected the partition to be train, dev or test, but got {quote(name)}."
        )
    return PARTITIONS.get(key)


def _check_unicode(text: str, source: str) -> None:
    if not text.isascii() and (half := _SURROGATE.search(text)):
        raise DataError(
            f"{source}: {quote(half[0])} is half of a character, probably an emoji that was cut "
            "in two. Remove it, or restore the whole character."
        )


def _describe(span: Span, text: str) -> str:
    covered = quote(text[span.start : span.end])
    return f"slot {quote(span.slot)} ({covered}, {span.start} to {span.end})"

"""The checks that every example passes, whichever format it came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from recurra.tasks.slots.data.example import DataError, Dataset, Example, Span
from recurra.tasks.slots.data.messages import quote
from recurra.text.files import TextFile, TextFileError, read_text

MAX_NAME = 200

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Collector:
    """Gathers what the readers find into a checked `Dataset`."""

    def __init__(self, encoding: str | None = None) -> None:
        self.examples: list[Example] = []
        self._encoding = encoding
        self._synonyms: dict[str, str] = {}
        self._notices: list[str] = []
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def open(self, path: Path) -> TextFile:
        """Read a file's text, and keep what there is to say about its encoding."""
        try:
            file = read_text(path, encoding=self._encoding)
        except TextFileError as error:
            raise DataError(str(error)) from None
        self._notices += file.notices
        return file

    def note(self, source: str, what: str, detail: str = "") -> None:
        """Count something harmless. Each kind gives one notice, at its first place."""
        if not self._counts[what]:
            self._first[what] = f"{source}: {what}" + (f": {detail}" if detail else "")
        self._counts[what] += 1

    def add(self, text: str, intent: str | None, slots: Iterable[Span], source: str) -> None:
        """Check an example and keep it."""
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
            self.examples.append(Example(text, intent, tuple(spans), source))
        else:
            self.note(source, "skipped an example with no text")

    def add_synonym(self, text: str, value: str, source: str) -> None:
        """Let `text` stand for `value` in every slot, whatever its letter case."""
        _check_unicode(text, source)
        value = _name(value, "synonym", source) or text
        earlier = self._synonyms.setdefault(text.casefold(), value)
        if earlier != value:
            detail = f"{quote(text)} stands for {quote(earlier)}, not {quote(value)}"
            self.note(source, "kept the first of a synonym's two meanings", detail)

    def finish(self) -> Dataset:
        """Look across the examples for likely slips, and return everything."""
        self._note_repeats()
        self._note_spellings()
        if any(example.intent for example in self.examples):
            for example in self.examples:
                if not example.intent:
                    self.note(example.source, "no intent, though other examples have one")
        counted = [
            first + (f" (and {self._counts[what] - 1:,} more)." if self._counts[what] > 1 else ".")
            for what, first in self._first.items()
        ]
        return Dataset(tuple(self.examples), self._synonyms, (*self._notices, *counted))

    def _span(self, text: str, span: Span, source: str) -> Span:
        slot = _name(span.slot, "slot", source)
        if slot is None:
            raise DataError(f"{source}: a slot has an empty name. Name it, or remove it.")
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
        _check_unicode(span.value or "", source)
        return replace(
            span,
            slot=slot,
            start=start,
            end=start + len(trimmed),
            value=None if span.value in ("", covered, trimmed) else span.value,
            role=_name(span.role, "role", source),
            group=_name(span.group, "group", source),
        )

    def _note_repeats(self) -> None:
        seen: dict[str, Example] = {}
        for example in self.examples:
            first = seen.setdefault(example.text, example)
            if first is example:
                continue
            if first.intent != example.intent:
                what = "the same sentence stands under two intents"
            elif first.slots != example.slots:
                what = "the same sentence is labelled with different slots"
            else:
                what = "the same example appears twice"
            self.note(example.source, what, f"{quote(example.text)} is also at {first.source}")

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


def _name(name: str | None, kind: str, source: str) -> str | None:
    """Names are printed and stored as they are, so they must be short and printable."""
    name = (name or "").strip()
    if len(name) > MAX_NAME or _CONTROL.search(name):
        raise DataError(
            f"{source}: expected the {kind}'s name to be at most {MAX_NAME} characters, none of "
            f"them a tab or other control character, but got {quote(name)}. Rename it."
        )
    return name or None


def _check_unicode(text: str, source: str) -> None:
    if half := _SURROGATE.search(text):
        raise DataError(
            f"{source}: {quote(half[0])} is half of a character, probably an emoji that was cut "
            "in two. Remove it, or restore the whole character."
        )


def _describe(span: Span, text: str) -> str:
    covered = quote(text[span.start : span.end])
    return f"slot {quote(span.slot)} ({covered}, {span.start} to {span.end})"

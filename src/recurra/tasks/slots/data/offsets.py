"""Other tools' ways of placing a slot, turned into code points with an exclusive end."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import regex

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.text.files import quote
from recurra.text.tokens import LETTER

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_INSIDE_WORD = regex.compile(rf"(?:{LETTER}){{2}}|\d\d")


def from_utf16(text: str, span: Span) -> Span:
    """JavaScript and .NET count an emoji or a rare Chinese character as two."""
    seconds = _second_units(text)
    start, end = (offset - bisect_left(seconds, offset) for offset in (span.start, span.end))
    return replace(span, start=start, end=end)


@lru_cache(maxsize=1)  # A text's spans come one after another.
def _second_units(text: str) -> list[int]:
    return [found.end() + n for n, found in enumerate(_ASTRAL.finditer(text))]


def likely_utf16(text: str, spans: list[Span], source: str, collector: Collector) -> list[Span]:
    """For tools that count UTF-16 units, but give back unchanged what a script uploaded."""
    moved = [from_utf16(text, span) for span in spans]
    if moved == spans:
        return spans
    plain = sum(_misfits(text, span) for span in spans) < sum(_misfits(text, s) for s in moved)
    changed = next(pair for pair in zip(moved, spans, strict=True) if pair[0] != pair[1])
    used, other = (text[span.start : span.end] for span in (changed[::-1] if plain else changed))
    unit = "code points, which fit the words better" if plain else "UTF-16 units"
    what = f"offsets after an emoji or a rare character are read as {unit}"
    collector.note(source, what, f"{quote(used)}, not {quote(other)}")
    return spans if plain else moved


def locate(text: str, span: Span, stated: str | None, source: str, collector: Collector) -> Span:
    """The span that covers `stated`, for tools whose versions differ in how they count."""
    if stated is None:
        return span
    for candidate in (span, from_utf16(text, span), replace(span, end=span.end + 1)):
        covered = text[candidate.start : candidate.end]
        if candidate.end <= len(text) and _letters(covered) == _letters(stated):
            return candidate
    held = f"{span.start} to {span.end} hold {quote(text[span.start : span.end])}"
    if not stated.strip() or text.count(stated) != 1:
        raise DataError(
            f"{source}: slot {quote(span.slot)} says that its text is {quote(stated)}, but offsets "
            f"{held}. Mark it again, or correct the offsets."
        )
    what = "a slot's offsets miss its text, so it is moved to where that text stands"
    collector.note(source, what, f"{held}, not {quote(stated)}")
    return replace(span, start=text.index(stated), end=text.index(stated) + len(stated))


def free_places(text: str, slot: str, value: str, taken: list[Span]) -> list[Span]:
    """Where a value stands outside the slots so far: as whole words, if it does anywhere."""
    used = {offset for span in taken for offset in range(span.start, span.end)}
    found = (Span(slot, *each.span()) for each in re.finditer(re.escape(value), text, re.I))
    free = [span for span in found if used.isdisjoint(range(span.start, span.end))]
    return [span for span in free if not _misfits(text, span)] or free


def join_parts(parts: Iterable[tuple[str, str | None]]) -> tuple[str, list[Span]]:
    """The sentence and its slots, from pieces of text that each have a slot's name or none."""
    pieces, spans, length = [], [], 0
    for piece, slot in parts:
        if slot:
            spans.append(Span(slot, length, length + len(piece)))
        pieces.append(piece)
        length += len(piece)
    return "".join(pieces), spans


def _misfits(text: str, span: Span) -> int:
    """How many signs there are that nobody would mark this span."""
    covered = text[span.start : span.end]
    if not covered or span.end > len(text):
        return 4
    pairs = (text[offset - 1 : offset + 1] for offset in (span.start, span.end) if offset)
    return (covered != covered.strip()) + sum(bool(_INSIDE_WORD.match(pair)) for pair in pairs)


def _letters(text: str) -> str:
    # Label Studio writes a line break in a span's text as a backslash and an n.
    return "".join(text.replace("\\n", " ").split()).casefold()

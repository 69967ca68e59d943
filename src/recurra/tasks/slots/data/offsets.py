"""Other tools' ways of counting characters, turned into code points with an exclusive end."""

import re
from bisect import bisect_left
from dataclasses import replace

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.text.files import quote

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def from_utf16(text: str, span: Span) -> Span:
    """JavaScript and .NET count an emoji or a rare Chinese character as two."""
    seconds = [found.end() + n for n, found in enumerate(_ASTRAL.finditer(text))]
    start, end = (offset - bisect_left(seconds, offset) for offset in (span.start, span.end))
    return replace(span, start=start, end=end)


def locate(text: str, span: Span, stated: str | None, source: str, collector: Collector) -> Span:
    """The span that covers `stated`, for tools whose versions differ in how they count."""
    if stated is None:
        return span
    for candidate in (span, from_utf16(text, span)):
        if _letters(text[candidate.start : candidate.end]) == _letters(stated):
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


def _letters(text: str) -> str:
    # Label Studio writes a line break in a span's text as a backslash and an n.
    return "".join(text.replace("\\n", " ").split()).casefold()

"""Moving spans from a sentence rebuilt from tokens or markup onto the sentence as it was typed."""

from dataclasses import replace

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import Span
from recurra.tasks.slots.data.messages import quote


def align(text: str, spans: list[Span], raw: str) -> list[Span] | None:
    """The spans' places in `raw`, if it differs from `text` in spacing and letter case alone."""
    if text == raw:
        return spans
    old, new = _visible(text), _visible(raw)
    if [text[i].casefold() for i in old] != [raw[i].casefold() for i in new]:
        return None
    moved = dict(zip(old, new, strict=True))
    aligned = []
    for span in spans:
        if not (places := [moved[i] for i in range(span.start, span.end) if i in moved]):
            return None
        aligned.append(replace(span, start=places[0], end=places[-1] + 1))
    return aligned


def align_or_note(
    text: str, spans: list[Span], raw: str, source: str, collector: Collector
) -> tuple[str, list[Span]]:
    """The raw sentence with its spans, or the labelled one if the two have different words."""
    if (aligned := align(text, spans, raw)) is not None:
        return raw, aligned
    what = "the raw text has other words than the labelled text, which is used"
    collector.note(source, what, f"{quote(raw)} and {quote(text)}")
    return text, spans


def _visible(text: str) -> list[int]:
    return [offset for offset, character in enumerate(text) if not character.isspace()]

"""Slots marked inside a sentence: `[text](slot)`, `[text](slot:value)` and `[text]{JSON}`."""

import re

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError, Span
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.objects import Fields, parse_json

# Chinese input methods type the full-width forms on the same keys.
_OPEN, _CLOSE = "[［【", "]］】"
_BRACKET = re.compile(f"[{re.escape(_OPEN + _CLOSE)}]")
_LABEL_START = re.compile(r"[(（{｛]|\[\s*\{")
_PLAIN_LABEL = re.compile(r"[(（]([^()（）\[\]]*+)[)）]")
_COLON = re.compile("[:：]")
_NOT_IN_NAME = re.compile("""["'`“”‘’{},，=]""")

_JSON_KEYS = ("entity", "value", "role", "group")
_JSON_ADVICE = 'Write [text]{"entity": "slot"}, with straight double quotes and plain braces.'


def parse_markup(line: str, source: str, collector: Collector) -> tuple[str, list[Span]]:
    """The sentence without its markup, and its slots, in one pass.

    Brackets with no label after them are part of the sentence, also inside a slot.
    """
    pieces: list[str] = []
    opened: list[tuple[int, int]] = []  # each open bracket's place in `pieces` and in the text
    spans: list[Span] = []
    position = length = 0
    while bracket := _BRACKET.search(line, position):
        pieces.append(line[position : bracket.start()])
        length += len(pieces[-1])
        position = bracket.end()
        if bracket[0] in _CLOSE and _LABEL_START.match(line, position):
            if not opened:
                raise DataError(
                    f"{source}: no '[' opens the slot that ends at "
                    f"{quote(line[bracket.start() :])}. Write [text](slot)."
                )
            piece, start = opened.pop()
            if spans and start <= spans[-1].start:
                raise DataError(
                    f"{source}: slot {quote(spans[-1].slot)} lies inside another slot. "
                    "A character can be in one slot only, so remove one of them."
                )
            if length == start + 1:
                raise DataError(f"{source}: a slot has no text. Write [text](slot).")
            span, after = _label(line, position, start, length - 1, source)
            if not (pieces[piece] + bracket[0] + line[position] + line[after - 1]).isascii():
                collector.note(source, "read full-width brackets as markup", quote(span.slot))
            spans.append(span)
            pieces[piece] = ""
            position, length = after, length - 1
            continue
        if bracket[0] in _OPEN:
            opened.append((len(pieces), length))
        elif opened:
            opened.pop()
        pieces.append(bracket[0])
        length += 1
    text = "".join(pieces) + line[position:]
    if _BRACKET.search(text):
        what = "brackets with no (slot) directly after them are kept as text"
        collector.note(source, what, quote(text))
    return text, spans


def _label(line: str, position: int, start: int, end: int, source: str) -> tuple[Span, int]:
    """The span that the label at `line[position]` describes, and the offset after the label."""
    if line[position] not in "(（":
        record, after = parse_json(line, position, source, _JSON_ADVICE)
        return _json_span(record, start, end, source), after
    label = _PLAIN_LABEL.match(line, position)
    if not label:
        raise DataError(
            f"{source}: expected ')' to close the slot's name in {quote(line[position:])}. "
            "Write [text](slot)."
        )
    slot, *value = (part.strip() for part in _COLON.split(label[1], maxsplit=1))
    if _NOT_IN_NAME.search(slot):
        raise DataError(
            f"{source}: expected one slot name, without quotes, but got {quote(label[0])}. "
            "Write [text](slot) or [text](slot:value)."
        )
    return Span(slot, start, end, *value), label.end()


def _json_span(record: object, start: int, end: int, source: str) -> Span:
    if isinstance(record, list):
        if len(record) > 1:
            raise DataError(
                f"{source}: the same text is marked as {len(record)} entities. "
                "A character can be in one slot only, so keep one of them."
            )
        record = record[0]
    fields = Fields(record, "the markup", source)
    slot = fields.string("entity")
    if unknown := sorted(set(fields.keys()).difference(_JSON_KEYS)):
        raise DataError(
            f"{source}: expected the markup's keys to be among {', '.join(_JSON_KEYS)}, but got "
            f"{quote(unknown[0])}. Correct or remove it."
        )
    return Span(slot, start, end, *map(fields.label, _JSON_KEYS[1:]))

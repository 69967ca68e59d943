"""Slots marked inside a sentence: `[text](slot)`, `[text](slot:value)` and `[text]{JSON}`.

Tables and MASSIVE also have `[slot : text]`.
"""

import json
import re
from collections.abc import Callable

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Example, Span
from recurra.tasks.slots.data.documents import Fields, parse_json
from recurra.text.files import quote

# Chinese input methods type the full-width forms on the same keys.
_OPEN, _CLOSE = "[［【", "]］】"
_BRACKET = re.compile(f"[{re.escape(_OPEN + _CLOSE)}]")
# What stands in a Markdown link's parentheses, and in no slot's.
_ADDRESS = re.compile(
    r"\s*+<?(?:[a-z][a-z0-9+.-]{0,30}+://|mailto:|tel:\+|www\.|\.{0,2}/|#\w"
    r"|[\w./-]{1,200}\.(?:com|org|net|html?|php|md|pdf|png|jpe?g|gif|svg)[)/?#\s])",
    re.IGNORECASE,
)
_LABEL_START = re.compile(rf"[(（](?!(?i:{_ADDRESS.pattern}))|[{{｛]|\[\s*\{{")
_PLAIN_LABEL = re.compile(r"[(（]([^()（）\[\]]*+)[)）]")
_COLON = re.compile("[:：]")
_NOT_IN_NAME = re.compile("""["'`“”‘’{},，=]""")

_SLOT_FIRST = re.compile(r"\s*+([^\W\d][\w ./#-]{0,200}+)\s*+[:：](?!//)\s*+")
_TOP_TREE = re.compile(r"\[IN:[A-Z_]{2}")

#: Each finds the start of a slot in one of the two forms.
LINK_MARK = re.compile(rf"[{re.escape(_CLOSE)}](?:{_LABEL_START.pattern})")
COLON_MARK = re.compile(rf"[{re.escape(_OPEN)}]{_SLOT_FIRST.pattern}")

# An escaped bracket passes through the parsers as a lone surrogate, which no text may hold.
_ESCAPE = re.compile(rf"(?<!\\)(\\*+)({_BRACKET.pattern}|\Z)")
_HIDE = {ord(bracket): 0xDC00 + number for number, bracket in enumerate(_OPEN + _CLOSE)}
_SHOW = {hidden: bracket for bracket, hidden in _HIDE.items()}

Parser = Callable[[str, str, Collector], tuple[str, list[Span]]]

_JSON_KEYS = ("entity", "value", "role", "group")
_JSON_ADVICE = 'Write [text]{"entity": "slot"}, with straight double quotes and plain braces.'


def has_brackets(line: str) -> bool:
    return _BRACKET.search(line) is not None


def has_markup(line: str) -> bool:
    if not has_brackets(line):
        return False
    visible = hide_escaped(line)
    return bool(LINK_MARK.search(visible) or COLON_MARK.search(visible))


def parse_markup(line: str, source: str, collector: Collector) -> tuple[str, list[Span]]:
    """The sentence without its markup, and its slots, in one pass.

    Markdown links, and brackets with no label after them, are part of the sentence.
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
            span, after = _label(line, position, start, length - 1, source, collector)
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
    _note_brackets(text, source, collector)
    return text, spans


def parse_colon_markup(line: str, source: str, collector: Collector) -> tuple[str, list[Span]]:
    """The same for `[slot : text]`. Brackets that do not start with a name and a colon are text."""
    pieces: list[str] = []
    spans: list[Span] = []
    position = length = 0
    while mark := COLON_MARK.search(line, position):
        if _TOP_TREE.match(line, mark.start()):
            raise DataError(
                f"{source}: Recurra does not read TOP's trees, such as {quote(line)}. Give the "
                "intent a column or key of its own, and write each slot as [text](slot)."
            )
        end = _closing(line, mark.end())
        if end is None or COLON_MARK.search(line, mark.end(), end):
            raise DataError(
                f"{source}: expected ']' to close {quote(line[mark.start() :])} before another "
                "slot or the end of the text. Write [slot : text]."
            )
        before, covered = line[position : mark.start()], line[mark.end() : end].rstrip()
        if not covered:
            raise DataError(f"{source}: a slot has no text. Write [slot : text].")
        length += len(before + covered)
        spans.append(Span(mark[1].strip(), length - len(covered), length))
        pieces += (before, covered)
        position = end + 1
    text = "".join(pieces) + line[position:]
    _note_brackets(text, source, collector)
    return text, spans


def parse_escaped(
    parse: Parser, line: str, source: str, collector: Collector
) -> tuple[str, list[Span]]:
    """Parse a line in which a backslash makes a bracket text, and two before one stand for one."""
    text, spans = parse(hide_escaped(line), source, collector)
    return (text.translate(_SHOW) if "\\" in line else text), spans


def hide_escaped(line: str) -> str:
    def hide(found: re.Match[str]) -> str:
        pairs, odd = divmod(len(found[1]), 2)
        return "\\" * pairs + found[2].translate(_HIDE if odd else {}) if found[2] else found[0]

    return _ESCAPE.sub(hide, line) if "\\" in line else line


def to_markup(example: Example, *, escaped: bool = False) -> str:
    """The sentence with its slots marked, for `parse_markup` or, if escaped, `parse_escaped`."""

    def show(text: str, last: bool = False) -> str:
        def escape(found: re.Match[str]) -> str:
            if found[2]:
                return f"{found[1] * 2}\\{found[2]}"
            return found[1] if last else found[1] * 2

        return _ESCAPE.sub(escape, text) if escaped else text

    pieces = []
    position = 0
    for span in example.slots:
        before, covered = example.text[position : span.start], example.text[span.start : span.end]
        pieces.append(f"{show(before)}[{show(covered)}]{_write_label(span)}")
        position = span.end
    return "".join(pieces) + show(example.text[position:], last=True)


def survives(example: Example, line: str) -> bool:
    """Whether `parse_markup` turns the line back into the example's text and slots."""
    try:
        text, spans = parse_markup(line, "", Collector())
    except DataError:
        return False
    return (text, tuple(spans)) == (example.text, example.slots)


def _write_label(span: Span) -> str:
    fields = zip(_JSON_KEYS, (span.slot, span.value, span.role, span.group), strict=True)
    label = {key: value for key, value in fields if value is not None}
    plain = re.fullmatch(r"[\w ./#-]+", span.slot) and not _ADDRESS.match(f"{span.slot})")
    if plain and len(label) == 1:
        return f"({span.slot})"
    # Rasa ends the label at the first brace, and a bracket could pass for an escaped one.
    inner = json.dumps(label, ensure_ascii=False)[1:-1]
    return "{" + re.sub(f"[}}]|{_BRACKET.pattern}", lambda m: f"\\u{ord(m[0]):04x}", inner) + "}"


def _closing(line: str, position: int) -> int | None:
    depth = 1
    for bracket in _BRACKET.finditer(line, position):
        depth += 1 if bracket[0] in _OPEN else -1
        if not depth:
            return bracket.start()
    return None


def _note_brackets(text: str, source: str, collector: Collector) -> None:
    if has_brackets(text):
        what = "brackets with no (slot) directly after them are kept as text"
        collector.note(source, what, quote(text))


def _label(
    line: str, position: int, start: int, end: int, source: str, collector: Collector
) -> tuple[Span, int]:
    """The span that the label at `line[position]` describes, and the offset after the label."""
    if line[position] not in "(（":
        record, after = parse_json(line, position, source, _JSON_ADVICE)
        return _json_span(record, start, end, source, collector), after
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


def _json_span(record: object, start: int, end: int, source: str, collector: Collector) -> Span:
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
        what = f"ignored keys in markup other than {', '.join(_JSON_KEYS)}"
        collector.note(source, what, ", ".join(map(quote, unknown[:8])))
    return Span(slot, start, end, entity_value(fields), fields.label("role"), fields.label("group"))


def entity_value(entity: Fields) -> str | None:
    """Rasa also takes a fraction or a truth value, which becomes its text in JSON."""
    value = entity.get("value")
    return json.dumps(value) if isinstance(value, bool | float) else entity.label("value")

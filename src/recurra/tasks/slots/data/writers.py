"""A data set as the text of a file, in each format that `convert` writes."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise

import regex

from recurra.tasks.slots.data.cells import guard
from recurra.tasks.slots.data.example import Dataset, Example, Span
from recurra.tasks.slots.data.markup import COLON_MARK, survives, to_markup
from recurra.text.tokens import TOKEN_PATTERN

_TOKEN = regex.compile(rf"{TOKEN_PATTERN}|.", regex.V1)
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
# What YAML does not allow, or takes for a line's end. Also what a terminal would obey.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def write_json_lines(data: Dataset) -> str:
    lines = []
    for example in data.examples:
        slots = [
            {"slot": span.slot, "start": span.start, "end": span.end, **_details(span)}
            for span in example.slots
        ]
        record = {"text": example.text, "intent": example.intent, "slots": slots}
        extra = {"partition": example.partition, "confidence": example.confidence}
        lines.append(_json(record | {k: v for k, v in extra.items() if v is not None}))
    return _join(lines)


def write_csv(data: Dataset) -> str:
    """For Excel, which needs the byte order mark to read UTF-8."""
    rows = [
        {
            "text": guard(_table_markup(example)),
            "intent": guard(example.intent or ""),
            "confidence": "" if example.confidence is None else f"{example.confidence:.4f}",
            "partition": example.partition or "",
        }
        for example in data.examples
    ]
    optional = [name for name in ("confidence", "partition") if any(row[name] for row in rows)]
    output = io.StringIO()
    names = ["text", "intent", *optional]
    usual, quoted = csv.writer(output), csv.writer(output, quoting=csv.QUOTE_ALL)
    usual.writerow(names)
    for row in rows:
        cells = [row[name] for name in names]
        # A spreadsheet that expects other separators would cut there, and might find a formula.
        (quoted if re.search("[;\t]", "".join(cells)) else usual).writerow(cells)
    return "\ufeff" + output.getvalue()


def write_conll(data: Dataset) -> str:
    lines = []
    for example in data.examples:
        details = list(map(_details, example.slots))
        comments = {
            "text": re.sub("[\r\n]", " ", example.text).strip(),
            "intent": example.intent,
            "partition": example.partition,
            "details": _json(details) if any(details) else None,
        }
        lines += [f"# {key} = {value}" for key, value in comments.items() if value]
        lines += [*_tagged(example), ""]
    return _join(lines)


def write_rasa(data: Dataset) -> str:
    """Each run of examples with one intent is a block, so sort them first."""
    lines = ['version: "3.1"', "nlu:"]
    for intent, examples in groupby(data.examples, lambda example: example.intent):
        lines += _rasa_block("intent", intent or "no_intent", map(_rasa_entry, examples))
    meanings: dict[str, str] = {}
    for table in (data.synonyms, *data.entity_synonyms.values()):
        for text, value in table.items():
            meanings.setdefault(text, value)
    synonyms: dict[str, list[str]] = {}
    for text, value in meanings.items():
        synonyms.setdefault(value, []).append(text)
    blocks: dict[str, Mapping[str, Sequence[str]]] = {
        "synonym": synonyms,
        "lookup": lookups_by_slot(data),
        "regex": data.regexes,
    }
    for kind, named in blocks.items():
        for name, texts in named.items():
            lines += _rasa_block(kind, name, ((text, {}) for text in texts))
    return _join(lines)


def lookups_by_slot(data: Dataset) -> dict[str, tuple[str, ...]]:
    """Each list under the name of every slot that it serves, or else under its own."""
    slots: dict[str, list[str]] = {}
    for slot in dict.fromkeys(span.slot for example in data.examples for span in example.slots):
        slots.setdefault(data.entity_of(slot), []).append(slot)
    lists = data.lookups.items()
    return {slot: values for entity, values in lists for slot in slots.get(entity, [entity])}


def _table_markup(example: Example) -> str:
    line = to_markup(example)
    plain = "\\" not in line and not COLON_MARK.search(line) and survives(example, line)
    return line if plain else to_markup(example, escaped=True)


def _rasa_entry(example: Example) -> tuple[str, dict[str, object]]:
    line = to_markup(example)
    metadata: dict[str, object] = {"partition": example.partition} if example.partition else {}
    if not survives(example, line):
        line, metadata["escaped"] = to_markup(example, escaped=True), True
    return line.strip(), metadata


def _rasa_block(
    kind: str, name: str, given: Iterable[tuple[str, dict[str, object]]]
) -> Iterator[str]:
    entries = list(given)
    is_word = re.fullmatch(r"[^\W\d][\w./-]*", name) and name.lower() not in _YAML_WORDS
    yield f"- {kind}: {name if is_word else _json(name)}"
    if not any(metadata or _UNPRINTABLE.search(text) for text, metadata in entries):
        yield "  examples: |"
        yield from (f"    - {text}" for text, _ in entries)
        return
    yield "  examples:"
    for text, metadata in entries:
        yield f"  - text: {_json(text)}"
        if metadata:
            yield f"    metadata: {_json({'recurra': metadata})}"


def _tagged(example: Example) -> Iterator[str]:
    """The model's own tokens with BIO tags, cut further where a slot ends inside one."""
    slots = {span.start: span.slot for span in example.slots}
    edges = {edge for span in example.slots for edge in (span.start, span.end)}
    for start, end in pairwise(sorted({0, len(example.text), *edges})):
        words = example.text[start:end].split()
        tokens = (token for word in words for token in _TOKEN.findall(word))
        for number, token in enumerate(tokens):
            tag = f"{'I' if number else 'B'}-{slots[start]}" if start in slots else "O"
            yield f"{token}\t{tag}"


def _details(span: Span) -> dict[str, str]:
    details = {"value": span.value, "role": span.role, "group": span.group}
    return {key: value for key, value in details.items() if value is not None}


def _json(value: object) -> str:
    """JSON that is valid YAML too, with Chinese left readable."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _join(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)

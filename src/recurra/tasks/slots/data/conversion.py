"""Writing data in another format, and reading it back to learn what that loses."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import regex

from recurra.tasks.slots.data import rasa
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.conll import read_conll
from recurra.tasks.slots.data.dataset import DataError, Dataset, Example, Format, Span
from recurra.tasks.slots.data.formats import Reader
from recurra.tasks.slots.data.markup import COLON_MARK, survives, to_markup
from recurra.tasks.slots.data.records import SHARED, read_json_lines, shared_record
from recurra.tasks.slots.data.table import read_delimited
from recurra.text.files import decode, quote
from recurra.text.tables import guard
from recurra.text.tokens import TOKEN_PATTERN

_BY_SUFFIX: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".yml": "rasa",
    ".yaml": "rasa",
    ".conll": "conll",
    ".csv": "csv",
}

_TOKEN = regex.compile(rf"{TOKEN_PATTERN}|.", regex.V1)
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
# What YAML does not allow, or takes for a line's end. Also what a terminal would obey.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class Conversion:
    """A file's bytes, and a notice for each thing that will not read back the same."""

    content: bytes
    losses: tuple[str, ...]


def format_for(suffix: str, to: Format | None) -> Format:
    """The format that was asked for, or else that of the file's name. They must agree."""
    if suffix in (".xlsx", ".xls", ".tsv"):
        raise DataError(f"Recurra does not write {suffix}. Name a .csv file, which Excel opens.")
    if to and _BY_SUFFIX.get(suffix, to) != to:
        raise DataError(f"A {suffix} file is read as {_BY_SUFFIX[suffix]}, not {to}. Rename it.")
    return to or _BY_SUFFIX.get(suffix, "jsonl")


def convert(data: Dataset, to: Format = "jsonl") -> Conversion:
    if to not in _FORMATS:
        raise DataError(f"Expected one of the formats {', '.join(_FORMATS)}, but got {quote(to)}.")
    if to == "rasa":
        order = {intent: n for n, intent in enumerate({e.intent: 0 for e in data.examples})}
        data = replace(data, examples=tuple(sorted(data.examples, key=lambda e: order[e.intent])))
    write, read = _FORMATS[to]
    content = write(data).encode()
    back = Collector()
    try:
        read(decode(content, "output", encoding="utf-8"), back)
        if len(back.examples) != len(data.examples):
            raise DataError(f"{len(data.examples):,} examples became {len(back.examples):,}.")
    except DataError as error:
        raise DataError(f"The data would not read back as {to}, so use jsonl. {error}") from None
    changes, read_back = Collector(), back.finish()
    has_labels = any(example.intent or example.slots for example in data.examples)
    for before, after in zip(data.examples, read_back.examples, strict=True):
        _compare(before, after, to, changes)
        if has_labels and before.labelled != after.labelled:
            what = f"{to} does not tell a row with no intent and no slots from one not yet labelled"
            changes.note(before.source or "an example", what, quote(before.text))
    return Conversion(content, (*changes.finish().notices, *_left_out(data, read_back, to)))


def _compare(before: Example, after: Example, to: Format, changes: Collector) -> None:
    source = before.source or "an example"
    if before.intent != after.intent:
        what = f"the intent is written as {quote(after.intent)}"
        changes.note(source, what, f"it was {quote(before.intent)}")
    if before.asked != after.asked:
        changes.note(source, f"{to} loses the slots that were asked for, which jsonl keeps")
    if before != after and replace(before, intent=after.intent, asked=after.asked) != after:
        old, new = to_markup(before), to_markup(after)
        what = "white space" if old.split() == new.split() else "the text or a label"
        changes.note(source, f"{what} changes in {to}", f"{quote(old)} becomes {quote(new)}")
    if to == "rasa" and not survives(before, to_markup(before)):
        what = "text that looks like markup is escaped, which Recurra understands and Rasa does not"
        changes.note(source, what, quote(before.text))
    if before.confidence is not None:
        kept = "its lowest confidence, but " if after.confidence is not None else ""
        changes.note(source, f"a prediction keeps its labels, and {kept}no other score")


def _left_out(data: Dataset, back: Dataset, to: Format) -> Iterator[str]:
    if shared_record(data) == shared_record(back):
        return
    lost = {
        "synonyms": [
            text
            for table in (data.synonyms, *data.entity_synonyms.values())
            for text, value in table.items()
            if back.synonyms.get(text) != value
        ],
        "lookup lists": [
            slot
            for slot, values in _lookups_by_slot(data).items()
            if back.lookups.get(slot) != values
        ],
        "regexes": [name for name in data.regexes if back.regexes.get(name) != data.regexes[name]],
    }
    advice = "" if to == "rasa" else " Use --to jsonl or rasa to keep them."
    for what, names in lost.items():
        if names:
            yield f"Not written: the {what} {_listed(names)}.{advice}"
    if data.entity_synonyms and to == "rasa":
        entities = _listed(list(data.entity_synonyms))
        yield f"The synonyms of the entities {entities} now serve every slot."
    if data.entities:
        yield f"Not written: the entities of the slots {_listed(list(data.entities))}."
    if data.ids:
        yield f"Not written: the ids in the lookup lists {_listed(list(data.ids))}."
    for flag, slots in (("--closed", data.closed), ("--match", data.matched)):
        if slots:
            yield f"Not written: what {flag} says. Train with {flag} {','.join(sorted(slots))}."
    if data.fallback:
        yield "Not written: the thresholds of Rasa's FallbackClassifier."
    if data.kinds:
        options = " ".join(f"--kind {slot}={kind}" for slot, kind in data.kinds.items())
        yield f"Not written: the slots' kinds. Train with {options}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(quote, names[:5])) + more


# Writers


def _write_json_lines(data: Dataset) -> str:
    lines: list[str] = []
    for example in data.examples:
        slots = [
            {"slot": span.slot, "start": span.start, "end": span.end, **_details(span)}
            for span in example.slots
        ]
        record: dict[str, object] = {"text": example.text}
        if example.labelled:
            record |= {"intent": example.intent, "slots": slots}
        shared = None if lines else shared_record(data) or None
        extra = {
            "asked": example.asked or None,
            "partition": example.partition,
            "confidence": example.confidence,
            SHARED: shared,
        }
        lines.append(_json(record | {k: v for k, v in extra.items() if v is not None}))
    return _join(lines)


def _write_csv(data: Dataset) -> str:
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


def _write_conll(data: Dataset) -> str:
    lines = []
    for example in data.examples:
        details = list(map(_details, example.slots))
        comments = {
            "text": re.sub("[\r\n]", " ", example.text).strip(),
            "intent": example.intent,
            "partition": example.partition,
            "asked": ", ".join(example.asked),
            "labelled": None if example.labelled else "no",
            "details": _json(details) if any(details) else None,
        }
        lines += [f"# {key} = {value}" for key, value in comments.items() if value]
        lines += [*_tagged(example), ""]
    return _join(lines)


def _write_rasa(data: Dataset) -> str:
    """Each run of examples with one intent is a block, so sort them first."""
    lines = ['version: "3.1"', "nlu:"]
    for intent, examples in groupby(data.examples, lambda example: example.intent):
        lines += _rasa_block("intent", intent or rasa.NO_INTENT, map(_rasa_entry, examples))
    meanings: dict[str, str] = {}
    for table in (data.synonyms, *data.entity_synonyms.values()):
        for text, value in table.items():
            meanings.setdefault(text, value)
    synonyms: dict[str, list[str]] = {}
    for text, value in meanings.items():
        synonyms.setdefault(value, []).append(text)
    blocks: dict[str, Mapping[str, Sequence[str]]] = {
        "synonym": synonyms,
        "lookup": _lookups_by_slot(data),
        "regex": data.regexes,
    }
    for kind, named in blocks.items():
        for name, texts in named.items():
            lines += _rasa_block(kind, name, ((text, {}) for text in texts))
    return _join(lines)


def _lookups_by_slot(data: Dataset) -> dict[str, tuple[str, ...]]:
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
    if not example.labelled:
        metadata["labelled"] = False
    if example.asked:
        metadata["asked"] = example.asked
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
    text = _ENCODER.encode(value)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _join(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)


_FORMATS: dict[str, tuple[Callable[[Dataset], str], Reader]] = {
    "jsonl": (_write_json_lines, read_json_lines),
    "rasa": (_write_rasa, rasa.read_yaml),
    "conll": (_write_conll, read_conll),
    "csv": (_write_csv, read_delimited),
}

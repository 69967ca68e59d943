"""One object an example: JSON Lines, JSON lists and Python dicts.

An object is in Recurra's own shape, unless a row of `_SHAPES` recognises it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import cast, get_args

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Dataset, Example, Kind, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, parse_json, source_of
from recurra.tasks.slots.data.markup import parse_colon_markup
from recurra.text.files import TextFile, quote

_ADVICE = 'Write one whole object on each line, such as {"text": "hello", "intent": "greet"}.'

SHARED = "recurra"
"""The key under which any example may carry what belongs to the whole data, such as synonyms."""

# What a prediction adds to these is known, and needs no notice.
_EXAMPLE_KEYS = {"text", "intent", "slots", "source", "partition", SHARED}
_EXAMPLE_KEYS |= {"confidence", "ranking", "in_scope", "tokens"}
_SHARED_KEYS = {"synonyms", "lookups", "regexes", "slots", "fallback"}
_SLOT_KEYS = {"slot", "start", "end", "text", "value", "role", "group", "confidence"}

# Other tools' names for the labels. To pass over one would be to train without its labels.
_MISTAKEN_KEYS = {
    "slots": ("slot", "entities", "spans", "labels", "tags", "annotations"),
    "intent": ("intents", "intent_name", "label", "category"),
}


def from_dicts(records: Iterable[Mapping[str, object] | Example]) -> Dataset:
    """Check examples made in Python: dicts in the shape of a JSON line, or `Example`s."""
    collector = Collector()
    for number, record in enumerate(records, 1):
        source = f"example {number}"
        if isinstance(record, Example):
            fields = asdict(record)
            if not fields.pop("labelled") and not record.slots:
                del fields["slots"]
            _add_record(fields, record.source or source, collector)
        else:
            _add_record(record, source, collector)
    return collector.finish()


def read_json_lines(file: TextFile, collector: Collector) -> None:
    for number, padded in enumerate(file.lines(), 1):
        # Files joined with `cat` keep each part's byte order mark.
        if line := padded.removeprefix("\ufeff").strip():
            source = f"{file.name}:{number}"
            with collector.recovering():
                _add_record(_parse_line(line, source), source, collector)


def _parse_line(line: str, source: str) -> object:
    record, end = parse_json(line, 0, source, _ADVICE)
    if end < len(line):
        raise DataError(f"{source}: {quote(line[end:])} follows the JSON value. {_ADVICE}")
    if isinstance(record, list):
        raise DataError(f"{source}: expected an object, but got a list. {_ADVICE}")
    return record


def is_record_list(document: JsonDocument) -> bool:
    return isinstance(document.root, list)


def is_one_record(document: JsonDocument) -> bool:
    return isinstance(document.fields.get("text"), str)


def read_records(document: JsonDocument, collector: Collector) -> None:
    for record in document.root if isinstance(document.root, list) else [document.root]:
        with collector.recovering():
            _add_record(record, source_of(record, document.source), collector)


def _add_record(record: object, source: str, collector: Collector) -> None:
    fields = Fields(record, "an example", source)
    add = next((add for matches, add in _SHAPES if matches(fields)), _add_example)
    add(fields, collector)


def _add_example(fields: Fields, collector: Collector) -> None:
    source = fields.source
    text = fields.string("text")
    keys = fields.keys()
    for right, mistaken in _MISTAKEN_KEYS.items():
        if right not in keys and (wrong := next(filter(fields.get, mistaken), None)):
            raise DataError(
                f'{source}: expected the key "{right}", but got "{wrong}". Rename it, or add '
                f'"{right}": null if it means something else.'
            )
    _note_unused(keys, _EXAMPLE_KEYS, source, collector)
    slots = [_span(slot, text, source, collector) for slot in fields.items("slots")]
    intent, partition = fields.label("intent"), fields.label("partition")
    confidence, stated = _lowest_confidence(fields), fields.get("slots") is not None
    collector.add(text, intent, slots, source, partition, confidence, states_slots=stated)
    if fields.get(SHARED) is not None:
        _add_shared(Fields(fields.get(SHARED), f'"{SHARED}"', source), collector)


def shared_record(data: Dataset) -> dict[str, object]:
    """All that the data holds besides its examples, as `_add_shared` reads it."""
    synonyms: dict[tuple[str | None, str], list[str]] = {}
    for entity, table in ((None, data.synonyms), *data.entity_synonyms.items()):
        for text, value in table.items():
            synonyms.setdefault((entity, value), []).append(text)
    record = {
        "synonyms": [
            {"value": value, "texts": texts} | ({"entity": entity} if entity else {})
            for (entity, value), texts in synonyms.items()
        ],
        "lookups": [{"entity": name, "values": values} for name, values in data.lookups.items()],
        "regexes": [{"name": name, "patterns": each} for name, each in data.regexes.items()],
        "slots": [
            {"slot": slot, "entity": data.entity_of(slot), "kind": data.kinds.get(slot)}
            for slot in {**data.entities, **data.kinds}
        ],
        "fallback": dict(data.fallback),
    }
    return {key: value for key, value in record.items() if value}


def _add_shared(shared: Fields, collector: Collector) -> None:
    source = shared.source

    def entries(key: str) -> list[Fields]:
        return [Fields(item, f'an item of "{key}"', source) for item in shared.items(key)]

    _note_unused(shared.keys(), _SHARED_KEYS, source, collector)
    for entry in entries("synonyms"):
        for text in filter(str.strip, entry.strings("texts")):
            collector.add_synonym(text, entry.string("value"), source, entry.label("entity"))
    for entry in entries("lookups"):
        for value in entry.strings("values"):
            collector.add_lookup(entry.string("entity"), value, source)
    for entry in entries("regexes"):
        for pattern in filter(None, entry.strings("patterns")):
            collector.add_regex(entry.string("name"), pattern, source)
    for entry in entries("slots"):
        slot, kind = entry.string("slot"), entry.label("kind")
        if kind not in (None, *get_args(Kind)):
            kinds = ", ".join(get_args(Kind))
            raise DataError(f"{source}: expected one of the kinds {kinds}, but got {quote(kind)}.")
        collector.set_entity(slot, entry.label("entity") or slot, cast(Kind | None, kind), source)
    if given := shared.mapping("fallback"):
        shares = {name: given.get(name) for name in ("threshold", "ambiguity_threshold")}
        for name, share in shares.items():
            if not isinstance(share, int | float) or not 0 <= share <= 1:
                raise DataError(
                    f'{source}: expected "{name}" in "fallback" to be a number from 0 to 1, but '
                    f"got {quote(share)}."
                )
            collector.fallback[name] = float(share)


def _lowest_confidence(fields: Fields) -> float | None:
    slots = (Fields(slot, "a slot", fields.source) for slot in fields.items("slots"))
    given = (part.get("confidence") for part in (fields, *slots))
    return min(
        (float(c) for c in given if isinstance(c, int | float) and 0 <= c <= 1), default=None
    )


def _span(record: object, text: str, source: str, collector: Collector) -> Span:
    fields = Fields(record, "a slot", source)
    slot, start, end = fields.string("slot"), fields.integer("start"), fields.integer("end")
    _note_unused(fields.keys(), _SLOT_KEYS, source, collector)
    if fields.get("text") is not None and (stated := fields.string("text")) != text[start:end]:
        found = text.find(stated)
        advice = f"It stands at {found} to {found + len(stated)}" if found >= 0 else "Correct one"
        raise DataError(
            f"{source}: slot {quote(slot)} says that its text is {quote(stated)}, but offsets "
            f"{start} to {end} hold {quote(text[start:end])}. {advice}; offsets count code "
            "points from 0, and the end is exclusive."
        )
    value = None
    if fields.get("confidence") is None:
        value = fields.label("value")
    elif fields.get("value") not in (None, fields.get("text")):
        # As a synonym, the date that "tomorrow" meant on the day of the prediction would stick.
        collector.note(source, "a predicted value is not learnt as a synonym", quote(slot))
    return Span(slot, start, end, value, fields.label("role"), fields.label("group"))


def _note_unused(keys: list[str], known: set[str], source: str, collector: Collector) -> None:
    if unused := [key for key in keys if key not in known]:
        collector.note(source, "ignored unknown keys", ", ".join(map(quote, unused[:8])))


def _is_massive(fields: Fields) -> bool:
    keys = fields.keys()
    return fields.get("annot_utt") is not None or ("utt" in keys and "text" not in keys)


def _add_massive(fields: Fields, collector: Collector) -> None:
    source = fields.source
    text, spans = parse_colon_markup(fields.string("annot_utt"), source, collector)
    if fields.get("utt") is not None:
        if fields.string("utt").strip() and not text.strip():
            raise DataError(
                f'{source}: "annot_utt" is empty. Copy "utt" there, and mark its slots.'
            )
        text, spans = collector.onto_raw(text, spans, fields.string("utt"), source)
    collector.add(text, fields.label("intent"), spans, source, fields.label("partition"))


def _is_failed_prediction(fields: Fields) -> bool:
    return set(fields.keys()) == {"line", "error"}


def _skip_failed_prediction(fields: Fields, collector: Collector) -> None:
    collector.note(fields.source, "skipped an input that could not be predicted")


_SHAPES = (
    (_is_massive, _add_massive),
    (_is_failed_prediction, _skip_failed_prediction),
)

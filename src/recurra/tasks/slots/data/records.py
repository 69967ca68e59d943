"""One object an example: JSON Lines, JSON lists and Python dicts.

An object has a text, an intent and slots: in Recurra's own layout, in one of `layouts`, or as tags.
One that is built otherwise has a row in `_SHAPES`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeGuard, cast, get_args

from recurra.tasks.slots.data import huggingface, label_studio, layouts, other_slots, token_lists
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import RULES, DataError, Dataset, Example, Rule, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, parse_json, source_of
from recurra.tasks.slots.data.huggingface import ClassNames
from recurra.tasks.slots.data.markup import parse_colon_markup
from recurra.text.files import TextFile, quote
from recurra.values import Kind

_ADVICE = 'Write one whole object on each line, such as {"text": "hello", "intent": "greet"}.'

SHARED = "recurra"
"""The key under which any example may carry what belongs to the whole data, such as synonyms."""

# What a prediction adds to these is known, and needs no notice.
_EXAMPLE_KEYS = {"text", "intent", "slots", "asked", "source", "partition", SHARED}
_EXAMPLE_KEYS |= {"confidence", "ranking", "in_scope", "tokens"}
_SHARED_KEYS = {"synonyms", "lookups", "regexes", "slots", "fallback", "closed", "matched"}
_SLOT_KEYS = {"slot", "start", "end", "text", "value", "role", "group", "confidence"}
_SLOT_KEYS |= {"resolved", "exact", "unit"}

_SAMPLE = 200  # records that tell whether a key holds a slot
_WRAPPERS = ("annotations", "data", "examples", "utterances")
_EMPTY: tuple[object, ...] = (None, "", [], {})


def from_dicts(records: Iterable[Mapping[str, object] | Example]) -> Dataset:
    """Check examples made in Python: dicts in the shape of a JSON line, or `Example`s."""
    collector = Collector()
    reader = _RecordReader(None, collector)
    for number, record in enumerate(records, 1):
        source = f"example {number}"
        if isinstance(record, Example):
            fields = asdict(record)
            if not fields.pop("labelled") and not record.slots:
                del fields["slots"]
            reader.add(fields, record.source or source)
        else:
            reader.add(record, source)
    reader.finish()
    return collector.finish()


def read_json_lines(file: TextFile, collector: Collector) -> None:
    reader = _RecordReader(Path(file.name), collector)
    for number, padded in enumerate(file.lines(), 1):
        # Files joined with `cat` keep each part's byte order mark.
        if line := padded.removeprefix("\ufeff").strip():
            source = f"{file.name}:{number}"
            with collector.recovering():
                reader.add(_parse_line(line, source), source)
    reader.finish()


def _parse_line(line: str, source: str) -> object:
    record, end = parse_json(line, 0, source, _ADVICE)
    if end < len(line):
        raise DataError(f"{source}: {quote(line[end:])} follows the JSON value. {_ADVICE}")
    if isinstance(record, list) and not _is_pair(record) and not token_lists.unzip(record):
        raise DataError(f"{source}: expected an object, but got a list. {_ADVICE}")
    return record


def is_record_list(document: JsonDocument) -> bool:
    return isinstance(document.root, list)


def is_one_record(document: JsonDocument) -> bool:
    fields = document.fields
    texts = (fields.get(key) for key in layouts.TEXT_KEYS)
    tokens = any(map(fields.get, huggingface.TOKEN_KEYS))
    return tokens or any(isinstance(t, str) for t in texts) or any(m(fields) for m, _ in _SHAPES)


def is_wrapped(document: JsonDocument) -> bool:
    return any(document.fields.get(key) for key in _WRAPPERS) and bool(_records(document))


def read_records(document: JsonDocument, collector: Collector) -> None:
    reader = _RecordReader(Path(document.name), collector)
    for record in _records(document):
        # A pair's place is that of its object.
        source = source_of(record[1] if _is_pair(record) else record, document.source)
        with collector.recovering():
            reader.add(record, source)
    reader.finish()


def _records(document: JsonDocument) -> list[Any]:
    if isinstance(document.root, list) and not _is_pair(document.root):
        return document.root
    if _is_pair(document.root) or is_one_record(document):
        return [document.root]
    lists = (items for key in _WRAPPERS if isinstance(items := document.fields.get(key), list))
    # The NER Annotator for spaCy writes null for a sentence that was skipped.
    return [item for item in next(lists, []) if item is not None]


def _is_pair(record: object) -> TypeGuard[Sequence[Any]]:
    """spaCy's `[text, {"entities": ...}]`."""
    return (
        isinstance(record, list | tuple)
        and len(record) == 2
        and isinstance(record[0], str)
        and isinstance(record[1], Mapping)
    )


def _flat(record: object) -> object:
    """The record as one object, with its labels at the top."""
    if _is_pair(record):
        none: dict[str, object] = {"slots": []} if record[1].get("entities") == [] else {}
        return {**record[1], "text": record[0], **none}
    if isinstance(record, list | tuple) and token_lists.unzip(record):
        return {"tokens": record}
    if isinstance(record, Mapping) and isinstance(both := record.get("label"), Mapping):
        return {**record, **both, "label": None} if both.keys() == {"cats", "entities"} else record
    return record


class _RecordReader:
    """One file's records. Some misreadings show only across all of them."""

    def __init__(self, path: Path | None, collector: Collector) -> None:
        self._collector, self._names = collector, ClassNames(path, collector)
        self._before = len(collector.examples)
        self._unstated: list[tuple[Fields, str]] = []

    def add(self, record: object, source: str) -> None:
        if _add_if_usual(record, source, self._collector):
            return
        collector, fields = self._collector, Fields(_flat(record), "an example", source)
        if add := next((add for matches, add in _SHAPES if matches(fields)), None):
            add(fields, collector)
            return
        try:
            _add_example(fields, self._names, collector)
        except layouts.UnplacedError as error:
            what = "skipped an example with a value that its text lacks"
            collector.note(source, what, str(error))
        if not fields.has("slots") and len(self._unstated) < _SAMPLE:
            self._unstated.append((fields, _text_key(fields, collector)))

    def finish(self) -> None:
        self._names.verify()
        if not any(example.slots for example in self._collector.examples[self._before :]):
            other_slots.refuse_slot_keys(self._unstated, self._collector)


def _add_if_usual(record: Any, source: str, collector: Collector) -> bool:
    """Add a record as `convert` writes most, in which there is no layout to find out."""
    if not isinstance(record, dict) or record.keys() != {"text", "intent", "slots"}:
        return False
    text, intent, slots = record["text"], record["intent"], record["slots"]
    is_named = intent is None or layouts.is_plain_name(intent)
    if not (type(text) is str and type(slots) is list and is_named):
        return False
    if collector.options.get("text_column") or collector.options.get("intent_column"):
        return False
    spans = []
    for slot in slots:
        if not isinstance(slot, dict) or len(slot) != 3:
            return False
        name, start, end = slot.get("slot"), slot.get("start"), slot.get("end")
        if not (type(name) is str and type(start) is int and type(end) is int):
            return False
        if not 0 <= start < end <= len(text):
            return False
        spans.append(Span(name, start, end))
    collector.add(text, intent, spans, source)
    return True


def _add_example(fields: Fields, names: ClassNames, collector: Collector) -> None:
    source, text_key = fields.source, _text_key(fields, collector)
    own: list[Fields] = []
    is_own = _has_own_slots(fields)
    if not is_own and (found := other_slots.find(fields, text_key, names, collector)):
        text, slots, used = found
    else:
        text, used = fields.string(text_key), set[str]()
        if fields.get("slots") != {}:
            own = [Fields(slot, "a slot", source) for slot in fields.items("slots")]
        slots = [_span(slot, text, collector) for slot in own]
    stated = fields.has("slots") or bool(used)
    intent = None
    if key := _intent_key(fields, text_key, used, collector):
        used.add(key)
        intent = layouts.intent(fields, key)
        if intent and not isinstance(fields.get(key), str):
            intent = names.of(key).get(intent, intent)
    if isinstance(fields.get("slots"), Mapping) and (domain := fields.label("domain")):
        used.add("domain")  # In SMP, QUERY is an intent of trains, of weather and of recipes.
        intent = intent and f"{domain.strip()}.{intent.strip()}"
    if not is_own:
        layouts.refuse_unread(fields, text, {*used, text_key}, stated=stated)
        empty = (key for key in fields if fields.get(key) in ([], {}))
        used.update(empty, label_studio.BOOKKEEPING if used - {"intent"} else ())
    if unused := [key for key in fields if key not in used and key != text_key]:
        _note_unused(unused, _EXAMPLE_KEYS, source, collector)
    partition, confidence = fields.label("partition"), _lowest_confidence(fields, own)
    one = fields.get("asked")
    asked = list(filter(None, [one])) if isinstance(one, str) else fields.strings("asked")
    collector.add(
        text, intent, slots, source, partition, confidence, states_slots=stated, asked=asked
    )
    if fields.has(SHARED):
        _add_shared(Fields(fields.get(SHARED), f'"{SHARED}"', source), collector)


def _text_key(fields: Fields, collector: Collector) -> str:
    keys = [(collector.options.get("text_column") or "text").lower(), *layouts.TEXT_KEYS]
    if label_studio.is_row(fields):
        keys.append(fields.keys()[0])
    if found := next((key for key in keys if isinstance(fields.get(key), str)), None):
        return found
    others = [key for key in fields if isinstance(fields.get(key), str) and key != "intent"]
    has_tokens = any(map(fields.get, (*keys, *huggingface.TOKEN_KEYS)))
    paired = any(token_lists.unzip(fields.get(key)) for key in fields)
    if others and not has_tokens and not fields.has_key("text") and not paired:
        raise DataError(
            f'{fields.source}: expected "text" in an example, but it has no such key. If one of '
            f"{', '.join(map(quote, others[:8]))} is the sentence, name it with --text-column."
        )
    return "text"


def _has_own_slots(fields: Fields) -> bool:
    slots = fields.get("slots")
    if not isinstance(slots, list | tuple):
        return False
    first = slots[0] if slots else {"slot": None}
    if not isinstance(first, Mapping) or first.keys() == {"slot", "value"}:
        return False
    return "slot" in first or Fields(first, "a slot", fields.source).has_key("slot")


def _intent_key(fields: Fields, text_key: str, used: set[str], collector: Collector) -> str | None:
    named = (collector.options.get("intent_column") or "intent").lower()
    if key := next(filter(fields.has_key, (named, "intent")), None):
        return None if key in used else key
    keys = [key for key in layouts.INTENT_KEYS if key not in used and fields.get(key) not in _EMPTY]
    if fields.has("id") and "annotations" not in used and fields.get("annotations"):
        keys.append("annotations")  # doccano 1.0's classes
    return keys[0] if keys else label_studio.choice_key(fields, text_key)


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
        "lookups": [
            {"entity": name, "values": values}
            | ({"ids": data.ids[name]} if name in data.ids else {})
            for name, values in data.lookups.items()
        ],
        "closed": sorted(data.closed),
        "matched": [{"slot": slot, "by": rules} for slot, rules in data.matched.items()],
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
        pairs = [(name, "") for name in entry.strings("values")]
        for name, ids in entry.mapping("ids").items():
            pairs += ((name, own) for own in Fields({"ids": ids}, "a list", source).strings("ids"))
        collector.add_lookups(entry.string("entity"), ((*pair, source) for pair in pairs))
    collector.closed.update(shared.strings("closed"))
    for entry in entries("matched"):
        if not set(rules := entry.strings("by") or RULES) <= set(RULES):
            raise DataError(f'{source}: expected "by" to list some of {", ".join(RULES)}.')
        collector.match(entry.string("slot"), cast(Sequence[Rule], rules), source)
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


def _lowest_confidence(fields: Fields, own: list[Fields]) -> float | None:
    given = (part.get("confidence") for part in (fields, *own))
    return min(
        (float(c) for c in given if isinstance(c, int | float) and 0 <= c <= 1), default=None
    )


def _span(fields: Fields, text: str, collector: Collector) -> Span:
    source = fields.source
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
    if not known.issuperset(keys):
        unused = [key for key in keys if key not in known]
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


def _is_rejected(fields: Fields) -> bool:
    return fields.get("answer") in ("reject", "ignore") and not _has_own_slots(fields)


def _skip_rejected(fields: Fields, collector: Collector) -> None:
    collector.note(fields.source, "skipped an example that was rejected or ignored in Prodigy")


_SHAPES = (
    (_is_rejected, _skip_rejected),
    (label_studio.is_task, label_studio.add_task),
    (label_studio.is_unannotated, label_studio.skip_row),
    (_is_massive, _add_massive),
    (_is_failed_prediction, _skip_failed_prediction),
)

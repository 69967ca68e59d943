"""Snips NLU's JSON data sets, and the files of its benchmark."""

from collections.abc import Mapping
from typing import cast

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import Kind, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, fields_of
from recurra.text.files import quote

_KINDS: dict[str, Kind] = {
    "snips/datetime": "datetime",
    "snips/date": "date",
    "snips/time": "time",
    "snips/number": "number",
}


def is_dataset(document: JsonDocument) -> bool:
    return isinstance(document.fields.get("intents"), Mapping)


def read_dataset(document: JsonDocument, collector: Collector) -> None:
    data = document.fields
    for name, value in data.mapping("intents").items():
        with collector.recovering():
            intent = fields_of(value, "an intent", data.source)
            _utterances(name, intent.items("utterances"), intent.source, collector)
    for name, value in data.mapping("entities").items():
        with collector.recovering():
            _entity(name, fields_of(value, "an entity", data.source), collector)


def is_benchmark(document: JsonDocument) -> bool:
    """Whether the file has nothing but a list of utterances under each intent."""
    if not isinstance(root := document.root, Mapping):
        return False
    lists = [value for value in root.values() if isinstance(value, list)]
    utterances = (isinstance(item, Mapping) and "data" in item for items in lists for item in items)
    return len(lists) == len(root) and any(utterances)


def read_benchmark(document: JsonDocument, collector: Collector) -> None:
    for name, utterances in cast(Mapping[str, list[object]], document.root).items():
        _utterances(name, utterances, document.source, collector)


def _utterances(intent: str, utterances: list[object], outer: str, collector: Collector) -> None:
    for utterance in utterances:
        with collector.recovering():
            fields = fields_of(utterance, "an utterance", outer)
            pieces: list[str] = []
            spans = []
            length = 0
            for item in fields.items("data"):
                chunk = fields_of(item, "a part of an utterance", fields.source)
                pieces.append(chunk.string("text"))
                if slot := _slot(chunk, collector):
                    spans.append(Span(slot, length, length + len(pieces[-1])))
                length += len(pieces[-1])
            collector.add("".join(pieces), intent, spans, fields.source)


def _slot(chunk: Fields, collector: Collector) -> str | None:
    slot, entity = chunk.label("slot_name"), chunk.label("entity")
    if slot and entity:
        collector.set_entity(slot, entity, _KINDS.get(entity), chunk.source)
    return slot or entity  # The benchmark's files call the slot's name `entity`.


def _entity(name: str, entity: Fields, collector: Collector) -> None:
    if name.startswith("snips/") and name not in _KINDS:
        what = f"the built-in entity {quote(name)} is learnt from the examples and returned as text"
        collector.tell(entity.source, what)
    if entity.get("automatically_extensible") is False:
        what = "values outside a closed entity's list can still be predicted"
        collector.note(entity.source, what, quote(name))
    use_synonyms = entity.get("use_synonyms") is not False
    for item in entity.items("data"):
        with collector.recovering():
            fields = fields_of(item, "an entity's value", entity.source)
            value = (fields.label("value") or fields.string("value")).strip()
            for text in (value, *fields.strings("synonyms")):
                collector.add_lookup(name, text, fields.source)
                if use_synonyms and text.strip():
                    collector.add_synonym(text.strip(), value, fields.source, name)

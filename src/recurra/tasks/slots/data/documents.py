"""Telling apart the formats that are one JSON document."""

from collections.abc import Mapping
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.json_tree import fields_of, parse_document, source_of
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.rasa_json import read_rasa_json
from recurra.tasks.slots.data.records import add_record
from recurra.tasks.slots.data.snips import read_benchmark, read_snips
from recurra.text.files import TextFile


def read_document(file: TextFile, collector: Collector) -> None:
    root = parse_document(file)
    top = f"{file.name}:1"
    if isinstance(root, list):
        for record in root:
            with collector.recovering():
                add_record(record, source_of(record, top), collector)
        return
    fields = fields_of(root, "the file", top)
    if (data := fields.get("rasa_nlu_data")) is not None:
        read_rasa_json(fields_of(data, '"rasa_nlu_data"', top), Path(file.name), collector)
    elif isinstance(fields.get("intents"), Mapping):
        read_snips(fields, collector)
    elif isinstance(fields.get("text"), str):
        add_record(root, fields.source, collector)
    elif isinstance(root, Mapping) and _is_benchmark(root):
        read_benchmark(root, top, collector)
    else:
        keys = ", ".join(map(quote, fields.keys()[:8])) or "none"
        raise DataError(
            f'{top}: expected Rasa\'s "rasa_nlu_data", Snips\' "intents" or a list of examples, '
            f"but the keys are {keys}. Write the examples as JSON Lines."
        )


def _is_benchmark(root: Mapping[str, object]) -> bool:
    lists = [value for value in root.values() if isinstance(value, list)]
    utterances = (isinstance(item, Mapping) and "data" in item for items in lists for item in items)
    return len(lists) == len(root) and any(utterances)

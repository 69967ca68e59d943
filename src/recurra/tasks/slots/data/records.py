"""Examples in Recurra's own shape: Python dicts, or JSON Lines."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import Dataset, Example, Span
from recurra.text.files import TextFile


def from_dicts(records: Iterable[Mapping[str, Any] | Example]) -> Dataset:
    """Check examples made in Python: dicts in the shape of a JSON line, or `Example`s."""
    collector = Collector()
    for number, record in enumerate(records, 1):
        fields = asdict(record) if isinstance(record, Example) else record
        _add(fields, f"example {number}", collector)
    return collector.finish()


def read_json_lines(file: TextFile, collector: Collector) -> None:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            _add(json.loads(line), f"{file.name}:{number}", collector)


def _add(record: Any, source: str, collector: Collector) -> None:
    slots = [Span(s["slot"], s["start"], s["end"]) for s in record.get("slots", ())]
    collector.add(record["text"], record.get("intent"), slots, source)

"""Rasa's older JSON training data, which stands under `rasa_nlu_data`."""

from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError, Span
from recurra.tasks.slots.data.json_tree import fields_of
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.objects import Fields


def read_rasa_json(data: Fields, path: Path, collector: Collector) -> None:
    for section in data.keys():  # noqa: SIM118 (not a dict)
        if section not in _SECTIONS:
            collector.note(data.source, "ignored unknown keys", quote(section))
            continue
        what, add = _SECTIONS[section]
        for item in data.items(section):
            with collector.recovering():
                add(fields_of(item, what, data.source), path, collector)


def _example(fields: Fields, _: Path, collector: Collector) -> None:
    text = fields.string("text")
    entities = (fields_of(item, "an entity", fields.source) for item in fields.items("entities"))
    spans = [_span(entity, text, collector) for entity in entities]
    collector.add(text, fields.label("intent"), spans, fields.source)


def _span(entity: Fields, text: str, collector: Collector) -> Span:
    start, end, value = entity.integer("start"), entity.integer("end"), entity.label("value")
    covered = text[start:end]
    if (
        value
        and value.casefold() != covered.strip().casefold()
        and (found := text.find(value)) >= 0
    ):
        collector.note(
            entity.source,
            "a value stands elsewhere in the text, so its offsets may be wrong",
            f"{start} to {end} hold {quote(covered)}, which is read as a synonym of "
            f"{quote(value)} at {found} to {found + len(value)}",
        )
    role, group = entity.label("role"), entity.label("group")
    return Span(entity.string("entity"), start, end, value, role, group)


def _synonym(fields: Fields, _: Path, collector: Collector) -> None:
    value = fields.label("value") or fields.string("value")
    for text in fields.strings("synonyms"):
        if text.strip():
            collector.add_synonym(text.strip(), value, fields.source)


def _regex(fields: Fields, _: Path, collector: Collector) -> None:
    if pattern := fields.string("pattern"):
        collector.add_regex(fields.string("name"), pattern, fields.source)


def _lookup(fields: Fields, path: Path, collector: Collector) -> None:
    name, elements = fields.string("name"), fields.get("elements")
    if isinstance(elements, str):
        values = collector.open(_list_file(elements, path, fields.source)).lines()
    else:
        values = fields.strings("elements")
    for value in values:
        collector.add_lookup(name, value, fields.source)


def _list_file(name: str, data: Path, source: str) -> Path:
    """Rasa counts from the project's folder. Data must not draw in files from outside its own."""
    folder = data.resolve().parent
    for base in (folder, folder.parent) if name.isprintable() and len(name) < 250 else ():
        if (path := base / name).is_file() and path.resolve().is_relative_to(folder):
            return path
    raise DataError(
        f"{source}: expected the lookup list {quote(name)} in this file's folder or below it. "
        "Move it there, or remove the entry and use --lookup SLOT=FILE."
    )


_SECTIONS = {
    "common_examples": ("an example", _example),
    "intent_examples": ("an example", _example),
    "entity_examples": ("an example", _example),
    "entity_synonyms": ("a synonym", _synonym),
    "regex_features": ("a regex", _regex),
    "lookup_tables": ("a lookup table", _lookup),
}

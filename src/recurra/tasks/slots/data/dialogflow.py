"""Dialogflow ES agents: a folder or zip with `intents/` and `entities/`, or one of its files.

`intents/NAME.json` describes an intent, and `NAME_usersays_en.json` beside it has one language's
phrases. `entities/` has `NAME_entries_en.json` likewise. Early exports keep all in `NAME.json`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.documents import Fields, JsonDocument, fields_of
from recurra.tasks.slots.data.entities import add_pattern, add_value, set_entity, tell_names
from recurra.tasks.slots.data.offsets import join_parts
from recurra.text.files import TextFile, quote

# A second download, or a copy, has more after the language.
_PART = re.compile(r"(.+)_(usersays|entries)_([a-z]{2,3}(?:-[a-z0-9]+)?)\b.*\.json", re.IGNORECASE)
_REFERENCE = re.compile(r"(?<!\S)@[A-Za-z]")


def files_of(folder: Path) -> list[Path]:
    """The files that would be an agent's, in its folder or in a part of that."""
    patterns = ("*.json", "intents/*.json", "entities/*.json")
    return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]


def is_agent(paths: Collection[Path]) -> bool:
    early = any(
        p.parent.name == "intents" and p.parent.parent / "agent.json" in paths for p in paths
    )
    return early or any(_PART.fullmatch(path.name) for path in paths)


def read_agent(
    paths: Iterable[Path], open_file: Callable[[Path], TextFile], collector: Collector
) -> None:
    documents: dict[Path, JsonDocument] = {}
    for path in paths:
        if path.suffix.lower() == ".json" and not path.name.startswith("."):
            with collector.recovering():
                documents[path] = JsonDocument.parse(open_file(path))
    for place, document in documents.items():
        with collector.recovering():
            if is_file(document):
                _read(document, documents.get(_description(place)), collector)
            elif place.stem not in ("agent", "package") and document.root:
                collector.note(document.name, "not Dialogflow's data, so it is not read")
    languages = sorted({part[3] for path in documents if (part := _PART.fullmatch(path.name))})
    if len(languages) > 1:
        source = str(Path(next(iter(documents.values())).name).parent.parent)
        tell_names(source, "read all of the agent's languages", languages, collector)


def is_file(document: JsonDocument) -> bool:
    if isinstance(document.root, list):
        first = document.root[0] if document.root else None
        parts = first.get("data") if isinstance(first, Mapping) else None
        return bool(_PART.fullmatch(Path(document.name).name)) or isinstance(parts, list)
    fields = document.fields
    return fields.has("name") and any(
        map(fields.has, ("usersays", "responses", "isenum", "entries"))
    )


def read_file(document: JsonDocument, collector: Collector) -> None:
    path = Path(document.name)
    described = isinstance(document.root, list) and (beside := _description(path)) != path
    found = JsonDocument.parse(collector.open(beside)) if described and beside.is_file() else None
    _read(document, found, collector)


def _description(path: Path) -> Path:
    return path.with_name(f"{part[1]}.json") if (part := _PART.fullmatch(path.name)) else path


def _read(document: JsonDocument, description: JsonDocument | None, collector: Collector) -> None:
    path = Path(document.name)
    if isinstance(document.root, list):
        about = description.fields if description else Fields({}, "the file", document.source)
        listed = (part := _PART.fullmatch(path.name)) and part[2].lower() == "entries"
        phrases, entries = ([], document.root) if listed else (document.root, [])
    else:
        about = document.fields
        phrases, entries = about.items("usersays"), about.items("entries")
    # A file's name has `_` for the characters that it cannot hold.
    name = about.label("name") or _description(path).stem
    if phrases and about.items("contexts"):
        what = "contexts are not read, so an intent that needs one can win at any time"
        collector.note(about.source, what, quote(name))
    if phrases and about.get("fallbackintent"):
        what = "a fallback intent is an intent like any other. Name it out_of_scope to set in_scope"
        collector.note(about.source, what, quote(name))
    for item in phrases:
        with collector.recovering():
            _phrase(name, fields_of(item, "a training phrase", document.source), collector)
    for item in entries:
        with collector.recovering():
            _entry(name, about, fields_of(item, "an entity's value", document.source), collector)


def _phrase(intent: str, phrase: Fields, collector: Collector) -> None:
    parts = phrase.objects("data", "a part of a phrase")
    text, spans = join_parts((part.label("text") or "", _slot(part, collector)) for part in parts)
    if phrase.get("istemplate") and _REFERENCE.search(text):
        collector.note(phrase.source, "skipped a template, which is no sentence", quote(text))
    else:
        collector.add(text, intent, spans, phrase.source)


def _slot(part: Fields, collector: Collector) -> str | None:
    entity = (part.label("meta") or "").removeprefix("@")
    if entity == "sys.ignore" or not (part.label("text") or "").strip():
        return None
    slot = part.label("alias") or entity.removeprefix("sys.")
    if entity and entity != "sys.any":  # Slots that take any text have no values in common.
        set_entity(slot, entity, part.source, collector)
    return slot


def _entry(entity: str, about: Fields, entry: Fields, collector: Collector) -> None:
    value = entry.label("value") or entry.string("value")
    # The value is matched only if it is among its synonyms.
    texts = entry.strings("synonyms") or [value]
    if about.get("isregexp"):
        add_pattern(entity, value, entry.source, collector)
    elif _REFERENCE.search(value):
        what = f"left out the values of {quote(entity)} that are made of other entities"
        collector.note(entry.source, what)
    else:
        add_value(entity, value, texts, entry.source, collector)

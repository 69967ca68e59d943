"""A Rasa project's folder: where its training data lies, and what else its pipeline returns."""

import re
from collections.abc import Iterator
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.yaml_tree import Node, parse_yaml
from recurra.text.files import MAX_BYTES

_MARKS = {
    ".yml": rb"""(?im)^(?:\xef\xbb\xbf)?["']?nlu["']? *:|^ *- *intent *:.*+\s*+examples *:""",
    ".json": rb'(?i)"rasa_nlu_data"',
    ".md": rb"(?m)^(?:\xef\xbb\xbf)?## *intent:",
}
_MARKS[".yaml"] = _MARKS[".yml"]
_OTHER_DATA = (".jsonl", ".csv", ".tsv", ".xlsx", ".conll")
_NOT_TRAINING = ("tests", "models", "results", "train_test_split", "venv", "node_modules")

_LABEL_THEM = "Recurra finds only slots that the examples mark"
_COMPONENTS = {
    "duckling": f"finds dates, numbers and the like with no examples. {_LABEL_THEM}: mark them, "
    "and train with --kind SLOT=date, time or number",
    "spacyentityextractor|ner_spacy": f"finds names and places with no examples. {_LABEL_THEM}",
    "regexentityextractor": f"returns every match of a regex or lookup list. {_LABEL_THEM}, "
    "and takes the matches as hints",
    "responseselector": "returns a response. Recurra returns the full intent, such as "
    "faq/ask_name, and your code picks the response",
    "fallbackclassifier": "returns nlu_fallback. Recurra keeps its best guess, and sets in_scope",
    r"\.": "is a component of your own, which Recurra does not run",
}


def training_files(folder: Path, collector: Collector) -> list[Path]:
    """The files with Rasa's NLU data in a project, or in a folder of such files."""
    if _is_project(folder) and (folder / "data").is_dir():
        folder = folder / "data"
    elif folder.resolve().name not in ("data", "nlu") and not any(map(_has_nlu, folder.iterdir())):
        return []
    paths = list(_walk(folder, set()))
    found = list(filter(_has_nlu, paths))
    for path in paths if found else ():
        if path.suffix.lower() in _OTHER_DATA:
            collector.note(str(path), "not Rasa's data, so it is read only if you name it")
    return found


def describe_project(folder: Path, collector: Collector) -> None:
    """Say what the project at or around this folder gets from Rasa and will not from Recurra."""
    if not _is_project(folder) and folder.name == "data":
        folder = folder.parent
    try:
        for path in _settings(folder, "config"):
            for root in parse_yaml(collector.open(path)):
                _describe_pipeline(root.find("pipeline"), path, collector)
        for path in _settings(folder, "domain"):
            for root in parse_yaml(collector.open(path)):
                _describe_entities(root.find("entities"), path, collector)
    except DataError as error:  # The examples are good without these files.
        collector.tell(str(folder), f"the settings are not checked. {str(error).rstrip('.')}")


def _describe_pipeline(pipeline: Node, path: Path, collector: Collector) -> None:
    components = [(c.line, c.find("name").text, c.find("dimensions")) for c in pipeline.items]
    if not pipeline.items and pipeline.text in ("", "null", "~"):  # Rasa then uses its default.
        names = ("ResponseSelector", "FallbackClassifier")
        components = [(pipeline.line, name, pipeline.find("dimensions")) for name in names]
    for line, name, dimensions in components:
        for pattern, difference in _COMPONENTS.items():
            if re.search(pattern, name, re.IGNORECASE):
                listed = ", ".join(quote(item.text) for item in dimensions.items[:20])
                component = quote(name) + (f" ({listed})" if listed else "")
                collector.tell(f"{path}:{line}", f"in Rasa, {component} {difference}")
                break


def _describe_entities(entities: Node, path: Path, collector: Collector) -> None:
    # An entity with roles or groups is a mapping under its name.
    names = [
        next(iter(item.value), "") if isinstance(item.value, dict) else item.text
        for item in entities.items
    ]
    marked = collector.slot_names()
    if missing := [quote(name) for name in names if name not in marked]:
        what = "no example marks these entities, so they cannot be predicted"
        collector.tell(f"{path}:{entities.line}", f"{what}: {', '.join(missing[:20])}")


def _settings(folder: Path, stem: str) -> list[Path]:
    paths = [folder / f"{stem}.yml", folder / f"{stem}.yaml", *sorted(folder.glob(f"{stem}/*.yml"))]
    return [path for path in paths if path.is_file()]


def _is_project(folder: Path) -> bool:
    return bool(_settings(folder, "config") or _settings(folder, "domain"))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.name not in _NOT_TRAINING and path.resolve() not in visited:
            yield from _walk(path, visited)


def _has_nlu(path: Path) -> bool:
    if not (mark := _MARKS.get(path.suffix.lower())) or not path.is_file():
        return False
    if path.stem.lower() == "readme":
        return False
    with path.open("rb") as file:
        # The marks are ASCII, which UTF-16 pads with zeros.
        data = file.read(MAX_BYTES).replace(b"\0", b"").lstrip(b"\xff\xfe")
    return re.search(mark, data) is not None

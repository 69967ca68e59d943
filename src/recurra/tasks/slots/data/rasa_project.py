"""A Rasa project: where its training data lies, and what its pipeline does with it."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Rule
from recurra.tasks.slots.data.documents import YamlNode, parse_yaml
from recurra.text.files import MAX_BYTES, quote
from recurra.values import Kind

MARKDOWN_MARK = r"(?im)^[ \t]*+##++ *+(?:intent|synonym|lookup|regex) *+(?::|：)"

# In `endpoints.yml`, `nlu:` holds a server's address and no examples.
_YAML_MARK = (
    rb"""(?im)^["']?nlu["']? *+:(?!(?:\s|#.*+|\{)*+["']?(?:url|token|type)\b)"""
    rb"|^ *+- *+intent *+:.*+\s*+examples *:"
)
_NLU_MARKS = {
    ".yml": _YAML_MARK,
    ".yaml": _YAML_MARK,
    # Rasa's own, LUIS's, early Dialogflow's and Wit's.
    ".json": rb'"(?:(?i:rasa_nlu_data)|luis_schema_version|userSays)"\s*+:'
    rb'|\A(?=[\s\S]*"is(?:Enum|Overridable)")[\s\S]*"entries"'
    rb'|\A\s*+\{\s*+"(?:utterances|data)"\s*+:\s*+\[\s*+\{\s*+"text"',
    ".md": MARKDOWN_MARK.encode(),
}
_OTHER_DATA = (".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".conll", ".zip")
# Dialogflow names a file of phrases or values after its language. The files beside it describe it.
_DIALOGFLOW_PART = re.compile(r".+_(?:usersays|entries)_([\w-]+)\.json")
_DIALOGFLOW_OTHERS = {"intents", "entities", "agent.json", "package.json"}
_CONFIGS = ("config.yml", "config.yaml")
_NOT_TRAINING = ("tests", "models", "results", "train_test_split")
_LIBRARIES = ("venv", "node_modules", "site-packages")

_LABEL_THEM = "Recurra finds only slots that the examples mark"
_COMPONENTS = {
    "spacyentityextractor|ner_spacy": f"finds names and places with no examples. {_LABEL_THEM}",
    "responseselector": "returns a response. Recurra returns the full intent, such as "
    "faq/ask_name, and your code picks the response",
    "fallbackclassifier": "returns nlu_fallback. So does /model/parse, by the same thresholds. "
    "Other predictions keep the best guess, and set in_scope",
    r"\.": "is a component of your own, which Recurra does not run",
}
# Those of Rasa's default components that matter here, and the defaults of their options.
_DEFAULT_PIPELINE = ("ResponseSelector", "FallbackClassifier")
_FALLBACK = {"threshold": 0.3, "ambiguity_threshold": 0.1}
_DUCKLING = re.compile(r"Duckling(?:Entity|HTTP)Extractor|ner_duckling(?:_http)?")
# Duckling's dimensions, each of which is also the name of the entity that it gives.
_DIMENSIONS: dict[str, Kind] = {
    "time": "datetime",
    "number": "number",
    "duration": "duration",
    "amount-of-money": "money",
}
_CASE_SENSITIVE = {"RegexFeaturizer": "true", "RegexEntityExtractor": "false"}


# Training data


def training_files(folder: Path, collector: Collector) -> list[Path]:
    """The files with NLU data in a project and those that it imports, or in a folder of them."""
    visited: set[Path] = set()
    if _is_project(folder) and (folder / "data").is_dir():
        paths = list(_walk(folder / "data", visited))
    elif folder.resolve().name in ("data", "nlu"):
        paths = list(_walk(folder, visited))
    elif _is_project(folder) or any(map(_has_nlu, folder.iterdir())):
        paths = list(_walk(folder, visited, _NOT_TRAINING))
    else:
        return []
    configs, followed = _settings(_root(folder), "config"), set()
    while configs:
        if (real := (config := configs.pop(0)).resolve()) not in followed:
            followed.add(real)
            for imported in _imports(config, collector):
                inside = list(_walk(imported, visited)) if imported.is_dir() else [imported]
                configs += (path for path in inside if path.name in _CONFIGS)
                configs += _settings(imported, "config")
                paths += inside
    found = dict.fromkeys(filter(_has_nlu, paths))
    for path in paths if found else ():
        describes = path.suffix == ".json" and _DIALOGFLOW_OTHERS.intersection(path.parts[-2:])
        if path not in found and path.suffix.lower() in _OTHER_DATA and not describes:
            collector.note(str(path), "not Rasa's data, so it is read only if you name it")
    return _in_language(list(found), _root(folder), collector)


def _in_language(paths: list[Path], project: Path, collector: Collector) -> list[Path]:
    """Of a Dialogflow agent's languages, Rasa takes the project's."""
    languages = {p: part[1].lower() for p in paths if (part := _DIALOGFLOW_PART.fullmatch(p.name))}
    for config in _settings(project, "config")[:1] if len(set(languages.values())) > 1 else ():
        for root in parse_yaml(collector.open(config)):
            if (wanted := root.find("language").text.lower()) in languages.values():
                collector.tell(str(config), f"read only Dialogflow's files in {quote(wanted)}")
                return [path for path in paths if languages.get(path, wanted) == wanted]
    return paths


def _imports(config: Path, collector: Collector) -> Iterator[Path]:
    """What a configuration lists under `imports:`, counted from its own folder."""
    if not _holds(config, rb"(?m)^\W?import(?:er)?s\b"):
        return  # A mistake elsewhere in it leaves no example out.
    for root in parse_yaml(collector.open(config)):
        for item in root.find("importers").items:
            if not (name := item.find("name").text).endswith(("FileImporter", "ProjectImporter")):
                what = f"Recurra does not run the importer {quote(name)}. Name its data too"
                collector.tell(f"{config}:{item.line}", what)
        listed = root.find("imports")
        for item in [listed] if listed.text not in ("", "null", "~") else listed.items:
            path = Path(os.path.normpath(config.parent / item.text))
            if not (item.text and item.text.isprintable() and os.path.exists(path)):  # noqa: PTH110
                raise DataError(
                    f"{config}:{item.line}: expected the import {quote(item.text or None)} to be a "
                    "folder or file, counted from this file's folder. Correct it, or remove it."
                )
            yield path


def list_file(name: str, data: Path, source: str) -> Path:
    """A lookup list's file, which Rasa counts from the project's folder.

    Data must not draw in other files, so beyond its own folder only a project's lists will do.
    """
    folder = data.resolve().parent
    project = next(filter(_is_project, (folder, *folder.parents[:3])), folder)
    allowed = project if name.lower().endswith((".txt", ".csv")) else folder
    for base in (project, folder, folder.parent) if name.isprintable() and len(name) < 250 else ():
        path = base / name.replace("\\", "/")
        if os.path.isfile(path) and path.resolve().is_relative_to(allowed):  # noqa: PTH113
            return path
    raise DataError(
        f"{source}: expected the lookup list {quote(name)} in this file's folder or below it. "
        "Move it there, or remove the entry and use --lookup SLOT=FILE."
    )


def _walk(folder: Path, visited: set[Path], skipped: tuple[str, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.name not in (*skipped, *_LIBRARIES):
            yield from _walk(path, visited)


def _has_nlu(path: Path) -> bool:
    if not (mark := _NLU_MARKS.get(path.suffix.lower())) or not path.is_file():
        return False
    if path.stem.lower() in ("readme", "endpoints", "credentials"):
        return False
    return _DIALOGFLOW_PART.fullmatch(path.name) is not None or _holds(path, mark)


def _holds(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        # The marks are ASCII, which UTF-16 pads with zeros.
        data = file.read(MAX_BYTES).replace(b"\0", b"").lstrip(b"\xff\xfe\xef\xbb\xbf")
    return re.search(mark, data.replace(b"\r", b"\n")) is not None


# Settings


class _Component(NamedTuple):
    path: Path
    name: str
    options: YamlNode

    @property
    def kind(self) -> str:
        """A component may be named with its module."""
        return self.name.rpartition(".")[2]

    @property
    def source(self) -> str:
        return f"{self.path}:{self.options.line}"

    def is_off(self, option: str, default: str) -> bool:
        return (self.options.find(option).text or default).lower() == "false"

    def share(self, option: str, default: float) -> float:
        node = self.options.find(option)
        try:
            share = default if node.value == "" else float(node.text)
        except ValueError:
            share = math.nan
        if not 0 <= share <= 1:
            raise DataError(
                f"{self.path}:{node.line}: expected the {option} of {self.kind} to be a number "
                f"from 0 to 1, but got {quote(node.text or None)}."
            )
        return share


def read_settings(folder: Path, collector: Collector) -> None:
    """Carry over the settings of the project at or around this folder, and say what will differ."""
    folder = _root(folder)
    pipeline: list[_Component] = []
    domains: list[tuple[Path, YamlNode]] = []
    try:
        pipeline = _pipeline(folder, collector)
        for component in pipeline:
            _describe_component(component, collector)
        for path in _settings(folder, "domain"):
            domains += ((path, root.find("entities")) for root in parse_yaml(collector.open(path)))
    except DataError as error:  # The examples are good without these files.
        collector.tell(str(folder), f"the settings are not checked. {str(error).rstrip('.')}")
    declared = {name for _, entities in domains for name in _entity_names(entities)}
    for component in pipeline:
        if component.kind == "RegexEntityExtractor":
            _match_patterns(component, declared, collector)
        elif _DUCKLING.fullmatch(component.kind):
            _match_dimensions(component, collector)
    for path, entities in domains:
        _describe_entities(entities, path, collector)
    if fallback := next((each for each in pipeline if each.kind == "FallbackClassifier"), None):
        collector.fallback = {name: fallback.share(name, n) for name, n in _FALLBACK.items()}
    if caseless := {each.kind for each in pipeline if _ignores_case(each)}:
        # The extractor takes only the regexes that are named after an entity.
        collector.ignores_case = lambda name: (
            "RegexFeaturizer" in caseless
            or name in collector.slot_names() | collector.matched.keys()
        )


def _match_patterns(component: _Component, declared: set[str], collector: Collector) -> None:
    """Rasa takes the regexes and lists that are named after an entity which an example marks.

    Here an entity of the domain needs no example. With no domain, any name but an intent's will do.
    """
    source, intents = component.source, {example.intent for example in collector.examples}
    rules: dict[Rule, tuple[str, list[str]]] = {
        "regex": ("use_regexes", collector.regex_names()),
        "list": ("use_lookup_tables", collector.lookup_names()),
    }
    marked = collector.slot_names()
    for rule, (option, names) in rules.items():
        for name in () if component.is_off(option, "true") else names:
            if name in marked | declared or not (declared or name in intents):
                collector.match(name, [rule], source)


def _match_dimensions(component: _Component, collector: Collector) -> None:
    """With no `dimensions`, Duckling finds all that it knows."""
    listed = [item.text for item in component.options.find("dimensions").items]
    for name in listed or _DIMENSIONS:
        if name in _DIMENSIONS:
            collector.set_kind(name, _DIMENSIONS[name])
            collector.match(name, ["kind"], component.source)
    missing = [quote(name) for name in listed if name not in _DIMENSIONS]
    if what := ", ".join(missing[:20]) if listed else "the others":
        collector.tell(
            component.source,
            f"of Duckling's dimensions Recurra finds {', '.join(_DIMENSIONS)}, but not {what}. "
            "For those, mark examples, or add a regex of that name and give --match",
        )


def _pipeline(folder: Path, collector: Collector) -> list[_Component]:
    """The components of the first configuration that lists any, or else Rasa's default ones."""
    default: list[_Component] = []
    for path in _settings(folder, "config"):
        for root in parse_yaml(collector.open(path)):
            node = root.find("pipeline")
            if node.items:
                return [_Component(path, item.find("name").text, item) for item in node.items]
            if not default and node.text in ("", "null", "~"):
                default = [_Component(path, name, node) for name in _DEFAULT_PIPELINE]
    return default


def _ignores_case(component: _Component) -> bool:
    return (
        component.kind in _CASE_SENSITIVE
        and component.is_off("case_sensitive", _CASE_SENSITIVE[component.kind])
        and not component.is_off("use_regexes", "true")
    )


def _describe_component(component: _Component, collector: Collector) -> None:
    if component.kind == "RegexEntityExtractor" or _DUCKLING.fullmatch(component.kind):
        return
    for pattern, difference in _COMPONENTS.items():
        if re.search(pattern, component.name, re.IGNORECASE):
            dimensions = component.options.find("dimensions").items[:20]
            listed = ", ".join(quote(item.text) for item in dimensions)
            named = quote(component.name) + (f" ({listed})" if listed else "")
            collector.tell(component.source, f"in Rasa, {named} {difference}")
            return


def _entity_names(entities: YamlNode) -> list[str]:
    # An entity with roles or groups is a mapping under its name.
    return [
        next(iter(item.value), "") if isinstance(item.value, dict) else item.text
        for item in entities.items
    ]


def _describe_entities(entities: YamlNode, path: Path, collector: Collector) -> None:
    marked = collector.slot_names() | collector.matched.keys()
    if missing := [quote(name) for name in _entity_names(entities) if name not in marked]:
        what = "no example marks these entities, so they cannot be predicted"
        collector.tell(f"{path}:{entities.line}", f"{what}: {', '.join(missing[:20])}")


def _settings(folder: Path, stem: str) -> list[Path]:
    paths = [folder / f"{stem}.yml", folder / f"{stem}.yaml", *sorted(folder.glob(f"{stem}/*.yml"))]
    return [path for path in paths if path.is_file()]


def _is_project(folder: Path) -> bool:
    return any(_settings(folder, stem) for stem in ("config", "domain", "endpoints"))


def _root(folder: Path) -> Path:
    return folder.parent if folder.name == "data" and not _is_project(folder) else folder

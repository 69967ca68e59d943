"""Rasa's training data: its YAML (versions 2 and 3), its older JSON, and a project's folder."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, YamlNode, fields_of, parse_yaml
from recurra.tasks.slots.data.markup import parse_escaped, parse_markup
from recurra.text.files import MAX_BYTES, TextFile, quote

NO_INTENT = "no_intent"  # Every example in YAML stands under some intent.
_BLOCK_KINDS = ("intent", "synonym", "lookup", "regex")

# The top-level keys of a project's stories, rules, domain and configuration.
_OTHER_FILES = {"stories", "rules", "responses", "intents", "pipeline", "policies", "flows"}

_NLU_MARKS = {
    ".yml": rb"""(?im)^(?:\xef\xbb\xbf)?["']?nlu["']? *:|^ *- *intent *:.*+\s*+examples *:""",
    ".json": rb'(?i)"rasa_nlu_data"',
    ".md": rb"(?m)^(?:\xef\xbb\xbf)?## *intent:",
}
_NLU_MARKS[".yaml"] = _NLU_MARKS[".yml"]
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
    "fallbackclassifier": "returns nlu_fallback. So does /model/parse, by the same thresholds. "
    "Other predictions keep the best guess, and set in_scope",
    r"\.": "is a component of your own, which Recurra does not run",
}
# Those of Rasa's default components that matter here, and the defaults of their options.
_DEFAULT_PIPELINE = ("ResponseSelector", "FallbackClassifier")
_FALLBACK = {"threshold": 0.3, "ambiguity_threshold": 0.1}
_CASE_SENSITIVE = {"RegexFeaturizer": "true", "RegexEntityExtractor": "false"}


# YAML


class _Entry(NamedTuple):
    source: str
    text: str
    # What Rasa's markup cannot say, and `convert` keeps under `metadata: {recurra: ...}`.
    escaped: bool = False
    partition: str | None = None
    bare: bool = False


def read_yaml(file: TextFile, collector: Collector) -> None:
    reader = _YamlReader(file.name, collector)
    for root in parse_yaml(file):
        if root.value:
            with collector.recovering():
                reader.document(root)


class _YamlReader:
    def __init__(self, name: str, collector: Collector) -> None:
        self._name = name
        self._collector = collector

    def document(self, root: YamlNode) -> None:
        expected = "Rasa training data, with its examples under `nlu:`"
        sections = self._mapping(root, expected)
        if "type" in sections and not sections.keys().isdisjoint(("utterances", "values")):
            raise DataError(
                f"{self._at(root)}: expected Rasa YAML, but got Snips YAML. Turn it into JSON "
                "with `snips-nlu generate-dataset`, and give that file."
            )
        unused = [key for key in sections if key not in ("version", "nlu")]
        if unused and "nlu" not in sections and _OTHER_FILES.isdisjoint(unused):
            raise self._unexpected(root, expected)
        if misplaced := [key for key in unused if key in (*_BLOCK_KINDS, "examples")]:
            raise DataError(
                f"{self._at(sections[misplaced[0]])}: `{misplaced[0]}:` stands outside `nlu:`. "
                "Indent it like the other items."
            )
        if unused:
            keys = ", ".join(map(quote, unused[:8]))
            self._collector.note(self._name, "ignored sections other than `nlu`", keys)
        if (items := sections.get("nlu")) and items.value:
            if not isinstance(items.value, list):
                raise self._unexpected(items, "a list under `nlu:`, such as `- intent: greet`")
            for item in items.value:
                with self._collector.recovering():
                    self._item(item)

    def _item(self, item: YamlNode) -> None:
        expected = "an item with `examples:` and one of `intent:`, `synonym:`, `lookup:`, `regex:`"
        fields = self._mapping(item, expected)
        kinds = fields.keys() - {"examples", "metadata"}
        if len(kinds) != 1 or (kind := kinds.pop()) not in _BLOCK_KINDS:
            raise self._unexpected(item, expected)
        name = self._string(fields[kind], f"a name after `{kind}:`")
        before = self._collector.items
        for entry in self._examples(fields["examples"]) if "examples" in fields else ():
            with self._collector.recovering():
                self._add(kind, name, entry)
        if self._collector.items == before:
            self._collector.note(self._at(item), "skipped a block with no examples", quote(name))

    def _add(self, kind: str, name: str, entry: _Entry) -> None:
        collector, source, line = self._collector, entry.source, entry.text
        if kind == "intent":
            if entry.escaped:
                text, spans = parse_escaped(parse_markup, line, source, collector)
            else:
                text, spans = parse_markup(line, source, collector)
            intent = None if entry.bare and name == NO_INTENT else name
            collector.add(text, intent, spans, source, entry.partition, states_slots=False)
        elif kind == "lookup":
            collector.add_lookup(name, line, source)
        elif line and kind == "regex":
            collector.add_regex(name, line, source)
        elif line:
            collector.add_synonym(line, name, source)

    def _examples(self, node: YamlNode) -> Iterator[_Entry]:
        """Each example, from a block of `- ` lines or from a list."""
        if isinstance(node.value, list):
            for entry in node.value:
                try:
                    yield self._list_entry(entry)
                except DataError as error:
                    self._collector.fail(error)
            return
        if not isinstance(node.value, str) or node.style == ">":
            raise self._unexpected(node, "`examples: |`, followed by one `- ` line an example")
        for offset, padded in enumerate(node.value.split("\n"), 1):
            line = padded.strip()
            source = self._at(node, offset)
            if line.startswith("-"):
                yield _Entry(source, line[1:].strip())
            elif line and not line.startswith("#"):
                message = (
                    f"{source}: expected an example that starts with '- ', but got {quote(line)}. "
                    "Add the dash, or check the line's indentation."
                )
                self._collector.fail(DataError(message))

    def _list_entry(self, entry: YamlNode) -> _Entry:
        expected = "`- text:` with an example, or `|` after `examples:`"
        ours = entry.find("metadata", "recurra")
        if not isinstance(entry.value, str):
            fields = self._mapping(entry, expected)
            if fields.keys() - {"metadata"} != {"text"}:
                raise self._unexpected(entry, expected)
            entry = fields["text"]
        source, text = self._at(entry, 1), self._string(entry, expected)
        if entry.cut:
            raise DataError(
                f"{source}: YAML takes the `#` after {quote(text)} for a comment, and would drop "
                "the rest of the example. Quote the example, or put `|` after `examples:`."
            )
        escaped, bare = ours.find("escaped").text == "true", ours.find("labelled").text == "false"
        return _Entry(source, text, escaped, ours.find("partition").text, bare)

    def _mapping(self, node: YamlNode, expected: str) -> dict[str, YamlNode]:
        if isinstance(node.value, dict):
            fields = {key.lower(): value for key, value in node.value.items()}
            if len(fields) == len(node.value):
                return fields
        raise self._unexpected(node, expected)

    def _string(self, node: YamlNode, expected: str) -> str:
        if not isinstance(node.value, str) or not node.value.strip():
            raise self._unexpected(node, expected)
        return node.value.strip()

    def _at(self, node: YamlNode, line_in_block: int = 0) -> str:
        # Only in a `|` block do the string's lines follow the file's.
        return f"{self._name}:{node.line + (line_in_block if node.style == '|' else 0)}"

    def _unexpected(self, node: YamlNode, expected: str) -> DataError:
        if node.style == ">":
            got = "`>`, which joins the lines"
        elif isinstance(node.value, dict) and node.value:
            got = "the keys " + ", ".join(map(quote, list(node.value)[:8]))
        else:
            got = quote(node.value or None)
        return DataError(f"{self._at(node)}: expected {expected}, but got {got}.")


def refuse_markdown(file: TextFile, _: Collector) -> None:
    raise DataError(
        f"{file.name}: Recurra does not read Rasa's Markdown. Turn it into YAML with "
        "`rasa data convert nlu -f yaml` in Rasa 2."
    )


# JSON, which stands under `rasa_nlu_data`


def is_json(document: JsonDocument) -> bool:
    return document.fields.get("rasa_nlu_data") is not None


def read_json(document: JsonDocument, collector: Collector) -> None:
    data = fields_of(document.fields.get("rasa_nlu_data"), '"rasa_nlu_data"', document.source)
    for section in data.keys():  # noqa: SIM118 (not a dict)
        if section not in _JSON_SECTIONS:
            collector.note(data.source, "ignored unknown keys", quote(section))
            continue
        what, add = _JSON_SECTIONS[section]
        for item in data.items(section):
            with collector.recovering():
                add(fields_of(item, what, data.source), Path(document.name), collector)


def _example(fields: Fields, _: Path, collector: Collector) -> None:
    text = fields.string("text")
    entities = (fields_of(item, "an entity", fields.source) for item in fields.items("entities"))
    spans = [_span(entity, text, collector) for entity in entities]
    stated = fields.get("entities") is not None
    collector.add(text, fields.label("intent"), spans, fields.source, states_slots=stated)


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


_JSON_SECTIONS = {
    "common_examples": ("an example", _example),
    "intent_examples": ("an example", _example),
    "entity_examples": ("an example", _example),
    "entity_synonyms": ("a synonym", _synonym),
    "regex_features": ("a regex", _regex),
    "lookup_tables": ("a lookup table", _lookup),
}


# A project: where its training data lies, and what its pipeline does with it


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


class _Component(NamedTuple):
    path: Path
    name: str
    options: YamlNode

    @property
    def kind(self) -> str:
        """A component may be named with its module."""
        return self.name.rpartition(".")[2]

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
    if not _is_project(folder) and folder.name == "data":
        folder = folder.parent
    pipeline: list[_Component] = []
    try:
        pipeline = _pipeline(folder, collector)
        for component in pipeline:
            _describe_component(component, collector)
        for path in _settings(folder, "domain"):
            for root in parse_yaml(collector.open(path)):
                _describe_entities(root.find("entities"), path, collector)
    except DataError as error:  # The examples are good without these files.
        collector.tell(str(folder), f"the settings are not checked. {str(error).rstrip('.')}")
    if fallback := next((each for each in pipeline if each.kind == "FallbackClassifier"), None):
        collector.fallback = {name: fallback.share(name, n) for name, n in _FALLBACK.items()}
    if caseless := {each.kind for each in pipeline if _ignores_case(each)}:
        # The extractor takes only the regexes that are named after an entity.
        collector.ignores_case = lambda name: (
            "RegexFeaturizer" in caseless or name in collector.slot_names()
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
    path, name, options = component
    for pattern, difference in _COMPONENTS.items():
        if re.search(pattern, name, re.IGNORECASE):
            listed = ", ".join(quote(item.text) for item in options.find("dimensions").items[:20])
            named = quote(name) + (f" ({listed})" if listed else "")
            collector.tell(f"{path}:{options.line}", f"in Rasa, {named} {difference}")
            return


def _describe_entities(entities: YamlNode, path: Path, collector: Collector) -> None:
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
    if not (mark := _NLU_MARKS.get(path.suffix.lower())) or not path.is_file():
        return False
    if path.stem.lower() == "readme":
        return False
    with path.open("rb") as file:
        # The marks are ASCII, which UTF-16 pads with zeros.
        data = file.read(MAX_BYTES).replace(b"\0", b"").lstrip(b"\xff\xfe")
    return re.search(mark, data) is not None

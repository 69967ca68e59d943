"""Rasa's training data: its YAML (versions 2 and 3), and its older Markdown and JSON."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, YamlNode, fields_of, parse_yaml
from recurra.tasks.slots.data.markup import entity_value, parse_escaped, parse_markup
from recurra.tasks.slots.data.rasa_project import MARKDOWN_MARK, list_file
from recurra.text.files import TextFile, quote

NO_INTENT = "no_intent"  # Every example in YAML stands under some intent.
_BLOCK_KINDS = ("intent", "synonym", "lookup", "regex")

# The top-level keys of a project's stories, rules, domain and configuration.
_OTHER_FILES = {"stories", "rules", "responses", "intents", "pipeline", "policies", "flows"}

_MARKDOWN_HEADING = re.compile(r"(#++)\s*+([^:：]++)[:：](.*)")
_MARKDOWN_COMMENT = re.compile(r"<!--.*?(--!*>|\Z)", re.DOTALL)
_MARKDOWN_ESCAPES = {"\\n": "\n", "\\r": "\r", "\\t": "\t"}


class _Entry(NamedTuple):
    source: str
    text: str
    # What Rasa's markup cannot say, and `convert` keeps under `metadata: {recurra: ...}`.
    escaped: bool = False
    partition: str | None = None
    bare: bool = False
    asked: tuple[str, ...] = ()


def _add(kind: str, name: str, entry: _Entry, collector: Collector) -> None:
    source, line = entry.source, entry.text
    if kind == "intent":
        if entry.escaped:
            text, spans = parse_escaped(parse_markup, line, source, collector)
        else:
            text, spans = parse_markup(line, source, collector)
        intent = None if entry.bare and name == NO_INTENT else name
        collector.add(
            text, intent, spans, source, entry.partition, states_slots=False, asked=entry.asked
        )
    elif kind == "lookup":
        collector.add_lookup(name, line, source)
    elif line and kind == "regex":
        collector.add_regex(name, line, source)
    elif line:
        collector.add_synonym(line, name, source)


# YAML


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
        before, asked = self._collector.items, self._asked(item)
        for entry in self._examples(fields["examples"]) if "examples" in fields else ():
            with self._collector.recovering():
                _add(kind, name, entry._replace(asked=entry.asked or asked), self._collector)
        if self._collector.items == before:
            self._collector.note(self._at(item), "skipped a block with no examples", quote(name))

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
        ours, asked = entry.find("metadata", "recurra"), self._asked(entry)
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
        return _Entry(source, text, escaped, ours.find("partition").text, bare, asked)

    def _asked(self, node: YamlNode) -> tuple[str, ...]:
        """From the metadata of an example or of its block."""
        asked = node.find("metadata", "recurra", "asked")
        names = asked.items or [asked] * bool(asked.value)
        return tuple(self._string(name, "a slot's name in `asked:`") for name in names)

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


# Markdown, which Rasa read before version 3


def is_markdown(file: TextFile) -> bool:
    return re.search(MARKDOWN_MARK, file.text) is not None


def read_markdown(file: TextFile, collector: Collector) -> None:
    kind = name = ""
    for number, padded in enumerate(_without_comments(file).split("\n"), 1):
        source, line = f"{file.name}:{number}", padded.removeprefix("\ufeff").strip()
        with collector.recovering():
            heading = _MARKDOWN_HEADING.match(line)
            if heading and (heading[1] != "#" or heading[2].strip().lower() in _BLOCK_KINDS):
                kind, name = heading[2].strip().lower(), heading[3].strip()
                if kind not in _BLOCK_KINDS or not name:
                    kind = ""
                    raise DataError(
                        f"{source}: expected `## intent:`, `## synonym:`, `## lookup:` or "
                        f"`## regex:` and then a name, but got {quote(line)}. Correct it."
                    )
            elif line.strip("-*_ ") and not line.startswith("#"):  # not a rule or a title
                _markdown_line(kind, name, _Entry(source, line), Path(file.name), collector)


def _markdown_line(kind: str, name: str, entry: _Entry, path: Path, collector: Collector) -> None:
    source, line = entry.source, entry.text
    if kind and line[0] in "-*+":
        item = line[1:].strip()
        if kind != "regex":
            item = re.sub(r"\\[nrt]", lambda escape: _MARKDOWN_ESCAPES[escape[0]], item)
        _add(kind, name, _Entry(source, item), collector)
    elif kind == "lookup":
        for value in collector.open(list_file(line, path, source)).lines():
            collector.add_lookup(name, value, source)
    else:
        what = "skipped a line that is not a `- ` item under a heading such as `## intent:greet`"
        collector.note(source, what, quote(line))


def _without_comments(file: TextFile) -> str:
    def line_ends(comment: re.Match[str]) -> str:
        if not comment[1]:
            line = file.text.count("\n", 0, comment.start()) + 1
            raise DataError(f"{file.name}:{line}: a comment is never closed. End it with `-->`.")
        return "\n" * comment[0].count("\n")

    return _MARKDOWN_COMMENT.sub(line_ends, file.text)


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
    start, end, value = entity.integer("start"), entity.integer("end"), entity_value(entity)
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
    value = entity_value(fields) or fields.string("value")
    for text in fields.strings("synonyms"):
        if text.strip():
            collector.add_synonym(text.strip(), value, fields.source)


def _regex(fields: Fields, _: Path, collector: Collector) -> None:
    if pattern := fields.string("pattern"):
        collector.add_regex(fields.string("name"), pattern, fields.source)


def _lookup(fields: Fields, path: Path, collector: Collector) -> None:
    name, elements = fields.string("name"), fields.get("elements")
    if isinstance(elements, str):
        values = collector.open(list_file(elements, path, fields.source)).lines()
    else:
        values = fields.strings("elements")
    for value in values:
        collector.add_lookup(name, value, fields.source)


_JSON_SECTIONS = {
    "common_examples": ("an example", _example),
    "intent_examples": ("an example", _example),
    "entity_examples": ("an example", _example),
    "entity_synonyms": ("a synonym", _synonym),
    "regex_features": ("a regex", _regex),
    "lookup_tables": ("a lookup table", _lookup),
}

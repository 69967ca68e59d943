"""Rasa's YAML training data, versions 2 and 3."""

from collections.abc import Iterator
from typing import NamedTuple

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.markup import parse_escaped, parse_markup
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.yaml_tree import Node, parse_yaml
from recurra.text.files import TextFile

_KINDS = ("intent", "synonym", "lookup", "regex")

# The top-level keys of a project's stories, rules, domain and configuration.
_OTHER_FILES = {"stories", "rules", "responses", "intents", "pipeline", "policies", "flows"}


class _Entry(NamedTuple):
    source: str
    text: str
    # What Rasa's markup cannot say, and `convert` keeps under `metadata: {recurra: ...}`.
    escaped: bool = False
    partition: str | None = None


def read_rasa(file: TextFile, collector: Collector) -> None:
    reader = _Reader(file.name, collector)
    for root in parse_yaml(file):
        if root.value:
            with collector.recovering():
                reader.document(root)


class _Reader:
    def __init__(self, name: str, collector: Collector) -> None:
        self._name = name
        self._collector = collector

    def document(self, root: Node) -> None:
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
        if misplaced := [key for key in unused if key in (*_KINDS, "examples")]:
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

    def _item(self, item: Node) -> None:
        expected = "an item with `examples:` and one of `intent:`, `synonym:`, `lookup:`, `regex:`"
        fields = self._mapping(item, expected)
        kinds = fields.keys() - {"examples", "metadata"}
        if len(kinds) != 1 or (kind := kinds.pop()) not in _KINDS:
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
            collector.add(text, name, spans, source, entry.partition)
        elif kind == "lookup":
            collector.add_lookup(name, line, source)
        elif line and kind == "regex":
            collector.add_regex(name, line, source)
        elif line:
            collector.add_synonym(line, name, source)

    def _examples(self, node: Node) -> Iterator[_Entry]:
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

    def _list_entry(self, entry: Node) -> _Entry:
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
        return _Entry(
            source, text, ours.find("escaped").text == "true", ours.find("partition").text
        )

    def _mapping(self, node: Node, expected: str) -> dict[str, Node]:
        if isinstance(node.value, dict):
            fields = {key.lower(): value for key, value in node.value.items()}
            if len(fields) == len(node.value):
                return fields
        raise self._unexpected(node, expected)

    def _string(self, node: Node, expected: str) -> str:
        if not isinstance(node.value, str) or not node.value.strip():
            raise self._unexpected(node, expected)
        return node.value.strip()

    def _at(self, node: Node, line_in_block: int = 0) -> str:
        # Only in a `|` block do the string's lines follow the file's.
        return f"{self._name}:{node.line + (line_in_block if node.style == '|' else 0)}"

    def _unexpected(self, node: Node, expected: str) -> DataError:
        if node.style == ">":
            got = "`>`, which joins the lines"
        elif isinstance(node.value, dict) and node.value:
            got = "the keys " + ", ".join(map(quote, list(node.value)[:8]))
        else:
            got = quote(node.value or None)
        return DataError(f"{self._at(node)}: expected {expected}, but got {got}.")

"""Rasa's YAML training data, versions 2 and 3."""

from collections.abc import Iterator

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.markup import parse_markup
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.yaml_tree import Node, parse_yaml
from recurra.text.files import TextFile

_KINDS = ("intent", "synonym", "lookup", "regex")

# The top-level keys of a project's stories, rules, domain and configuration.
_OTHER_FILES = {"stories", "rules", "responses", "intents", "pipeline", "policies", "flows"}


def read_rasa(file: TextFile, collector: Collector) -> None:
    reader = _Reader(file.name, collector)
    for root in parse_yaml(file):
        if root.value:
            reader.document(root)


class _Reader:
    def __init__(self, name: str, collector: Collector) -> None:
        self._name = name
        self._collector = collector

    def document(self, root: Node) -> None:
        expected = "Rasa training data, with its examples under `nlu:`"
        sections = self._mapping(root, expected)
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
                self._item(item)

    def _item(self, item: Node) -> None:
        expected = "an item with `examples:` and one of `intent:`, `synonym:`, `lookup:`, `regex:`"
        fields = self._mapping(item, expected)
        kinds = fields.keys() - {"examples", "metadata"}
        if len(kinds) != 1 or (kind := kinds.pop()) not in _KINDS:
            raise self._unexpected(item, expected)
        name = self._string(fields[kind], f"a name after `{kind}:`")
        if kind in ("lookup", "regex"):
            self._collector.note(self._at(item), f"`{kind}` blocks are not used", quote(name))
            return
        examples = list(self._examples(fields["examples"])) if "examples" in fields else []
        if not examples:
            self._collector.note(self._at(item), "skipped a block with no examples", quote(name))
        for source, line in examples:
            if kind == "intent":
                text, spans = parse_markup(line, source, self._collector)
                self._collector.add(text, name, spans, source)
            elif line:
                self._collector.add_synonym(line, name, source)

    def _examples(self, node: Node) -> Iterator[tuple[str, str]]:
        """Each example's place and text, from a block of `- ` lines or from a list."""
        if isinstance(node.value, list):
            for entry in node.value:
                yield self._list_entry(entry)
            return
        if not isinstance(node.value, str) or node.style == ">":
            raise self._unexpected(node, "`examples: |`, followed by one `- ` line an example")
        for offset, padded in enumerate(node.value.split("\n"), 1):
            line = padded.strip()
            source = self._at(node, offset)
            if line.startswith("-"):
                yield source, line[1:].strip()
            elif line and not line.startswith("#"):
                raise DataError(
                    f"{source}: expected an example that starts with '- ', but got {quote(line)}. "
                    "Add the dash, or check the line's indentation."
                )

    def _list_entry(self, entry: Node) -> tuple[str, str]:
        expected = "`- text:` with an example, or `|` after `examples:`"
        if not isinstance(entry.value, str):
            fields = self._mapping(entry, expected)
            if fields.keys() - {"metadata"} != {"text"}:
                raise self._unexpected(entry, expected)
            entry = fields["text"]
        return self._at(entry, 1), self._string(entry, expected)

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

"""YAML as a tree of strings with line numbers, within limits on nesting and aliases.

The tree is built from the parser's events. Nothing is constructed or resolved, so `no`, `007`
and `12:30` stay as typed, and a tag runs no code.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.messages import quote
from recurra.text.files import TextFile

MAX_DEPTH = 50
MAX_ALIASED = 1_000_000  # characters and nodes that a file's aliases repeat, in all

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# PyYAML ends lines at these, as YAML 1.1 did. To YAML 1.2 and to editors they are text.
_FALSE_BREAKS = "\x85\u2028\u2029"
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_COMMENT = re.compile(r"[ \t]++#")
_LOOK_ALIKE = re.compile(r"[ -]*+(?:[a-z]++:[\xa0\u3000]|[a-z]++：|[\t\xa0\u3000])")


@dataclass(frozen=True, slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    size: int  # characters and nodes, with aliases written out
    style: str = ""  # of a string: `|`, `>`, a quotation mark, or nothing
    cut: bool = False  # whether a `#` comment ends this unquoted string

    def find(self, *keys: str) -> "Node":
        """The node under these keys, or an empty one."""
        node = self
        for key in keys:
            child = node.value.get(key) if isinstance(node.value, dict) else None
            node = child or Node("", node.line, 0)
        return node

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def items(self) -> "list[Node]":
        return self.value if isinstance(self.value, list) else []


def parse_yaml(file: TextFile) -> list[Node]:
    """The root of each document in the file."""
    if forbidden := _FORBIDDEN.search(file.text):
        line = file.text.count("\n", 0, forbidden.start()) + 1
        raise DataError(
            f"{file.name}:{line}: YAML cannot hold the character {quote(forbidden[0])}. Remove it."
        )
    try:
        return _Builder(file).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = _advice(file.lines()[:line])
        raise DataError(f"{file.name}:{line}: not valid YAML: {error.problem}. {advice}") from None


def _advice(lines: list[str]) -> str:
    """The parser stumbles at the last of these lines, or a little after an invisible cause."""
    for number, line in list(enumerate(lines, 1))[-5:]:
        if odd := _LOOK_ALIKE.match(line):
            return f"Line {number} has {quote(odd[0][-1])} where a plain space or colon belongs."
    return (
        f"The line is {quote(lines[-1].strip())}. Check that the lines are indented evenly, "
        "and that `examples:` is followed by `|`."
    )


class _Builder:
    def __init__(self, file: TextFile) -> None:
        hide = _stand_ins(file.text)
        self._restore = {stand_in: original for original, stand_in in hide.items()}
        text = file.text.translate(hide) if hide else file.text
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._name, self._lines = file.name, file.lines()
        self._anchors: dict[str, Node] = {}
        self._aliased = 0

    def documents(self) -> list[Node]:
        return [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line)
        if isinstance(event, yaml.ScalarEvent):
            text = event.value.translate(self._restore) if self._restore else event.value
            end = None if event.style else event.end_mark
            cut = bool(end and text and _COMMENT.match(self._lines[end.line], end.column))
            node = Node(text, line, len(text) + 1, event.style or "", cut)
        elif depth == MAX_DEPTH:
            raise self._error(line, f"nested beyond the limit of {MAX_DEPTH} levels. Flatten it.")
        else:
            children = []
            while isinstance(child := next(self._events), yaml.NodeEvent):
                children.append(self._node(child, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            size = sum(child.size for child in children) + 1
            node = Node(children if is_list else self._mapping(children), line, size)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int) -> Node:
        if name not in self._anchors:
            raise self._error(
                line, f"no finished anchor is named {quote(name)}. Quote text that starts with *."
            )
        self._aliased += self._anchors[name].size
        if self._aliased > MAX_ALIASED:
            raise self._error(
                line, f"aliases repeat over the limit of {MAX_ALIASED:,} characters. Use fewer."
            )
        return self._anchors[name]

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        mapping: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(key.line, "expected a plain key. Quote text that has brackets.")
            if key.value in mapping:
                raise self._error(
                    key.line,
                    f"the key {quote(key.value)} appears twice. Merge the two, or start a new "
                    "item with '- '.",
                )
            mapping[key.value] = value
        return mapping

    def _error(self, line: int, message: str) -> DataError:
        return DataError(f"{self._name}:{line}: {message}")


def _stand_ins(text: str) -> dict[int, int]:
    """Private-use characters, absent from the text, to carry the false breaks past the parser."""
    present = [ord(character) for character in _FALSE_BREAKS if character in text]
    used = set(text) if present else set()
    free = (code for code in range(0xF0000, 0x10FFFE) if chr(code) not in used)
    return dict(zip(present, free, strict=False))

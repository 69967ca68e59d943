"""JSON and YAML documents whose parts know their lines, so that errors can name the place.

YAML becomes a tree of strings, built from the parser's events within limits on nesting and aliases.
Nothing is constructed or resolved: `no`, `007` and `12:30` stay as typed, and a tag runs no code.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from json import decoder, scanner
from numbers import Real
from typing import Any, Self

import yaml

from recurra.tasks.slots.data.dataset import DataError
from recurra.text.files import TextFile, printable, quote

_LARGEST = 2**53

_MAX_YAML_DEPTH = 50
_MAX_ALIASED = 1_000_000  # characters and nodes that a file's aliases repeat, in all

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# PyYAML ends lines at these, as YAML 1.1 did. To YAML 1.2 and to editors they are text.
_FALSE_BREAKS = "\x85\u2028\u2029"
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_COMMENT = re.compile(r"[ \t]++#")
_LOOK_ALIKE = re.compile(r"[ -]*+(?:[a-z]++:[\xa0\u3000]|[a-z]++：|[\t\xa0\u3000])")


# JSON


class Fields:
    """An object's fields. Keys match in any letter case, and null counts as absent."""

    def __init__(self, value: object, what: str, source: str) -> None:
        if not isinstance(value, Mapping):
            raise DataError(
                f"{source}: expected {what} to be an object in braces, but got {quote(value)}."
            )
        self._what, self.source = what, source
        self._fields = {str(key).strip().lower(): field for key, field in value.items()}
        if len(self._fields) < len(value):
            raise DataError(f"{source}: {what} has one key in two spellings. Remove one.")
        self.get: Callable[[str], object] = self._fields.get  # A method would cost a call more.

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def keys(self) -> list[str]:
        return list(self._fields)

    def has(self, *keys: str) -> bool:
        return None not in map(self._fields.get, keys)

    def has_key(self, key: str) -> bool:
        """Whether the key is there, even with null."""
        return key in self._fields

    def string(self, key: str) -> str:
        value = self.get(key)
        if not isinstance(value, str):
            raise self._wrong(key, "a string")
        return value

    def label(self, key: str) -> str | None:
        """An optional name or value. Tools often write these as whole numbers."""
        value = self.get(key)
        if value is None or isinstance(value, str):
            return value
        return str(self.integer(key, expected="a string"))

    def integer(self, key: str, expected: str = "a whole number") -> int:
        value = self.get(key)
        if type(value) is int and abs(value) < _LARGEST:
            return value
        # `Real` takes in NumPy's numbers, and the 3.0 that a data frame makes of 3.
        if isinstance(value, bool) or not isinstance(value, Real):
            raise self._wrong(key, expected)
        if not value < _LARGEST or value < -_LARGEST or not float(value).is_integer():
            raise self._wrong(key, expected)
        return int(float(value))

    def items(self, key: str) -> list[object]:
        """An optional list."""
        value = self.get(key)
        if not isinstance(value, list | tuple | None):
            raise self._wrong(key, "a list")
        return list(value or ())

    def strings(self, key: str) -> list[str]:
        """An optional list of strings, among which whole numbers may stand."""
        items = self.items(key)
        if not all(type(item) in (str, int) for item in items):
            raise self._wrong(key, "a list of strings")
        return list(map(str, items))

    def mapping(self, key: str) -> Mapping[str, object]:
        """An optional object whose keys are the user's own names."""
        value = self.get(key)
        if not isinstance(value, Mapping | None):
            raise self._wrong(key, "an object")
        return value or {}

    def part(self, key: str) -> "Fields":
        """An optional object whose keys are the format's."""
        return fields_of(self.mapping(key), f'"{printable(key[:60])}"', self.source)

    def objects(self, key: str, what: str) -> "list[Fields]":
        """An optional list of such objects."""
        return [fields_of(item, what, self.source) for item in self.items(key)]

    def _wrong(self, key: str, expected: str) -> DataError:
        if key in self._fields:
            got = f"got {quote(self.get(key))}"
        else:
            keys = ", ".join(map(quote, self.keys()[:8]))
            got = f"it has no such key, only {keys}" if keys else "it is empty"
        where = f'"{printable(key[:60])}" in {self._what}'
        return DataError(f"{self.source}: expected {where} to be {expected}, but {got}.")


def parse_json(line: str, start: int, source: str, advice: str) -> tuple[object, int]:
    """The JSON value that begins at `line[start]`, and the offset after it."""
    try:
        return _DECODER.raw_decode(line, start)
    except (RecursionError, _RepeatedKeyError, ValueError) as error:
        rest = line[error.pos :] if isinstance(error, json.JSONDecodeError) else ""
        problem = _json_problem(error, rest)
    raise DataError(f"{source}: not valid JSON. {problem}. {advice}")


@dataclass(frozen=True)
class JsonDocument:
    """A file that is one JSON value. `source_of` gives the place of each object in `root`."""

    name: str
    root: object

    @classmethod
    def parse(cls, file: TextFile) -> Self:
        parser = _JsonParser(file)
        try:
            return cls(file.name, parser.decode(file.text))
        except json.JSONDecodeError as error:
            rest = file.text[error.pos : error.pos + 100].partition("\n")[0]
            parser.offset = error.pos
            problem = _json_problem(error, rest)
        except (RecursionError, _RepeatedKeyError, ValueError) as error:
            problem = _json_problem(error, "")
        raise DataError(
            f"{parser.place(parser.offset)}: not valid JSON. {problem}. Check the commas, brackets "
            "and straight double quotes there."
        )

    @property
    def source(self) -> str:
        return f"{self.name}:1"

    @property
    def fields(self) -> Fields:
        """The root's fields. It is an error if the root is not an object."""
        return fields_of(self.root, "the file", self.source)


def fields_of(value: object, what: str, outer: str) -> Fields:
    """An object's fields, with its own place. `outer` is the place of what should contain one."""
    return Fields(value, what, source_of(value, outer))


def source_of(value: object, outer: str) -> str:
    return value.source if isinstance(value, _Object) else outer


class _Object(dict[str, object]):
    __slots__ = ("source",)
    source: str


class _JsonParser(json.JSONDecoder):
    """The standard library's scanner in Python, which unlike the one in C tells where it is."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(object_pairs_hook=_without_repeats, strict=False)
        self.offset = 0  # of the latest object
        self._name = file.name
        self._breaks = [found.end() for found in re.finditer("\n", file.text.rstrip())]
        self.parse_object = self._object
        self.scan_once = scanner.py_make_scanner(self)  # type: ignore[attr-defined]

    def place(self, offset: int) -> str:
        if not self._breaks:  # In a file of one long line, only the column helps.
            return f"{self._name}:1:{offset + 1}"
        return f"{self._name}:{bisect_right(self._breaks, offset) + 1}"

    def _object(self, text_and_offset: tuple[str, int], *rest: Any) -> tuple[_Object, int]:
        start = self.offset = text_and_offset[1] - 1
        fields, end = decoder.JSONObject(text_and_offset, *rest)  # type: ignore[attr-defined]
        found = _Object(fields)
        found.source = self.place(start)
        return found, end


def _json_problem(error: Exception, rest: str) -> str:
    """Why parsing failed. `rest` is what stands at a syntax error, up to the end of its line."""
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at {quote(rest) if rest else 'the line end'}"
    if isinstance(error, RecursionError):
        return "Nested too deeply"
    if isinstance(error, _RepeatedKeyError):
        return f"The key {error} appears twice"
    return "A number has thousands of digits"


class _RepeatedKeyError(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON parsers keep the last of a repeated key, which would drop labels unseen."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKeyError(quote(key))
            seen.add(key)
    return fields


# Not strict, so that a tab pasted into a string is a tab.
_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


# YAML


@dataclass(frozen=True, slots=True)
class YamlNode:
    value: "str | list[YamlNode] | dict[str, YamlNode]"
    line: int
    size: int  # characters and nodes, with aliases written out
    style: str = ""  # of a string: `|`, `>`, a quotation mark, or nothing
    cut: bool = False  # whether a `#` comment ends this unquoted string

    def find(self, *keys: str) -> "YamlNode":
        """The node under these keys, or an empty one."""
        node = self
        for key in keys:
            child = node.value.get(key) if isinstance(node.value, dict) else None
            node = child or YamlNode("", node.line, 0)
        return node

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def items(self) -> "list[YamlNode]":
        return self.value if isinstance(self.value, list) else []


def parse_yaml(file: TextFile) -> list[YamlNode]:
    """The root of each document in the file."""
    if forbidden := _FORBIDDEN.search(file.text):
        line = file.text.count("\n", 0, forbidden.start()) + 1
        raise DataError(
            f"{file.name}:{line}: YAML cannot hold the character {quote(forbidden[0])}. Remove it."
        )
    try:
        return _YamlBuilder(file).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = _yaml_advice(file.lines()[:line])
        raise DataError(f"{file.name}:{line}: not valid YAML: {error.problem}. {advice}") from None


def _yaml_advice(lines: list[str]) -> str:
    """The parser stumbles at the last of these lines, or a little after an invisible cause."""
    for number, line in list(enumerate(lines, 1))[-5:]:
        if odd := _LOOK_ALIKE.match(line):
            return f"Line {number} has {quote(odd[0][-1])} where a plain space or colon belongs."
    return (
        f"The line is {quote(lines[-1].strip())}. Check that the lines are indented evenly, "
        "and that `examples:` is followed by `|`."
    )


class _YamlBuilder:
    def __init__(self, file: TextFile) -> None:
        hide = _stand_ins(file.text)
        self._restore = {stand_in: original for original, stand_in in hide.items()}
        text = file.text.translate(hide) if hide else file.text
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._name, self._lines = file.name, file.lines()
        self._anchors: dict[str, YamlNode] = {}
        self._aliased = 0

    def documents(self) -> list[YamlNode]:
        return [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: yaml.NodeEvent, depth: int) -> YamlNode:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line)
        if isinstance(event, yaml.ScalarEvent):
            text = event.value.translate(self._restore) if self._restore else event.value
            end = None if event.style else event.end_mark
            cut = bool(end and text and _COMMENT.match(self._lines[end.line], end.column))
            node = YamlNode(text, line, len(text) + 1, event.style or "", cut)
        elif depth == _MAX_YAML_DEPTH:
            raise self._error(
                line, f"nested beyond the limit of {_MAX_YAML_DEPTH} levels. Flatten it."
            )
        else:
            children = []
            while isinstance(child := next(self._events), yaml.NodeEvent):
                children.append(self._node(child, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            size = sum(child.size for child in children) + 1
            node = YamlNode(children if is_list else self._mapping(children), line, size)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int) -> YamlNode:
        if name not in self._anchors:
            raise self._error(
                line, f"no finished anchor is named {quote(name)}. Quote text that starts with *."
            )
        self._aliased += self._anchors[name].size
        if self._aliased > _MAX_ALIASED:
            raise self._error(
                line, f"aliases repeat over the limit of {_MAX_ALIASED:,} characters. Use fewer."
            )
        return self._anchors[name]

    def _mapping(self, children: list[YamlNode]) -> dict[str, YamlNode]:
        mapping: dict[str, YamlNode] = {}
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

"""A JSON document whose objects know their lines."""

import json
import re
from bisect import bisect_right
from json import decoder, scanner
from typing import Any

from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.objects import Fields, RepeatedKeyError, json_problem, without_repeats
from recurra.text.files import TextFile


class _Object(dict[str, object]):
    __slots__ = ("source",)
    source: str


def parse_document(file: TextFile) -> object:
    parser = _Parser(file)
    try:
        return parser.decode(file.text)
    except json.JSONDecodeError as error:
        rest = file.text[error.pos : error.pos + 100].partition("\n")[0]
        parser.offset = error.pos
        problem = json_problem(error, rest)
    except (RecursionError, RepeatedKeyError, ValueError) as error:
        problem = json_problem(error, "")
    raise DataError(
        f"{parser.place(parser.offset)}: not valid JSON. {problem}. Check the commas, brackets "
        "and straight double quotes there."
    )


def fields_of(value: object, what: str, outer: str) -> Fields:
    """An object's fields, with its own place. `outer` is the place of what should contain one."""
    return Fields(value, what, source_of(value, outer))


def source_of(value: object, outer: str) -> str:
    return value.source if isinstance(value, _Object) else outer


class _Parser(json.JSONDecoder):
    """The standard library's scanner in Python, which unlike the one in C tells where it is."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(object_pairs_hook=without_repeats, strict=False)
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

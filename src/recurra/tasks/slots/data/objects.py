"""JSON objects, and typed access to their fields with errors that name the place."""

import json
from collections.abc import Mapping
from numbers import Real

from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.messages import quote

_LARGEST = 2**53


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

    def keys(self) -> list[str]:
        return list(self._fields)

    def get(self, key: str) -> object:
        return self._fields.get(key)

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

    def _wrong(self, key: str, expected: str) -> DataError:
        if key in self._fields:
            got = f"got {quote(self.get(key))}"
        else:
            keys = ", ".join(map(quote, self.keys()[:8]))
            got = f"it has no such key, only {keys}" if keys else "it is empty"
        return DataError(
            f'{self.source}: expected "{key}" in {self._what} to be {expected}, but {got}.'
        )


def parse_json(line: str, start: int, source: str, advice: str) -> tuple[object, int]:
    """The JSON value that begins at `line[start]`, and the offset after it."""
    try:
        return _DECODER.raw_decode(line, start)
    except (RecursionError, RepeatedKeyError, ValueError) as error:
        rest = line[error.pos :] if isinstance(error, json.JSONDecodeError) else ""
        problem = json_problem(error, rest)
    raise DataError(f"{source}: not valid JSON. {problem}. {advice}")


def json_problem(error: Exception, rest: str) -> str:
    """Why parsing failed. `rest` is what stands at a syntax error, up to the end of its line."""
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at {quote(rest) if rest else 'the line end'}"
    if isinstance(error, RecursionError):
        return "Nested too deeply"
    if isinstance(error, RepeatedKeyError):
        return f"The key {error} appears twice"
    return "A number has thousands of digits"


class RepeatedKeyError(Exception):
    pass


def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON parsers keep the last of a repeated key, which would drop labels unseen."""
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise RepeatedKeyError(quote(key))
        fields[key] = value
    return fields


# Not strict, so that a tab pasted into a string is a tab.
_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats, strict=False)

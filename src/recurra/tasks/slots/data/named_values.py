"""Slots given as names with their values, and no offsets, in a table's cell or a JSON record."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from recurra.tasks.slots.data.slot_columns import Sentence
from recurra.tasks.slots.data.tags import is_tag

#: The keys under which tools put a slot's name. Beside `type`, `entity` is its text.
NAME_KEYS = ("label", "slot", "type", "entity", "name")
PAIR = re.compile(r"([^\W\d][\w ./#-]*+)[:：=](?!//)(.+)")

_BETWEEN_PAIRS = re.compile(r"[;；|,，\n]\s*+(?=[^\W\d][\w ./#-]{0,200}+[:：=])")
_DEEPEST = 3
_MOST_TRIED = 50


def pairs(value: Any, text: str) -> list[tuple[str, str]]:
    """From `city: Oslo; day: Friday`, `{"city": "Oslo"}`, or a list of pairs or objects."""
    given: list[tuple[object, object]] = []
    if isinstance(value, str):
        parts = _BETWEEN_PAIRS.split(value.rstrip(";；"))
        given = [(m[1], m[2]) if (m := PAIR.fullmatch(part)) else (None, "") for part in parts]
    elif isinstance(value, Mapping):
        given = [(k, v) for k, vs in value.items() for v in (vs if isinstance(vs, list) else [vs])]
    elif isinstance(value, list) and all(isinstance(p, list) and len(p) == 2 for p in value):
        if not any(is_tag(str(last)) for _, last in value):
            value_first = all(str(first).casefold() in text.casefold() for first, _ in value)
            given = [(b, a) if value_first else (a, b) for a, b in value]
    elif isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        for item in value:
            slot = next(filter(None, map(item.get, NAME_KEYS)), 0)
            given.append((slot, item.get("text") or item.get("value") or item.get("entity", {})))
    if all(isinstance(k, str) and type(v) in (str, int, float, type(None)) for k, v in given):
        return [(str(k), "" if v is None else str(v).strip()) for k, v in given]
    return []


def quote_from(value: object, text: str) -> bool:
    """Whether a name anywhere in the value stands for a part of the text, as a slot's does."""
    values = (found for _, found in zip(range(_MOST_TRIED), _values(value, text, 0), strict=False))
    folded = text.casefold().strip()
    parts = [each for each in values if each.casefold() in folded and each.casefold() != folded]
    return bool(parts) and any(map(Sentence(text).places, parts))


def _values(value: object, text: str, depth: int) -> Iterator[str]:
    if found := pairs(value, text):
        # A number is as likely to be a count or an id.
        yield from (each for _, each in found if any(map(str.isalpha, each)))
    elif isinstance(value, Mapping | list) and depth < _DEEPEST:
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _values(inner, text, depth + 1)

"""Values that are known at export, as the words and the read-only data of compiled Python."""

import struct
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from recurra.export.native.python import machine as m
from recurra.export.native.python.definitions import fields_of, is_plain_data
from recurra.modelfile.hashing import code_points

_TABLES = {m.UINT8: "<u1", m.UINT16: "<u2", m.UINT32: "<u4", m.INT32: "<i4", m.UINT64: "<u8"}


@dataclass(frozen=True, eq=False)
class Static:
    """A value that is known at export."""

    value: Any

    def _identity(self) -> object:
        try:
            return type(self.value), hash(self.value), self.value
        except TypeError:
            return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    @property
    def is_data(self) -> bool:
        """Whether it can be stored as it is. Any other object is known only by a number."""
        kinds = str, int, float, Sequence, Mapping, Set, np.ndarray
        return self.value is None or isinstance(self.value, kinds) or is_plain_data(self.value)


@dataclass(frozen=True)
class Closure:
    """A function and its first arguments. Each None is a field of the instances."""

    parts: tuple[Static | None, ...]


Class = type | Closure | Static
"""What an instance's number stands for. A `Static` is the only instance of its own."""


class Constants:
    """`data` holds what the words that were given out lead to, and `classes` their classes.

    The function `start` gives the data's address, and is written once the data is complete.
    """

    def __init__(self, start: ir.Function) -> None:
        self.start, self.data = start, bytearray(8)
        self.classes: list[Class] = [Static(...)]  # Number 0 would be false.
        self._offsets: dict[bytes, int] = {}
        self._words: dict[int, tuple[int, object]] = {}

    def word(self, value: Any) -> int:
        if id(value) not in self._words:
            self._words[id(value)] = self._made(value), value  # which keeps its id taken
        return self._words[id(value)][0]

    def instance(self, kind: Class, fields: int) -> int:
        """The word of an instance, less its offset."""
        if kind not in self.classes:
            self.classes.append(kind)
        tag = m.RECORD if isinstance(kind, type) and issubclass(kind, tuple) else m.OBJECT
        return _word(tag, self.classes.index(kind) << 8 | fields)

    def _made(self, value: Any) -> int:
        if value is None or isinstance(value, bool):
            return _word(m.NONE if value is None else m.BOOL, 0, bool(value))
        if isinstance(value, int):
            is_small = -(2**55) <= value < 2**55
            return int(value) if is_small else _word(m.KEY, 0, self._words_at([value]))
        if isinstance(value, float):
            return _word(m.FLOAT, 0, int.from_bytes(struct.pack("<f", value), "little"))
        if isinstance(value, str):
            return _word(m.STR, len(value), self._stored(code_points(value)))
        if is_plain_data(value):
            fields = [self.word(getattr(value, name)) for name in fields_of(type(value))]
            return self.instance(type(value), len(fields)) | self._words_at(fields)
        if isinstance(value, Mapping | Set):
            return self._searchable(value)
        if Static(value).is_data:
            return self._view(value)
        return self.instance(Static(value), 0)

    def _view(self, values: Collection[Any] | NDArray[Any]) -> int:
        items = values.tolist() if isinstance(values, np.ndarray) else list(values)
        if items and all(type(each) is int for each in items):
            least, most = min(items), max(items)
            for tag, dtype in _TABLES.items():
                if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
                    return _word(tag, len(items), self._stored(np.array(items, dtype).tobytes()))
        return _word(m.TUPLE, len(items), self._words_at(list(map(self.word, items))))

    def _searchable(self, table: Mapping[Any, Any] | Set[Any]) -> int:
        is_dict = isinstance(table, Mapping)
        keys = list(table) if is_dict else sorted(table, key=_sort_key)
        order = sorted(range(len(keys)), key=lambda place: _sort_key(keys[place]))
        fields = [
            len(keys),
            self._view(keys),
            self._view(table.values() if isinstance(table, Mapping) else ()),
            self.word(None) if order == sorted(order) else self._view(order),
        ]
        return _word(m.DICT if is_dict else m.SET, 0, self._words_at(fields))

    def _words_at(self, words: Sequence[int]) -> int:
        return self._stored(b"".join((word % 2**64).to_bytes(8, "little") for word in words))

    def _stored(self, content: bytes) -> int:
        if content not in self._offsets:
            self._offsets[content] = len(self.data)
            self.data += content + bytes(-len(content) % 8)
        return self._offsets[content]


def _word(tag: int, size: int, offset: int = 0) -> int:
    if size >> 24 or offset >= m.HEAP and tag != m.FLOAT:  # noqa: RUF021
        raise OverflowError("a constant is too large")
    return tag << 56 | size << 32 | offset


def _sort_key(value: Any) -> tuple[Any, ...]:
    """The order of `objects.compare`."""
    if isinstance(value, tuple):
        return m.TUPLE, *map(_sort_key, value)
    return (0,) if value is None else (m.STR if isinstance(value, str) else m.KEY, value)

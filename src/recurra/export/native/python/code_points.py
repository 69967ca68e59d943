"""Sets of code points and mappings from them, as small tables that compiled code reads in place."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import ArrayLike, DTypeLike

from recurra.export.native.python.machine import machine

CODE_POINTS = sys.maxunicode + 1
HAN_START, HAN_STOP = 0x4E00, 0xA000
"""The block of the common Chinese characters, which are worth a short cut as ASCII is."""

Members = int
"""A set at export, with a bit for each code point."""

EVERYTHING: Members = (1 << CODE_POINTS) - 1
ASCII: Members = (1 << 128) - 1
HAN: Members = (1 << HAN_STOP) - (1 << HAN_START)

# A set's table has a bitmap of ASCII, then flags, then the edges of runs. The flags say which
# categories it takes whole, and the runs are the exceptions, so that sets of letters stay small.
_FLAGS, _EDGES = 8, 9
_CATEGORIES = (r"\p{L}", r"\p{M}", r"\p{Nd}", r"\p{P}")
_HAN_CATEGORY, _HAN_EXCEPTIONS = 5, 6
_ENTRIES_PER_BLOCK = 16


class Table(np.ndarray[Any, Any]):
    """An array whose items are Python's integers, which do not overflow, as in compiled code."""

    def __getitem__(self, index: int) -> int:  # type: ignore[override]
        return int(self.item(index))


def table(values: ArrayLike, dtype: DTypeLike) -> Table:
    return np.array(values, dtype).view(Table)


@cache
def every_character() -> str:
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def members_of(spans: Iterable[tuple[int, int]]) -> Members:
    flags = np.zeros(CODE_POINTS, np.bool_)
    for start, stop in spans:
        flags[start:stop] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@cache
def set_table(members: Members) -> Table:
    """The table that `contains` reads."""
    flags, exceptions = 0, members
    for number, (category, starts) in enumerate(_categories()):
        if 2 * (members & starts).bit_count() > starts.bit_count():
            flags |= 1 << number
            exceptions ^= category
    flags |= bool(exceptions & HAN) << _HAN_EXCEPTIONS
    bitmap = [members >> shift & 0xFFFF for shift in range(0, 128, 16)]
    return table([*bitmap, flags, *_paged(_edges(exceptions & ~ASCII), _EDGES)], np.uint16)


@machine
def contains(members: Table, code_point: int) -> int:
    """1 for a member of the set, and 0 for any other."""
    if code_point < 128:
        return members[code_point >> 4] >> (code_point & 15) & 1
    flags = members[_FLAGS]
    if HAN_START <= code_point < HAN_STOP:
        if not flags >> _HAN_EXCEPTIONS:
            return flags >> _HAN_CATEGORY
        flags >>= _HAN_CATEGORY
    elif flags & (1 << _HAN_CATEGORY) - 1:
        runs = _category_runs()
        flags >>= runs[_after(runs, 0, code_point << 3 | 7) - 1] & 7
    return (flags + len(members) - _after(members, _EDGES, code_point)) & 1


def _paged(values: list[int], first: int) -> list[int]:
    """Sorted values, to stand from `first` on: where each page starts, then their low 16 bits."""
    pages = (values[-1] >> 16) + 2 if values else 1
    starts = [first + pages + bisect_left(values, page << 16) for page in range(pages)]
    return starts + [value & 0xFFFF for value in values]


@machine
def _after(paged: Table, first: int, value: int) -> int:
    """Where the first value above this one stands."""
    page = first + (value >> 16)
    if page + 1 >= paged[first]:
        return len(paged)
    low, high = paged[page], paged[page + 1]
    while low < high:
        middle = (low + high) >> 1
        if paged[middle] <= value & 0xFFFF:
            low = middle + 1
        else:
            high = middle
    return low


def _edges(members: Members) -> list[int]:
    """Where each run of members starts and stops."""
    changes = members ^ members << 1
    packed = np.frombuffer(changes.to_bytes(changes.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little").view(np.bool_)).tolist()


@cache
def _categories() -> list[tuple[Members, Members]]:
    """The members of each, and those that start its runs. Last come all others, and `HAN`."""
    found = (regex.finditer(f"{name}+", every_character()) for name in _CATEGORIES)
    named = [members_of(match.span() for match in matches) & ~HAN for matches in found]
    return [(own, own & ~(own << 1)) for own in (*named, EVERYTHING - sum(named) - HAN, HAN)]


@cache
def _category_runs() -> Table:
    runs = (s << 3 | n for n, (own, _) in enumerate(_categories()) for s in _edges(own)[::2])
    return table(_paged(sorted(runs), 0), np.uint16)


class PackedMapping(NamedTuple):
    """From numbers to lists of fewer than 32 numbers, in blocks of variable-length integers.

    An entry has its key's step from the key before, with its length, then the same step for its
    last number, then its other numbers. Unicode's steps are small, and compress well.

    Attributes:
        keys: The first key of each block.
        offsets: Where each block starts in `entries`, and where the last one stops.
    """

    keys: Table
    offsets: Table
    entries: Table


def packed(mapping: Mapping[int, Sequence[int]]) -> PackedMapping:
    keys, offsets, entries = sorted(mapping), [0], bytearray()
    for start in range(0, len(keys), _ENTRIES_PER_BLOCK):
        key_before, last_before = keys[start], 0
        for key in keys[start : start + _ENTRIES_PER_BLOCK]:
            *others, last = mapping[key]
            step = 2 * abs(last - last_before) + (last < last_before)
            for number in ((key - key_before) << 5 | len(others), step, *others):
                while number > 127:
                    entries.append(number & 127 | 128)
                    number >>= 7
                entries.append(number)
            key_before, last_before = key, last
        offsets.append(len(entries))
    firsts = table(keys[::_ENTRIES_PER_BLOCK], np.uint32)
    return PackedMapping(firsts, table(offsets, np.uint16), table(entries, np.uint8))


@machine
def look_up(mapping: PackedMapping, wanted: int, others: list[int]) -> int:
    """A key's last number, or 0 for a key that is missing. Its other numbers join `others`."""
    block = bisect_right(mapping.keys, wanted) - 1
    if block < 0:
        return 0
    entries, key = mapping.entries, mapping.keys[block]
    last = number = shift = place = length = 0
    for offset in range(mapping.offsets[block], mapping.offsets[block + 1]):
        number |= (entries[offset] & 127) << shift
        shift += 7
        if entries[offset] > 127:
            continue
        if place == 0:
            key, length = key + (number >> 5), (number & 31) + 2
            if key > wanted:
                break
        elif place == 1:
            last = last - (number >> 1) if number & 1 else last + (number >> 1)
        elif key == wanted:
            others.append(number)
        number = shift = 0
        place += 1
        if place == length:
            if key == wanted:
                return last
            place = 0
    return 0

"""Python's builtins and methods, as far as compiled code uses them. Iterators are lists."""

import bisect
import itertools
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from recurra.export.native.python import objects, unicode
from recurra.export.native.python.machine import (
    DICT,
    FLOAT,
    LIST,
    SET,
    STR,
    TUPLE,
    F,
    Word,
    fail,
    load,
    machine,
    store,
    to_integer,
)
from recurra.export.native.python.objects import address, size, tag, view
from recurra.modelfile import hashing

REPLACEMENTS: dict[object, Callable[..., Any]] = {
    len: objects.length,
    bool: objects.truth,
    iter: objects.view,
    unicodedata.normalize: unicode.normalize,
}
"""What is compiled in place of each function that is not written in the subset."""

_MISSING = ...


def replaces(original: object) -> Callable[[F], F]:
    def register(function: F) -> F:
        REPLACEMENTS[original] = function
        return function

    return register


@replaces(ord)
@machine
def _ord(character: Word) -> Word:
    if character >> 32 != STR << 24 | 1:
        fail()
    return load(address(character), 4)


@replaces(chr)
@machine
def _chr(code_point: int) -> Word:
    result = objects.new(STR, 1)
    store(address(result), 4, code_point)
    return result


@replaces(int)
@machine
def _int(number: Word) -> Word:
    return to_integer(number) if tag(number) == FLOAT else objects.integer(number)


@replaces(str)
def _str(value: Word) -> Word:
    if isinstance(value, str):
        return value
    if value < 0:
        return "-" + _str(-value)
    return (_str(value // 10) if value > 9 else "") + "0123456789"[value % 10]


@replaces(isinstance)
def _isinstance(value: Word, kind: type) -> Word:
    if kind is str:
        return tag(value) == STR
    return tag(value) >= STR if kind is Iterable else fail()


@replaces(list)
def _list(values: Word = ()) -> Word:
    return objects.to_list(values)


@replaces(tuple)
def _tuple(values: Word = ()) -> Word:
    return view(objects.to_list(values))


@replaces(set)
def _set(values: Word = ()) -> Word:
    result = objects.new_dict(SET)
    Set.update(result, values)
    return result


@replaces(dict.fromkeys)
def _from_keys(keys: Word) -> Word:
    return {key: None for key in keys}  # noqa: C420


@replaces(range)
def _range(start: int, stop: int | None = None) -> Word:
    first, end = (0, start) if stop is None else (start, stop)
    return [number for number in range(first, end)]  # noqa: C416


@replaces(enumerate)
def _enumerate(values: Word, start: int = 0) -> Word:
    items = view(values)
    return [(start + n, items[n]) for n in range(len(items))]


@replaces(zip)
def _zip(*columns: Word, strict: bool = False) -> Word:
    views = [view(column) for column in columns]
    count = min(map(len, views))
    if strict and count != max(map(len, views)):
        fail()
    return [view([items[n] for items in views]) for n in range(count)]


@replaces(map)
def _map(function: Word, values: Word) -> Word:
    return [function(value) for value in values]


@replaces(filter)
def _filter(test: Word, values: Word) -> Word:
    return [value for value in values if (value if test is None else test(value))]


@replaces(any)
def _any(values: Word) -> bool:
    return any(value for value in values)


@replaces(all)
def _all(values: Word) -> bool:
    return all(value for value in values)


@replaces(next)
def _next(values: Word, default: Word = _MISSING) -> Word:
    return values[0] if values or default is _MISSING else default


@replaces(sum)
def _sum(values: Word) -> Word:
    total = 0
    for value in values:
        total += value
    return total


@replaces(min)
def _min(first: Word, second: Word = _MISSING, *, default: Word = _MISSING) -> Word:
    if second is not _MISSING:
        return second if second < first else first
    least = default if default is not _MISSING and not first else view(first)[0]
    for value in first:
        least = min(least, value)
    return least


@replaces(max)
def _max(first: Word, second: Word = _MISSING, *, default: Word = _MISSING) -> Word:
    if second is not _MISSING:
        return second if second > first else first
    most = default if default is not _MISSING and not first else view(first)[0]
    for value in first:
        most = max(most, value)
    return most


@replaces(reversed)
def _reversed(values: Word) -> Word:
    return view(values)[::-1]


@replaces(sorted)
def _sorted(values: Word, *, key: Word = None, reverse: bool = False) -> Word:
    """By binary insertion, since what is long here is nearly in order."""
    result, keys = list[Word](), list[Word]()
    for value in reversed(values) if reverse else values:
        own = value if key is None else key(value)
        place = bisect.bisect_right(keys, own)
        objects.insert(keys, place, own)
        objects.insert(result, place, value)
    return result[::-1] if reverse else result


@replaces(bisect.bisect_left)
def _bisect_left(values: Word, value: Word, lo: int = 0) -> Word:
    return max(objects.bisect(view(values), None, value, 0), lo)


@replaces(bisect.bisect_right)
def _bisect_right(values: Word, value: Word, lo: int = 0) -> Word:
    return max(objects.bisect(view(values), None, value, 1), lo)


@replaces(itertools.accumulate)
def _accumulate(numbers: Word, *, initial: int | None = None) -> Word:
    total = initial or 0
    if initial is not None:
        yield total
    for number in numbers:
        total += number
        yield total


@replaces(itertools.compress)
def _compress(values: Word, kept: Word) -> Word:
    return [value for value, is_kept in zip(values, kept, strict=False) if is_kept]


@replaces(itertools.pairwise)
def _pairwise(values: Word) -> Word:
    return zip(values, view(values)[1:], strict=False)


@replaces(itertools.takewhile)
def _takewhile(test: Word, values: Word) -> Word:
    for value in values:
        if not test(value):
            break
        yield value


_step = machine(hashing.step)


@replaces(hashing.key_of)
@machine
def _key_of(text: Word, after: Word = hashing.EMPTY) -> Word:
    key = objects.unboxed(after)
    for character in text:
        key = _step(key, ord(character))
    return objects.boxed(key)


@replaces(hashing.KeySet.positions)
def _positions(self: Word, text: str) -> Word:
    key = hashing.key_of(text)
    first = stop = bisect.bisect_left(self.keys, key)
    while stop < len(self.keys) and self.keys[stop] == key:
        stop += 1
    return range(first, stop)


class Str:
    casefold, lower, upper = unicode.casefold, unicode.lower, unicode.upper
    isalnum, isalpha, isdigit = unicode.isalnum, unicode.isalpha, unicode.isdigit
    isspace, istitle, isupper = unicode.isspace, unicode.istitle, unicode.isupper

    @machine
    def isascii(self: Word) -> Word:
        bits = 0
        for n in range(size(self)):
            bits |= load(address(self) + 4 * n, 4)
        return bits < 128

    @machine
    def join(self: Word, parts: Word) -> Word:
        items, count = view(parts), 0
        if size(items) == 1:
            return items[0]
        for each in items:
            count += size(self) + len(each)
        result, place = objects.new(STR, count), 0
        for each in items:
            place = objects.copy(result, objects.copy(result, place, self), each)
        return objects.part(result, size(self) if count > 0 else 0, count)

    def replace(self: Word, old: str, new: str) -> Word:
        return new.join(self.split(old)) if old in self else self

    def split(self: Word, separator: str | None = None) -> Word:
        start = 0
        if separator is None:
            for place in range(len(self) + 1):
                if place == len(self) or self[place].isspace():
                    if place > start:
                        yield self[start:place]
                    start = place + 1
        else:
            while (place := objects.find_text(self, separator or fail(), start)) >= 0:
                yield self[start:place]
                start = place + len(separator)
            yield self[start:]

    def startswith(self: Word, start: str) -> Word:
        return self[: len(start)] == start

    def rstrip(self: Word) -> Word:
        stop = len(self)
        while stop and self[stop - 1].isspace():
            stop -= 1
        return self[:stop]

    def strip(self: Word) -> Word:
        start = 0
        while start < len(self) and self[start].isspace():
            start += 1
        return self[start:].rstrip()

    def translate(self: Word, table: Word) -> Word:
        found = [table.get(ord(character), character) for character in self]
        return "".join([each if isinstance(each, str) else chr(each) for each in found])


class Sequence:
    __getitem__, __contains__ = objects.get_item, objects.contains


class List(Sequence):
    append, extend = objects.append, objects.extend

    def tolist(self: Word) -> Word:
        """A program's results are lists of rows, which stand in for NumPy's arrays."""
        return self


class Dict:
    def get(self: Word, key: Word, default: Word = None) -> Word:
        place = objects.find(self, key)
        return default if place < 0 else Dict.values(self)[place]

    def setdefault(self: Word, key: Word, default: Word) -> Word:
        if key not in self:
            self[key] = default
        return self[key]

    def keys(self: Word) -> Word:
        return self

    def values(self: Word) -> Word:
        return view(objects.field(self, objects.VALUES))

    def items(self: Word) -> Word:
        return zip(self, Dict.values(self), strict=True)


class Set:
    def add(self: Word, value: Word) -> None:
        objects.put(self, value, None)

    def update(self: Word, values: Word) -> None:
        for value in values:
            objects.put(self, value, None)

    def isdisjoint(self: Word, values: Word) -> bool:
        return not any(value in self for value in values)


METHODS: dict[int, type] = {
    **dict.fromkeys(range(STR, TUPLE + 1), Sequence),
    STR: Str,
    LIST: List,
    DICT: Dict,
    SET: Set,
}
"""By the tag of their receiver."""

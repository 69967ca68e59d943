"""Compiled Python gives what CPython does."""

import json
import random
import struct
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress, pairwise, product, takewhile
from typing import NamedTuple

import numpy as np
import pytest

from recurra.errors import ExportError
from recurra.export.native.python import json as compiled_json
from recurra.export.native.python.machine import Status, machine
from recurra.export.native.python.objects import address
from recurra.modelfile.hashing import KeySet, key_of, sorted_keys
from support.compiled import as_json, run_compiled

WORDS = [f"word {number}" for number in range(3000)]
KEYS = KeySet(sorted_keys(WORDS[::2] + WORDS[:100])[0])
BY_KEY = {key_of(word): number for number, word in enumerate(WORDS[::3])}
ENDS = [None, -9, -2, 0, 1, 3, 9]


class Span(NamedTuple):
    first: int
    stop: int = 9


@dataclass
class Note:
    text: str
    count: int = 0


class Tally:
    def __init__(self, first):
        self.items = [first]

    def add(self, item):
        self.items.append(f"<{item}>")

    def has(self, item):
        return item in self.items


def slices(values, start, stop):
    own = list(values)
    return [(values[start:stop:step], own[start:stop:step]) for step in (None, 2, -1, -2)]


def numbers(a, b):
    flags = (a < b) + (a <= b) * 2, a > b > 0, a == b or a, a and b, (a < 0) | (b < 0) & True
    return (
        a + b,
        a - b,
        a * b,
        a // 3,
        a % 3,
        a & b,
        a | b,
        -a,
        min(a, b),
        max([a, b]),
        str(a),
        flags,
    )


def texts(text):
    parts = text.split(), text.split(","), text.strip(), text.rstrip(), text.replace("a", "bb")
    tests = "b," in text, text.startswith("a"), text.isascii(), text < "b", text != "a"
    return parts, tests, 2 * text + "!", "-".join(text), text.translate({97: "xy", 98: 0x4E00})


def iterators(values):
    small = [value < 3 for value in values]
    first, *middle, last = [7, *values, 8]
    return [
        list(enumerate(values, 1)),
        [a * n for n, (a, _) in enumerate(zip(values, small[1:], strict=False))],
        (list(accumulate(values)), list(accumulate(values, initial=2))),
        (list(compress(values, small)), list(pairwise(values)), list(filter(None, values))),
        list(takewhile(lambda value: value != last - 5, values)),
        (any(small), all(small), sum(values), min(values, default=-1), max(values, default=-1)),
        (next((v for v in values if v > 3), None), any(v > 4 for v in values)),
        [bisect(sorted(values), 2) for bisect in (bisect_left, bisect_right)],
        [sorted(values, key=lambda value: value % 3, reverse=flag) for flag in (False, True)],
        (first, middle, list(reversed(values)), list(range(len(values)))),
    ]


def tables(values):
    latest, seen = {}, set()
    for place, value in enumerate(values):
        latest[value, "x"] = place
        latest.setdefault((value, "first"), place)
        seen.add(value)
    even = {value for value in values if value % 2 == 0}
    sets = seen - even, seen | {11}, seen & {1, 2}, set(dict.fromkeys(values))
    tests = even <= seen, seen <= even, seen == even, seen.isdisjoint([0, 1]), bool(latest)
    return list(latest.items()), latest.get((1, "x"), -1), list(map(sorted, sets)), tests


def keys(word):
    key = key_of(word[2:], key_of(word[:2]))
    return word in KEYS, list(KEYS.positions(word)), BY_KEY.get(key), key == key_of("word 7")


def instances(values):
    tally, note, span = Tally("start"), Note(text="n"), Span(*values[:1] or [0])
    for value in values:
        tally.add(value)
        note.count += value
        note.text = f"{note.text}{value}"
    calls = [tally.has, partial(max, "<3>"), lambda item: item + note.text]
    return tally.items, note.count, [call("<2>") for call in calls], span.stop, span == (1, 9)


def loops(values):
    place = 0
    while True:
        place += 1
        if place >= len(values):
            break
        if values[place] % 2:
            continue
        yield values[place]
        yield from range(2)


LISTS = [([random.Random(n).randrange(6) for n in range(s, 2 * s)],) for s in range(14)]


@pytest.mark.parametrize(
    ("function", "cases"),
    [
        (slices, list(product(["abcde", "", (1, 2, 3)], ENDS, ENDS))),
        (numbers, list(product([-7, -1, 0, 2, 100_000], repeat=2))),
        (texts, [(text,) for text in ("", "a", " a,b,\u3000台北 b, ", ",,", "aab\n")]),
        (keys, [(word,) for word in WORDS]),
        *((function, LISTS) for function in (iterators, tables, instances, loops)),
    ],
)
def test_as_in_cpython(function, cases):
    assert run_compiled(function, cases) == [as_json(function(*case)) for case in cases]


def mistake(number):
    values = [1, 2]
    if number == 0:
        return values[2]
    if number == 1:
        return {"a": 1}["b"] if values else None
    if number == 2:
        return values.first
    if number == 3:
        return "a" + values
    if number == 4:
        return len(number)
    if number == 5:
        return WORDS.append(values)
    (only,) = values
    return only


def test_a_mistake_gives_a_status():
    assert run_compiled(mistake, [(number,) for number in range(7)]) == [Status.FAILED] * 7


def wasteful(count):
    return "".join([str(number) for number in range(count)])[-3:]


def repeatedly(times, count):
    return [wasteful(count) for _ in range(times)][-1]


def test_a_function_frees_what_its_result_does_not_need():
    results = run_compiled(repeatedly, [(1000, 200), (1, 20_000)], workspace_bytes=2**16)
    assert results == ["199", Status.WORKSPACE_TOO_SMALL]


def guarded(value):
    try:
        return value
    finally:
        value = None


def calls_guarded(value):
    return guarded(value) if WORDS else guarded.__code__.replace(co_name=value)


def test_other_python_is_refused_with_its_place():
    with pytest.raises(ExportError, match="this Try is not in the subset") as caught:
        run_compiled(calls_guarded, [(1,)])
    lines = [function.__code__.co_firstlineno + 1 for function in (guarded, calls_guarded)]
    assert caught.value.__notes__[:2] == [f"  in {__name__}, line {line}" for line in lines]


def same(value):
    return value


def test_json_keeps_every_character_and_every_probability():
    bits = np.random.default_rng(0).integers(0x00800000, 0x3F800000, 5000).tolist()
    floats = [*struct.unpack("5000f", struct.pack("5000I", *bits)), 0.0, 1.0, 0.5, 1e-4, 0.1]
    text = "".join(map(chr, [*range(0x2100), 0xD800, 0xFFFF, 0x10000, 0x10FFFF]))
    found_text, found = run_compiled(same, [(text,), (floats,)])
    assert found_text == text
    assert np.float32(found).tolist() == np.float32(floats).tolist()


@machine
def decode(data):
    return compiled_json.decoded(address(data), len(data))


def test_utf8_is_as_strict_as_in_cpython():
    edges = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ed ef f0 f1 f4 f5 ff")
    cases = [bytes(each) for count in (1, 2, 3) for each in product(edges, repeat=count)]
    cases += [bytes([a, b, 0x80, c]) for a, b, c in product(edges[-6:], edges, edges)]

    def expected(data):
        try:
            return json.loads(json.dumps(data.decode()))
        except UnicodeDecodeError:
            return Status.INVALID_UTF8

    assert run_compiled(decode, [(data,) for data in cases]) == list(map(expected, cases))

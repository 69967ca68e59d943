"""Calling a program from compiled Python, with the arguments and results of a `Function`."""

from itertools import accumulate
from typing import NamedTuple

from recurra.export.native.python import objects
from recurra.export.native.python.machine import (
    FLOAT32,
    UINT8,
    UINT64,
    Word,
    call,
    fail,
    machine,
    store,
)
from recurra.export.native.python.objects import address, view
from recurra.kernels.cpu.program.shard import SLOTS


class Port(NamedTuple):
    """An input or an output. `size` is the floats of a row, or the number of possible ids."""

    kind: str
    size: int
    per_sentence: bool


class Part(NamedTuple):
    """What an embedded program takes, gives and needs."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    fixed_bytes: int
    bytes_per_token: int


def run(code: object, part: Part, *arguments: Word) -> Word:
    """Each output is a list of rows. Generated code checks no bounds, so this does."""
    lengths, *inputs = arguments
    results, first = [list[Word]() for _ in part.outputs], 0
    for tokens in lengths:
        slots = objects.new(UINT64, SLOTS * (len(inputs) + len(results)))
        for number, (port, rows) in enumerate(zip(part.outputs, results, strict=True)):
            count = 1 if port.per_sentence else tokens
            block = objects.new(FLOAT32, count * port.size)
            rows += [block[row * port.size : (row + 1) * port.size] for row in range(count)]
            _point(slots, len(inputs) + number, (block,))
        region = objects.enter()
        for number, (port, given) in enumerate(zip(part.inputs, inputs, strict=True)):
            _point(slots, number, _arrays(port, given, first, tokens))
        _launch(code, tokens, slots, part.fixed_bytes + part.bytes_per_token * max(tokens, 1))
        objects.leave(region, None)
        first += tokens
    return results


def _arrays(port: Port, given: Word, first: int, tokens: int) -> Word:
    """An input of one sentence as `shard.SLOTS` describes it. A list of integers is int64."""

    def own(rows: Word) -> Word:
        return objects.unpacked(view(rows)[first : first + tokens], tokens)

    if port.kind == "floats":
        return (_packed(FLOAT32, [objects.unpacked(row, port.size) for row in own(given)]),)
    rows = own(given.words if port.kind == "words" else given)
    bounds = list(accumulate(map(len, rows), initial=0))
    if port.kind == "words":
        return bounds, "".join(rows), _packed(UINT8, [own(given.kinds)])
    return bounds, [each if 0 <= each < port.size else fail() for row in rows for each in row]


@machine
def _packed(kind: int, rows: Word) -> Word:
    result = objects.new(kind, sum(map(len, rows)))
    place = address(result)
    for row in rows:
        for number in row:
            if kind == UINT8:
                store(place, 1, number)
            else:
                store(place, 4, number)
            place += objects.width(kind)
    return result


@machine
def _point(slots: Word, number: int, arrays: Word) -> None:
    for place, array in enumerate(arrays):
        store(address(slots) + 8 * (SLOTS * number + place), 8, address(view(array)))


@machine
def _launch(code: object, tokens: int, slots: Word, size: int) -> None:
    start = address(objects.allocate(size + 64))
    if call(code, tokens, start + 63 & -64, address(slots)) != 0:
        fail()

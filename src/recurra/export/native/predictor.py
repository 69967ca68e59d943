"""A model's two C functions: from a text in UTF-8 to its answer in JSON, and the memory needed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from recurra.errors import UnknownSlotError
from recurra.export.native.python import json, programs
from recurra.export.native.python.compiler import Compiler
from recurra.export.native.python.machine import (
    END,
    HEAP,
    OLDEST,
    STATE_SIZE,
    STATUS,
    TOP,
    Status,
    address_size,
    fail,
    load,
    machine,
    store,
)
from recurra.kernels.cpu.emit import CInt, Code, Module, Size
from recurra.kernels.cpu.program import Function
from recurra.kernels.cpu.program.embedded import embed
from recurra.kernels.cpu.program.shard import width
from recurra.kernels.cpu.values import Pointer
from recurra.tasks.base import Standalone

# For the objects of an empty text's answer, and for a row's place in a growing list.
_FIXED_BYTES, _ROW_BYTES = 2**14, 32
# Sorting a row of results takes several lists of words for each of its floats.
_RANKING_FACTOR = 24


class Emitted(NamedTuple):
    """The functions by name. Each pair is some bytes, and so many more for each byte of text."""

    exports: dict[str, Code]
    workspace: tuple[int, int]
    json: tuple[int, int]


def emit(module: Module, standalone: Standalone, longest: int, prefix: str) -> Emitted:
    """Add `PREFIX_predict` and `PREFIX_workspace_size`, which the header describes.

    `longest` is the most characters that a text may have.
    """
    embedded_parts: dict[Function, tuple[object, Code, programs.Part]] = {}

    def embedded(function: Function) -> Sequence[object]:
        if function not in embedded_parts:
            embedded_parts[function] = programs.run, *_embedded(module, function)
        return embedded_parts[function]

    compiler = Compiler(module, {UnknownSlotError: Status.UNKNOWN_SLOT}, {Function: embedded})
    respond = compiler.compile(_respond, standalone.answer, longest, words=9)
    # A text has no more tokens than characters. Parts run one at a time, but their results stay.
    parts, passes = [part for *_, part in embedded_parts.values()], standalone.passes
    outputs = [sum(_ROW_BYTES + 4 * port.size for port in part.outputs) for part in parts]
    per_token = max(part.bytes_per_token for part in parts)
    per_token += passes * max(
        sum(_ROW_BYTES + 4 * port.size for port in part.outputs if not port.per_sentence)
        for part in parts
    )
    fixed, per_byte = standalone.working_bytes
    fixed += max(part.fixed_bytes for part in parts) + per_token + _FIXED_BYTES
    fixed += sum(_ROW_BYTES + 4 * len(name.encode()) for name in standalone.askable)
    fixed += _RANKING_FACTOR * passes * max(outputs)

    with module.function("workspace_size", Size, result=Size) as size:
        (text_bytes,) = size.arguments
        needed = text_bytes.at_most(longest) * per_token + text_bytes * per_byte
        fits = (text_bytes > -1) & (text_bytes < 4 * longest + 1)
        size.result = fits.select((needed + fixed).at_most(HEAP), 0)
    exports = {f"{prefix}_workspace_size": size, f"{prefix}_predict": _predict(module, respond)}
    return Emitted(exports, (fixed, per_token + per_byte), standalone.answer_bytes)


def _embedded(module: Module, function: Function) -> tuple[Code, programs.Part]:
    program, names = function.program, (function.inputs, function.outputs)
    code, *sizes = embed(module, program, *names)
    inputs, outputs = (
        tuple(programs.Port(v.kind, width(v) or v.size, v.per_sentence) for v in values)
        for values in (map(program.values.__getitem__, own) for own in names)
    )
    return code, programs.Part(inputs, outputs, *sizes)


def _predict(module: Module, respond: Code) -> Code:
    """Starts compiled Python in the caller's workspace, or else in one with no room."""
    with module.function("predict", *[Pointer, Size] * 4, Pointer, result=CInt) as code:
        words = [
            each.as_integer() if isinstance(each, Pointer) else each for each in code.arguments
        ]
        given, size = words[4:6]
        start = given + 7 & -8
        size = (size < 0).select(HEAP, size.at_most(HEAP)) - (start - given) & -8
        is_usable = ~given.equals(0) & (size > STATE_SIZE)
        state = is_usable.select(start.as_pointer(), code.array([0] * (STATE_SIZE // 8)))
        end = is_usable.select(size, STATE_SIZE) + HEAP
        for field, value in {STATUS: 0, TOP: HEAP + STATE_SIZE, END: end, OLDEST: 2 * HEAP}.items():
            state.set_integer(field // 8, value)
        code.call(respond, state.as_integer(), *words)
        code.result = state.integer(STATUS // 8)
    return code


@machine
def _respond(
    answer: Callable[[str, list[str]], Any],
    longest: int,
    text: int,
    text_bytes: int,
    asked: int,
    asked_count: int,
    workspace: int,
    workspace_bytes: int,
    output: int,
    capacity: int,
    length: int,
) -> None:
    """The arguments after `longest` are those of the header. A size may look negative."""
    capacity = HEAP if capacity < 0 or capacity > HEAP else capacity
    _clear(output, capacity, length)
    if (text == 0 != text_bytes) or (asked == 0 != asked_count) or (output == 0 != capacity):
        fail(Status.INVALID_ARGUMENT)
    if not 0 <= text_bytes <= 4 * longest or json.characters(text, text_bytes) > longest:
        fail(Status.TEXT_TOO_LONG)
    if workspace == 0 != workspace_bytes or asked_count < 0:
        fail(Status.INVALID_ARGUMENT)
    names: list[str] = []
    for number in range(asked_count):
        _add_name(names, load(asked + number * address_size(), address_size()))
    found = answer(json.decoded(text, text_bytes), names)
    used = json.write(found, output, output + capacity) - output
    if used >= capacity:
        _clear(output, capacity, 0)
    else:
        store(output + used, 1, 0)
    if length != 0:
        store(length, address_size(), used)
    if used >= capacity:
        fail(Status.OUTPUT_TOO_SMALL)


@machine
def _clear(output: int, capacity: int, length: int) -> None:
    """After an error, the output is the empty string."""
    if output != 0 and capacity > 0:
        store(output, 1, 0)
    if length != 0:
        store(length, address_size(), 0)


def _add_name(names: list[str], start: int) -> None:
    """A repeat leaves nothing behind in the workspace."""
    if (name := _name(start)) not in names:
        names.append(name)


@machine
def _name(start: int) -> Any:
    if start == 0:
        fail(Status.INVALID_ARGUMENT)
    count = 0
    while load(start + count, 1) != 0:
        count += 1
    return json.decoded(start, count)

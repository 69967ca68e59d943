"""How compiled Python keeps its values, and what it can do beyond the language.

A value is one *word* of 64 bits. An integer of 56 bits stands for itself. Any other value has a tag
in its top byte, a size in the next three, and an offset in the lower half. Offsets from `HEAP` on
lead into the caller's workspace, and lower ones into the constants, so no data needs relocating.

| Tag | Size | At the offset |
|---|---|---|
| `NONE`, `BOOL`, `FLOAT` | | Nothing: the lower half is 0, 1 or a float32 |
| `KEY` | | An unsigned integer of 64 bits |
| `STR`, the tables from `UINT8` to `UINT64`, `TUPLE` | Items | The items. A slice shares them |
| `RECORD` (a named tuple), `OBJECT` | The class's number times 256, plus its fields | The fields |
| `LIST` | | The length, and a tuple with room for that many items or more |
| `DICT`, `SET` | | The length, the keys, the values, and the keys' places in rising order |
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NoReturn, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

Word = Any
"""A value, which a `machine` function may also take apart as an integer."""

NONE, BOOL, FLOAT, KEY, STR, UINT8, UINT16, UINT32, INT32, FLOAT32, UINT64 = range(1, 12)
TUPLE, RECORD, OBJECT, LIST, DICT, SET, FIRST_CLASS = range(12, 19)
HEAP = 2**30

# The workspace begins with these words, by their offsets. `TOP` is where free memory begins, and
# `OLDEST` is the earliest object that the running function has made hold a newer one.
STATUS, TOP, END, OLDEST, STATE_SIZE = range(0, 40, 8)


class Status(IntEnum):
    """What a call of an export gives."""

    OK = 0
    TEXT_TOO_LONG = 1
    INVALID_UTF8 = 2
    WORKSPACE_TOO_SMALL = 3
    OUTPUT_TOO_SMALL = 4
    UNKNOWN_SLOT = 5
    INVALID_ARGUMENT = 6
    FAILED = 7


def machine(function: F) -> F:
    """Compile this function's operators to single instructions. They must only meet integers."""
    vars(function)["is_machine"] = True
    return function


# The compiler writes an instruction or two for each of the following. CPython cannot run them.


def load(address: int, size: int) -> Word:
    """The unsigned integer of `size` bytes at this address."""
    raise NotImplementedError


def store(address: int, size: int, value: Word) -> None:
    raise NotImplementedError


def workspace() -> int:
    raise NotImplementedError


def address_size() -> int:
    """The bytes of C's pointers and of its `size_t`."""
    raise NotImplementedError


def constants() -> int:
    raise NotImplementedError


def fail(status: Status = Status.FAILED) -> NoReturn:
    """Return from every function, as an exception would."""
    raise NotImplementedError


def call(function: object, *arguments: int) -> int:
    """Call a `Code` of the same module."""
    raise NotImplementedError


def to_float(number: int) -> int:
    """The bits of the nearest float32."""
    raise NotImplementedError


def to_integer(bits: int) -> int:
    raise NotImplementedError


def float_sum(bits: int, other: int) -> int:
    raise NotImplementedError

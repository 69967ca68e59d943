"""What an operation's code is written against: one thread's sentences, and where values lie.

Each operation becomes a function of `(table, workspace, first sentence, stop)`. A thread takes a
shard of sentences through all of them in turn, so its values stay in its own cache.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from recurra.kernels.cpu.emit import Code
from recurra.kernels.cpu.values import Int, Pointer
from recurra.program import Program, ValueType

# The argument is a table of int64: these, then `SLOTS` for each value.
(
    WORK,  # counts the shards taken
    WORKER,  # counts the threads that have come
    OVERFLOW,  # set when a number is NaN or far too large
    WORKSPACE,
    WORKSPACE_SIZE,  # the floats of one thread
    CAPACITY,  # the most rows that any value has in a shard
    SENTENCES,
    SHARD_SIZE,
    BOUNDS,  # each sentence's first token, then the number of tokens
    SCHEDULE,  # the scratch's offset, each value's, and whether each operation runs
    CONSTANTS,
    VALUES,
) = range(12)

# Floats: their address, or 0 to keep them in the workspace. `id`: the address. `ids`: those of the
# bounds and of the ids, or for a result the address, its capacity and a count. Words: the addresses
# of the bounds, of the code points and of the kinds.
SLOTS = 3


def first_slot(number: int) -> int:
    """Where a value's entries start in the table, which is where those before it end."""
    return VALUES + SLOTS * number


class Constant(NamedTuple):
    """`make(program, target, *arguments)` gives an array, or an address and what keeps it valid."""

    make: Callable[..., Any]
    arguments: tuple[Hashable, ...]


class Scratch(NamedTuple):
    """The floats that an operation works in: `fixed`, and `per_row` for each row of capacity."""

    fixed: int = 0
    per_row: int = 0


def width(value: ValueType) -> int:
    """The floats in a row, if it has any."""
    return {"floats": value.size, "spans": 3}.get(value.kind, 0)


class Shard:
    """The body of one operation's function. Tokens and sentences count from the shard's first."""

    def __init__(self, code: Code, program: Program, constants: list[Constant]) -> None:
        self.module, self.code, self.program = code.module, code, program
        self._constants = constants
        self._numbers = {name: number for number, name in enumerate(program.values)}
        self.table, self._workspace, self._first_sentence, stop = code.arguments
        self._bounds = self.table.pointer(BOUNDS).after_integers(self._first_sentence)
        self.sentences: Int = stop - self._first_sentence
        self.first_token: Int = self._bounds.integer(0)
        self.tokens: Int = self.start(self.sentences)
        self.capacity: Int = self.table.integer(CAPACITY)
        self.scratch_size = Scratch()

    def start(self, sentence: Int) -> Int:
        """The first token of a sentence."""
        start: Int = self._bounds.integer(sentence) - self.first_token
        return start

    @contextmanager
    def each_sentence(self) -> Iterator[tuple[Int, Int, Int]]:
        """Loop over each sentence's number, first token and stop."""
        with self.code.loop(0, self.sentences) as sentence:
            yield sentence, self.start(sentence), self.start(sentence + 1)

    def rows(self, name: str) -> Int:
        return self.sentences if self.program.values[name].per_sentence else self.tokens

    def slots(self, name: str) -> Pointer:
        """The value's entries in the table."""
        slots: Pointer = self.table.after_integers(first_slot(self._numbers[name]))
        return slots

    def is_callers(self, name: str) -> Any:
        """Whether the caller gave the value, or room for it."""
        return ~self.slots(name).integer(0).equals(0)

    def floats(self, name: str) -> Pointer:
        """The value's first row, in the caller's array or else in the workspace."""
        value = self.program.values[name]
        before = self._first_sentence if value.per_sentence else self.first_token
        callers = self.slots(name).pointer(0) + before * width(value)
        found: Pointer = self.is_callers(name).select(callers, self._own(1 + self._numbers[name]))
        return found

    def scratch(self, fixed: int = 0, per_row: int = 0) -> Pointer:
        """More floats for this operation alone. Multiples of 16 keep them on cache lines."""
        taken = self.scratch_size
        self.scratch_size = Scratch(taken.fixed + fixed, taken.per_row + per_row)
        return self._own(0) + (self.capacity * taken.per_row + taken.fixed)

    def constant(self, make: Callable[..., Any], *arguments: Hashable) -> Pointer:
        """The address of something that each loaded model makes once from its tensors."""
        if self.code.target.embedded:
            made = make(self.program, self.code.target, *arguments)
            return self.code.address(self.module.data(made))
        constant = Constant(make, arguments)
        if constant not in self._constants:
            self._constants.append(constant)
        found: Pointer = self.table.pointer(CONSTANTS).pointer(self._constants.index(constant))
        return found

    def tensor(self, name: str) -> Pointer:
        return self.constant(_tensor, name)

    def _own(self, entry: int) -> Pointer:
        own: Pointer = self._workspace + self.table.pointer(SCHEDULE).integer(entry) * self.capacity
        return own


def _tensor(program: Program, _target: object, name: str) -> Any:
    return program.tensors[name]

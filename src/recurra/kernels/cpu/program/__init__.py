"""A program as one native function. Generated code checks no bounds, so its caller here does."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from operator import sub
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from recurra import program as op
from recurra.kernels.buffers import ceiling
from recurra.kernels.cpu import memory, threads
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.program import shard
from recurra.kernels.cpu.program.operations import (
    WorkspaceLayout,
    multiplications,
    needed,
    operation_function,
    with_code,
)
from recurra.kernels.cpu.program.shard import Constant, Scratch, first_slot, width
from recurra.kernels.cpu.target import Target, host
from recurra.kernels.cpu.values import Pointer
from recurra.modelfile.hashing import code_points
from recurra.program import Program, ValueType, Words

# Room for a token's ids that is nearly always enough.
_USUAL_IDS = 16


class Generated(NamedTuple):
    """A program's module with `run(table)`, the constants it reads, and each function's scratch."""

    module: Module
    constants: list[Constant]
    scratch: dict[str, Scratch]


def generate(program: Program, target: Target) -> Generated:
    module, functions = Module(target), []
    generated = Generated(module, [], {})
    for operation in with_code(program):
        code, scratch = operation_function(module, program, operation, generated.constants)
        functions.append(code)
        generated.scratch[operation.name] = scratch
    with module.function("run", Pointer) as code:
        (table,) = code.arguments
        before = table.take_ticket(shard.WORKER) * table.integer(shard.WORKSPACE_SIZE)
        workspace = table.pointer(shard.WORKSPACE) + before
        sentences, size = table.integer(shard.SENTENCES), table.integer(shard.SHARD_SIZE)
        shards = (sentences + size - 1) // size
        with code.flushing_denormals(), code.tickets(table, shard.WORK, shards) as number:
            first, stop = number * size, ((number + 1) * size).at_most(sentences)
            for entry, function in enumerate(functions, 1 + len(program.values)):
                with code.when(table.pointer(shard.SCHEDULE).integer(entry) > 0):
                    code.call(function, table, workspace, first, stop)
    return generated


class _Native(NamedTuple):
    run: Callable[[int], None]
    constants: list[Constant]
    scratch: dict[str, Scratch]


@lru_cache(maxsize=8)  # Each is a megabyte, and a server goes through many models.
def _cache_for(_signature: Hashable) -> list[_Native]:
    """A place for code that keeps no model's tensors alive."""
    return []


def _compiled(program: Program, target: Target) -> _Native:
    shapes = tuple(tensor.shape for tensor in program.tensors.values())
    cache = _cache_for(
        (program.operations, shapes, tuple(program.graphs.items()), program.dtype, target)
    )
    if not cache:
        module, constants, scratch = generate(program, target)
        # Every start pays for this, and a program is no faster at level 2.
        cache.append(_Native(Library(module, level=1).function("run"), constants, scratch))
    return cache[0]


class CompiledProgram:
    """A program with its weights packed for this processor. Threads may share it."""

    def __init__(self, program: Program, target: Target | None = None) -> None:
        target = target or host()
        self.program, self.native = program, _compiled(program, target)
        # The addresses are valid while these live.
        self._constants = [make(program, target, *rest) for make, rest in self.native.constants]
        arrays = (made[0] if isinstance(made, tuple) else made for made in self._constants)
        self.addresses = array("q", map(memory.address, arrays))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a CompiledProgram holds addresses, so copy or pickle its model instead")

    def function(self, inputs: Sequence[str], outputs: Sequence[str]) -> "Function":
        """The part of the program that leads from these values to those."""
        return Function(self, inputs, outputs)


def numpy_layer(program: Program, layer: op.Recurrent) -> NumpyLayer:
    """One of a program's operations as a layer by itself, to inspect or export."""
    return NumpyLayer(
        layer.graphs(program), layer.weights(program), bidirectional=layer.bidirectional
    )


class Function:
    """`function(lengths, *inputs)` gives the outputs for sentences of these lengths, in one call.

    Floats and spans are `[rows, width]`, and `id` is an int64 array. `ids` go in as a sequence for
    each token. A lookup's come out as `[ids, 4]`: the token, the id, and the first token and stop
    of what matched.
    """

    def __init__(
        self, compiled: CompiledProgram, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        program, scratch = compiled.program, compiled.native.scratch
        values, operations = program.values, needed(program, inputs, outputs)
        self.program, self.inputs, self.outputs = program, inputs, outputs
        self._compiled, self._run = compiled, compiled.native.run
        slots = {name: first_slot(number) for number, name in enumerate(values)}
        self._inputs = [(_BINDERS[values[n].kind], slots[n], values[n]) for n in inputs]
        self._outputs = [(slots[n], width(values[n]), values[n].per_sentence) for n in outputs]
        self._lists_ids = not all(columns for _, columns, _ in self._outputs)
        self._widths = [sum(w for _, w, own in self._outputs if own == each) for each in (0, 1)]

        layout = WorkspaceLayout.of(program, operations, outputs, scratch)
        self._row, self._fixed = layout.per_row, layout.fixed
        running = {operation.name for operation in operations}
        self._schedule = array("q", [*layout.offsets, *(name in running for name in scratch)])
        self._table = array("q", [0] * first_slot(len(values)))
        self._table[shard.SCHEDULE] = _start(self._schedule)
        self._table[shard.CONSTANTS] = _start(compiled.addresses)
        self._work = sum(multiplications(program, operation) for operation in operations)

    def __call__(self, lengths: Sequence[int], *inputs: Any) -> list[NDArray[Any]]:
        table, workers, outputs, _alive = self._table_for(lengths, inputs)
        if self._lists_ids:
            return [self._listed(table, self._outputs[0][0], _USUAL_IDS * sum(lengths))]
        self._launch(table, workers)
        return outputs

    def stepper(self, state: Floats) -> Callable[[int], Floats]:
        """For a function from an `id` and a state to a row and the next state: one token a call.

        Each call overwrites the row. This spares a step nearly all its time in Python.
        """
        ids, state = np.zeros(1, np.int64), np.array(state, np.float32)
        table, _, (rows, final), alive = self._table_for([1], (ids, state))
        size = self._inputs[0][2].size
        row: Floats = rows[0]

        def step(token: int, _alive: object = alive) -> Floats:
            if not 0 <= token < size:
                raise ValueError(f"expected an id below {size}, got {token}")
            ids[0] = token
            self._launch(table, 1)
            state[...] = final
            return row

        return step

    def _table_for(
        self, lengths: Sequence[int], inputs: Sequence[Any]
    ) -> tuple["array[int]", int, list[NDArray[Any]], object]:
        """The table, the number of threads, the outputs, and what the table points into."""
        table, sentences = self._table[:], len(lengths)
        if sentences and min(lengths) < 0:
            raise ValueError("a length is negative")
        bounds = array("q", accumulate(lengths, initial=0))
        rows = tokens, _ = bounds[-1], sentences  # by whether a value is per sentence
        workers, size, capacity = self._shards(bounds) if sentences > 1 else (1, 1, tokens or 1)
        table[shard.WORKSPACE_SIZE] = capacity * self._row + self._fixed
        table[shard.CAPACITY], table[shard.BOUNDS] = capacity, bounds.buffer_info()[0]
        table[shard.SENTENCES], table[shard.SHARD_SIZE] = sentences, size
        bound = [
            bind(table, slot, value, given, rows[value.per_sentence])
            for (bind, slot, value), given in zip(self._inputs, inputs, strict=True)
        ]

        # The outputs share one block, since finding an array's address takes longer than making it.
        block = np.empty(tokens * self._widths[0] + sentences * self._widths[1] + 1, np.float32)
        address, outputs, used = memory.address(block), [], 0
        for slot, columns, per_sentence in self._outputs:
            outputs.append(np.ndarray((rows[per_sentence], columns), np.float32, block, used))
            table[slot] = address + used
            used += 4 * rows[per_sentence] * columns
        return table, workers, outputs, (bounds, bound)

    def _launch(self, table: "array[int]", workers: int) -> None:
        floats = workers * table[shard.WORKSPACE_SIZE]
        _workspace, table[shard.WORKSPACE] = memory.borrow("program", floats)
        table[shard.WORK] = table[shard.WORKER] = 0
        threads.run(self._run, table.buffer_info()[0], workers)
        if table[shard.OVERFLOW]:
            file = self._compiled.program.file
            raise file.invalid("its network gives NaN or overflows on this input")

    def _shards(self, bounds: Sequence[int]) -> tuple[int, int, int]:
        """The threads, the sentences in a shard, and the most rows that a value has in one."""
        sentences, tokens = len(bounds) - 1, bounds[-1]
        workers = min(threads.worth_waking(tokens * self._work), sentences)
        size = ceiling(sentences, workers * ceiling(sentences, workers * memory.SHARD_ROWS))
        ends = [*bounds[::size], tokens]
        return workers, size, max(size, *map(sub, ends[1:], ends))

    def _listed(self, table: "array[int]", slot: int, capacity: int) -> NDArray[np.int64]:
        """A lookup's ids, which are a function's only output."""
        own, entries = table[:], np.empty((capacity, 4), np.int64)
        own[slot], own[slot + 1] = memory.address(entries), capacity
        self._launch(own, 1)
        count = own[slot + 2]
        return entries[:count] if count <= capacity else self._listed(table, slot, count)


def _start(numbers: "array[int]") -> int:
    return numbers.buffer_info()[0]


# Each of these checks an input, puts its addresses in its slots, and gives what must stay alive.


def _bind_words(
    table: "array[int]", slot: int, value: ValueType, given: Words, rows: int
) -> object:
    bounds = array("q", accumulate(map(len, given.words), initial=0))
    characters, kinds = array("I", code_points("".join(given.words))), array("B", given.kinds)
    if not len(bounds) - 1 == len(kinds) == rows:
        raise _misfit(value, rows)
    table[slot], table[slot + 1], table[slot + 2] = (
        _start(bounds),
        _start(characters),
        _start(kinds),
    )
    return bounds, characters, kinds


def _bind_ids(table: "array[int]", slot: int, value: ValueType, given: Any, rows: int) -> object:
    bounds = array("q", accumulate(map(len, given), initial=0))
    ids = array("q", chain.from_iterable(given))
    if len(given) != rows or (ids and not 0 <= min(ids) <= max(ids) < value.size):
        raise _misfit(value, rows)
    table[slot], table[slot + 1] = _start(bounds), _start(ids)
    return bounds, ids


def _bind_id(table: "array[int]", slot: int, value: ValueType, given: Any, rows: int) -> object:
    ids = np.ascontiguousarray(given, np.int64)
    if ids.shape != (rows,) or (ids.view(np.uint64) >= value.size).any():
        raise _misfit(value, rows)
    table[slot] = memory.address(ids)
    return ids


def _bind_floats(table: "array[int]", slot: int, value: ValueType, given: Any, rows: int) -> object:
    floats = np.ascontiguousarray(given, np.float32)
    if floats.shape != (rows, value.size):
        raise _misfit(value, rows)
    table[slot] = memory.address(floats)
    return floats


_BINDERS = {"words": _bind_words, "ids": _bind_ids, "id": _bind_id, "floats": _bind_floats}


def _misfit(value: ValueType, rows: int) -> ValueError:
    return ValueError(f"expected {rows} rows of {value}")

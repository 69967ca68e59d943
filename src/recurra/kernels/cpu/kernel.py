"""Compiled passes, and calling them. Generated code checks no bounds, so this does."""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from recurra.graph.layouts import Layout
from recurra.graph.nodes import Graph
from recurra.graph.stacks import suffixes
from recurra.kernels.batches import Batch, pack
from recurra.kernels.buffers import CALLERS, Kind
from recurra.kernels.cpu import gradients, memory, teams, threads
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.memory import Floats, Memory, tape_rows
from recurra.kernels.cpu.packing import emit_packing, packed_weights
from recurra.kernels.cpu.sweeps import emit_sweep
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.workload import Workload
from recurra.kernels.plan import Plan, plan_inference, plan_training

# The addresses of a library's arrays, with 0 for any but so many contiguous float32 numbers.
Locate = Callable[[Sequence[Any], Sequence[int]], list[int]]

_FLOAT32 = np.dtype(np.float32)
_MOST_PREPARED = 64


def locate_arrays(arrays: Sequence[Floats], sizes: Sequence[int]) -> list[int]:
    return [
        memory.address(a) if a.size == size and a.dtype == _FLOAT32 and a.flags.c_contiguous else 0
        for a, size in zip(arrays, sizes, strict=True)
    ]


class Packed(NamedTuple):
    """Weights in the form that one kernel's products read."""

    kernel: "Kernel"
    directions: int
    memory: Floats
    address: int


def generate(plan: Plan, target: Target, *, backward: bool = False, kept: bool = False) -> Module:
    """The code of one of the plan's passes. With `kept` weights it has none for packing them."""
    if (target.dtype == "int8" and not kept) or (kept and plan.backward):
        raise ValueError("int8 weights must be kept, and those that are trained cannot be")
    sweep, places, module = plan.sweep(backward), Memory(target, plan), Module(target)
    if not kept:
        emit_packing(module, sweep, places)
    emit_sweep(module, sweep, places, backward=backward, kept=kept)
    if backward:
        gradients.emit_gradients(module, plan, places)
    return module


class Kernel:
    """One pass of a plan, for any batch and one or two directions. Threads may share it.

    Its `buffers` have these shapes: INPUT [rows, width], TOKEN [rows, directions, width], SEQUENCE
    [directions, batch, width]. Rows that belong to no sequence are neither read nor written.
    Weights that are `kept` go through `pack` once. Others are passed on each call as parameters.
    """

    def __init__(
        self, plan: Plan, target: Target, *, backward: bool = False, kept: bool = False
    ) -> None:
        sweep, places = plan.sweep(backward), Memory(target, plan)
        self.target, self.shapes, self.is_backward = target, plan.graph.weights, backward
        self._memory, self._pass = places, sweep
        self.buffers, self.trains = places.callers(sweep), plan.backward is not None
        self.results = [(b.name, b.width) for b in self.buffers if b.kind is Kind.TOKEN]
        self.weights, self.scratch_size = places.weights(sweep), places.scratch(sweep).size
        self.tape_width = places.by_token[Kind.TAPE].size
        self.gradient_width = places.by_token[Kind.GRADIENT].size * backward
        self.workload = Workload(sweep, target)
        self._prepared: dict[Any, Prepared] = {}
        library = Library(generate(plan, target, backward=backward, kept=kept))
        self.sweep = library.function("sweep")
        self.packing = None if kept else library.function("pack")
        self.gradients = library.function("gradients") if backward else None

    def pack(self, sides: Sequence[Mapping[str, Floats]]) -> Packed:
        """A copy of each direction's weights, for a kernel whose weights are `kept`."""
        packed, address = packed_weights(self._memory, self._pass, sides)
        return Packed(self, len(sides), packed, address)

    def parameter_shapes(
        self, layout: Layout, directions: int
    ) -> list[tuple[str, tuple[int, ...]]]:
        if layout.graph.weights != self.shapes or directions not in (1, 2):
            raise ValueError("expected a layout of this kernel's weights, in one or two directions")
        return [*layout.shapes.items()] * directions

    def tape_size(self, directions: int, tokens: int) -> int:
        """How many floats a tape needs at least."""
        return directions * (tokens + 1) * self.tape_width

    def prepare(
        self, batch: Batch, directions: int, layout: Layout | None = None, shards: int | None = None
    ) -> "Prepared":
        """A call with parameters in this `layout`, or without one with kept weights.

        A backward pass needs the forward one's `shards` to read its tape.
        """
        key = batch, directions, layout, shards, threads.available()
        prepared = self._prepared.get(key)
        if prepared is None:
            prepared = Prepared(self, *key[:-1])
            if batch.is_remembered:
                if len(self._prepared) >= _MOST_PREPARED:
                    self._prepared.clear()
                self._prepared[key] = prepared
        return prepared


class Prepared:
    """A kernel's call on one batch, with all worked out but the arrays' addresses."""

    def __init__(
        self,
        kernel: Kernel,
        batch: Batch,
        directions: int,
        layout: Layout | None,
        shards: int | None,
    ) -> None:
        if (layout is None) != (kernel.packing is None):
            raise ValueError("a kernel takes a layout unless its weights are kept")
        self.kernel, self.batch, self.directions = kernel, batch, directions
        self._most_threads, self.shards, parts = kernel.workload.divide(batch, directions, shards)
        seats = self.shards * directions * parts
        self._threads = min(self._most_threads, seats)
        self._boards = bytes(8 * teams.LINE_INTEGERS * (seats + 1) * (parts > 1))

        self._table = table = array("q", bytes(8 * field.BUFFERS))
        table[field.DIRECTIONS], table[field.PARTS] = directions, parts
        table[field.PACKED] = kernel.workload.packing(batch, self.shards) if layout else field.ALL
        if self.shards:
            table[field.SIZE : field.BUFFERS] = _packing_fields(batch, self.shards)
        if layout:
            self._places = field.places(layout)
            table[field.PLACES] = self._places.buffer_info()[0]

        rows = batch.rows, batch.rows * directions, batch.size * directions  # as in CALLERS
        parameters = kernel.parameter_shapes(layout, directions) if layout else []
        buffers = [(b.name, (rows[CALLERS.index(b.kind)], b.width)) for b in kernel.buffers]
        self._shapes: list[tuple[str, tuple[int, ...]]] = [*buffers, *parameters]
        self._parameter_shapes = [shape for _, shape in parameters]
        self._sizes = [prod(shape) for _, shape in self._shapes]
        self.tape_size = kernel.tape_size(directions, batch.tokens)
        self._gradients_size = directions * tape_rows(batch.tokens) * kernel.gradient_width
        for_gradients = gradients.SCRATCH_FLOATS * kernel.is_backward
        self._scratch_size = self._most_threads * max(kernel.scratch_size, for_gradients)

    def locate(self, arrays: Sequence[Any], locate: Locate = locate_arrays) -> list[int]:
        """The addresses of the buffers and of any parameters, once they are known to fit."""
        addresses = locate(arrays, self._sizes)
        shapes = self._parameter_shapes
        if 0 in addresses or (shapes and [a.shape for a in arrays[-len(shapes) :]] != shapes):
            _check(self._shapes, arrays, addresses, len(shapes))
        return addresses

    def __call__(
        self,
        addresses: list[int],
        packed: Packed | None = None,
        tape: int = 0,
        d_parameters: Sequence[int] = (),
        levels: Iterable[range] | None = None,
    ) -> None:
        """Fill the results, and update the states or their gradients in place.

        `tape` is the address of `tape_size` floats, and `d_parameters` those of arrays like the
        parameters. With `levels`, each sequence is one step at a node of a tree, and they run a
        range at a time. A level is finished before the next is asked for, so a generator can fill
        the buffers of one from the results of others. The levels must cover the batch.
        """
        kernel, table = self.kernel, self._table[:]
        table.fromlist(addresses)
        _scratch, table[field.SCRATCH] = memory.borrow("scratch", self._scratch_size)
        table[field.TAPE] = tape
        if self._gradients_size:
            _gradients, table[field.GRADIENTS] = memory.borrow("gradients", self._gradients_size)
        if packed:
            if not self._suits(packed):
                raise ValueError("the weights were packed for another kernel")
            table[field.WEIGHTS] = packed.address
        elif not kernel.packing:
            raise ValueError("expected packed weights")
        elif table[field.PACKED] != field.NONE or levels:
            size = self.directions * kernel.weights.size
            _weights, table[field.WEIGHTS] = memory.borrow("weights", size)
            table[field.PACKED] = field.ALL if levels else table[field.PACKED]
            _run(kernel.packing, table, kernel.workload.packing_threads(self.directions))
        if levels:
            self._run_levels(table, levels)
        elif self.shards:
            if self._boards:  # with a line to spare, so that they can start on one
                boards = array("q", self._boards)
                table[field.BOARDS] = (boards.buffer_info()[0] + 63) & -64
            _run(kernel.sweep, table, self._threads, optional=bool(packed and self._boards))
        if d_parameters and kernel.gradients:
            table.extend(d_parameters)
            _run(kernel.gradients, table, self._most_threads)

    def bind(self, arrays: Sequence[Floats], packed: Packed) -> Callable[[], None]:
        """This call on these arrays, which it keeps alive. One thread at a time may use it."""
        addresses, sweep = self.locate(arrays), self.kernel.sweep
        table = self._table + array("q", addresses)
        table[field.WEIGHTS], start = packed.address, table.buffer_info()[0]
        is_alone = self._threads == 1 and not self.tape_size and self._suits(packed)

        def call(_alive: object = arrays) -> None:
            if not is_alone:  # prepared anew, since the number of threads may have changed
                return self.kernel.prepare(self.batch, self.directions)(addresses, packed)
            _scratch, table[field.SCRATCH] = memory.borrow("scratch", self._scratch_size)
            table[field.WORK] = table[field.WORKER] = 0
            return sweep(start)

        return call

    def _suits(self, packed: Packed) -> bool:
        return packed.kernel is self.kernel and packed.directions == self.directions

    def _run_levels(self, table: "array[int]", levels: Iterable[range]) -> None:
        size, (in_order, step_table) = self.batch.size, _level_tables(self.batch)
        table[field.PARTS] = 1
        for level in levels:
            if not 0 <= level.start < level.stop <= size:
                raise ValueError(f"{level} is not among the batch's {size} sequences")
            count = level.stop - level.start
            thread_count, shards, _ = self.kernel.workload.divide_level(count, self._most_threads)
            firsts = array("q", [level.start + count * n // shards for n in range(shards + 1)])
            first = firsts.buffer_info()[0]
            fields = [size, size, shards, first, in_order, step_table, first, in_order]
            table[field.SIZE : field.BUFFERS] = array("q", fields)
            _run(self.kernel.sweep, table, thread_count)


def _run(
    function: Callable[[int], None], table: "array[int]", thread_count: int, optional: bool = False
) -> None:
    table[field.WORK] = table[field.WORKER] = 0
    threads.run(function, table.buffer_info()[0], thread_count, optional=optional)


def _check(
    shapes: Sequence[tuple[str, tuple[int, ...]]],
    arrays: Sequence[Any],
    addresses: Sequence[int],
    parameters: int,
) -> None:
    """The last arrays are `parameters`, with exact shapes. An empty one may have no address."""
    for number, ((name, shape), values) in enumerate(zip(shapes, arrays, strict=True)):
        is_missing = not addresses[number] and not (0 in shape and 0 in values.shape)
        if is_missing or (number >= len(shapes) - parameters and values.shape != shape):
            raise ValueError(
                f"{name} must be contiguous float32 of shape {list(shape)}, "
                f"got {values.dtype} of shape {list(values.shape)}"
            )


def _packing_fields(batch: Batch, shards: int) -> "array[int]":
    key = ("cpu", shards)
    if key not in batch.tables:
        p = pack(batch, shards)
        tables = p.first_sequence, p.sequences, p.first_step, p.first_token, p.rows
        fields = array("q", [batch.size, batch.tokens, shards, *map(memory.address, tables)])
        # Not an assignment: that could free the tables on which another thread is running.
        batch.tables.setdefault(key, (fields, p))
    found: array[int] = batch.tables[key][0]
    return found


def _level_tables(batch: Batch) -> list[int]:
    key = ("cpu", "levels")
    if key not in batch.tables:
        if batch.rows != batch.size or not (batch.lengths == 1).all():
            raise ValueError("only sequences of one step each can run in levels")
        # A sequence is a token and a row, and a shard a step, so these tables only count up.
        counting = np.tile(np.arange(batch.size, dtype=np.int64), 2)  # once for each direction
        tables = counting, np.arange(batch.size + 1, dtype=np.int64)
        batch.tables.setdefault(key, (list(map(memory.address, tables)), tables))
    found: list[int] = batch.tables[key][0]
    return found


def pack_layer(
    kernel: Kernel, graph: Graph, weights: Mapping[str, Floats], number: int, directions: int
) -> Packed:
    """Pack the layer of this `number` from a stack's weights, which are named as in PyTorch."""
    return kernel.pack(layer_weights(graph, weights, number, directions))


def layer_weights(
    graph: Graph, weights: Mapping[str, Floats], number: int, directions: int
) -> list[dict[str, Floats]]:
    """Those of each direction."""
    sides = suffixes(number, directions)
    return [{name: weights[name + side] for name in graph.weights} for side in sides]


@lru_cache(maxsize=64)
def for_inference(
    graph: Graph, target: Target, *, kept: bool = True, watch: bool = False
) -> Kernel:
    return Kernel(plan_inference(graph, watch=watch), target, kept=kept)


@lru_cache(maxsize=64)
def for_training(graph: Graph, target: Target, input_gradients: bool) -> tuple[Kernel, Kernel]:
    """The forward pass and the backward pass."""
    plan = plan_training(graph, input_gradients=input_gradients)
    return Kernel(plan, target), Kernel(plan, target, backward=True)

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
from recurra.kernels.buffers import CALLERS, Kind, ceiling
from recurra.kernels.cpu import gradients, memory, threads
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.memory import SHARD_ROWS, Floats, Memory, tape_rows
from recurra.kernels.cpu.packing import emit_packing
from recurra.kernels.cpu.sweeps import emit_sweep
from recurra.kernels.cpu.target import Target
from recurra.kernels.plan import Plan, plan_inference, plan_training

# The address of a library's array, or None unless it is this many contiguous float32 numbers.
Locate = Callable[[Any, int], int | None]

_FLOAT32 = np.dtype(np.float32)


def locate_array(values: Floats, size: int) -> int | None:
    fits = values.size == size and values.dtype == _FLOAT32 and values.flags.c_contiguous
    return memory.address(values) if fits else None


class Packed(NamedTuple):
    """Weights in the form that one kernel's products read."""

    kernel: "Kernel"
    directions: int
    memory: Floats
    address: int


def generate(plan: Plan, target: Target, *, backward: bool) -> Module:
    """The code of one of the plan's passes."""
    sweep, places, module = plan.sweep(backward), Memory(target, plan), Module(target)
    emit_packing(module, sweep, places, plan.graph.weights)
    emit_sweep(module, sweep, places, backward=backward)
    if backward:
        gradients.emit_gradients(module, plan.gradients, places)
    return module


def _run(function: Callable[[int], None], arguments: list[int], thread_count: int) -> None:
    table = array("q", arguments)
    threads.run(function, table.buffer_info()[0], thread_count)


def _misfit(name: str, values: Any, shape: Sequence[int]) -> ValueError:
    return ValueError(
        f"{name} must be contiguous float32 of shape {list(shape)}, "
        f"got {values.dtype} of shape {list(values.shape)}"
    )


class Kernel:
    """One pass of a plan, for any batch and one or two directions. Threads may share it.

    `buffers` are named as in `recurra.kernels.plan`, with these shapes: INPUT [rows, width],
    TOKEN [rows, directions, width], SEQUENCE [directions, batch, width]. Rows that belong to no
    sequence are neither read nor written. Arrays are NumPy's, or whatever `locate` takes.

    With `levels`, each sequence is one step at a node of a tree, and they run a range at a time.
    A level is finished before the next is asked for, so a generator can fill the buffers of one
    from the results of others. The levels must cover the batch, which has one tape.
    """

    def __init__(self, plan: Plan, target: Target, *, backward: bool) -> None:
        sweep, places = plan.sweep(backward), Memory(target, plan)
        self.buffers = sweep.buffers(*CALLERS)
        self.results = [(b.name, b.width) for b in self.buffers if b.kind is Kind.TOKEN]
        self._expected = [(b.name, CALLERS.index(b.kind), b.width) for b in self.buffers]
        self._shapes = plan.graph.weights
        self._weight_count = sum(map(prod, self._shapes.values()))
        self._packed_size = places.weights(sweep).size
        self.scratch_size = places.scratch(sweep).size
        self._tape_width = places.by_token[Kind.TAPE].size
        self._gradient_width = places.by_token[Kind.GRADIENT].size
        self._library = Library(generate(plan, target, backward=backward))
        self._pack, self.sweep = map(self._library.function, ("pack", "sweep"))

    def pack(
        self,
        layout: Layout,
        parameters: Sequence[Any],
        directions: int,
        locate: Locate = locate_array,
        *,
        keep: bool = True,
    ) -> Packed:
        """Copy the weights out of `parameters`: those of one direction, then of the other.

        Without `keep`, the copy only lasts until this thread packs again.
        """
        weights = self._weights(layout, parameters, directions, locate)
        floats = directions * self._packed_size
        packed, address = memory.allocate(floats) if keep else memory.borrow("weights", floats)
        # Moving a weight takes about as long as 30 multiplications.
        _run(self._pack, [0, directions, address, *weights], threads.worth_waking(30 * floats))
        return Packed(self, directions, packed, address)

    def tape_size(self, directions: int, tokens: int) -> int:
        """How many floats a tape needs at least."""
        return directions * (tokens + 1) * self._tape_width

    def _weights(
        self, layout: Layout, parameters: Sequence[Any], directions: int, locate: Locate
    ) -> list[int]:
        """The address of each weight in each direction."""
        if layout.graph.weights != self._shapes or directions not in (1, 2):
            raise ValueError("expected a layout of this kernel's weights, in one or two directions")
        starts = []
        for (name, shape), values in zip(
            [*layout.shapes.items()] * directions, parameters, strict=True
        ):
            address = locate(values, prod(shape))
            if address is None or values.shape != shape:
                raise _misfit(name, values, shape)
            starts.append(address)
        places = [layout.offsets[name] for name in self._shapes]
        sides = (0, len(layout.shapes))[:directions]
        return [starts[side + which] + 4 * offset for side in sides for which, offset in places]

    def _tape(self, tape: Any, directions: int, batch: Batch, locate: Locate) -> int:
        size = max(len(tape), self.tape_size(directions, batch.tokens))
        address = locate(tape, size)
        if address is None:
            raise _misfit("the tape", tape, [size])
        return address

    def _run_sweep(
        self,
        packed: Packed,
        batch: Batch,
        buffers: Mapping[str, Any],
        locate: Locate,
        shards: int,
        thread_count: int,
        by_token: tuple[int, int],
        levels: Iterable[range] | None,
    ) -> None:
        if packed.kernel is not self:
            raise ValueError("the weights were packed by another kernel")
        directions, addresses = packed.directions, []
        rows = batch.rows, batch.rows * directions, batch.size * directions  # as in CALLERS
        for name, kind, width in self._expected:
            address = locate(buffers[name], rows[kind] * width)
            if address is None:
                raise _misfit(name, buffers[name], [rows[kind], width])
            addresses.append(address)
        if shards:
            thread_count = min(thread_count, shards * directions)
            _owner, scratch = memory.borrow("scratch", thread_count * self.scratch_size)
            header = [0, 0, scratch, packed.address, *by_token, directions]
            if levels is None:
                _run(self.sweep, header + _packing_fields(batch, shards) + addresses, thread_count)
            else:
                self._run_levels(header, batch, addresses, thread_count, levels)

    def _run_levels(
        self,
        header: list[int],
        batch: Batch,
        addresses: list[int],
        most: int,
        levels: Iterable[range],
    ) -> None:
        size, (in_order, step_table) = batch.size, _level_tables(batch)
        for level in levels:
            if not 0 <= level.start < level.stop <= size:
                raise ValueError(f"{level} is not among the batch's {size} sequences")
            count = level.stop - level.start
            thread_count = min(most, threads.worth_waking(count * self._weight_count))
            shards = min(count, thread_count * ceiling(count, thread_count * SHARD_ROWS))
            firsts = array("q", [level.start + count * n // shards for n in range(shards + 1)])
            first = firsts.buffer_info()[0]
            fields = [size, size, shards, first, in_order, step_table, first, in_order]
            _run(self.sweep, header + fields + addresses, thread_count)


class Forward(Kernel):
    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__(plan, target, backward=False)

    def __call__(
        self,
        packed: Packed,
        batch: Batch,
        buffers: Mapping[str, Any],
        tape: Any = None,
        locate: Locate = locate_array,
        *,
        levels: Iterable[range] | None = None,
    ) -> int:
        """Fill the outputs, and a training plan's `tape`, and update the states in place.

        Gives the number of shards, which the backward pass needs to read the tape.
        """
        thread_count = threads.worth_waking(packed.directions * batch.tokens * self._weight_count)
        # As few shards as fit the scratch buffers and give each thread an equal number.
        each, size = ceiling(thread_count, packed.directions), batch.size
        shards = min(size, each * ceiling(size, each * SHARD_ROWS))
        taped = self._tape(tape, packed.directions, batch, locate) if self._tape_width else 0
        self._run_sweep(packed, batch, buffers, locate, shards, thread_count, (taped, 0), levels)
        return shards


class Backward(Kernel):
    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__(plan, target, backward=True)
        self._gradients = self._library.function("gradients")

    def __call__(
        self,
        packed: Packed,
        batch: Batch,
        buffers: Mapping[str, Any],
        tape: Any,
        shards: int,
        layout: Layout,
        d_parameters: Sequence[Any],
        locate: Locate = locate_array,
        *,
        levels: Iterable[range] | None = None,
    ) -> None:
        """Fill the inputs' gradients and any `d_parameters`; update the states' in place."""
        if not ceiling(batch.size, SHARD_ROWS) <= shards <= batch.size:
            raise ValueError(f"{shards} shards cannot be those of {batch.size} sequences")
        directions = packed.directions
        thread_count = threads.worth_waking(directions * batch.tokens * self._weight_count)
        floats = directions * tape_rows(batch.tokens) * self._gradient_width
        _gradients, stored = memory.borrow("gradients", floats)
        by_token = self._tape(tape, directions, batch, locate), stored
        self._run_sweep(packed, batch, buffers, locate, shards, thread_count, by_token, levels)
        if d_parameters:
            _scratch, scratch = memory.borrow("scratch", thread_count * gradients.SCRATCH_FLOATS)
            header = [0, 0, scratch, *by_token, directions, batch.tokens]
            d_weights = self._weights(layout, d_parameters, directions, locate)
            _run(self._gradients, header + d_weights, thread_count)


def _packing_fields(batch: Batch, shards: int) -> list[int]:
    key = ("cpu", shards)
    if key not in batch.tables:
        p = pack(batch, shards)
        tables = p.first_sequence, p.sequences, p.first_step, p.first_token, p.rows
        fields = [batch.size, batch.tokens, shards, *(table.ctypes.data for table in tables)]
        # Not an assignment: that could free the tables on which another thread is running.
        batch.tables.setdefault(key, (fields, p))
    found: list[int] = batch.tables[key][0]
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
    own = [weights[name + side] for side in suffixes(number, directions) for name in graph.weights]
    return kernel.pack(Layout.of(graph), own, directions)


@lru_cache(maxsize=64)
def for_inference(graph: Graph, target: Target) -> Forward:
    return Forward(plan_inference(graph), target)


@lru_cache(maxsize=64)
def for_training(graph: Graph, target: Target, input_gradients: bool) -> tuple[Forward, Backward]:
    plan = plan_training(graph, input_gradients=input_gradients)
    return Forward(plan, target), Backward(plan, target)

"""Compiled passes, called on NumPy arrays. Generated code checks no bounds, so this does."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from recurra.graph.nodes import Graph
from recurra.kernels.batches import Batch, pack
from recurra.kernels.cpu import gradients, memory, threads
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.memory import SHARD_ROWS, Floats, Memory, tape_rows
from recurra.kernels.cpu.packing import emit_packing
from recurra.kernels.cpu.sweeps import emit_sweep
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.tiles import ceiling
from recurra.kernels.plan import Plan, plan_inference, plan_training
from recurra.kernels.stages import CALLERS, Kind

# Each direction's weights by name, or their gradients.
Weights = Sequence[Mapping[str, Floats]]

_FLOAT32 = np.dtype(np.float32)
_NO_TAPE = np.empty(0, np.float32)
# A further thread must find this many multiplications to do, about 60 µs, to be worth waking.
_WORK_FOR_A_THREAD = 3_000_000


@dataclass(frozen=True)
class Packed:
    """Weights in the form that one kernel's products read."""

    kernel: "Kernel"
    directions: int
    memory: Floats
    address: int


def generate(plan: Plan, target: Target, *, backward: bool) -> Module:
    """The code of one of the plan's passes."""
    sweep = plan.backward if backward else plan.forward
    assert sweep
    layout, module = Memory(target, filter(None, (plan.forward, plan.backward))), Module(target)
    emit_packing(module, sweep, layout, plan.graph.weights)
    emit_sweep(module, sweep, layout, backward=backward)
    if backward:
        gradients.emit_gradients(module, plan.gradients, layout)
    return module


def _address(name: str, array: Floats, shape: tuple[int, ...]) -> int:
    if array.shape != shape or array.dtype != _FLOAT32 or not array.flags.c_contiguous:
        raise ValueError(
            f"{name} must be a contiguous float32 array of shape {list(shape)}, "
            f"got {array.dtype} of shape {list(array.shape)}"
        )
    return array.ctypes.data


def _run(function: Callable[[int], None], arguments: list[int], team: int) -> None:
    table = array("q", arguments)
    threads.run(function, table.buffer_info()[0], team)


class Kernel:
    """One pass of a plan, for any batch and one or two directions. Threads may share it.

    `buffers` are named as in `recurra.kernels.plan`, with these shapes: INPUT [rows, width],
    TOKEN [rows, directions, width], SEQUENCE [directions, batch, width]. Rows that belong to no
    sequence are neither read nor written.
    """

    def __init__(self, plan: Plan, target: Target, *, backward: bool) -> None:
        sweep = plan.backward if backward else plan.forward
        assert sweep
        layout = Memory(target, filter(None, (plan.forward, plan.backward)))
        self.buffers = sweep.buffers(*CALLERS)
        self._shapes = plan.graph.weights
        self._weight_count = sum(map(prod, self._shapes.values()))
        self._packed_size = layout.weights(sweep).size
        self._scratch_size = layout.scratch(sweep).size
        self._tape_width = layout.by_token[Kind.TAPE].size
        self._gradient_width = layout.by_token[Kind.GRADIENT].size
        self._library = Library(generate(plan, target, backward=backward))
        self._pack, self._sweep = map(self._library.function, ("pack", "sweep"))

    def pack(self, weights: Weights) -> Packed:
        packed, address = memory.allocate(len(weights) * self._packed_size)
        # Moving a weight takes about as long as 30 multiplications.
        team = _team(30 * len(weights) * self._packed_size)
        _run(self._pack, [0, len(weights), address, *self._addresses(weights)], team)
        return Packed(self, len(weights), packed, address)

    def tape_size(self, directions: int, tokens: int) -> int:
        """How many floats a tape needs at least."""
        return directions * (tokens + 1) * self._tape_width

    def _tape_address(self, tape: Floats, directions: int, batch: Batch) -> int:
        size = max(tape.size, self.tape_size(directions, batch.tokens))
        return _address("the tape", tape, (size,))

    def _addresses(self, weights: Weights) -> list[int]:
        shapes = self._shapes.items()
        return [_address(name, each[name], shape) for each in weights for name, shape in shapes]

    def _team_for(self, batch: Batch, directions: int) -> int:
        return _team(directions * batch.tokens * self._weight_count)

    def _run_sweep(
        self,
        packed: Packed,
        batch: Batch,
        buffers: Mapping[str, Floats],
        shards: int,
        team: int,
        tape: int,
        gradient_memory: int,
    ) -> None:
        directions = packed.directions
        if packed.kernel is not self or directions not in (1, 2):
            raise ValueError("expected this kernel's packed weights, for one or two directions")
        rows = {
            Kind.INPUT: (batch.rows,),
            Kind.TOKEN: (batch.rows, directions),
            Kind.SEQUENCE: (directions, batch.size),
        }
        addresses = [
            _address(b.name, buffers[b.name], (*rows[b.kind], b.width)) for b in self.buffers
        ]
        if batch.size == 0:
            return
        team = min(team, shards * directions)
        _scratch, scratch = memory.allocate(team * self._scratch_size)
        header = [0, 0, scratch, packed.address, tape, gradient_memory, directions]
        _run(self._sweep, header + _packing_fields(batch, shards) + addresses, team)


class Forward(Kernel):
    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__(plan, target, backward=False)

    def __call__(
        self, packed: Packed, batch: Batch, buffers: Mapping[str, Floats], tape: Floats = _NO_TAPE
    ) -> int:
        """Fill the outputs and `tape`, and update the states in place.

        Gives the number of shards, which the backward pass needs to read the tape.
        """
        team = self._team_for(batch, packed.directions)
        shards = _shards(batch.size, packed.directions, team)
        taped = self._tape_address(tape, packed.directions, batch) if self._tape_width else 0
        self._run_sweep(packed, batch, buffers, shards, team, taped, 0)
        return shards


class Backward(Kernel):
    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__(plan, target, backward=True)
        self._gradients = self._library.function("gradients")

    def __call__(
        self,
        packed: Packed,
        batch: Batch,
        buffers: Mapping[str, Floats],
        tape: Floats,
        shards: int,
        targets: Weights,
    ) -> None:
        """Fill the inputs' gradients and `targets`, and update the states' gradients in place."""
        directions, team = packed.directions, self._team_for(batch, packed.directions)
        if len(targets) != directions:
            raise ValueError(f"expected gradients for {directions} directions, got {len(targets)}")
        if not ceiling(batch.size, SHARD_ROWS) <= shards <= batch.size:
            raise ValueError(f"{shards} shards cannot be those of {batch.size} sequences")
        taped = self._tape_address(tape, directions, batch)
        floats = directions * tape_rows(batch.tokens) * self._gradient_width
        _stored, stored = memory.allocate(floats)
        self._run_sweep(packed, batch, buffers, shards, team, taped, stored)
        _scratch, scratch = memory.allocate(team * gradients.SCRATCH_FLOATS)
        header = [0, 0, scratch, taped, stored, directions, batch.tokens]
        _run(self._gradients, header + self._addresses(targets), team)


def _team(multiplications: int) -> int:
    worth = multiplications // _WORK_FOR_A_THREAD
    return min(threads.available(), worth) if worth > 1 else 1


def _shards(sequences: int, directions: int, team: int) -> int:
    """As few as fit the scratch buffers and give each thread an equal number."""
    each = ceiling(team, directions)
    return min(sequences, each * ceiling(sequences, each * SHARD_ROWS))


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


@lru_cache(maxsize=64)
def for_inference(graph: Graph, target: Target) -> Forward:
    return Forward(plan_inference(graph), target)


@lru_cache(maxsize=64)
def for_training(graph: Graph, target: Target, input_gradients: bool) -> tuple[Forward, Backward]:
    plan = plan_training(graph, input_gradients=input_gradients)
    return Forward(plan, target), Backward(plan, target)

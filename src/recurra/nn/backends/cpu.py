"""The back end of the generated CPU kernels, for sequences and trees."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from recurra.cells import RIGHT
from recurra.graph.layouts import Layout
from recurra.graph.nodes import Graph
from recurra.kernels.batches import Levels
from recurra.kernels.cpu import memory
from recurra.kernels.cpu.kernel import (
    Backward,
    Forward,
    Kernel,
    Packed,
    for_inference,
    for_training,
)
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.target import Target, host
from recurra.nn.backends import autograd
from recurra.nn.backends.base import Call, Operands, Request, named, plain

NAME = "cpu kernels"


def obstacle(request: Request) -> str | None:
    lowered = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    for tensor in request.tensors:
        if tensor.dtype not in (torch.float32, lowered):
            return f"no kernels for {tensor.dtype}"
    return None


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    return autograd.run(_PASSES, call, without_autocast(operands))


def without_autocast(operands: Operands) -> Operands:
    """Autocast hands on half-precision activations, which the kernels take as float32."""
    return operands.to(torch.float32) if torch.is_autocast_enabled("cpu") else operands


def infer(call: Call, operands: Operands) -> list[Tensor]:
    return _forward(_inference_kernel(call.layout, host()), call, operands, None)[0]


def forward(
    call: Call, operands: Operands, input_gradients: bool, tape: Tensor | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    kernel, _ = _for_training(call, input_gradients)
    if tape is None:
        # NumPy asks for huge pages, which spares a large tape most of its page faults.
        size = kernel.tape_size(call.directions, call.batch.tokens)
        tape = torch.from_numpy(memory.allocate(size)[0])
    results, shards = _forward(kernel, call, operands, tape)
    return results, [tape, torch.from_numpy(np.array(shards))]


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Tensor],
) -> Operands:
    graph, (tape, shards) = call.layout.graph, saved
    _, kernel = _for_training(call, input_gradients)
    inputs = call.inputs if input_gradients or call.levels else ()
    d_inputs = [_per_token(call, d_results[0], width) for _, width in inputs]
    learning = any(parameter.requires_grad for parameter in operands.parameters)
    d_parameters = [tape.new_empty(*p.shape) for p in operands.parameters] if learning else []
    if call.levels is None:
        d_states, levels = [_copy(gradient) for gradient in d_results[1:]], None
        buffers = named("d_state.", graph.states, d_states)
    else:
        tables = _TreeTables(graph, call.levels, d_results[1:])
        d_states, levels = tables.states(call.levels.leaves), tables.top_down()
        buffers = tables.buffers("d_state.", "d_input.")
    buffers["d_output"] = plain(d_results[0])
    buffers |= named("d_input.", inputs, d_inputs)
    buffers |= named("mask.", graph.masks, operands.masks)
    setting = _packed(kernel, call, operands), call.batch, buffers, tape, int(shards)
    kernel(*setting, call.layout, d_parameters, _locate, levels=levels)
    if call.directions == 2:
        d_inputs = [torch.add(*both.chunk(2, dim=-1)) for both in d_inputs]
    return Operands(d_inputs, d_states, (), d_parameters)


_PASSES = autograd.Passes(infer, forward, backward)


def _for_training(call: Call, input_gradients: bool) -> tuple[Forward, Backward]:
    # A right child is an input of its parent, so trees always need the inputs' gradients.
    return _training_kernels(call.layout, host(), input_gradients or call.levels is not None)


# By layout, which is found by its identity. A graph is hashed and compared node by node.
@lru_cache(maxsize=64)
def _inference_kernel(layout: Layout, target: Target) -> Forward:
    return for_inference(layout.graph, target)


@lru_cache(maxsize=64)
def _training_kernels(layout: Layout, target: Target, inputs: bool) -> tuple[Forward, Backward]:
    return for_training(layout.graph, target, inputs)


def _forward(
    kernel: Forward, call: Call, operands: Operands, tape: Tensor | None
) -> tuple[list[Tensor], int]:
    graph = call.layout.graph
    if call.levels is None:
        output = _per_token(call, operands.inputs[0], graph.output_width)
        states, levels = [_copy(state) for state in operands.states], None
        buffers = named("state.", graph.states, states)
    else:
        output = operands.states[0].new_empty(call.batch.rows, graph.output_width)
        tables = _TreeTables(graph, call.levels, operands.states)
        states, levels = tables.states(call.levels.size), tables.bottom_up()
        buffers = tables.buffers("state.", "input.")
    buffers["output"] = output
    buffers |= named("input.", call.inputs, operands.inputs)
    buffers |= named("mask.", graph.masks, operands.masks)
    packed = _packed(kernel, call, operands)
    return [output, *states], kernel(packed, call.batch, buffers, tape, _locate, levels=levels)


class _TreeTables:
    """The states of all rows of some trees, or their gradients, and moving them between levels.

    A kernel works on the joins' rows in place, and asks for one level at a time. So the weights
    are packed once, and their gradients are one product over all levels. The tables are NumPy's,
    whose indexing costs a level far less than PyTorch's.
    """

    def __init__(self, graph: Graph, levels: Levels, first_rows: Sequence[Tensor]) -> None:
        self._levels = levels
        self._all: dict[str, Floats] = {}  # [rows + 1, width], the last for a missing child
        self._joins: dict[str, Floats] = {}  # the joins' rows of `_all`
        self._rights: dict[str, Floats] = {}  # [joins, width], for the states that are read there
        for (name, width), given in zip(graph.states, first_rows, strict=True):
            table = self._all[name] = np.empty((levels.size + 1, width), np.float32)
            table[: given.shape[1]], table[-1] = given.numpy(force=True), 0
            self._joins[name] = table[levels.leaves : -1]
            if (name + RIGHT, width) in graph.inputs:
                self._rights[name] = np.empty_like(self._joins[name])

    def states(self, rows: int) -> list[Tensor]:
        """The first rows of each table, as [1, rows, width]."""
        return [torch.from_numpy(table[None, :rows]) for table in self._all.values()]

    def buffers(self, states: str, inputs: str) -> dict[str, Tensor]:
        """What a kernel takes, with these prefixes."""
        arrays = {states + name: rows for name, rows in self._joins.items()}
        arrays |= {inputs + name + RIGHT: rows for name, rows in self._rights.items()}
        return {name: torch.from_numpy(rows) for name, rows in arrays.items()}

    def bottom_up(self) -> Iterator[range]:
        """Each level, once it has its children's states."""
        for level in self._levels.ranges:
            here = slice(level.start, level.stop)
            left, right = self._levels.left[here], self._levels.right[here]
            for name, rows in self._joins.items():
                # A kernel replaces the left child's state with the join's own.
                rows[here] = self._all[name].take(left, 0)
            for name, rows in self._rights.items():
                self._all[name].take(right, 0, rows[here], mode="wrap")  # which needs no copy
            yield level

    def top_down(self) -> Iterator[range]:
        """Each level, after which its gradients go to its children."""
        sides = (self._joins, self._levels.left), (self._rights, self._levels.right)
        for level in reversed(self._levels.ranges):
            yield level
            here = slice(level.start, level.stop)
            for rows_of, children in sides:
                for name, rows in rows_of.items():
                    # No row is read twice, but for the last, whose gradient is of no use.
                    total = self._all[name].take(children[here], 0)
                    total += rows[here]
                    self._all[name][children[here]] = total


def _locate(tensor: Tensor, size: int) -> int | None:
    fits = tensor.dtype is torch.float32 and tensor.is_cpu and tensor.is_contiguous()
    address = tensor.data_ptr() if fits and tensor.numel() == size else None
    return None if size and not address else address  # a tensor's memory can have been freed


def _packed(kernel: Kernel, call: Call, operands: Operands) -> Packed:
    # On every call, because nothing tells reliably whether a parameter has changed.
    parameters = [plain(parameter) for parameter in operands.parameters]
    return kernel.pack(call.layout, parameters, call.directions, _locate, keep=False)


def _per_token(call: Call, like: Tensor, width: int) -> Tensor:
    new = like.new_empty if call.batch.tokens == call.batch.rows else like.new_zeros
    return new(*like.shape[:-1], call.directions * width)


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)

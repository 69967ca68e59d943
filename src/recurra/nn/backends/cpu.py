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
from recurra.kernels.cpu.dots import dot_for
from recurra.kernels.cpu.kernel import (
    Kernel,
    Prepared,
    for_inference,
    for_training,
)
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.target import Target, host
from recurra.nn.backends import autograd
from recurra.nn.backends.base import Call, Operands, Request, plain

NAME = "cpu kernels"
HAS_BFLOAT16 = dot_for(host("bfloat16")).extension is not None

_HUGE_PAGE = 2**19  # floats


def obstacle(request: Request) -> str | None:
    lowered = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    for tensor in request.tensors:
        if tensor.dtype not in (torch.float32, lowered):
            return f"no kernels for {tensor.dtype}"
    return None


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    if torch.is_autocast_enabled("cpu"):
        # Autocast hands on half-precision activations, which the kernels take as float32.
        call, operands = call._replace(dtype=product_dtype()), operands.to(torch.float32)
    return autograd.run(_PASSES, call, operands)


def product_dtype() -> str:
    """What products are rounded to just now. Without an instruction, bfloat16 would be slower."""
    asked = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") is torch.bfloat16
    return "bfloat16" if asked and HAS_BFLOAT16 else "float32"


def infer(call: Call, operands: Operands) -> list[Tensor]:
    kernel = inference_kernel(call)
    return _forward(kernel.prepare(call.batch, call.directions, call.layout), call, operands, 0)


def forward(
    call: Call, operands: Operands, input_gradients: bool, tape: Tensor | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    kernel, _ = training_kernels(call, input_gradients)
    prepared = kernel.prepare(call.batch, call.directions, call.layout)
    tape = new_tape(prepared, operands.states[0]) if tape is None else tape
    results = _forward(prepared, call, operands, tape_address(prepared, tape))
    return results, [tape, as_tensor(prepared.shards)]


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Tensor],
) -> Operands:
    (tape, shards), (d_output, *d_finals) = saved, d_results
    _, kernel = training_kernels(call, input_gradients)
    prepared = kernel.prepare(call.batch, call.directions, call.layout, int(shards))
    inputs = call.inputs if input_gradients or call.levels else ()
    d_inputs = [_per_token(call, d_output, width) for _, width in inputs]
    if call.levels is None:
        d_states, levels = [copy(gradient) for gradient in d_finals], None
        arrays = [*d_states, *operands.masks, d_output, *d_inputs]
    else:
        tables = _TreeTables(call.layout.graph, call.levels, d_finals)
        d_states, levels = tables.states(call.levels.leaves), tables.top_down()
        arrays = [*tables.joins(), d_output, *tables.with_rights(d_inputs)]
    arrays += operands.parameters
    addresses = _addresses(prepared, arrays)
    learning = any(parameter.requires_grad for parameter in operands.parameters)
    d_parameters = [torch.empty_like(p) for p in arrays[len(kernel.buffers) :] if learning]
    d_addresses = [gradient.data_ptr() for gradient in d_parameters]
    prepared(addresses, None, tape_address(prepared, tape), d_addresses, levels)
    if call.directions == 2:
        d_inputs = [torch.add(*both.chunk(2, dim=-1)) for both in d_inputs]
    return Operands(d_inputs, d_states, (), d_parameters)


_PASSES = autograd.Passes(infer, forward, backward)


def inference_kernel(call: Call) -> Kernel:
    return _inference_kernel(call.layout, host(call.dtype))


def training_kernels(call: Call, input_gradients: bool) -> tuple[Kernel, Kernel]:
    # A right child is an input of its parent, so trees always need the inputs' gradients.
    inputs = input_gradients or call.levels is not None
    return _training_kernels(call.layout, host(call.dtype), inputs)


# By layout, which is found by its identity. A graph is hashed and compared node by node.
@lru_cache(maxsize=64)
def _inference_kernel(layout: Layout, target: Target) -> Kernel:
    return for_inference(layout.graph, target, kept=False)


@lru_cache(maxsize=64)
def _training_kernels(layout: Layout, target: Target, inputs: bool) -> tuple[Kernel, Kernel]:
    return for_training(layout.graph, target, inputs)


def _forward(prepared: Prepared, call: Call, operands: Operands, tape: int) -> list[Tensor]:
    graph = call.layout.graph
    if call.levels is None:
        output = _per_token(call, operands.inputs[0], graph.output_width)
        states, levels = [copy(state) for state in operands.states], None
        arrays = [*operands.inputs, *states, *operands.masks, output, *operands.parameters]
    else:
        output = operands.states[0].new_empty(call.batch.rows, graph.output_width)
        tables = _TreeTables(graph, call.levels, operands.states)
        states, levels = tables.states(call.levels.size), tables.bottom_up()
        inputs = tables.with_rights(operands.inputs)
        arrays = [*inputs, *tables.joins(), output, *operands.parameters]
    prepared(_addresses(prepared, arrays), None, tape, (), levels)
    return [output, *states]


class _TreeTables:
    """The states of all rows of some trees, or their gradients, and moving them between levels.

    A kernel works on the joins' rows in place, and asks for one level at a time. So the weights
    are packed once, and their gradients are one product over all levels. The tables are NumPy's,
    whose indexing costs a level far less than PyTorch's.
    """

    def __init__(self, graph: Graph, levels: Levels, first_rows: Sequence[Tensor]) -> None:
        self._levels, self._inputs = levels, graph.inputs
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

    def joins(self) -> list[Tensor]:
        """What a kernel takes as the states."""
        return [torch.from_numpy(rows) for rows in self._joins.values()]

    def with_rights(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What a kernel takes as the inputs: these, and the right children's states."""
        rights = {name + RIGHT: torch.from_numpy(rows) for name, rows in self._rights.items()}
        given = iter(inputs)
        return [rights[name] if name in rights else next(given) for name, _ in self._inputs]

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


def _locate(tensors: Sequence[Tensor], sizes: Sequence[int]) -> list[int]:
    # A tensor whose memory has been freed has the address 0 too.
    return [
        t.data_ptr()
        if t.dtype is torch.float32
        and t.is_cpu
        and t.numel() == size
        and t.is_contiguous()
        and not t.is_neg()
        else 0
        for t, size in zip(tensors, sizes, strict=True)
    ]


def _addresses(prepared: Prepared, tensors: list[Tensor]) -> list[int]:
    """Any of `tensors` that is not `plain` is replaced, so the list must outlive the call."""
    try:
        return prepared.locate(tensors, _locate)
    except ValueError:
        tensors[:] = map(plain, tensors)
        return prepared.locate(tensors, _locate)


def new_tape(prepared: Prepared, like: Tensor) -> Tensor:
    # NumPy asks for huge pages, which spares a large tape most of its page faults.
    if prepared.tape_size > _HUGE_PAGE:
        return torch.from_numpy(memory.allocate(prepared.tape_size)[0])
    return like.new_empty(prepared.tape_size)


def tape_address(prepared: Prepared, tape: Tensor) -> int:
    (address,) = _locate([tape], [max(tape.numel(), prepared.tape_size)])
    if prepared.tape_size and not address:
        raise ValueError(f"the tape must be at least {prepared.tape_size} contiguous float32")
    return address


@lru_cache(maxsize=64)
def as_tensor(number: int) -> Tensor:
    """The number of shards is saved with the tape, since checkpointing may write both again."""
    with torch.inference_mode(False):
        return torch.from_numpy(np.array(number))


def _per_token(call: Call, like: Tensor, width: int) -> Tensor:
    new = like.new_empty if call.batch.tokens == call.batch.rows else like.new_zeros
    return new(*like.shape[:-1], call.directions * width)


def copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)

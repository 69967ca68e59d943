"""The CPU kernels as a `Backend`: tensors in, tensors out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.cells import RIGHT
from recurra.graph.layouts import Layout
from recurra.graph.nodes import Graph
from recurra.kernels import batches
from recurra.kernels.batches import Levels
from recurra.kernels.cpu import memory
from recurra.kernels.cpu.kernel import Forward, Kernel, Packed, for_inference, for_training
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.target import host
from recurra.nn.backends.base import Call, Operands


def infer(call: Call, operands: Operands) -> list[Tensor]:
    return _forward(for_inference(call.layout.graph, host()), call, operands, None)[0]


def forward(
    call: Call, operands: Operands, input_gradients: bool, tape: Tensor | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    kernel, _ = for_training(call.layout.graph, host(), input_gradients)
    if tape is None:
        # NumPy asks for huge pages, which spares a large tape most of its page faults.
        size = kernel.tape_size(call.directions, call.batch.tokens)
        tape = torch.from_numpy(memory.allocate(size)[0])
    results, shards = _forward(kernel, call, operands, tape)
    return results, [tape, torch.full((), shards, device="cpu")]


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Tensor],
) -> Operands:
    graph, (tape, shards) = call.layout.graph, saved
    _, kernel = for_training(graph, host(), input_gradients)
    inputs = graph.inputs if input_gradients else ()
    d_inputs = [_per_token(call, d_results[0], width) for _, width in inputs]
    d_states = [_copy(gradient) for gradient in d_results[1:]]
    learning = any(parameter.requires_grad for parameter in operands.parameters)
    d_parameters = [tape.new_empty(p.shape) for p in operands.parameters] if learning else []
    buffers = {
        "d_output": _plain(d_results[0]),
        **_named("d_state.", graph.states, d_states),
        **_named("d_input.", inputs, d_inputs),
        **_named("mask.", graph.masks, operands.masks),
    }
    packed = _packed(kernel, call, operands)
    kernel(packed, call.batch, buffers, tape, int(shards), call.layout, d_parameters, _locate)
    if call.directions == 2:
        d_inputs = [torch.add(*both.chunk(2, dim=-1)) for both in d_inputs]
    return Operands(d_inputs, d_states, (), d_parameters)


def _forward(
    kernel: Forward, call: Call, operands: Operands, tape: Tensor | None
) -> tuple[list[Tensor], int]:
    graph = call.layout.graph
    output = _per_token(call, operands.inputs[0], graph.output_width)
    states = [_copy(state) for state in operands.states]
    buffers = {
        "output": output,
        **_named("input.", graph.inputs, operands.inputs),
        **_named("state.", graph.states, states),
        **_named("mask.", graph.masks, operands.masks),
    }
    shards = kernel(_packed(kernel, call, operands), call.batch, buffers, tape, _locate)
    return [output, *states], shards


def _locate(tensor: Tensor, size: int) -> int | None:
    fits = tensor.dtype is torch.float32 and tensor.is_cpu and tensor.is_contiguous()
    address = tensor.data_ptr() if fits and tensor.numel() == size else None
    return None if size and not address else address  # a tensor's memory can have been freed


def _packed(kernel: Kernel, call: Call, operands: Operands) -> Packed:
    # On every call, because nothing tells reliably whether a parameter has changed.
    parameters = [_plain(parameter) for parameter in operands.parameters]
    return kernel.pack(call.layout, parameters, call.directions, _locate, keep=False)


def _per_token(call: Call, like: Tensor, width: int) -> Tensor:
    new = like.new_empty if call.batch.tokens == call.batch.rows else like.new_zeros
    return new((*like.shape[:-1], call.directions * width))


def _plain(tensor: Tensor) -> Tensor:
    """The tensor with its numbers in order in memory, and their signs too."""
    return (tensor.resolve_neg() if tensor.is_neg() else tensor).contiguous()


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def _named(
    prefix: str, declared: Sequence[tuple[str, int]], tensors: Sequence[Tensor]
) -> dict[str, Tensor]:
    return {prefix + name: _plain(t) for (name, _), t in zip(declared, tensors, strict=True)}


Tables = dict[str, Floats]
"""Arrays by the name of a state or an input."""

_layout = lru_cache(maxsize=64)(Layout.of)


def run(
    graphs: tuple[Graph, Graph], levels: Levels, x: Tensor, weights: Mapping[str, Tensor]
) -> list[Tensor]:
    """Each state [rows, width], by the graphs for leaves and for joins.

    `x` has a row for each of the levels' rows, or only for the leaves, and then joins get zeros.
    """
    tensors = [x, *(weights[name] for graph in graphs for name in graph.weights)]
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return list(_Recursion.apply(graphs, levels, training, *tensors))  # type: ignore[no-untyped-call]


class _Recursion(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, graphs: tuple[Graph, Graph], levels: Levels, training: bool, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        x = _array(tensors[0])
        leaves, joins = _parts(graphs, levels, tensors[1:])
        states = _zeros(graphs[0].states, levels.size + 1)
        inputs = joins.inputs(x)

        def turns() -> Iterator[range]:
            for turn in levels.turns:
                here = slice(turn.start, turn.stop)
                for name, table in states.items():
                    # A kernel replaces the left child's state with the join's own.
                    table[joins.rows][here] = table[levels.left[here]]
                    if name + RIGHT in inputs:
                        inputs[name + RIGHT][here] = table[levels.right[here]]
                yield turn

        tapes, ctx.shards = zip(
            leaves.forward(leaves.inputs(x), states, training, None),
            joins.forward(inputs, states, training, turns()),
            strict=True,
        )
        ctx.graphs, ctx.levels = graphs, levels
        ctx.save_for_backward(*tensors, *map(torch.from_numpy, tapes))
        return tuple(torch.from_numpy(table[:-1]) for table in states.values())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *d_results: Tensor) -> tuple[Tensor | None, ...]:
        levels = ctx.levels
        x, *weights, leaf_tape, join_tape = ctx.saved_tensors
        leaves, joins = _parts(ctx.graphs, levels, weights)
        d_states = _zeros(leaves.graph.states, levels.size + 1)
        for table, gradient in zip(d_states.values(), d_results, strict=True):
            table[:-1] = gradient.numpy(force=True)
        d_x = np.zeros(x.shape, np.float32)
        d_inputs = joins.inputs(d_x)

        def turns() -> Iterator[range]:
            for turn in reversed(levels.turns):
                yield turn
                here = slice(turn.start, turn.stop)
                for name, table in d_states.items():
                    # No row is read twice, but for the last, whose gradient is of no use.
                    table[levels.left[here]] += table[joins.rows][here]
                    if name + RIGHT in d_inputs:
                        table[levels.right[here]] += d_inputs[name + RIGHT][here]

        of_joins = joins.backward(d_inputs, d_states, join_tape.numpy(), ctx.shards[1], turns())
        of_leaves = leaves.backward(
            leaves.inputs(d_x), d_states, leaf_tape.numpy(), ctx.shards[0], None
        )
        return None, None, None, *map(torch.from_numpy, [d_x, *of_leaves, *of_joins])


class _Part:
    """The leaves or the joins: a graph, its weights, and its `rows` in the tables of states."""

    def __init__(self, graph: Graph, rows: slice, weights: Sequence[Tensor]) -> None:
        self.graph, self.rows, self._size = graph, rows, rows.stop - rows.start
        self._layout, self._weights = _layout(graph), list(map(_array, weights))
        self._batch = batches.padded(1, self._size, None, batch_first=False)

    def inputs(self, x: Floats) -> Tables:
        """The part's rows of `x`, if that has them, and zeros for every other input."""
        rights = {name + RIGHT for name, _ in self.graph.states}
        return {
            name: np.zeros((self._size, width), np.float32)
            if name in rights or len(x) < self.rows.stop
            else x[self.rows]
            for name, width in self.graph.inputs
        }

    def forward(
        self, inputs: Tables, states: Tables, training: bool, turns: Iterable[range] | None
    ) -> tuple[Floats, int]:
        """Fill the part's rows of `states`, and give the tape and its number of shards."""
        graph = self.graph
        kernel = for_training(graph, host(), True)[0] if training else for_inference(graph, host())
        tape, _ = memory.allocate(kernel.tape_size(1, self._size))
        buffers = {
            "output": np.empty((self._size, graph.output_width), np.float32),
            **{f"input.{name}": rows for name, rows in inputs.items()},
            **{f"state.{name}": table[self.rows] for name, table in states.items()},
        }
        packed = kernel.pack(self._layout, self._weights, 1, keep=False)
        return tape, kernel(packed, self._batch, buffers, tape, levels=turns)

    def backward(
        self,
        d_inputs: Tables,
        d_states: Tables,
        tape: Floats,
        shards: int,
        turns: Iterable[range] | None,
    ) -> list[Floats]:
        """Fill `d_inputs`, and give the weights' gradients."""
        _, kernel = for_training(self.graph, host(), True)
        buffers = {
            "d_output": np.zeros((self._size, self.graph.output_width), np.float32),
            **{f"d_input.{name}": rows for name, rows in d_inputs.items()},
            **{f"d_state.{name}": table[self.rows] for name, table in d_states.items()},
        }
        packed = kernel.pack(self._layout, self._weights, 1, keep=False)
        d_weights = [np.empty_like(weight) for weight in self._weights]
        kernel(packed, self._batch, buffers, tape, shards, self._layout, d_weights, levels=turns)
        return d_weights


def _parts(
    graphs: tuple[Graph, Graph], levels: Levels, weights: Sequence[Tensor]
) -> tuple[_Part, _Part]:
    count = len(graphs[0].weights)
    return (
        _Part(graphs[0], slice(0, levels.leaves), weights[:count]),
        _Part(graphs[1], slice(levels.leaves, levels.size), weights[count:]),
    )


def _zeros(declared: Sequence[tuple[str, int]], rows: int) -> Tables:
    return {name: np.zeros((rows, width), np.float32) for name, width in declared}


def _array(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))

"""The back end of plain PyTorch operations, for whatever no kernels cover."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from recurra.cells import RIGHT
from recurra.graph.interpreter import Operations, evaluate
from recurra.kernels.batches import NO_CHILD, Integers, Levels, pack
from recurra.nn.backends.base import Call, Operands, Request

NAME = "pytorch"


def obstacle(request: Request) -> str | None:
    """Nothing: it takes any dtype and any device, and is differentiable to any order."""
    return None


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    if call.levels is None:
        return _run_sequences(call, operands)
    return _run_joins(call, call.levels, operands)


def torch_operations(like: Tensor) -> Operations:
    """What a graph's operations mean for tensors of the dtype and device of `like`."""
    return {
        "constant": lambda number: torch.full((), number, dtype=like.dtype, device=like.device),
        **{name: getattr(operator, name) for name in ("neg", "add", "sub", "mul")},
        **{name: getattr(torch, name) for name in ("abs", "sqrt", "exp", "log", "div")},
        **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "relu", "sin", "cos")},
        "normal_cdf": torch.special.ndtr,
        "detach": Tensor.detach,
        "softplus": lambda a: -torch.nn.functional.logsigmoid(-a),
        "greater": lambda a, b: (a > b).to(like.dtype),
        "at_least": lambda a, b: (a >= b).to(like.dtype),
        "where": lambda condition, a, b: torch.where(condition != 0, a, b),
        "sum": lambda a, width: a.sum(-1, keepdim=True).expand(*a.shape[:-1], width),
        "mean": lambda a, width: a.mean(-1, keepdim=True).expand(*a.shape[:-1], width),
        "max": lambda a, width: a.amax(-1, keepdim=True).expand(*a.shape[:-1], width),
        "matmul": _multiply,
    }


def _multiply(a: Tensor, matrix: Tensor, heads: int) -> Tensor:
    if heads == 1:
        return torch.nn.functional.linear(a, matrix)
    factors = a.unflatten(-1, (heads, -1)), matrix.unflatten(0, (heads, -1))
    return torch.einsum("...hi,hoi->...ho", *factors).flatten(-2)


def _run_sequences(call: Call, operands: Operands) -> list[Tensor]:
    graph, batch = call.layout.graph, call.batch
    like = operands.inputs[0]
    shape = (*like.shape[:-1], call.directions * graph.output_width)
    if batch.tokens == 0:
        # Zeros that autograd can follow, so that a loss of an empty batch has a gradient.
        nothing = sum(tensor[:0].sum() for tensor in operands.flat())
        return [like.new_zeros(shape) + nothing, *(state + nothing for state in operands.states)]
    packing = pack(batch, 1)
    order = torch.as_tensor(packing.sequences, device=like.device)
    ranks = order.argsort()
    running = (packing.first_token[1:] - packing.first_token[:-1]).tolist()
    directions = []
    for side, weights in enumerate(call.layout.weights(operands.parameters, call.directions)):
        rows = torch.as_tensor(packing.rows[side], device=like.device)
        in_order = Operands(
            [x.flatten(0, -2).index_select(0, rows) for x in operands.inputs],
            [state[side, order] for state in operands.states],
            [mask[side, order] for mask in operands.masks],
            (),
        )
        tokens, *finals = _sweep(call, in_order, weights, running)
        output = tokens.new_zeros(batch.rows, graph.output_width).index_put((rows,), tokens)
        directions.append([output, *(final.index_select(0, ranks) for final in finals)])
    outputs, *states = zip(*directions, strict=True)
    return [torch.cat(outputs, dim=1).view(shape), *map(torch.stack, states)]


def _sweep(
    call: Call, operands: Operands, weights: Mapping[str, Tensor], running: list[int]
) -> list[Tensor]:
    """One direction, on tokens ordered by step and sequences ordered by length."""
    graph, operations = call.layout.graph, torch_operations(operands.inputs[0])
    names = [name for name, _ in graph.inputs + graph.states + graph.masks]
    states, outputs = operands.states, []
    finished: list[list[Tensor]] = []
    steps = zip(*(x.split(running) for x in operands.inputs), strict=True)
    for count, inputs in zip(running, steps, strict=True):
        if count < len(states[0]):
            finished.append([state[count:] for state in states])
            states = [state[:count] for state in states]
        leaves = [*inputs, *states, *(mask[:count] for mask in operands.masks)]
        values = evaluate(graph.nodes, dict(zip(names, leaves, strict=True)), weights, operations)
        states = [values[result].expand(count, -1) for result in graph.results]
        outputs.append(values[graph.output_node].expand(count, -1))
    finals = zip(states, *reversed(finished), strict=True)
    return [torch.cat(outputs), *map(torch.cat, finals)]


def _run_joins(call: Call, levels: Levels, operands: Operands) -> list[Tensor]:
    """One level after another. A row holds all of a node's states side by side."""
    graph, (weights,) = call.layout.graph, call.layout.weights(operands.parameters, 1)
    state_names, widths = zip(*graph.states, strict=True)
    names = [*state_names, *(name + RIGHT for name in state_names), *dict(call.inputs)]
    sizes = [len(level) for level in levels.ranges]
    inputs = [x.split(sizes) for x in operands.inputs] if sizes else []
    done = [torch.cat(list(operands.states), 2)[0]]
    operations, router = torch_operations(done[0]), _Router(levels, done[0])
    for number, size in enumerate(sizes):
        left, right = (side.split_with_sizes(widths, 1) for side in router.children(number))
        given = dict(zip(names, [*left, *right, *(x[number] for x in inputs)], strict=True))
        values = evaluate(graph.nodes, given, weights, operations)
        done.append(torch.cat([values[result].expand(size, -1) for result in graph.results], 1))
        router.send(levels.leaves + levels.ranges[number].start, done[-1])
    states = torch.cat(done)[None].split(widths, dim=2)
    return [states[0][0, levels.leaves :], *states]


class _Router:
    """Carries each row to the level of its parent.

    Reading children out of one table of all rows would make autograd copy the table's gradient for
    each level. So each level instead sends its rows, in pieces, to the levels that will read them.
    """

    def __init__(self, levels: Levels, leaves: Tensor) -> None:
        self._levels, self._zeros = levels, leaves.new_zeros(1, leaves.shape[1])
        sizes = [len(level) for level in levels.ranges]
        # Nothing reads a root, so those go to a level above the last.
        readers = np.full(levels.size + 1, len(sizes))
        readers[levels.left] = readers[levels.right] = np.arange(len(sizes)).repeat(sizes)
        self._readers = readers[:-1]
        self._arrived: list[list[Tensor]] = [[] for _ in range(len(sizes) + 1)]
        # A level's rows arrive in the order of their numbers.
        order = self._readers.argsort(kind="stable")
        in_order = self._readers[order]
        self._places = np.full(levels.size + 1, NO_CHILD)
        self._places[order] = np.arange(levels.size) - in_order.searchsorted(in_order)
        self.send(0, leaves)

    def send(self, first: int, rows: Tensor) -> None:
        """Pass on the rows whose numbers start at `first`."""
        readers = self._readers[first : first + len(rows)]
        order = readers.argsort(kind="stable")
        counts = Counter(readers[order].tolist())
        pieces = _select(rows, order).split_with_sizes(list(counts.values()))
        for target, piece in zip(counts, pieces, strict=True):
            self._arrived[target].append(piece)

    def children(self, number: int) -> list[Tensor]:
        """The rows of a level's left children, and of its right ones."""
        level = self._levels.ranges[number]
        pool = torch.cat([*self._arrived[number], self._zeros])
        sides = (side[level.start : level.stop] for side in (self._levels.left, self._levels.right))
        return [_select(pool, self._places[side] % len(pool)) for side in sides]


def _select(rows: Tensor, numbers: Integers) -> Tensor:
    """`rows[numbers]`, with a faster backward pass."""
    return rows.index_select(0, torch.as_tensor(numbers, device=rows.device))

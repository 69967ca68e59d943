"""A cell's graph in plain PyTorch operations, for whatever the kernels do not cover."""

import operator
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from recurra.cells import RIGHT
from recurra.graph.interpreter import Operations, evaluate
from recurra.graph.nodes import Graph
from recurra.kernels.batches import NO_CHILD, Levels, pack
from recurra.nn.backends.base import Call, Operands


def torch_operations(like: Tensor) -> Operations:
    """What a graph's operations mean for tensors of the dtype and device of `like`."""
    return {
        "constant": lambda number: torch.full((), number, dtype=like.dtype, device=like.device),
        **{name: getattr(operator, name) for name in ("neg", "add", "sub", "mul")},
        **{name: getattr(torch, name) for name in ("abs", "sqrt", "exp", "log", "div")},
        **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "relu")},
        "softplus": lambda a: -torch.nn.functional.logsigmoid(-a),
        "greater": lambda a, b: (a > b).to(like.dtype),
        "at_least": lambda a, b: (a >= b).to(like.dtype),
        "where": lambda condition, a, b: torch.where(condition != 0, a, b),
        "sum": lambda a, width: a.sum(-1, keepdim=True).expand(*a.shape[:-1], width),
        "mean": lambda a, width: a.mean(-1, keepdim=True).expand(*a.shape[:-1], width),
        "matmul": torch.nn.functional.linear,
    }


def run(call: Call, operands: Operands) -> list[Tensor]:
    """The results of a `Backend`, in any dtype, on any device, and differentiable to any order."""
    graph, batch = call.layout.graph, call.batch
    like = operands.inputs[0]
    shape = (*like.shape[:-1], call.directions * graph.output_width)
    if batch.tokens == 0:
        # Zeros that autograd can follow, so that a loss of an empty batch has a gradient.
        nothing = sum(tensor[:0].sum() for tensor in operands.flat())
        return [like.new_zeros(shape) + nothing, *(state.clone() for state in operands.states)]
    packing = pack(batch, 1)
    order = torch.as_tensor(packing.sequences, device=like.device)
    running = (packing.first_token[1:] - packing.first_token[:-1]).tolist()
    directions = []
    for side, weights in enumerate(call.layout.weights(operands.parameters, call.directions)):
        rows = torch.as_tensor(packing.rows[side], device=like.device)
        in_order = Operands(
            [x.flatten(0, -2)[rows] for x in operands.inputs],
            [state[side, order] for state in operands.states],
            [mask[side, order] for mask in operands.masks],
            (),
        )
        tokens, *finals = _sweep(call, in_order, weights, running)
        output = tokens.new_zeros(batch.rows, graph.output_width).index_put((rows,), tokens)
        directions.append([output, *(final[order.argsort()] for final in finals)])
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
        outputs.append(states[0])
    finals = zip(states, *reversed(finished), strict=True)
    return [torch.cat(outputs), *map(torch.cat, finals)]


def run_tree(
    graphs: tuple[Graph, Graph], levels: Levels, x: Tensor, weights: Mapping[str, Tensor]
) -> list[Tensor]:
    """Each state [rows, width], by the graphs for leaves and for joins. See `tree_cpu.run`."""
    names, widths = zip(*graphs[0].states, strict=True)
    operations = torch_operations(x)
    sizes = [levels.leaves, *map(len, levels.turns)]
    inputs = x.split(sizes) if len(x) > levels.leaves else [x]
    post = _Post(levels, x.new_zeros(1, sum(widths)))
    done = []
    for level, size in enumerate(sizes):
        graph = graphs[level > 0]
        left, right = (side.split(widths, dim=1) for side in post.children(level))
        given = dict(zip([*names, *(name + RIGHT for name in names)], left + right, strict=True))
        for name, width in graph.inputs:
            if name not in given:
                given[name] = inputs[level] if level < len(inputs) else x.new_zeros(size, width)
        values = evaluate(graph.nodes, given, weights, operations)
        done.append(torch.cat([values[result].expand(size, -1) for result in graph.results], 1))
        post.send(level, done[-1])
    return list(torch.cat(done).split(widths, dim=1))


class _Post:
    """Carries each row to the level of its parent. Level 0 is the leaves."""

    def __init__(self, levels: Levels, zeros: Tensor) -> None:
        self._levels, self._zeros = levels, zeros
        sizes = [len(turn) for turn in levels.turns]
        # Nothing reads a root, so those go to the leaves' level, which has had its turn.
        readers = np.zeros(levels.size + 1, np.int64)
        readers[levels.left] = readers[levels.right] = np.arange(1, len(sizes) + 1).repeat(sizes)
        self._readers = readers[:-1]
        self._arrived: list[list[Tensor]] = [[] for _ in range(len(sizes) + 1)]
        # A level's rows arrive in the order of their numbers.
        order = self._readers.argsort(kind="stable")
        in_order = self._readers[order]
        self._places = np.full(levels.size + 1, NO_CHILD)
        self._places[order] = np.arange(levels.size) - in_order.searchsorted(in_order)

    def send(self, level: int, rows: Tensor) -> None:
        first = self._levels.leaves + self._levels.turns[level - 1].start if level else 0
        readers = self._readers[first : first + len(rows)]
        targets, counts = np.unique(readers, return_counts=True)
        pieces = rows[self._index(readers.argsort(kind="stable"))].split(counts.tolist())
        for target, piece in zip(targets.tolist(), pieces, strict=True):
            self._arrived[target].append(piece)

    def children(self, level: int) -> list[Tensor]:
        """The rows of the level's left children, and of its right ones."""
        if not level:
            return [self._zeros.expand(self._levels.leaves, -1)] * 2
        turn = self._levels.turns[level - 1]
        pool = torch.cat([*self._arrived[level], self._zeros])
        sides = (side[turn.start : turn.stop] for side in (self._levels.left, self._levels.right))
        return [pool[self._index(self._places[side])] for side in sides]

    def _index(self, numbers: object) -> Tensor:
        return torch.as_tensor(numbers, device=self._zeros.device)

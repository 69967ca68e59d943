"""A tree cell in plain PyTorch operations, for whatever the kernels do not cover.

Reading children out of one table of all rows would make autograd copy the table's gradient for
each level. So each level instead sends its rows, in pieces, to the levels that will read them.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from recurra.cells import RIGHT
from recurra.graph.interpreter import evaluate
from recurra.graph.nodes import Graph
from recurra.nn.stepwise import torch_operations
from recurra.nn.tree_levels import NO_CHILD, Levels


def run(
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

"""One step of a cell, as an immutable graph.

Every value is a row of `width` numbers for each sequence of a batch. Nodes stand in a tuple,
each after its arguments, and refer to each other by position.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError


class CellError(RecurraError):
    """A cell's equations, or a stored graph, do not make sense."""


# Operations by their number of arguments. All but `matmul` and the reductions keep the width.
LEAVES = {
    "input",  # `label` names it; another row at every step
    "state",  # `label` names it; the row that the step before left
    "mask",  # `label` names it; one row for a whole sequence, without a gradient
    "vector",  # `label` names the weight; one row for all
    "constant",  # `label` is the number; its width is 0, and fits any other
}
POINTWISE = {
    **dict.fromkeys(["neg", "abs", "sqrt", "exp", "log", "sigmoid", "tanh", "relu", "softplus"], 1),
    **dict.fromkeys(["sin", "cos", "normal_cdf", "detach"], 1),
    **dict.fromkeys(["add", "sub", "mul", "div", "greater", "at_least"], 2),
    "where": 3,
}
# Over the row. Every column of the result holds the same number, which is also how to broadcast.
REDUCTIONS = {"sum", "mean", "max"}
# `matmul` multiplies by the transpose of the [width, argument's width] matrix that `label` names.
# With several `heads` that is block-diagonal, and only its blocks are stored, one above the other.
# Derivatives add `matmul_transposed`. Plans stack matrices, which makes the label a tuple of
# names, and add `slice` (from column `label`) and `concat`.

Label = str | float | int | tuple[str, ...] | None


class Node(NamedTuple):
    op: str
    args: tuple[int, ...]
    width: int
    label: Label = None
    heads: int = 1


@dataclass(frozen=True)
class Graph:
    """A cell's step at given sizes.

    `inputs` and `states` give names and widths, `results` the node of each state's next value.
    `output` gives a name and a node, or is None if the first state is the output. `names` holds the
    variables of the equations.

    Two fields concern only the layers that hold the graph. `static` names the inputs that they take
    once for each sequence, and `arrays` gives the weights that are constants.
    """

    name: str
    nodes: tuple[Node, ...]
    inputs: tuple[tuple[str, int], ...]
    states: tuple[tuple[str, int], ...]
    results: tuple[int, ...]
    names: tuple[tuple[str, int], ...] = field(default=(), compare=False)
    output: tuple[str, int] | None = None
    static: tuple[str, ...] = ()
    arrays: tuple[tuple[str, NDArray[np.float64]], ...] = field(default=(), compare=False)

    @cached_property
    def weights(self) -> dict[str, tuple[int, ...]]:
        """Each weight's shape: [outputs, inputs / heads] for a matrix, [width] for a vector."""
        return {str(n.label): self.shape(n) for n in self.nodes if n.op in ("matmul", "vector")}

    @cached_property
    def heads(self) -> dict[str, int]:
        return {str(n.label): n.heads for n in self.nodes if n.op in ("matmul", "vector")}

    def shape(self, node: Node) -> tuple[int, ...]:
        """Of the weight that a node uses."""
        return node.width, *(self.nodes[arg].width // node.heads for arg in node.args)

    @cached_property
    def masks(self) -> tuple[tuple[str, int], ...]:
        return tuple((str(node.label), node.width) for node in self.nodes if node.op == "mask")

    @property
    def output_node(self) -> int:
        return self.output[1] if self.output else self.results[0]

    @property
    def output_width(self) -> int:
        return self.nodes[self.output[1]].width if self.output else self.states[0][1]

    def rewritten(self, rule: Callable[["Builder", Node], int]) -> "Graph":
        """A copy in which `rule` adds each node, whose arguments are already translated."""
        builder = Builder()
        moved = builder.copy(self.nodes, range(len(self.nodes)), rule)
        return self._moved(builder, moved).pruned()

    def pruned(self) -> "Graph":
        """A copy without the nodes that neither a state nor the output depends on."""
        builder, live = Builder(), ancestry(self.nodes, [*self.results, self.output_node])
        return self._moved(builder, builder.copy(self.nodes, live))

    def _moved(self, builder: "Builder", moved: Mapping[int, int]) -> "Graph":
        return replace(
            self,
            nodes=tuple(builder.nodes),
            results=tuple(moved[result] for result in self.results),
            names=tuple((name, moved[node]) for name, node in self.names if node in moved),
            output=self.output and (self.output[0], moved[self.output[1]]),
        )


class Builder:
    """A growing list of nodes, in which equal nodes are one."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._positions: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]

    def constant(self, number: float) -> int:
        return self.add(Node("constant", (), 0, float(number)))

    def pointwise(self, op: str, *args: int) -> int:
        return self.add(Node(op, args, max(self.nodes[arg].width for arg in args)))

    def copy(
        self,
        nodes: tuple[Node, ...],
        positions: Iterable[int],
        rule: Callable[["Builder", Node], int] = add,
    ) -> dict[int, int]:
        """Add the nodes at `positions`, and tell where each went."""
        moved: dict[int, int] = {}
        for position in positions:
            node = nodes[position]
            moved[position] = rule(self, node._replace(args=tuple(moved[a] for a in node.args)))
        return moved


def ancestry(
    nodes: Sequence[Node],
    roots: Iterable[int],
    stop: Callable[[int], bool] = lambda _: False,
) -> list[int]:
    """`roots` and all they depend on, in order, without looking behind nodes where `stop` holds."""
    found: set[int] = set()
    pending = list(roots)
    while pending:
        position = pending.pop()
        if position not in found:
            found.add(position)
            if not stop(position):
                pending.extend(nodes[position].args)
    return sorted(found)

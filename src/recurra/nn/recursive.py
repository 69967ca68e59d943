"""Any tree cell as a PyTorch layer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from recurra.cells import RIGHT, find_tree_cell
from recurra.errors import ShapeError
from recurra.graph import Cell, CellError, Graph
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_zeros
from recurra.graph.stacks import bare
from recurra.kernels.batches import Levels, levels_of, padded
from recurra.nn.backends import dispatch
from recurra.nn.backends.base import Backend, Call, Operands, Request
from recurra.nn.recurrent import Start, add_weights, check_options, initialise


class Recursive(nn.Module):
    """A recursive network of `cell`, which is a tree `Cell`, its name or "FILE.py:NAME".

    A node's state is the cell's result for the node's input and its two children's states. A
    missing child's are zero, and more than two children are first joined in pairs. Each further
    layer takes the node's output in the layer below as its input, after `dropout`.

    Weights are named as in `Recurrent`, and `last_path` says which code ran the latest call.
    """

    last_path: str | None = None

    def __init__(
        self,
        cell: Cell | str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        dropout: float = 0.0,
        sizes: Mapping[str, int] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_options(num_layers, dropout=dropout)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.dropout = dropout
        cell = find_tree_cell(cell)
        self._layers: list[_Layer] = []
        self._starts: dict[str, Start] = {}
        self.output_size = input_size
        for number in range(num_layers):
            graph = _trace(cell, self.output_size, hidden_size, sizes or {})
            if number and graph.states != self._layers[0].graph.states:
                raise CellError(f"the cell {graph.name!r} cannot be stacked: its states differ")
            self._layers.append(_Layer(graph))
            self.output_size = graph.output_width
            self._starts |= add_weights(self, cell, graph, f"_l{number}", device, dtype)
        self.reset_parameters()

    @property
    def graphs(self) -> list[Graph]:
        """Each layer's step."""
        return [layer.graph for layer in self._layers]

    def reset_parameters(self) -> None:
        """Uniform in ±1/√hidden_size, unless the cell's `init` says otherwise."""
        initialise(self, self._starts, self.hidden_size)

    def forward(self, x: Tensor, parents: Any) -> tuple[Tensor, Any]:
        """Gives every node's output [nodes, output_size], and the state of each tree's root.

        `parents` [nodes] holds any number of trees: each node's parent, which comes before it, or
        -1 for a root. Children are in the order of their numbers. `x` is [nodes, features], or
        [leaves, features], which gives the other nodes zeros. A state is
        [num_layers, trees, width], and a cell with several gives a tuple.
        """
        return dispatch.untraced(self._run)(x, parents)

    def _run(self, x: Tensor, parents: Any) -> tuple[Tensor, Any]:
        levels = levels_of(parents.tolist() if isinstance(parents, Tensor) else parents)
        rows, roots = (torch.as_tensor(r, device=x.device) for r in (levels.rows, levels.roots))
        if x.shape not in ((levels.leaves, self.input_size), (len(rows), self.input_size)):
            raise ShapeError(
                f"expected x of shape [{levels.leaves} leaves, {self.input_size}] or "
                f"[{len(rows)} nodes, {self.input_size}], got {list(x.shape)}"
            )
        if len(x) > levels.leaves:
            x = x.new_zeros(levels.size, self.input_size).index_copy(0, rows, x)
        weights = [
            {name: getattr(self, f"{name}_l{number}") for name in layer.graph.weights}
            for number, layer in enumerate(self._layers)
        ]
        tensors = [x, *(weight for each in weights for weight in each.values())]
        layouts = [layer.joins for layer in self._layers]
        backend, path = dispatch.choose(Request(layouts, 1, tensors, trees=True))
        if path != self.last_path:
            self.last_path = path
        finals = []
        for number, layer in enumerate(self._layers):
            if number:
                x = nn.functional.dropout(x, self.dropout, self.training)
            states = layer.run(backend, levels, x, weights[number])
            x = states[0].squeeze(0)
            finals.append([state.index_select(1, roots) for state in states])
        last = [torch.cat(each) for each in zip(*finals, strict=True)] if finals[1:] else finals[0]
        return x.index_select(0, rows), bare(last)

    def extra_repr(self) -> str:
        options = f", num_layers={self.num_layers}" if self.num_layers > 1 else ""
        options += f", dropout={self.dropout}" if self.dropout else ""
        return f"{self._layers[0].graph.name!r}, {self.input_size}, {self.hidden_size}{options}"


class _Layer:
    """One layer as two calls of a back end: all leaves, and then all joins, level by level.

    Each call's graph is the cell's without the terms that vanish there.
    """

    def __init__(self, graph: Graph) -> None:
        (x, width), *rights = graph.inputs
        leaves = with_zeros(graph, [*dict(graph.states), *dict(rights)])
        # A sequence has an input even if its cell does not read it.
        leaves = replace(leaves, inputs=tuple(dict([(x, width), *leaves.inputs]).items()))
        self.graph, self.leaves, self.joins = graph, Layout.of(leaves), Layout.of(graph)
        self.joins_without_input = Layout.of(with_zeros(graph, [x]))

    def run(
        self, backend: Backend, levels: Levels, x: Tensor, weights: Mapping[str, Tensor]
    ) -> Sequence[Tensor]:
        """Each state [1, rows, width]. `x` has all rows of the levels, or only the leaves'."""

        def step(call: Call, given: list[Tensor], states: Sequence[Tensor]) -> Sequence[Tensor]:
            missing = call.inputs[len(given) :]  # zero, but still read by the graph
            inputs = given + [x.new_zeros(call.batch.size, width) for _, width in missing]
            parameters = [weights[name] for name in call.layout.shapes]
            return backend.run(call, Operands(inputs, states, (), parameters))[1:]

        sizes = levels.leaves, levels.size - levels.leaves
        leaves, joins = (padded(1, size, None, batch_first=False) for size in sizes)
        of_leaves, *of_joins = x.split(sizes) if len(x) > levels.leaves else [x]
        zero = x.new_zeros(1)
        zeros = [zero.expand(1, levels.leaves, width) for _, width in self.graph.states]
        states = step(Call(self.leaves, 1, leaves), [of_leaves], zeros)
        layout = self.joins if of_joins else self.joins_without_input
        return step(Call(layout, 1, joins, levels), of_joins, states)


def _trace(cell: Cell, input_size: int, hidden_size: int, sizes: Mapping[str, int]) -> Graph:
    graph = cell.trace(input_size, hidden_size, **sizes)
    if graph.output or graph.static:
        raise CellError(f"a cell for trees has no `output` or `static`, but {graph.name!r} has")
    rights = {name + RIGHT: width for name, width in graph.states}
    if dict(graph.inputs[1:]) != rights:
        # An input that only matrices read is given the hidden size, which a state need not have.
        graph = cell.trace(input_size, hidden_size, **{**sizes, **rights})
    if dict(graph.inputs[1:]) != rights:
        raise CellError(f"the cell {graph.name!r} must take both children's states at one size")
    return graph

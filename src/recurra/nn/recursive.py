"""Any tree cell as a PyTorch layer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from recurra.cells import RIGHT, find_tree_cell
from recurra.errors import ShapeError
from recurra.graph import Cell, CellError, Graph
from recurra.graph.rewrites import with_zeros
from recurra.graph.stacks import bare
from recurra.kernels.batches import Levels, arrange
from recurra.nn.backends import cpu, dispatch, eager
from recurra.nn.recurrent import initialise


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
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, got {num_layers}")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability from 0 to 1, got {dropout}")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.dropout = dropout
        cell = find_tree_cell(cell)
        self._layers: list[_Layer] = []
        self._starts: dict[str, float | None] = {}
        self.output_size = input_size
        for number in range(num_layers):
            graph = _trace(cell, self.output_size, hidden_size, sizes or {})
            if number and graph.states != self._layers[0].graph.states:
                raise CellError(f"the cell {graph.name!r} cannot be stacked: its states differ")
            self._layers.append(_Layer(graph))
            self.output_size = graph.output_width
            for name, shape in graph.weights.items():
                weight = torch.empty(shape, device=device, dtype=dtype)
                self.register_parameter(f"{name}_l{number}", nn.Parameter(weight))
                self._starts[f"{name}_l{number}"] = cell.init.get(name)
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
        return dispatch.eagerly(self._run)(x, parents)

    def _run(self, x: Tensor, parents: Any) -> tuple[Tensor, Any]:
        levels = arrange(parents.tolist() if isinstance(parents, Tensor) else parents)
        rows, roots = (torch.as_tensor(r, device=x.device) for r in (levels.rows, levels.roots))
        if x.shape not in ((levels.leaves, self.input_size), (len(rows), self.input_size)):
            raise ShapeError(
                f"expected x of shape [{levels.leaves} leaves, {self.input_size}] or "
                f"[{len(rows)} nodes, {self.input_size}], got {list(x.shape)}"
            )
        if len(x) > levels.leaves:
            x = x.new_zeros(levels.size, self.input_size).index_copy(0, rows, x)
        finals = []
        for number in range(self.num_layers):
            if number:
                x = nn.functional.dropout(x, self.dropout, self.training)
            states = self._run_layer(number, levels, x)
            x = states[0]
            finals.append([state.index_select(0, roots) for state in states])
        return x.index_select(0, rows), bare([torch.stack(s) for s in zip(*finals, strict=True)])

    def _run_layer(self, number: int, levels: Levels, x: Tensor) -> list[Tensor]:
        layer = self._layers[number]
        graphs = layer.leaves, layer.graph if len(x) > levels.leaves else layer.joins
        weights = {name: getattr(self, f"{name}_l{number}") for name in layer.graph.weights}
        tensors = [x, *weights.values()]
        on_gpu = any(tensor.is_cuda for tensor in tensors)
        path = (
            "pytorch: trees have no GPU kernels" if on_gpu else dispatch.choose([], 1, tensors, [])
        )
        self.last_path = path
        if path != dispatch.CPU:
            return eager.run_tree(graphs, levels, x, weights)
        # Autocast may have handed on half-precision numbers.
        return cpu.run(graphs, levels, x.float(), {n: w.float() for n, w in weights.items()})

    def extra_repr(self) -> str:
        options = f", num_layers={self.num_layers}" if self.num_layers > 1 else ""
        options += f", dropout={self.dropout}" if self.dropout else ""
        return f"{self._layers[0].graph.name!r}, {self.input_size}, {self.hidden_size}{options}"


class _Layer:
    """A cell's graph, and the smaller ones for leaves and for joins that have no input."""

    def __init__(self, graph: Graph) -> None:
        x, *rights = dict(graph.inputs)
        self.graph = graph
        self.leaves = with_zeros(graph, [*dict(graph.states), *rights])
        self.joins = with_zeros(graph, [x])


def _trace(cell: Cell, input_size: int, hidden_size: int, sizes: Mapping[str, int]) -> Graph:
    graph = cell.trace(input_size, hidden_size, **sizes)
    rights = {name + RIGHT: width for name, width in graph.states}
    if dict(graph.inputs[1:]) != rights:
        # An input that only matrices read is given the hidden size, which a state need not have.
        graph = cell.trace(input_size, hidden_size, **{**sizes, **rights})
    if dict(graph.inputs[1:]) != rights:
        raise CellError(f"the cell {graph.name!r} must take both children's states at one size")
    return graph

"""Any cell as a PyTorch layer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from recurra.cells import find
from recurra.errors import RecurraError
from recurra.graph import Cell, CellError
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_recurrent_dropout
from recurra.graph.stacks import check_stack, suffixes
from recurra.nn.calls import Arrangement
from recurra.nn.stack import Stack, as_lengths


class Recurrent(Stack):
    """A deep, bidirectional layer of `cell`, which is a `Cell`, a name or "FILE.py:NAME".

    A state is [num_layers * directions, batch, width]. A cell with several states, or several
    inputs, takes and gives a tuple of them. Each weight is a parameter, such as `W_i_l0`.

    `dropout` acts between layers. `recurrent_dropout` drops the same units of the fed-back output
    at every step of a sequence. `sizes` gives any further sizes that the cell names.
    """

    def __init__(
        self,
        cell: Cell | str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bidirectional: bool = False,
        batch_first: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        sizes: Mapping[str, int] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, got {num_layers}")
        for name, rate in (("dropout", dropout), ("recurrent_dropout", recurrent_dropout)):
            if not 0 <= rate <= 1:
                raise ValueError(f"{name} must be a probability from 0 to 1, got {rate}")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bidirectional, self.batch_first = bidirectional, batch_first
        self.dropout, self.recurrent_dropout = dropout, recurrent_dropout

        # Only graphs are kept, so the layer pickles, and loads again without the cell's source.
        cell = find(cell)
        graphs = [cell.trace(input_size, hidden_size, **sizes or {})]
        for _ in range(1, num_layers):
            below = self._directions * graphs[-1].output_width
            graphs.append(cell.trace(below, hidden_size, **sizes or {}))
        check_stack(graphs, self._directions)
        self.layouts = tuple(map(Layout.of, graphs))
        self._dropout_layouts = tuple(
            Layout.of(with_recurrent_dropout(graph), {name: [name] for name in graph.weights})
            for graph in graphs
        )
        self.output_size = self._directions * graphs[-1].output_width
        if recurrent_dropout and not self._dropout_layouts[0].graph.masks:
            raise CellError(
                f"recurrent_dropout would do nothing: the state {graphs[0].states[0][0]} of the "
                f"cell {cell.name!r} enters no matrix"
            )
        self._starts: dict[str, float | None] = {}
        for number, graph in enumerate(graphs):
            for suffix in suffixes(number, self._directions):
                for name, shape in graph.weights.items():
                    weight = torch.empty(shape, device=device, dtype=dtype)
                    self.register_parameter(name + suffix, nn.Parameter(weight))
                    self._starts[name + suffix] = cell.init.get(name)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Uniform in ±1/√hidden_size, as in `torch.nn`, unless the cell's `init` says otherwise."""
        initialise(self, self._starts, self.hidden_size)

    def forward(self, x: Any, state: Any = None, *, lengths: Any = None) -> tuple[Any, Any]:
        """Run on `x` [time, batch, features]. Gives [time, batch, output_size] and the last state.

        With `batch_first`, time and batch change places. Past `lengths` [batch], the input is
        never read and the output is zero. A `PackedSequence` gives a `PackedSequence`.
        """
        _check_recording(x, lengths)
        return self._run_batch(x, state, lengths)

    def ragged(self, x: Any, lengths: Any = None, state: Any = None) -> tuple[Tensor, Any]:
        """Run on `x` [tokens, features]: sequences of `lengths` end to end, or just one."""
        inputs = self._inputs(x, ("tokens",))
        _check_recording(inputs, lengths)
        size = 1 if lengths is None else len(lengths)
        arrangement = Arrangement("ragged", size, inputs[0].shape[0], as_lengths(lengths))
        return self._run(inputs, state, arrangement)

    def _masked(self, number: int, like: Tensor, size: int) -> tuple[Layout, list[Tensor]]:
        if not (self.training and self.recurrent_dropout):
            return self.layouts[number], []
        layout = self._dropout_layouts[number]
        whole = [like.new_ones(self._directions, size, width) for _, width in layout.graph.masks]
        return layout, [nn.functional.dropout(mask, self.recurrent_dropout) for mask in whole]

    def extra_repr(self) -> str:
        options = ("bidirectional", "batch_first", "dropout", "recurrent_dropout")
        chosen = [f"{name}={getattr(self, name)}" for name in options if getattr(self, name)]
        depth = [f"num_layers={self.num_layers}"] if self.num_layers > 1 else []
        sizes = f"{self.layouts[0].graph.name!r}, {self.input_size}, {self.hidden_size}"
        return ", ".join([sizes, *depth, *chosen])


def initialise(layer: nn.Module, starts: Mapping[str, float | None], hidden_size: int) -> None:
    """Set each named weight to its constant, or where that is None to small random numbers."""
    bound = hidden_size**-0.5
    for name, start in starts.items():
        if start is None:
            nn.init.uniform_(getattr(layer, name), -bound, bound)
        else:
            nn.init.constant_(getattr(layer, name), start)


def _check_recording(x: Any, lengths: Any) -> None:
    """Refuse a recording that would unroll the loop, and then be wrong for other lengths."""
    tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    if tracing or torch.compiler.is_exporting():
        first = x if isinstance(x, Tensor) else x[0]
        if tracing or lengths is not None or not all(type(n) is int for n in first.shape):
            raise RecurraError(
                "Recurrent cannot be traced, and torch.export takes it only at a fixed shape "
                "without lengths. Use torch.compile, layer.numpy() to run without PyTorch, or "
                "recurra.export.to_onnx(layer, path) for ONNX."
            )

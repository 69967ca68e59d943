"""Any cell as a PyTorch layer, and the making of its weights."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recurra.cells import find
from recurra.graph import Cell, CellError, Graph
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_recurrent_dropout
from recurra.graph.stacks import check_stack, suffixes
from recurra.nn import arguments
from recurra.nn.backends.base import (
    Arrangement,
)
from recurra.nn.stack import Stack, as_lengths, check_recording

Start = float | NDArray[Any] | None


class Recurrent(Stack):
    """A deep, bidirectional layer of `cell`, which is a `Cell`, a name or "FILE.py:NAME".

    A state is [num_layers * directions, batch, width]. A cell with several states, or several
    inputs, takes and gives a tuple of them. Each weight is a parameter, such as `W_i_l0`.

    `dropout` acts between layers. `recurrent_dropout` drops the same units of the first state, or
    of `dropout_state`, at every step of a sequence. `sizes` gives any further sizes that the cell
    names. Every layer gets the cell's further inputs.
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
        dropout_state: str | None = None,
        sizes: Mapping[str, int] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_options(num_layers, dropout=dropout, recurrent_dropout=recurrent_dropout)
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
        states = dict(graphs[0].states)
        dropped = dropout_state or graphs[0].states[0][0]
        if dropped not in states:
            raise CellError(f"dropout_state is one of {', '.join(states)}, got {dropped!r}")
        self._dropout_layouts = tuple(
            layout.with_graph(with_recurrent_dropout(layout.graph, dropped))
            for layout in self.layouts
        )
        self.output_size = self._directions * graphs[-1].output_width
        if recurrent_dropout and not self._dropout_layouts[0].graph.masks:
            raise CellError(
                f"recurrent_dropout would do nothing: the state {dropped} of the "
                f"cell {cell.name!r} enters no matrix"
            )
        self._starts: dict[str, Start] = {}
        for number, graph in enumerate(graphs):
            for suffix in suffixes(number, self._directions):
                self._starts |= add_weights(self, cell, graph, suffix, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Uniform in ±1/√hidden_size, as in `torch.nn`, unless the cell's `init` says otherwise."""
        initialise(self, self._starts, self.hidden_size)

    def forward(
        self, x: Any, state: Any = None, lengths: Any = None, resets: Any = None
    ) -> tuple[Any, Any]:
        """Run on `x` [time, batch, features]. Gives [time, batch, output_size] and the last state.

        With `batch_first`, time and batch change places. Past `lengths` [batch], the input is
        never read and the output is zero. A `PackedSequence` gives a `PackedSequence`. Where the
        boolean `resets` [time, batch] is true, the state is zeroed before that step.
        """
        is_full = lengths is None and resets is None and type(x) is Tensor and x.dim() == 3
        if is_full and (results := self._run_prepared(x, state)):
            return results
        return self._run_batch(x, state, lengths, resets=resets)

    def ragged(
        self, x: Any, lengths: Any = None, state: Any = None, *, resets: Any = None
    ) -> tuple[Tensor, Any]:
        """Run on `x` [tokens, features]: sequences of `lengths` end to end, or just one."""
        size, counts = 1 if lengths is None else len(lengths), as_lengths(lengths)
        inputs = arguments.ragged(self.layouts[0].graph, x, counts, resets)
        check_recording(inputs, lengths)
        arrangement = Arrangement("ragged", size, inputs[0].shape[0], counts)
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


def check_options(num_layers: int, **dropout_rates: float) -> None:
    if num_layers < 1:
        raise ValueError(f"num_layers must be at least 1, got {num_layers}")
    for name, rate in dropout_rates.items():
        if not 0 <= rate <= 1:
            raise ValueError(f"{name} must be a probability from 0 to 1, got {rate}")


def add_weights(
    layer: nn.Module,
    cell: Cell,
    graph: Graph,
    suffix: str,
    device: torch.device | str | None,
    dtype: torch.dtype | None,
) -> dict[str, Start]:
    """Make a parameter of each weight, or a buffer of a constant. Gives `initialise` its starts."""
    arrays = dict(graph.arrays)
    for name, shape in graph.weights.items():
        weight = torch.empty(shape, device=device, dtype=dtype)
        if name in arrays:
            layer.register_buffer(name + suffix, weight)
        else:
            layer.register_parameter(name + suffix, nn.Parameter(weight))
    return {name + suffix: arrays.get(name, cell.init.get(name)) for name in graph.weights}


def initialise(layer: nn.Module, starts: Mapping[str, Start], hidden_size: int) -> None:
    """Set each named weight to its start, or where that is None to small random numbers."""
    bound = hidden_size**-0.5
    for name, start in starts.items():
        if start is None:
            nn.init.uniform_(getattr(layer, name), -bound, bound)
        else:
            getattr(layer, name).detach().copy_(
                torch.tensor(start, dtype=torch.float64, device="cpu")
            )

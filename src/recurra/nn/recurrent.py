"""Any cell as a PyTorch layer, and the stack of layers that the drop-ins share with it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recurra.cells import find
from recurra.errors import RecurraError, ShapeError, needing
from recurra.graph import Cell, CellError, Graph
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_recurrent_dropout, with_resets
from recurra.graph.stacks import bare, check_shape, check_stack, suffixes
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.nn import arguments
from recurra.nn.backends import cpu, dispatch, eager
from recurra.nn.backends.base import (
    Arrangement,
    Backend,
    Call,
    Operands,
    Request,
    is_exporting,
    is_tracing,
)

# The back end that takes a call, and each layer's parameters.
Route = tuple[Backend, list[list[Tensor]]]
Start = float | NDArray[Any] | None


class Stack(nn.Module):
    """A module whose parameters are named by `layouts`, one for each layer.

    `last_path` says which code ran the latest call: "cpu kernels", "gpu kernels", "cudnn", or
    "pytorch: " and the reason.
    """

    layouts: tuple[Layout, ...]
    bidirectional: bool
    batch_first: bool
    dropout: float
    recurrent_dropout = 0.0
    last_path: str | None = None

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def numpy(self, dtype: Any = "float32") -> NumpyLayer:
        """This layer as it is now, without dropout, for NumPy arrays. It needs no PyTorch.

        With a `dtype` of "int8" or "bfloat16", matrix products are faster and less exact.
        """
        weights: dict[str, Any] = {}
        for number, layout in enumerate(self.layouts):
            arrays = [tensor.float().numpy(force=True) for tensor in self._layer_parameters(number)]
            sides = layout.weights(arrays, self._directions)
            for suffix, side in zip(suffixes(number, self._directions), sides, strict=True):
                weights |= {name + suffix: array for name, array in side.items()}
        graphs = [layout.graph for layout in self.layouts]
        options = {"bidirectional": self.bidirectional, "batch_first": self.batch_first}
        return NumpyLayer(graphs, weights, **options, dtype=dtype)

    def inspect(self, x: Any, state: Any = None, *, lengths: Any = None) -> list[dict[str, Tensor]]:
        """Every gate and state at every step of a padded batch, without dropout or gradients.

        There is a dictionary for each layer and direction, in the order of the state's first
        axis. Its tensors are on the CPU and shaped like the output, [time, batch, width].
        """

        def arrays(given: Any) -> Any:
            if isinstance(given, Tensor):
                return (given.float() if given.is_floating_point() else given).numpy(force=True)
            return tuple(map(arrays, given)) if isinstance(given, tuple | list) else given

        if isinstance(x, PackedSequence):
            raise ShapeError("inspect takes a padded batch and its lengths, not a PackedSequence")
        found = self.numpy().inspect(arrays(x), arrays(state), lengths=arrays(lengths))
        return [{name: torch.from_numpy(values) for name, values in f.items()} for f in found]

    def _layer_parameters(self, number: int) -> list[Tensor]:
        find = _names if torch.compiler.is_compiling() else _remembered_names
        names = find(self.layouts, self._directions, number)
        # Pruning and weight norm put theirs in plain attributes, which take longer to find.
        own: dict[str, Any] = self._parameters
        return [own[name] if name in own else getattr(self, name) for name in names]

    def _run_prepared(self, x: Any, state: Any) -> tuple[Tensor, Any] | None:
        """The results for a full batch, if it can take the short way to the CPU kernels."""
        if torch.compiler.is_compiling() or type(x) is not Tensor or not x.is_cpu:
            return None
        layouts, directions = self.layouts, self._directions
        if self.training and (self.recurrent_dropout or (self.dropout and len(layouts) > 1)):
            return None
        names = _all_names(layouts, directions)
        try:
            tensors: list[Any] = [x.contiguous(), *map(self._parameters.__getitem__, names)]
        except KeyError:  # one is pruned or normalised
            return None
        if state is not None:
            tensors += state if type(state) is tuple and len(state) > 1 else [state]
        results = dispatch.shortcut(layouts, directions, self.batch_first, tensors)
        if results is None:
            return None
        if self.last_path != cpu.NAME:
            self.last_path = cpu.NAME
        return results[0], bare(results[1:])

    def _route(
        self,
        tensors: Sequence[Tensor],
        arrangement: Arrangement | None = None,
        resets: bool = False,
    ) -> Route:
        parameters = [self._layer_parameters(number) for number in range(len(self.layouts))]
        every = [*tensors, *(parameter for each in parameters for parameter in each)]
        layouts = [*map(_resetting, self.layouts)] if resets else self.layouts
        request = Request(layouts, self._directions, every, arrangement=arrangement)
        backend, path = dispatch.choose(request)
        self._note_path(path)
        return backend, parameters

    def _note_path(self, path: str) -> None:
        # Inside `torch.compile` the assignment would be a side effect, and force a second compile.
        if not torch.compiler.is_compiling() and path != self.last_path:
            self.last_path = path

    def _masked(self, number: int, like: Tensor, size: int) -> tuple[Layout, list[Tensor]]:
        """The layout that a layer runs now, and the masks that it takes."""
        return self.layouts[number], []

    def _run_batch(
        self, x: Any, state: Any, lengths: Any, route: Route | None = None, resets: Any = None
    ) -> tuple[Any, Any]:
        """Run on a padded batch or a `PackedSequence`."""
        if is_tracing() or is_exporting():
            if torch.onnx.is_in_onnx_export():
                with needing("onnx", "Exporting to ONNX"):
                    from recurra.export.onnx.torch_export import record
                return record(self, x, state, lengths, resets)
            _check_recording(x, lengths)
        graph = self.layouts[0].graph
        if packed := arguments.first_packed(x):
            if lengths is not None:
                raise ShapeError("a PackedSequence has its own lengths: pass no others")
            tensors = arguments.packed(graph, x, packed, resets)
            output, state = self._run(tensors, state, self._arrangement(packed), route)
            return PackedSequence(output, *packed[1:]), state
        tensors = arguments.padded(graph, x, self.batch_first, resets)
        return self._run(tensors, state, self._arrangement(tensors[0], lengths), route)

    def _arrangement(self, x: Tensor | PackedSequence, lengths: Any = None) -> Arrangement:
        if isinstance(x, PackedSequence):
            size, rows = int(x.batch_sizes[0]), x.data.shape[0]
            return Arrangement("packed", size, rows, x.batch_sizes, x.unsorted_indices)
        first, second = x.shape[:2]
        form, size = ("batch_first", first) if self.batch_first else ("padded", second)
        return Arrangement(form, size, first * second, _as_lengths(lengths))

    def _states(self, state: Any, like: Tensor, size: int) -> Sequence[Tensor]:
        declared, count = self.layouts[0].graph.states, len(self.layouts) * self._directions
        if state is None:
            zeros = {
                width: like.new_zeros(count, size, width) for width in {w for _, w in declared}
            }
            return [zeros[width] for _, width in declared]
        states = arguments.tensors("states", state, declared)
        for (name, width), item in zip(declared, states, strict=True):
            check_shape(f"the state {name}", item.shape, (count, size, width))
        return states

    def _run(
        self,
        inputs: Sequence[Tensor],
        state: Any,
        arrangement: Arrangement,
        route: Route | None = None,
    ) -> tuple[Tensor, Any]:
        """Any input beyond the cell's own is the resets."""
        depth, directions, graph = len(self.layouts), self._directions, self.layouts[0].graph
        resets = len(inputs) > len(graph.inputs)
        if resets and self.bidirectional:
            raise RecurraError("a bidirectional layer takes no resets: cut the sequences instead")
        if resets and torch.compiler.is_compiling() and not is_exporting():
            return dispatch.untraced(self._run)(inputs, state, arrangement)
        states = self._states(state, inputs[0], arrangement.size)
        backend, parameters = route or self._route([*inputs, *states], arrangement, resets)
        if torch.compiler.is_compiling() and not dispatch.is_compilable(backend):
            # As a whole, because after a break within the loop Dynamo would trace each callee.
            return dispatch.untraced(self._run)(inputs, state, arrangement, (backend, parameters))
        if backend is eager and parameters[0]:
            _check_alike(parameters[0][0], graph, [*inputs[: len(graph.inputs)], *states])
        batch = None if torch.compiler.is_compiling() else arrangement.batch()
        initial = [[item] if depth == 1 else item.split(directions) for item in states]
        finals = []
        for number in range(depth):
            if number and self.dropout:
                inputs = [
                    nn.functional.dropout(inputs[0], self.dropout, self.training),
                    *inputs[1:],
                ]
            layout, masks = self._masked(number, inputs[0], arrangement.size)
            layout = _resetting(layout) if resets else layout
            operands = Operands(
                inputs, [item[number] for item in initial], masks, parameters[number]
            )
            if batch is None:
                results = dispatch.run_compiling(backend, layout, directions, arrangement, operands)
            else:
                results = backend.run(Call(layout, directions, batch), operands)
            output, *final = results
            inputs = [output, *inputs[1:]]
            finals.append(final)
        last = finals[0] if depth == 1 else [torch.cat(each) for each in zip(*finals, strict=True)]
        return inputs[0], bare(last)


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
        size, counts = 1 if lengths is None else len(lengths), _as_lengths(lengths)
        inputs = arguments.ragged(self.layouts[0].graph, x, counts, resets)
        _check_recording(inputs, lengths)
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


@lru_cache(maxsize=256)
def _resetting(layout: Layout) -> Layout:
    return layout.with_graph(with_resets(layout.graph))


def _names(layouts: Sequence[Layout], directions: int, number: int) -> list[str]:
    """Those of one layer's parameters."""
    return [name + side for side in suffixes(number, directions) for name in layouts[number].shapes]


_remembered_names = lru_cache(maxsize=256)(_names)


@lru_cache(maxsize=64)
def _all_names(layouts: tuple[Layout, ...], directions: int) -> list[str]:
    return [name for number in range(len(layouts)) for name in _names(layouts, directions, number)]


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


def _check_recording(x: Any, lengths: Any) -> None:
    """Refuse a recording that would unroll the loop, and then be wrong for other lengths."""
    tracing = is_tracing()
    if tracing or is_exporting():
        first = x if isinstance(x, Tensor) else x[0]
        if tracing or lengths is not None or not all(type(n) is int for n in first.shape):
            raise RecurraError(
                "Recurrent cannot be traced, and torch.export takes it only at a fixed shape "
                "without lengths. Use torch.compile, or layer.numpy() to run without PyTorch. "
                "For ONNX, give torch.onnx.export the model itself, which must use padded batches."
            )


def _as_lengths(lengths: Any) -> Tensor | None:
    return None if lengths is None else torch.as_tensor(lengths, device="cpu")


def _check_alike(weight: Tensor, graph: Graph, tensors: Sequence[Tensor]) -> None:
    mixed = not weight.is_meta and torch.is_autocast_enabled(weight.device.type)
    for (name, _), tensor in zip(graph.inputs + graph.states, tensors, strict=True):
        if tensor.device != weight.device or not (mixed or tensor.dtype == weight.dtype):
            raise ValueError(
                f"the weights are {weight.dtype} on {weight.device}, but {name} is "
                f"{tensor.dtype} on {tensor.device}. Convert one of them with .to(...)"
            )

"""What `Recurrent` and the drop-ins share: a stack of layers, in one or two directions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recurra.errors import ShapeError
from recurra.graph.layouts import Layout
from recurra.graph.nodes import Graph
from recurra.graph.stacks import as_tuple, bare, check_inputs, check_shape, suffixes
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.nn import paths
from recurra.nn.calls import Arrangement, Operands

# The path that a call takes, and each layer's parameters.
Route = tuple[str, list[list[Tensor]]]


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

    def numpy(self) -> NumpyLayer:
        """This layer as it is now, without dropout, for NumPy arrays. It needs no PyTorch."""
        weights: dict[str, Any] = {}
        for number, layout in enumerate(self.layouts):
            arrays = [tensor.float().numpy(force=True) for tensor in self._layer_parameters(number)]
            sides = layout.weights(arrays, self._directions)
            for suffix, side in zip(suffixes(number, self._directions), sides, strict=True):
                weights |= {name + suffix: array for name, array in side.items()}
        graphs = [layout.graph for layout in self.layouts]
        return NumpyLayer(
            graphs, weights, bidirectional=self.bidirectional, batch_first=self.batch_first
        )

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
        # By attribute, which is where pruning, weight norm and `functional_call` put theirs.
        return [
            getattr(self, name + suffix)
            for suffix in suffixes(number, self._directions)
            for name in self.layouts[number].shapes
        ]

    def _route(self, tensors: Sequence[Tensor], full: Arrangement | None = None) -> Route:
        parameters = [self._layer_parameters(number) for number in range(len(self.layouts))]
        flat = [parameter for each in parameters for parameter in each]
        path = paths.choose(self.layouts, self._directions, tensors, flat, full)
        self._note_path(path)
        return path, parameters

    def _note_path(self, path: str) -> None:
        # Inside `torch.compile` the assignment would be a side effect, and force a second compile.
        if not torch.compiler.is_compiling() and path != self.last_path:
            self.last_path = path

    def _masked(self, number: int, like: Tensor, size: int) -> tuple[Layout, list[Tensor]]:
        """The layout that a layer runs now, and the masks that it takes."""
        return self.layouts[number], []

    def _run_batch(
        self, x: Any, state: Any, lengths: Any, route: Route | None = None
    ) -> tuple[Any, Any]:
        """Run on a padded batch or a `PackedSequence`."""
        if isinstance(x, PackedSequence):
            if lengths is not None:
                raise ShapeError("a PackedSequence has its own lengths: pass no others")
            inputs = self._inputs(x.data, ("tokens",))
            size, rows = int(x.batch_sizes[0]), x.data.shape[0]
            arrangement = Arrangement("packed", size, rows, x.batch_sizes, x.unsorted_indices)
            output, state = self._run(inputs, state, arrangement, route)
            return PackedSequence(output, *x[1:]), state
        inputs = self._inputs(x, ("batch", "time") if self.batch_first else ("time", "batch"))
        first, second = inputs[0].shape[:2]
        form, size = ("batch_first", first) if self.batch_first else ("padded", second)
        arrangement = Arrangement(form, size, first * second, as_lengths(lengths))
        return self._run(inputs, state, arrangement, route)

    def _inputs(self, x: Any, axes: tuple[str, ...]) -> Sequence[Tensor]:
        declared = self.layouts[0].graph.inputs
        inputs = _tensors("inputs", x, declared)
        check_inputs(inputs, declared, axes)
        return inputs

    def _states(self, state: Any, like: Tensor, size: int) -> Sequence[Tensor]:
        declared, count = self.layouts[0].graph.states, len(self.layouts) * self._directions
        if state is None:
            return [like.new_zeros(count, size, width) for _, width in declared]
        states = _tensors("states", state, declared)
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
        depth, directions = len(self.layouts), self._directions
        states = self._states(state, inputs[0], arrangement.size)
        is_full = arrangement.lengths is None and not (self.training and self.recurrent_dropout)
        full = arrangement if is_full else None
        path, parameters = route or self._route([*inputs, *states], full)
        if path.startswith("pytorch") and parameters[0]:
            _check_alike(parameters[0][0], self.layouts[0].graph, [*inputs, *states])
        batch = None if torch.compiler.is_compiling() else arrangement.batch()
        initial = [[item] if depth == 1 else item.split(directions) for item in states]
        finals = []
        for number in range(depth):
            if number and self.dropout:
                inputs = [nn.functional.dropout(inputs[0], self.dropout, self.training)]
            layout, masks = self._masked(number, inputs[0], arrangement.size)
            operands = Operands(
                inputs, [item[number] for item in initial], masks, parameters[number]
            )
            output, *final = paths.run(path, layout, directions, arrangement, batch, operands)
            inputs = [output]
            finals.append(final)
        last = finals[0] if depth == 1 else [torch.cat(each) for each in zip(*finals, strict=True)]
        return inputs[0], bare(last)


def as_lengths(lengths: Any) -> Tensor | None:
    return None if lengths is None else torch.as_tensor(lengths, device="cpu")


def _check_alike(weight: Tensor, graph: Graph, tensors: Sequence[Tensor]) -> None:
    mixed = torch.amp.is_autocast_available(weight.device.type) and torch.is_autocast_enabled(
        weight.device.type
    )
    for (name, _), tensor in zip(graph.inputs + graph.states, tensors, strict=True):
        if tensor.device != weight.device or not (mixed or tensor.dtype == weight.dtype):
            raise ValueError(
                f"the weights are {weight.dtype} on {weight.device}, but {name} is "
                f"{tensor.dtype} on {tensor.device}. Convert one of them with .to(...)"
            )


def _tensors(kind: str, given: Any, declared: Sequence[tuple[str, int]]) -> Sequence[Tensor]:
    items = as_tuple(kind, given, declared)
    for (name, _), item in zip(declared, items, strict=True):
        if not isinstance(item, Tensor):
            raise TypeError(f"expected {name} as a tensor, got a {type(item).__name__}")
    return items

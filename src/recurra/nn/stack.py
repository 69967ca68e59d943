"""Running a stack of layers on a back end, which `Recurrent` and the drop-ins share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recurra.errors import RecurraError, ShapeError, needing
from recurra.graph import Graph
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_resets
from recurra.graph.stacks import bare, check_states, suffixes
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
            check_recording(x, lengths)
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
        return Arrangement(form, size, first * second, as_lengths(lengths))

    def _states(self, state: Any, like: Tensor, size: int) -> Sequence[Tensor]:
        declared, count = self.layouts[0].graph.states, len(self.layouts) * self._directions
        if state is None:
            zeros = {
                width: like.new_zeros(count, size, width) for width in {w for _, w in declared}
            }
            return [zeros[width] for _, width in declared]
        states = arguments.tensors("states", state, declared)
        check_states(states, self.layouts[0].graph, count, size)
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


def check_recording(x: Any, lengths: Any) -> None:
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


def as_lengths(lengths: Any) -> Tensor | None:
    return None if lengths is None else torch.as_tensor(lengths, device="cpu")


def _check_alike(weight: Tensor, graph: Graph, tensors: Sequence[Tensor]) -> None:
    mixed = not weight.is_meta and torch.is_autocast_enabled(weight.device.type)
    for (name, _), tensor in zip(graph.inputs + graph.states, tensors, strict=True):
        if tensor.device != weight.device or not (mixed or tensor.dtype == weight.dtype):
            raise ValueError(
                f"the weights are {weight.dtype} on {weight.device}, but {name} is "
                f"{tensor.dtype} on {tensor.device}. Convert one of them with .to(...)"
            )

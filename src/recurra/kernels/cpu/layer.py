"""A trained recurrent layer for NumPy arrays, without PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from recurra.errors import ShapeError
from recurra.graph import serialisation
from recurra.graph.nodes import CellError, Graph
from recurra.graph.stacks import (
    MAX_LAYERS,
    as_tuple,
    bare,
    check_inputs,
    check_stack,
    check_states,
    suffixes,
    with_static_repeated,
)
from recurra.kernels import batches
from recurra.kernels.batches import Batch
from recurra.kernels.cpu.kernel import Kernel, Packed, for_inference, pack_layer
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.target import PER_WORD, host

State = Floats | tuple[Floats, ...]

_FLOAT32 = np.dtype(np.float32)
# Copying this many numbers in and out costs less than finding addresses. A layer keeps arrays for
# so many such shapes.
_SMALL, _MOST_BOUND = 2**14, 32


class NumpyLayer:
    """A deep, bidirectional layer that owns a copy of its weights. Threads may share it.

    Get one from any `recurra.nn` layer's `numpy()`. A state is [layers * directions, batch, width],
    and a cell with several states or inputs takes and gives a tuple of them. Both factors of each
    matrix product are rounded to `dtype`: "float32", "bfloat16" or "int8". All arrays are float32.
    """

    def __init__(
        self,
        graphs: Sequence[Graph],
        weights: Mapping[str, ArrayLike],
        *,
        bidirectional: bool = False,
        batch_first: bool = False,
        dtype: Any = "float32",
    ) -> None:
        # NumPy's and PyTorch's names of a type serve too.
        self.dtype = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        self.graphs, self._target = tuple(graphs), host(self.dtype)
        self.bidirectional, self.batch_first = bidirectional, batch_first
        self._directions = 2 if bidirectional else 1
        if not 1 <= len(graphs) <= MAX_LAYERS or any(graph.masks for graph in graphs):
            raise CellError(f"expected 1 to {MAX_LAYERS} layers, without dropout masks")
        check_stack(graphs, self._directions)
        self.input_size = graphs[0].inputs[0][1]
        self.output_size = self._directions * graphs[-1].output_width
        self._weights = {
            name + suffix: _own_copy(weights, name + suffix, shape)
            for number, graph in enumerate(graphs)
            for suffix in suffixes(number, self._directions)
            for name, shape in graph.weights.items()
        }
        self._layers = self._packed([for_inference(graph, self._target) for graph in graphs])
        self._bound: dict[tuple[int, ...], _Bound] = {}  # by the shape of the input

    def __call__(
        self, x: Any, state: Any = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Floats, State]:
        """Run on `x` [time, batch, features]. Gives [time, batch, output_size] and the last state.

        With `batch_first`, time and batch change places. Outputs past `lengths` [batch] are zero.
        """
        is_plain = lengths is None and type(x) is np.ndarray and x.dtype is _FLOAT32
        # Taken out while it runs, so that no other thread uses its arrays.
        bound = self._bound.pop(x.shape, None) if is_plain else None
        if bound is None:
            inputs, batch = self._padded(x, lengths)
            size = inputs[0].size + batch.rows * self.output_size
            if not (is_plain and 0 < size <= _SMALL and len(self._bound) < _MOST_BOUND):
                return self._run(self._layers, inputs, state, batch)
            bound = _Bound(self, batch, x.shape[:-1], None)
        if state is None:
            for own in bound.states:
                own.fill(0)
        else:
            given = self._given_states(state, bound.states[0].shape[1])
            for own, item in zip(bound.states, given, strict=True):
                own[...] = item
        bound.inputs[0][...] = x
        results = bound.run(), bare([own.copy() for own in bound.states])
        self._bound[x.shape] = bound
        return results

    def ragged(
        self, x: Any, lengths: ArrayLike | None = None, state: Any = None
    ) -> tuple[Floats, State]:
        """Run on `x` [tokens, features]: sequences of `lengths` end to end, or just one."""
        inputs = self._inputs(x, ("tokens",))
        batch = batches.end_to_end(len(inputs[0]), lengths)
        inputs = with_static_repeated(
            self.graphs[0], inputs, batch.size, lambda rows: rows.repeat(batch.lengths, 0)
        )
        return self._run(self._layers, inputs, state, batch)

    def inspect(
        self, x: Any, state: Any = None, *, lengths: ArrayLike | None = None
    ) -> list[dict[str, Floats]]:
        """Every gate and state at every step, by its name in the cell's equations.

        There is a dictionary for each layer and direction, in the order of the state's first
        axis. Its arrays are shaped like the output, [time, batch, width].
        """
        inputs, batch = self._padded(x, lengths)
        layers: list[dict[str, Floats]] = []
        self._run(self._watching_layers, inputs, state, batch, layers.append)
        return [
            {
                name.removeprefix("watched."): np.split(values, self._directions, axis=2)[side]
                for name, values in buffers.items()
                if name.startswith("watched.")
            }
            for buffers in layers
            for side in range(self._directions)
        ]

    def stream(self) -> "Stream":
        """A stream that takes one input or a block at a time, and carries the state."""
        if self.bidirectional:
            raise ValueError("a bidirectional layer needs the whole sequence, so it cannot stream")
        return Stream(self)

    def astype(self, dtype: Any) -> "NumpyLayer":
        """The same layer with products of another type."""
        return NumpyLayer(
            self.graphs,
            self._weights,
            bidirectional=self.bidirectional,
            batch_first=self.batch_first,
            dtype=dtype,
        )

    def export(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """The layer as JSON data and named arrays."""
        description: dict[str, Any] = {
            "layers": [serialisation.to_json(graph) for graph in self.graphs],
            "bidirectional": self.bidirectional,
            "batch_first": self.batch_first,
        }
        if self.dtype != "float32":
            description["dtype"] = self.dtype
        return description, dict(self._weights)

    @classmethod
    def restore(cls, description: Any, weights: Mapping[str, ArrayLike]) -> Self:
        """The layer that `export` gave these for. Anything else is a `CellError`."""
        match description:
            case {"layers": [*layers], "bidirectional": bool(both), "batch_first": bool(first)}:
                graphs = [serialisation.from_json(layer) for layer in layers]
                dtype = description.get("dtype", "float32")
                if isinstance(dtype, str) and dtype in PER_WORD:
                    return cls(graphs, weights, bidirectional=both, batch_first=first, dtype=dtype)
                raise CellError(f"the stored layer has the unknown dtype {dtype!r}")
        raise CellError("the stored layer needs `layers`, `bidirectional` and `batch_first`")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, self.export()

    def _packed(self, kernels: Sequence[Kernel]) -> list[Packed]:
        return [
            pack_layer(kernel, graph, self._weights, number, self._directions)
            for number, (graph, kernel) in enumerate(zip(self.graphs, kernels, strict=True))
        ]

    @cached_property
    def _watching_layers(self) -> list[Packed]:
        return self._packed([for_inference(own, self._target, watch=True) for own in self.graphs])

    def _inputs(self, x: Any, axes: tuple[str, ...]) -> list[Floats]:
        inputs = list(map(_floats, as_tuple("inputs", x, self.graphs[0].inputs)))
        check_inputs(inputs, self.graphs[0].inputs, axes, self.graphs[0].static)
        return inputs

    def _padded(self, x: Any, lengths: ArrayLike | None) -> tuple[list[Floats], Batch]:
        first = self.batch_first
        inputs = self._inputs(x, ("batch", "time") if first else ("time", "batch"))
        steps, size = inputs[0].shape[first], inputs[0].shape[not first]
        if self.graphs[0].static:
            axis = int(first)
            inputs = with_static_repeated(
                self.graphs[0], inputs, size, lambda r: np.expand_dims(r, axis).repeat(steps, axis)
            )
        return inputs, batches.padded(steps, size, lengths, batch_first=first)

    def _states(self, state: Any, size: int) -> list[Floats]:
        """Arrays for the kernels to update in place."""
        declared, count = self.graphs[0].states, len(self.graphs) * self._directions
        if state is None:
            return [np.zeros((count, size, width), np.float32) for _, width in declared]
        return [item.copy() for item in self._given_states(state, size)]

    def _given_states(self, state: Any, size: int) -> list[Floats]:
        declared, count = self.graphs[0].states, len(self.graphs) * self._directions
        states = [_floats(item) for item in as_tuple("states", state, declared)]
        check_states(states, self.graphs[0], count, size)
        return states

    def _run(
        self,
        layers: Sequence[Packed],
        inputs: list[Floats],
        state: Any,
        batch: Batch,
        after_layer: Callable[[dict[str, Floats]], None] | None = None,
    ) -> tuple[Floats, State]:
        leading, directions = inputs[0].shape[:-1], self._directions
        states = self._states(state, batch.size)
        new = np.empty if batch.tokens == batch.rows else np.zeros
        for number, packed in enumerate(layers):
            own = slice(number * directions, (number + 1) * directions)
            prepared, declared = packed.kernel.prepare(batch, directions), packed.kernel.results
            results = [new((*leading, directions * width), np.float32) for _, width in declared]
            arrays = inputs + (states if len(layers) == 1 else [item[own] for item in states])
            prepared(prepared.locate(arrays + results), packed)
            inputs = [results[0], *inputs[1:]]
            if after_layer:
                after_layer(dict(zip(dict(declared), results, strict=True)))
        return inputs[0], bare(states)


class Stream:
    """Inputs through a one-way layer as they arrive. Each thread needs its own stream."""

    def __init__(self, layer: NumpyLayer, state: State | None = None) -> None:
        self.layer, self.state = layer, state

    @property
    def state(self) -> State | None:
        """The state after the latest step, or None before the first. It can be set."""
        return bare([item.copy() for item in self._step.states]) if self._step else self._state

    @state.setter
    def state(self, state: State | None) -> None:
        self._state = state
        self._step: _Bound | None = None  # which holds the state instead, once there is one

    def step(self, x: Any) -> Floats:
        """The output [output_size] for `x` [features], or a row of it for each row of a batch.

        With three axes, `x` is a block of steps, laid out as the layer takes it.
        """
        step = self._step
        if step and type(x) is np.ndarray and x.shape == step.shape and x.dtype is _FLOAT32:
            step.inputs[0][...] = x
            return step.run()
        inputs = list(map(_floats, as_tuple("inputs", x, self.layer.graphs[0].inputs)))
        shape = inputs[0].shape
        if len(shape) == 3:
            output, self.state = self.layer(bare(inputs), self.state)
            return output
        if len(shape) not in (1, 2):
            raise ShapeError(
                f"expected [features], [batch, features] or a block of steps, got {list(shape)}"
            )
        check_inputs(inputs, self.layer.graphs[0].inputs, ("batch",)[: len(shape) - 1])
        if not step or step.inputs[0].shape != shape:
            batch = batches.padded(1, prod(shape[:-1]), None, batch_first=False)
            step = self._step = _Bound(self.layer, batch, shape[:-1], self.state)
        for own, given in zip(step.inputs, inputs, strict=True):
            own[...] = given
        return step.run()

    def reset(self) -> None:
        """Forget everything, as before the first step."""
        self.state = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.layer, self.state)


class _Bound:
    """A call of all layers on arrays of its own, so that no address has to be found again."""

    def __init__(
        self, layer: NumpyLayer, batch: Batch, leading: tuple[int, ...], state: Any
    ) -> None:
        directions = layer._directions
        self.states = layer._states(state, batch.size)
        self.inputs = [np.empty((*leading, w), np.float32) for _, w in layer.graphs[0].inputs]
        self.shape = self.inputs[0].shape if len(self.inputs) == 1 else None
        self._calls, inputs = [], self.inputs
        for number, packed in enumerate(layer._layers):
            width = directions * layer.graphs[number].output_width
            self._output = np.empty((*leading, width), np.float32)
            states = [item[number * directions : (number + 1) * directions] for item in self.states]
            prepared = packed.kernel.prepare(batch, directions)
            self._calls.append(prepared.bind([*inputs, *states, self._output], packed))
            inputs = [self._output, *inputs[1:]]

    def run(self) -> Floats:
        for call in self._calls:
            call()
        return self._output.copy()


def _floats(values: ArrayLike) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"expected an array of real numbers, got one of {array.dtype}")
    return np.ascontiguousarray(array, np.float32)


def _own_copy(weights: Mapping[str, ArrayLike], name: str, shape: tuple[int, ...]) -> Floats:
    if name not in weights or np.shape(weights[name]) != shape:
        got = list(np.shape(weights[name])) if name in weights else "none"
        raise CellError(f"expected a weight {name} of shape {list(shape)}, got {got}")
    copy = np.array(weights[name], np.float32, order="C")
    copy.flags.writeable = False
    return copy

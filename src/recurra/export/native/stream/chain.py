"""The program of a stream: operations on frames, some of which carry a state."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import ExportError
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.modelfile import ModelFileError
from recurra.program import Input, Program, ProgramBuilder, Recurrent, Slice
from recurra.program.storage import PRODUCTS

FRAMES = "frames"
"""The program's input."""

Signal = NDArray[Any]  # [frames, width]


class Chain(NamedTuple):
    """A source as a program. `source(signal)` gives its own output, from a state of zeros."""

    builder: ProgramBuilder
    output: str
    source: Callable[[Signal], Signal]
    int8: bool = False

    def program(self, dtype: str = "float32") -> Program:
        file = replace(self.builder.file("stream", {PRODUCTS: dtype}), source="The source")
        try:
            # A sensor's units can be large, and a stream passes an overflow on as PyTorch does.
            return Program(file, largest_weight=math.inf)
        except ModelFileError as error:
            raise ExportError(str(error).removesuffix(" Train the model again.")) from None


def stateful(program: Program, output: str) -> list[Recurrent]:
    """The recurrent operations on the way to `output`, in the order of their states."""
    return [each for each in program.needed([output]) if isinstance(each, Recurrent)]


def add_layer(builder: ProgramBuilder, name: str, layer: NumpyLayer, inputs: list[str]) -> str:
    if layer.bidirectional:
        raise ExportError(
            "A bidirectional layer needs the whole sequence, so it cannot stream. "
            "Train a one-way layer, or export it with to_onnx."
        )
    size = len(layer.graphs) * sum(width for _, width in layer.graphs[0].states)
    initial = builder(Input(f"{name} before", "state", size))
    states = {"initial": initial, "final": f"{name} after"}
    x, *further = inputs
    return builder.recurrent(
        name, x, layer.graphs, layer.export()[1], further=tuple(further), **states
    )


def framewise(layer: NumpyLayer) -> NumpyLayer:
    """The layer in float32, taking even its static inputs at every step."""
    graphs = [replace(graph, static=()) for graph in layer.graphs]
    options = {"bidirectional": layer.bidirectional, "batch_first": layer.batch_first}
    return NumpyLayer(graphs, layer.export()[1], **options)


def columns(layer: NumpyLayer) -> list[slice]:
    """Where each of the cell's inputs lies in a frame."""
    stops = np.cumsum([width for _, width in layer.graphs[0].inputs]).tolist()
    return list(map(slice, [0, *stops], stops))


def of_layer(layer: NumpyLayer) -> Chain:
    builder, parts, plain = ProgramBuilder(), columns(layer), framewise(layer)
    inputs = [builder(Input(FRAMES, "floats", parts[-1].stop))]
    if len(parts) > 1:
        inputs = [builder(Slice(f"from {p.start}", FRAMES, p.start, p.stop)) for p in parts]

    def source(signal: Signal) -> Signal:
        given = tuple(signal[:, part] for part in parts)
        return plain.ragged(given if len(given) > 1 else given[0])[0]

    return Chain(builder, add_layer(builder, "layer", layer, inputs), source, layer.dtype == "int8")

"""Every variable of a cell's equations over time, each with a scale that suits its values."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.cells import BUILT_IN
from recurra.graph import Graph
from recurra.graph.printing import equations, variables
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import Floats

MAX_UNITS = 128
MAX_VALUES = 750_000  # 4 MB of the page

_LSTM = {
    "m": ("mixture", "The last output, reshaped by this token"),
    "i": ("input gate", "How much of the candidate enters the memory"),
    "f": ("forget gate", "How much of the old memory is kept"),
    "g": ("candidate", "What could be written to the memory"),
    "o": ("output gate", "How much of the memory is shown"),
    "c": ("memory", "What is carried from token to token"),
    "h": ("output", "What the next layer and the next step see"),
}
_GRU = {
    "r": ("reset gate", "How much of the old state the candidate sees"),
    "z": ("update gate", "How much of the old state is kept"),
    "n": ("candidate", "What could replace the state"),
    "h": ("state", "The memory, which is also the output"),
}
_MEANINGS = {"lstm": _LSTM, "peephole": _LSTM, "mlstm": _LSTM, "gru": _GRU, "gru-original": _GRU}


class Scale(NamedTuple):
    """The values at the two ends of a colour scale."""

    low: float
    high: float


def facts(layer: NumpyLayer) -> list[str]:
    """A few words each on the layer's cell, depth, width and direction."""
    graph, depth = layer.graphs[0], len(layer.graphs)
    width = graph.output_width
    size = f"{depth} layer{'s' * (depth > 1)} of {width} unit{'s' * (width > 1)}"
    return [graph.name, size, "both directions" if layer.bidirectional else "left to right"]


def watch(layer: NumpyLayer, inputs: Floats, skip: int = 0) -> list[dict[str, Any]]:
    """A panel for each layer and direction on `inputs [time, features]`, from step `skip` on."""
    sides = [
        {name: values[skip:, 0] for name, values in side.items()}
        for side in layer.inspect(inputs[:, None])
    ]
    per_unit = sum(len(values) for side in sides for values in side.values())
    units = max(1, min(MAX_UNITS, MAX_VALUES // per_unit))
    directions = 1 + layer.bidirectional
    return [
        {"layer": number // directions + 1, "backward": bool(number % directions)}
        | _panel(layer.graphs[number // directions], side, units)
        for number, side in enumerate(sides)
    ]


def _panel(graph: Graph, watched: dict[str, Floats], most: int) -> dict[str, Any]:
    nodes = variables(graph)
    scales = {name: _scale(graph.nodes[node].op, watched[name]) for name, node in nodes.items()}
    # Variables of one width share their rows, so that a unit can be followed through them all.
    by_width: dict[int, list[Floats]] = {}
    for name, (low, high) in scales.items():
        shades = (np.nan_to_num(watched[name]).clip(low, high) - low) / (high - low)
        by_width.setdefault(shades.shape[1], []).append(shades)
    rows = {width: _rows(shades, most) for width, shades in by_width.items()}
    lines = {line.partition("[t] = ")[0]: line for line in equations(graph)}
    meanings = _meanings(graph)
    shown = []
    for name in nodes:
        width = watched[name].shape[1]
        shown.append(
            {
                "name": name,
                "role": meanings[name][0],
                "meaning": meanings[name][1],
                "equation": lines.pop(name),
                "gate": graph.nodes[nodes[name]].op == "sigmoid",
                "scale": scales[name],
                "width": width,
                "values": watched[name].T[rows[width][0]],
            }
        )
    return {
        "variables": shown,
        "helpers": list(lines.values()),
        "rows": {w: {"units": units.tolist(), "start": at} for w, (units, at) in rows.items()},
    }


def _scale(operation: str, values: Floats) -> Scale:
    if operation in ("sigmoid", "tanh"):
        return Scale(0.0 if operation == "sigmoid" else -1.0, 1.0)
    # A few units of an unbounded state run far out, and would leave all the others pale.
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    reach = min(float(np.quantile(sizes, 0.9)), 1e37) if sizes.size else 1.0
    power = 10.0 ** math.floor(math.log10(max(reach, 1e-30)))
    high = next(step * power for step in (1, 2, 3, 5, 10) if step * power >= reach)
    return Scale(-high if (values < 0).any() else 0.0, high)


def _rows(shades: Sequence[Floats], most: int) -> tuple[NDArray[np.intp], int]:
    """The units that change most, similar ones side by side, and the row of the liveliest."""
    change = sum(each.var(0) for each in shades)
    units = np.argsort(-change, kind="stable")[:most]
    courses = np.concatenate([each[:, units] for each in shades]).astype(np.float64)
    courses -= courses.mean(1, keepdims=True)
    # A unit's angle in the plane of the first two principal components.
    axes = np.linalg.eigh(courses.T @ courses).eigenvectors
    order = np.argsort(np.arctan2(axes[:, -1], axes[:, -2:][:, 0]), kind="stable")
    return units[order], int(order.argmin())


def _meanings(graph: Graph) -> dict[str, tuple[str, str]]:
    """What the textbooks call each variable, if this is their cell, or else what the graph says."""
    if graph.name in _MEANINGS and equations(graph) == equations(BUILT_IN[graph.name].outline()):
        return _MEANINGS[graph.name]

    def meaning(node: int) -> tuple[str, str]:
        if node == graph.output_node and node in graph.results:
            return "state", "Carried to the next step, and also the output"
        if node == graph.output_node:
            return "output", "What the layer gives at this step"
        if node in graph.results:
            return "state", "Carried to the next step"
        if graph.nodes[node].op == "sigmoid":
            return "gate", "A share from 0 to 1, worked out at every step"
        return "value", "Worked out afresh at every step"

    return {name: meaning(node) for name, node in variables(graph).items()}

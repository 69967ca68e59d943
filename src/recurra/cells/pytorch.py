"""PyTorch's recurrent layers, as tables of slices over the built-in cells."""

from recurra.cells import builtin
from recurra.graph import Value, Weights, cell
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_biases


@cell(state={"h": "projection", "c": "hidden"})
def projected_lstm(w: Weights, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
    """An LSTM whose output is projected to fewer units (Sak et al. 2014)."""
    m, c = builtin.lstm.function(w, x, h, c)
    return w.r(m, bias=False), c


# For each of `torch.nn.RNNBase`'s modes: the cell, and its maps in PyTorch's order of gates.
# A map of both `x` and `h` has one matrix and one bias on each side.
_MODES = {
    "RNN_TANH": (builtin.elman, ["h"], ["h"]),
    "RNN_RELU": (builtin.elman_relu, ["h"], ["h"]),
    "LSTM": (builtin.lstm, ["i", "f", "g", "o"], ["i", "f", "g", "o"]),
    "GRU": (builtin.gru, ["r", "z", "n"], ["r", "z", "hn"]),
}


def layout(mode: str, input_size: int, hidden_size: int, bias: bool, proj_size: int) -> Layout:
    """One layer of `torch.nn.RNN`, `LSTM` or `GRU`, with parameters in PyTorch's order."""
    chosen, of_x, of_h = _MODES[mode]
    if proj_size:
        graph = projected_lstm.trace(input_size, hidden_size, projection=proj_size)
    else:
        graph = chosen.trace(input_size, hidden_size)
    table = {
        "weight_ih": [f"W_{name}" for name in of_x],
        "weight_hh": [f"{'U' if name in of_x else 'W'}_{name}" for name in of_h],
    }
    parts: dict[str, list[str]] = {f"b_{name}": [] for name in of_x + of_h}
    for side, names in (("ih", of_x), ("hh", of_h)) if bias else ():
        table[f"bias_{side}"] = [f"b_{side}_{name}" for name in names]
        for name in names:
            parts[f"b_{name}"].append(f"b_{side}_{name}")
    if proj_size:
        table["weight_hr"] = ["W_r"]
    return Layout.of(with_biases(graph, parts), table)

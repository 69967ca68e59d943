"""`recurra.nn.Attentive` in ONNX."""

from collections.abc import Mapping

import numpy as np

from recurra.export.building import INT64, Builder
from recurra.export.recurrent import Call, real_steps
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import Floats


def attentive_graph(
    layer: NumpyLayer, weights: Mapping[str, Floats], with_lengths: bool, with_state: bool
) -> Builder:
    """The recurrent `layer`, and the `query` and `combine` maps that `weights` has."""
    g, size = Builder(), len(weights["query.bias"])
    call = Call(g, layer, with_lengths, with_state)

    def linear(name: str, x: str) -> str:
        product = g("MatMul", x, g.weight(weights[f"{name}.weight"].T))
        return g("Add", product, g.weight(weights[f"{name}.bias"]))

    def swapped(value: str) -> str:
        return g("Transpose", value, perm=[1, 0, 2])

    memory = call.turned(g.input([*call.axes("rows"), size], name="memory"))
    if with_lengths:
        sizes = g.input(["batch"], INT64, "memory_lengths")
    else:
        sizes = g("Expand", g.size(memory, 0), g.size(memory, 1))
    held = real_steps(g, memory, sizes)
    memory = swapped(g("Where", held, memory, 0.0))  # [batch, rows, size]
    held = g("Transpose", held, perm=[1, 2, 0])

    queries = g("Mul", swapped(linear("query", call.output)), float(size**-0.5))
    scores = g("MatMul", queries, g("Transpose", memory, perm=[0, 2, 1]))  # [batch, time, rows]
    lowest = float(np.finfo(np.float32).min)
    shares = g("Where", held, g("Softmax", g("Where", held, scores, lowest)), 0.0)
    both = g("Concat", call.output, swapped(g("MatMul", shares, memory)), axis=2)

    asked = real_steps(g, call.output, call.lengths)
    output = g("Where", asked, g("Tanh", linear("combine", both)), 0.0)
    call.give("output", output, len(weights["combine.bias"]))
    call.give_states()
    call.give("weights", g("Where", asked, swapped(shares), 0.0), "rows")
    return g

"""Any cell as an ONNX `Scan`, made from its graph."""

from collections.abc import Mapping, Sequence
from typing import cast

from recurra.export.building import BOOL, FLOAT, Builder
from recurra.graph.nodes import Graph, Node
from recurra.kernels.cpu.memory import Floats

_SAME_IN_ONNX = {
    op: op.capitalize()
    for op in "neg abs sqrt exp log sigmoid tanh relu softplus add sub mul div".split()  # noqa: SIM905
}
_COMPARISONS = {"greater": "Greater", "at_least": "GreaterOrEqual"}


def scan(
    g: Builder,
    graph: Graph,
    weights: Mapping[str, Floats],
    inputs: Sequence[str],
    initial: Sequence[str],
    real: str,
    reverse: bool,
) -> tuple[str, list[str]]:
    """One direction: the output `[time, batch, width]`, and the last states `[batch, width]`.

    Where `real [time, batch, 1]` is false, a state stays as it is. So the reverse direction passes
    over the padding first, and no sequence has to be turned round.
    """
    body = Builder(g)
    states = {name: body.input(["batch", width]) for name, width in graph.states}
    sequences = dict(zip((name for name, _ in graph.inputs), inputs, strict=True))
    stored = {name: g.weight(weights[name].T) for name in graph.weights}
    values: list[str] = []
    # What no state waits for is computed before the loop: once, or for all steps together.
    recurrent: set[int] = set()
    timed: set[int] = set()
    rows: dict[int, str] = {}

    def in_loop(position: int) -> str:
        if position in recurrent or position not in timed:
            return values[position]
        if position not in rows:
            rows[position] = body.input(["batch", graph.nodes[position].width])
        return rows[position]

    for position, node in enumerate(graph.nodes):
        if node.op == "input" or timed.intersection(node.args):
            timed.add(position)
        if node.op == "state" or recurrent.intersection(node.args):
            recurrent.add(position)
        if node.op in ("input", "state"):
            values.append((states | sequences)[str(node.label)])
        elif position in recurrent:
            values.append(operation(body, node, list(map(in_loop, node.args)), stored))
        else:
            values.append(operation(g, node, [values[arg] for arg in node.args], stored))

    results = list(map(in_loop, graph.results))
    is_real = body.input(["batch", 1], BOOL)
    updated = [body("Where", is_real, *pair) for pair in zip(results, states.values(), strict=True)]
    for value, (_, width) in zip(updated, graph.states, strict=True):
        body.output(value, ["batch", width])
    body.output(updated[0], ["batch", graph.output_width])
    finals, (output,) = g.scan(body, initial, [*(values[p] for p in rows), real], reverse)
    return g("Where", real, output, 0.0), finals


def operation(g: Builder, node: Node, args: list[str], weights: Mapping[str, str]) -> str:
    """Add a node that is no input or state. `weights` holds the matrices transposed."""
    match node.op:
        case "constant":
            return g.constant(cast(float, node.label))
        case "vector":
            return weights[str(node.label)]
        case "matmul":
            return g("MatMul", *args, weights[str(node.label)])
        case "where":
            return g("Where", g("Cast", args[0], to=BOOL), *args[1:])
        case "greater" | "at_least":
            return g("Cast", g(_COMPARISONS[node.op], *args), to=FLOAT)
        case "sum":
            return g("Expand", g("ReduceSum", *args, [-1]), [node.width])
        case "mean":
            return g("Expand", g("ReduceMean", *args, axes=[-1]), [node.width])
    return g(_SAME_IN_ONNX[node.op], *args)

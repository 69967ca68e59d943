"""A deep, bidirectional recurrent layer in ONNX: a standard operator, or a `Scan` of its graph."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from onnx import TensorProto

from recurra.export.onnx.builder import BOOL, FLOAT, INT64, Builder
from recurra.export.onnx.standard_cells import Standard, Terms, recognise
from recurra.graph.nodes import Graph, Node
from recurra.graph.stacks import suffixes
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import Floats

_SAME_IN_ONNX = {
    op: op.capitalize()
    for op in "neg abs sqrt exp log sigmoid tanh relu softplus add sub mul div".split()  # noqa: SIM905
}
_COMPARISONS = {"greater": "Greater", "at_least": "GreaterOrEqual"}

Weights = Mapping[str, Floats]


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


class Call:
    """A layer on the export's own inputs. `output` is `[time, batch, width]` in either layout."""

    def __init__(self, g: Builder, layer: NumpyLayer, with_lengths: bool, with_state: bool) -> None:
        self._g, self._layer, first = g, layer, layer.graphs[0]
        self._count = len(layer.graphs) * (1 + layer.bidirectional)
        inputs = [
            self.turned(g.input([*self.axes("time"), width], name=name))
            for name, width in named_inputs(first)
        ]
        self._batch = g.size(inputs[0], 1)
        if with_lengths:
            self.lengths = g.input(["batch"], INT64, "lengths")
        else:
            self.lengths = g("Expand", g.size(inputs[0], 0), self._batch)
        initial = [
            g.nonempty(g.input([self._count, "batch", width], name=f"initial_{name}"))
            for name, width in (first.states if with_state else ())
        ]
        padded = list(map(g.nonempty, inputs))
        output, self._finals = recurrent(g, layer, padded, g.nonempty(self.lengths), initial)
        self.output = g.cut(output, inputs[0], 2)

    def axes(self, steps: str) -> list[str]:
        return ["batch", steps] if self._layer.batch_first else [steps, "batch"]

    def turned(self, value: str) -> str:
        """From the caller's order of time and batch to the operators', or back."""
        return self._g("Transpose", value, perm=[1, 0, 2]) if self._layer.batch_first else value

    def give(self, name: str, value: str, width: int | str) -> None:
        """Make `value [time, batch, width]` an output."""
        self._g.output(self.turned(value), [*self.axes("time"), width], name=name)

    def give_states(self) -> None:
        for final, (name, width) in zip(self._finals, self._layer.graphs[0].states, strict=True):
            own = self._g("Slice", final, [0], self._batch, [1])
            self._g.output(own, [self._count, "batch", width], name=f"final_{name}")


def layer_graph(layer: NumpyLayer, with_lengths: bool, with_state: bool) -> Builder:
    """The layer by itself, with the arguments and results of a call to it."""
    g = Builder()
    call = Call(g, layer, with_lengths, with_state)
    call.give("output", call.output, layer.output_size)
    call.give_states()
    return g


def named_inputs(graph: Graph) -> list[tuple[str, int]]:
    """The cell's inputs, with a prefix on any name that the export has another use for."""
    taken = ("lengths", "memory", "output", "weights", "initial_", "final_", "input_")
    return [("input_" * name.startswith(taken) + name, width) for name, width in graph.inputs]


def recurrent(
    g: Builder,
    layer: NumpyLayer,
    inputs: Sequence[str],
    lengths: str,
    initial: Sequence[str] = (),
    *,
    finite: bool = False,
) -> tuple[str, list[str]]:
    """The output and the final states for `inputs [time, batch, width]` that are not empty.

    `finite` promises that they hold neither NaN nor infinity, which saves looking.
    """
    directions, (_, weights) = 1 + layer.bidirectional, layer.export()
    batch = g.size(inputs[0], 1)
    finals = []
    for number, graph in enumerate(layer.graphs):
        own = [number * directions], [(number + 1) * directions], [0]
        states = [g("Slice", state, *own) for state in initial] or [
            g("Expand", 0.0, g("Concat", [directions], batch, [width], axis=0))
            for _, width in graph.states
        ]
        sides = [
            {name: weights[name + suffix] for name in graph.weights}
            for suffix in suffixes(number, directions)
        ]
        if standard := recognise(graph):
            output, *final = _operator(g, standard, graph, sides, inputs[0], lengths, states)
            if not finite and standard.op != "RNN":
                output, *final = _with_nan(g, directions, inputs[0], lengths, states, output, final)
            joined = [0, 0, directions * graph.output_width]
            output = g("Reshape", g("Transpose", output, perm=[0, 2, 1, 3]), joined)
            # ONNX Runtime gives an empty row zeros, where a layer leaves its state as it was.
            ran = g("Unsqueeze", g("Greater", lengths, 0), [1])
            final = [g("Where", ran, *pair) for pair in zip(final, states, strict=True)]
        else:
            output, final = _scans(g, graph, sides, inputs, lengths, states)
        inputs = [output]
        finals.append(final)
    return inputs[0], [g("Concat", *each, axis=0) for each in zip(*finals, strict=True)]


def _operator(
    g: Builder,
    standard: Standard,
    graph: Graph,
    sides: Sequence[Weights],
    x: str,
    lengths: str,
    states: Sequence[str],
) -> list[str]:
    """The output `[time, directions, batch, hidden]`, and the final states."""
    op, gates, attributes = standard
    hidden = graph.output_width

    def stacked(parts: Sequence[Terms], *columns: int) -> Floats:
        """`[directions, parts * hidden, *columns]`"""
        total = np.zeros((len(sides), len(parts), hidden, *columns), np.float32)
        for side, weights in enumerate(sides):
            for part, terms in enumerate(parts):
                for factor, name in terms:
                    total[side, part] += factor * (1 if name is None else weights[name])
        return total.reshape(len(sides), -1, *columns)

    of_input, of_state, biases, state_biases, peepholes = zip(*gates, strict=True)
    return g.several(
        1 + len(states),
        op,
        x,
        g.weight(stacked(of_input, graph.inputs[0][1])),
        g.weight(stacked(of_state, hidden)),
        g.constant(stacked(biases + state_biases)),
        g("Cast", lengths, to=TensorProto.INT32),
        *states,
        *([g.constant(stacked(peepholes[:3]))] if any(peepholes) else []),
        hidden_size=hidden,
        direction="bidirectional" if len(sides) == 2 else "forward",
        # The one attribute that is a list, of activations, has an entry for each direction.
        **{key: v * len(sides) if isinstance(v, list) else v for key, v in attributes.items()},
    )


def _with_nan(
    g: Builder,
    directions: int,
    x: str,
    lengths: str,
    states: Sequence[str],
    output: str,
    finals: Sequence[str],
) -> list[str]:
    """Put back the NaN that the clipped activations of ONNX Runtime's LSTM and GRU would hide.

    One infinity in a row only saturates the gates. Two of them meet with opposite signs.
    """

    def count(op: str, values: str) -> str:
        return g("ReduceSum", g("Cast", g(op, values), to=FLOAT), [2])

    real = real_steps(g, x, lengths)
    faults = g("Add", count("IsNaN", x), g("Floor", g("Mul", count("IsInf", x), 0.5)))
    faults = g("Unsqueeze", g("Where", real, faults, 0.0), [1])
    so_far = g("Concat", *(g("CumSum", faults, 0, reverse=n) for n in range(directions)), axis=1)
    so_far = g("Sum", so_far, *(count("IsNaN", state) for state in states))
    spoilt = g("And", g("Greater", so_far, 0.0), g("Unsqueeze", real, [1]))
    ever = g("Greater", g("ReduceMax", so_far, axes=[0], keepdims=0), 0.0)
    return [g("Where", spoilt, np.nan, output), *(g("Where", ever, np.nan, f) for f in finals)]


def real_steps(g: Builder, x: str, lengths: str) -> str:
    """`[time, batch, 1]`: false in the padding."""
    return g("Less", g("Unsqueeze", g.positions(x, 0), [1, 2]), g("Unsqueeze", lengths, [1]))


def _scans(
    g: Builder,
    graph: Graph,
    sides: Sequence[Weights],
    inputs: Sequence[str],
    lengths: str,
    states: Sequence[str],
) -> tuple[str, list[str]]:
    real = real_steps(g, inputs[0], lengths)
    outputs, finals = [], []
    for side, weights in enumerate(sides):
        initial = [g("Gather", state, side) for state in states]
        output, final = scan(g, graph, weights, inputs, initial, real, reverse=bool(side))
        outputs.append(output)
        finals.append([g("Unsqueeze", state, [0]) for state in final])
    joined = [g("Concat", *each, axis=0) for each in zip(*finals, strict=True)]
    return g("Concat", *outputs, axis=2), joined

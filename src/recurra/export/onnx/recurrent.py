"""A deep, bidirectional recurrent layer in ONNX: a standard operator, or a `Scan` of its graph.

The operators' `sequence_lens` is never used, because OpenVINO ignores it without an error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from recurra.export.onnx.builder import BOOL, FLOAT, INT64, Builder
from recurra.export.onnx.standard_cells import Standard, Terms, recognise
from recurra.graph.nodes import Graph, Node
from recurra.graph.stacks import suffixes
from recurra.kernels.cpu.memory import Floats

_SAME_IN_ONNX = {
    op: op.capitalize()
    for op in "neg abs sqrt exp log sigmoid tanh relu softplus sin cos add sub mul div".split()  # noqa: SIM905
}
# With the sides swapped, since OpenVINO's `Greater` and `GreaterOrEqual` hold for NaN.
_COMPARISONS = {"greater": "Less", "at_least": "LessOrEqual"}
# Its square saturates any gate, and it is itself finite in float16.
_LARGE = 1e4

# Each is an array, or the name of a value in the graph.
Weights = Mapping[str, Floats | str]


class Layer(Protocol):
    """What an export reads of a `NumpyLayer`."""

    @property
    def graphs(self) -> Sequence[Graph]: ...
    @property
    def bidirectional(self) -> bool: ...
    @property
    def batch_first(self) -> bool: ...
    @property
    def output_size(self) -> int: ...
    def export(self) -> tuple[Any, Weights]: ...


def scan(
    g: Builder,
    graph: Graph,
    weights: Weights,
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
    stored = {
        name: _transposed(g, weights[name], len(shape)) for name, shape in graph.weights.items()
    }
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

    output, *results = map(in_loop, [graph.output_node, *graph.results])
    is_real = body.input(["batch", 1], BOOL)
    updated = [body("Where", is_real, *pair) for pair in zip(results, states.values(), strict=True)]
    for value, (_, width) in zip(updated, graph.states, strict=True):
        body.output(value, ["batch", width])
    emitted = updated[0]
    if graph.output:  # which need not depend on the batch
        rows_and_width = body("Concat", body.size(is_real, 0), [graph.output_width], axis=0)
        emitted = body("Expand", output, rows_and_width)
    body.output(emitted, ["batch", graph.output_width])
    finals, (output,) = g.scan(body, initial, [*(values[p] for p in rows), real], reverse)
    return g("Where", real, output, 0.0), finals


def operation(g: Builder, node: Node, args: list[str], weights: Mapping[str, str]) -> str:
    """Add a node that is no input or state. `weights` holds the matrices transposed."""
    match node.op:
        case "constant":
            return g.constant(cast(float, node.label))
        case "vector":
            return weights[str(node.label)]
        case "matmul" if node.heads == 1:
            return g("MatMul", *args, weights[str(node.label)])
        case "matmul":
            sides = args[0], weights[str(node.label)]
            pairs = zip(*(_by_head(g, side, node.heads) for side in sides), strict=True)
            return g("Concat", *(g("MatMul", *pair) for pair in pairs), axis=-1)
        case "normal_cdf":
            return g("Add", g("Mul", g("Erf", g("Mul", *args, 0.5**0.5)), 0.5), 0.5)
        case "detach":
            return args[0]
        case "max":
            # A runtime's ReduceMax may pass over NaN.
            nan = g("ReduceSum", g("Where", g("IsNaN", *args), *args, 0.0), [-1])
            return g("Expand", g("Add", g("ReduceMax", *args, axes=[-1]), nan), [node.width])
        case "where":
            return g("Where", g("Cast", args[0], to=BOOL), *args[1:])
        case "greater" | "at_least":
            return g("Cast", g(_COMPARISONS[node.op], *args[::-1]), to=FLOAT)
        case "sum":
            return g("Expand", g("ReduceSum", *args, [-1]), [node.width])
        case "mean":
            return g("Expand", g("ReduceMean", *args, axes=[-1]), [node.width])
    return g(_SAME_IN_ONNX[node.op], *args)


def _by_head(g: Builder, value: str, heads: int) -> list[str]:
    # Without their sizes, ONNX Runtime fails on two splits of one value into different numbers.
    sizes = g("Expand", g("Div", g("Shape", value, start=-1), heads), [heads])
    return g.several(heads, "Split", value, sizes, axis=-1)


class LayerCall:
    """A layer on the export's own inputs. `output` is `[time, batch, width]` in either layout."""

    def __init__(self, g: Builder, layer: Layer, with_lengths: bool, with_state: bool) -> None:
        self._g, self._layer, first = g, layer, layer.graphs[0]
        self._count = len(layer.graphs) * (1 + layer.bidirectional)
        inputs: list[str] = []
        for (own, width), (name, _) in zip(first.inputs, named_inputs(first), strict=True):
            if own in first.static:
                shape = g("Concat", g("Shape", inputs[0], end=2), [width], axis=0)
                inputs.append(g("Expand", g.input(["batch", width], name=name), shape))
            else:
                inputs.append(self.turned(g.input([*self.axes("time"), width], name=name)))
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


def layer_graph(
    layer: Layer, with_lengths: bool, with_state: bool, g: Builder | None = None
) -> Builder:
    """The layer by itself, with the arguments and results of a call to it."""
    g = g or Builder()
    call = LayerCall(g, layer, with_lengths, with_state)
    call.give("output", call.output, layer.output_size)
    call.give_states()
    return g


def named_inputs(graph: Graph) -> list[tuple[str, int]]:
    """The cell's inputs, with a prefix on any name that the export has another use for."""
    taken = ("lengths", "memory", "output", "weights", "initial_", "final_", "input_")
    return [("input_" * name.startswith(taken) + name, width) for name, width in graph.inputs]


def recurrent(
    g: Builder,
    layer: Layer,
    inputs: Sequence[str],
    lengths: str,
    initial: Sequence[str] = (),
    *,
    finite: bool = False,
    with_finals: bool = True,
) -> tuple[str, list[str]]:
    """The output and the final states for `inputs [time, batch, width]` that are not empty.

    `finite` promises that they hold neither NaN nor infinity, which saves looking.
    """
    directions, (_, weights) = 1 + layer.bidirectional, layer.export()
    batch, real = g.size(inputs[0], 1), real_steps(g, inputs[0], lengths)
    zeros = [
        g("Expand", 0.0, g("Concat", batch, [width], axis=0))
        for _, width in (() if initial else layer.graphs[0].states)
    ]
    operators = _Operators(g, lengths, real, finite, with_finals)
    finals = []
    for number, graph in enumerate(layer.graphs):
        standard, outputs = recognise(graph), []
        for side, suffix in enumerate(suffixes(number, directions)):
            own = {name: weights[name + suffix] for name in graph.weights}
            states = [g("Gather", state, number * directions + side) for state in initial] or zeros
            if standard:
                output, final = operators.run(standard, graph, own, inputs[0], states, bool(side))
            else:
                output, final = scan(g, graph, own, inputs, states, real, bool(side))
            outputs.append(output)
            finals.append([g("Unsqueeze", state, [0]) for state in final if with_finals])
        inputs = [g("Concat", *outputs, axis=2), *inputs[1:]]
    return inputs[0], [g("Concat", *each, axis=0) for each in zip(*finals, strict=True)]


@dataclass(frozen=True)
class _Operators:
    """Runs ONNX's operators forwards over all steps, so that padding always comes last."""

    g: Builder
    lengths: str
    real: str
    finite: bool
    with_finals: bool

    def run(
        self,
        standard: Standard,
        graph: Graph,
        weights: Weights,
        x: str,
        initial: Sequence[str],
        reverse: bool,
    ) -> tuple[str, list[str]]:
        """One direction, with the results of `scan`."""
        g, (op, gates, attributes), hidden = self.g, standard, graph.output_width

        def turned(steps: str) -> str:
            return g("ReverseSequence", steps, g("Max", self.lengths, 1)) if reverse else steps

        of_input, of_state, biases, state_biases = zip(*gates, strict=True)
        fed = x = turned(x)
        matrix = _stacked(g, weights, of_input, [hidden, graph.inputs[0][1]])
        if op == "LSTM" and self.with_finals:
            fed, matrix = self._keeping_memory(x, matrix, hidden)
        output, _, *memory = g.several(
            1 + len(initial),
            op,
            fed,
            matrix,
            _stacked(g, weights, of_state, [hidden, hidden]),
            _stacked(g, weights, biases + state_biases, [hidden]),
            "",
            *(g("Unsqueeze", state, [0]) for state in initial),
            hidden_size=hidden,
            **attributes,
        )
        output, memory = g("Squeeze", output, [1]), [g("Squeeze", c, [0]) for c in memory]
        if not self.finite and op != "RNN":
            output, *memory = self._with_nan(x, initial, output, memory)
        finals = self._finals(initial, output, memory) if self.with_finals else []
        return g("Where", self.real, turned(output), 0.0), finals

    def _keeping_memory(self, x: str, matrix: str, hidden: int) -> tuple[str, str]:
        """One more input, which in the padding makes an LSTM write nothing and forget nothing.

        The operator gives the memory only after the very last step.
        """
        g, signs = self.g, np.repeat([-1, 0, 1, 0], hidden).reshape(1, -1, 1)
        padding = g("Where", self.real, 0.0, _LARGE)
        return (
            g("Concat", g("Where", self.real, x, 0.0), padding, axis=2),
            g("Concat", matrix, g.constant(_LARGE * signs), axis=2),
        )

    def _finals(self, initial: Sequence[str], output: str, memory: Sequence[str]) -> list[str]:
        g, lengths = self.g, self.g("Unsqueeze", self.lengths, [1])
        rows = g("Unsqueeze", g.positions(output, 1), [1])
        ends = g("Concat", g("Max", g("Sub", lengths, 1), 0), rows, axis=1)
        finals, ran = [g("GatherND", output, ends), *memory], g("Greater", lengths, 0)
        return [g("Where", ran, *pair) for pair in zip(finals, initial, strict=True)]

    def _with_nan(
        self, x: str, initial: Sequence[str], output: str, memory: Sequence[str]
    ) -> list[str]:
        """Put back the NaN that the clipped activations of ONNX Runtime's LSTM and GRU would hide.

        One infinity in a row only saturates the gates. Two of them meet with opposite signs.
        """
        g = self.g

        def count(op: str, values: str) -> str:
            return g("ReduceSum", g("Cast", g(op, values), to=FLOAT), [-1])

        faults = g("Add", count("IsNaN", x), g("Floor", g("Mul", count("IsInf", x), 0.5)))
        so_far = g("CumSum", g("Where", self.real, faults, 0.0), 0)
        spoilt = g("Greater", g("Sum", so_far, *(count("IsNaN", s) for s in initial)), 0.0)
        ever = g("Gather", spoilt, -1)
        return [g("Where", spoilt, np.nan, output), *(g("Where", ever, np.nan, c) for c in memory)]


def _transposed(g: Builder, weight: Floats | str, axes: int) -> str:
    if isinstance(weight, str):
        return g("Transpose", weight, perm=[*range(axes)][::-1])
    return g.weight(weight.T)


def _stacked(
    g: Builder, weights: Mapping[str, Any], parts: Sequence[Terms], shape: list[int]
) -> str:
    """`[1, parts * rows, *columns]`: the sum of each part's terms, which have this `shape`."""
    if any(isinstance(weight, str) for weight in weights.values()):
        terms = [[g("Mul", float(f), weights[n] if n else 1.0) for f, n in part] for part in parts]
        sums = [g("Expand", g("Sum", *each) if each else 0.0, shape) for each in terms]
        return g("Unsqueeze", g("Concat", *sums, axis=0), [0])
    total = np.zeros((len(parts), *shape), np.float32)
    for number, part in enumerate(parts):
        for factor, name in part:
            total[number] += factor * (1 if name is None else weights[name])
    return (g.weight if shape[1:] else g.constant)(total.reshape(1, -1, *shape[1:]))


def real_steps(g: Builder, x: str, lengths: str) -> str:
    """`[time, batch, 1]`: false in the padding."""
    return g("Less", g("Unsqueeze", g.positions(x, 0), [1, 2]), g("Unsqueeze", lengths, [1]))

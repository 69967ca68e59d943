"""A program in ONNX, from the ids that its lookups give. docs/export.md has the shapes.

ONNX has no operators for words, so the lookups go into the metadata for the caller to carry out.
Within the graph, a token's value is `[time, batch, width]` and a sentence's `[batch, width]`.
"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np

from recurra import program as op
from recurra.export.onnx.builder import FLOAT, INT64, Builder, Shape
from recurra.export.onnx.crf import Chain, Moves
from recurra.export.onnx.recurrent import operation as node_operation
from recurra.export.onnx.recurrent import recurrent
from recurra.graph.nodes import Node
from recurra.kernels.cpu.program import numpy_layer
from recurra.program import Program
from recurra.program.operations import SURE


def graph_inputs(program: Program, outputs: Sequence[str]) -> list[str]:
    """The ids that the operations on the way to `outputs` embed."""
    found = (each.ids for each in program.needed(outputs) if isinstance(each, op.Embed))
    return list(dict.fromkeys(found))


def lookup_metadata(program: Program, outputs: Sequence[str]) -> dict[str, Any]:
    """Each lookup, by the name of the input that it gives."""
    described: dict[str, Any] = {}
    for name in graph_inputs(program, outputs):
        if isinstance(lookup := program.operation(name), op.Lookup):
            *firsts, first_listed, first_extra, _ = lookup.first_rows(program)
            tables = [
                asdict(table) | {"keys": program.tensors[table.keys], "first_row": first}
                for table, first in zip(lookup.tables, firsts, strict=True)
            ]
            described[name] = {"tables": tables, "gazetteer": None, "first_regex_row": first_extra}
            if known := lookup.gazetteer:
                described[name]["gazetteer"] = {
                    "keys": program.tensors[known.keys],
                    "lists": program.tensors[known.lists].tolist(),
                    "longest": known.longest,
                    "first_row": first_listed,
                }
    return described


def program_graph(program: Program, outputs: Sequence[str], state: bool) -> Builder:
    """With `state`, the initial states have no default. OpenVINO takes a default for a constant."""
    return _Lowering(program, outputs, state).g


class _Lowering:
    def __init__(self, program: Program, outputs: Sequence[str], state: bool) -> None:
        g = self.g = Builder()
        self._asked, self._needs_state = outputs, state
        self._program, self._tensors = program, program.tensors
        # A tensor that two operations read stands in the file once.
        self._weight = cache(lambda name: g.weight(program.tensors[name]))
        inputs = graph_inputs(program, outputs)
        operations = program.needed(outputs, inputs)
        # A CRF needs a step of padding after every sentence.
        self._spare_steps = int(any(isinstance(each, op.Crf) for each in operations))
        given = {name: self._input(name) for name in inputs}
        self._values = {name: self._ids(name, value) for name, value in given.items()}
        first = next(name for name in inputs if not program.values[name].per_sentence)
        self._given = given[first]
        self._real = g("GreaterOrEqual", g("Gather", self._values[first], 0, axis=2), 0)
        self._real_rows = g("Unsqueeze", self._real, [2])
        self._finals: dict[str, list[tuple[str, Shape, str]]] = {}
        skipped = {o.name for o in operations if isinstance(o, op.Input) and o.kind != "floats"}
        for operation in operations:
            if operation.name not in skipped and not isinstance(operation, op.Crf):
                self._values[operation.name] = self._lower(operation)
        for name in outputs:
            self._output(name)

    def _input(self, name: str) -> str:
        value = self._program.values[name]
        axes = ["batch"] if value.per_sentence else ["batch", "time"]
        return self.g.input([*axes, name] if value.kind == "ids" else axes, INT64, name)

    def _ids(self, name: str, given: str) -> str:
        """`[time, batch, n]` or `[batch, n]`, padded with -1 so that no axis is empty."""
        g, value = self.g, self._program.values[name]
        if value.per_sentence:
            return g.nonempty(given, -1)
        ids = g("Unsqueeze", given, [2]) if value.kind == "id" else given
        padded = g("Pad", ids, [0, 0, 0, 0, self._spare_steps, 0], -1)
        return g("Transpose", g.nonempty(padded, -1), perm=[1, 0, 2])

    def _lower(self, operation: op.Operation) -> str:
        g, values = self.g, self._values
        match operation:
            case op.Embed():
                return self._embed(operation)
            case op.Linear(x=x, bias=bias, scale=scale):
                scaled = values[x] if scale == 1 else g("Mul", values[x], float(scale))
                weight = self._weight(operation.weight)
                y = g("MatMul", scaled, g("Transpose", weight) if operation.transposed else weight)
                y = g("Add", y, self._weight(bias)) if bias else y
                return g("Relu", y) if operation.relu else y
            case op.Add(x=x, y=y):
                return g("Add", values[x], values[y])
            case op.Concat(x=x, y=y):
                return g("Concat", values[x], values[y], axis=2)
            case op.Slice(x=x):
                return g("Slice", values[x], [operation.start], [operation.stop], [2])
            case op.Pointwise(operands=operands, tensors=tensors):
                rows = [
                    self._weight(name) if name in tensors else values[name] for name in operands
                ]
                return node_operation(g, Node(operation.function, (), 0), rows, {})
            case op.Recurrent():
                return self._recurrent(operation)
            case op.Pool(x=x, reduction="direction"):
                real = g("Where", self._real_rows, values[x], 0.0)
                total = g("ReduceSum", real, [0], keepdims=0)
                square = g("ReduceSumSquare", total, axes=[1])
                return g("Div", total, g("Sqrt", g("Max", square, 1e-30)))
            case op.Pool(x=x):
                real = g("Where", self._real_rows, values[x], -np.inf)
                maxima = g("ReduceMax", real, axes=[0], keepdims=0)
                return g("Where", g("Gather", self._real_rows, 0), maxima, 0.0)
            case op.Softmax(x=x, scale=scale):
                scores = g("Mul", values[x], self._weight(scale)) if scale else values[x]
                return g("LogSoftmax" if operation.log else "Softmax", scores)
        raise self._program.file.invalid(f"its operation {operation.name!r} has no form in ONNX")

    def _embed(self, embed: op.Embed) -> str:
        g, ids = self.g, self._values[embed.ids]

        def gathered(table: str) -> str:
            """To `Gather`, padding of -1 is the last row. Runtimes add it as they load the file."""
            return g("Gather", g("Pad", table, [0, 0, 1, 0]), ids)

        if embed.dtype == "int8":
            rows = g("Cast", gathered(g.constant(self._tensors[embed.table], np.int8)), to=FLOAT)
        else:
            rows = gathered(self._weight(embed.table))
        scales = present = g("Unsqueeze", g("Cast", g("GreaterOrEqual", ids, 0), to=FLOAT), [-1])
        if embed.scales:
            scales = gathered(g.weight(self._tensors[embed.scales][:, None]))
            rows = g("Mul", rows, scales)
        if embed.columns:
            columns = g(
                "Cast", gathered(g.constant(self._tensors[embed.columns], np.int32)), to=INT64
            )
            flat = [0, -1] if self._program.values[embed.name].per_sentence else [0, 0, -1]
            size = [self._program.values[embed.name].size]
            zeros = g("Expand", 0.0, g("Concat", g("Shape", ids, end=-1), size, axis=0))
            entries = (g("Reshape", each, flat) for each in (columns, rows))
            total = g("ScatterElements", zeros, *entries, axis=-1, reduction="add")
        else:
            total = g("ReduceSum", rows, [-2], keepdims=0)
        if embed.norm == "mean":
            total = g("Div", total, g("Max", g("ReduceSum", present, [-2], keepdims=0), 1.0))
        elif embed.norm == "l2":
            total = g("Div", total, g("Max", g("ReduceL2", scales, axes=[-2], keepdims=0), 1e-15))
        return g("Add", total, self._weight(embed.bias)) if embed.bias else total

    def _recurrent(self, operation: op.Recurrent) -> str:
        g, x, layer = self.g, self._values[operation.x], numpy_layer(self._program, operation)
        count, states = len(layer.graphs) * operation.directions, layer.graphs[0].states
        initial = []
        for name, width in states if operation.initial else ():
            zeros = None if self._needs_state else np.zeros((count, 1, width))
            given = g.input([count, "rows", width], name=f"initial_{name}", default=zeros)
            initial.append(g("Expand", g.nonempty(given), g("Concat", g.size(x, 1), [1], axis=0)))
        lengths = g("ReduceSum", g("Cast", self._real, to=INT64), [0], keepdims=0)
        is_asked = operation.final in self._asked
        inputs = [x, *(self._values[name] for name in operation.further)]
        output, finals = recurrent(
            g, layer, inputs, lengths, initial, finite=True, with_finals=is_asked
        )
        if operation.final and is_asked:
            self._finals[operation.final] = [
                (final, [count, "batch", width], f"final_{name}")
                for final, (name, width) in zip(finals, states, strict=True)
            ]
        return output

    def _output(self, name: str) -> None:
        g, value, maker = self.g, self._program.values[name], self._program.operation(name)
        if name in self._finals:
            for final, shape, own in self._finals[name]:
                g.output(g("Slice", final, [0], g.size(self._given, 0), [1]), shape, name=own)
        elif isinstance(maker, op.Crf):
            moves = Moves(*maker.scores(self._program))
            spans, chances = _spans(
                g, Chain(g, moves, self._values[maker.x], self._real), self._real
            )
            g.output(spans, [name, 4], INT64, name)
            calibrated = _calibrated(g, chances, *self._tensors[maker.calibration].tolist())
            g.output(calibrated, [name], name="confidences")
        elif value.per_sentence:
            g.output(g.cut(self._values[name], self._given, 1), ["batch", value.size], name=name)
        else:
            rows = g("Where", self._real_rows, self._values[name], 0.0)
            rows = g.cut(g("Transpose", rows, perm=[1, 0, 2]), self._given, 2)
            g.output(rows, ["batch", "time", value.size], name=name)


def _spans(g: Builder, chain: Chain, real: str) -> tuple[str, str]:
    """`[spans, 4]`: each span's sentence, first token, stop and label; and its probability."""
    tags = g("Where", real, chain.viterbi(), 0)
    odd = g("Mod", tags, 2)
    inside = g("Add", tags, odd)
    chances = chain.chances(tags, inside)

    def flat(values: str) -> str:
        """Sentence after sentence. Each ends in padding, so no span runs on into the next."""
        return g("Reshape", g("Transpose", values), [-1])

    tags, odd, inside, marginal, goes_on = map(flat, (tags, odd, inside, *chances))
    in_span = g("Greater", tags, 0)
    following = g("Pad", g("Slice", tags, [1], [2**62]), [0, 1])
    is_last = g("And", in_span, g("Not", g("Equal", following, inside)))
    firsts, lasts = (g("Squeeze", g("NonZero", marks), [0]) for marks in (odd, is_last))

    # A span's probability is that of its first tag, of each step within it, and of then stopping.
    factors = g("Where", in_span, g("Where", is_last, g("Sub", 1.0, goes_on), goes_on), 1.0)
    begun = g("Pad", g("Gather", marginal, firsts), [1, 0])
    products = g("ScatterElements", begun, g("CumSum", odd, 0), factors, reduction="mul")

    steps = g.size(real, 0)
    columns = [
        g("Div", firsts, steps),
        g("Mod", firsts, steps),
        g("Add", g("Mod", lasts, steps), 1),
        g("Div", g("Gather", tags, firsts), 2),
    ]
    spans = g("Concat", *(g("Unsqueeze", column, [1]) for column in columns), axis=1)
    return spans, g("Slice", products, [1], [2**62])


def _calibrated(g: Builder, chances: str, scale: float, shift: float) -> str:
    chances = g("Clip", chances, 1 - SURE, SURE)
    log_odds = g("Log", g("Div", chances, g("Sub", 1.0, chances)))
    scaled = g("Mul", log_odds, scale)
    return g("Sigmoid", g("Add", scaled, shift))

"""A `Recurrent` inside `torch.onnx.export`, with either of PyTorch's exporters.

An exporter records the layer as one operation, which then becomes the nodes of `layer_graph`. The
weights are that graph's inputs, so they stay the model's own initialisers, tied or parametrised.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from onnx import GraphProto, helper, numpy_helper, version_converter
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from recurra.errors import ExportError
from recurra.export.onnx import IR_VERSION, OPSET
from recurra.export.onnx.builder import Builder
from recurra.export.onnx.recurrent import layer_graph
from recurra.graph.nodes import Graph
from recurra.graph.rewrites import with_resets
from recurra.graph.stacks import as_tuple, bare, suffixes
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.nn.backends.base import is_tracing
from recurra.nn.stack import Stack


@dataclass(frozen=True)
class _Signature:
    """A call without its tensors, which are the weights, the inputs, any lengths and any states."""

    graphs: tuple[Graph, ...]
    bidirectional: bool
    batch_first: bool
    with_lengths: bool
    with_state: bool

    @property
    def output_size(self) -> int:
        return (1 + self.bidirectional) * self.graphs[-1].output_width

    @property
    def weights(self) -> dict[str, tuple[int, ...]]:
        return {
            name + suffix: shape
            for number, graph in enumerate(self.graphs)
            for suffix in suffixes(number, 1 + self.bidirectional)
            for name, shape in graph.weights.items()
        }

    def export(self) -> tuple[None, dict[str, str]]:
        """As `NumpyLayer.export`, with the name of an input in place of each array."""
        return None, {name: f"weight/{name}" for name in self.weights}

    def split(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        """The weights by name, the inputs, the lengths or None, and the states or None."""
        rest = iter(operands)
        weights = {name: next(rest) for name in self.weights}
        inputs = [next(rest) for _ in self.graphs[0].inputs]
        lengths = next(rest) if self.with_lengths else None
        return weights, inputs, lengths, bare(list(rest)) if self.with_state else None

    def graph(self, opset: int) -> GraphProto:
        """With its constants as nodes."""
        if opset < OPSET:
            raise ExportError(f"Recurrent needs an opset_version of {OPSET} or more, got {opset}")
        g = Builder()
        for name, shape in zip(self.export()[1].values(), self.weights.values(), strict=True):
            g.input(shape, name=name)
        graph = layer_graph(self, self.with_lengths, self.with_state, g).graph("layer")
        versions = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=versions)
        graph = version_converter.convert_version(model, opset).graph
        constants = [helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer]
        return helper.make_graph([*constants, *graph.node], "layer", graph.input, graph.output)


def record(layer: Stack, x: Any, state: Any, lengths: Any, resets: Any) -> tuple[Tensor, Any]:
    """What the layer's `forward` does while `torch.onnx.export` runs."""
    graphs, directions = tuple(layout.graph for layout in layer.layouts), layer._directions
    inputs = as_tuple("inputs", x, graphs[0].inputs)
    if any(isinstance(item, PackedSequence) for item in (x, *inputs)):
        raise ExportError("a PackedSequence cannot be exported: pass the padded batch and lengths")
    operands = [
        side[name]
        for number, layout in enumerate(layer.layouts)
        for side in layout.weights(layer._layer_parameters(number), directions)
        for name in layout.graph.weights
    ]
    if others := {tensor.dtype for tensor in (*operands, *inputs)} - {torch.float32}:
        raise ExportError(f"Recurrent exports in float32, got {others.pop()}. Call model.float()")
    operands += inputs
    if resets is not None:
        if layer.bidirectional or getattr(resets, "dtype", None) is not torch.bool:
            raise ExportError("resets must be a boolean tensor, for a layer of one direction")
        graphs = tuple(map(with_resets, graphs))
        operands.append(resets.unsqueeze(-1).float())
    if lengths is not None:
        operands.append((lengths if isinstance(lengths, Tensor) else torch.tensor(lengths)).long())
    if state is not None:
        operands += as_tuple("states", state, graphs[0].states)
    given = lengths is not None, state is not None
    signature = _Signature(graphs, layer.bidirectional, layer.batch_first, *given)
    output, *finals = (_traced if is_tracing() else _captured)(signature, operands)
    return output, bare(finals)


def _compute(signature: _Signature, operands: Sequence[Tensor]) -> list[Tensor]:
    weights, inputs, lengths, state = signature.split([t.numpy(force=True) for t in operands])
    options = {"bidirectional": signature.bidirectional, "batch_first": signature.batch_first}
    layer = NumpyLayer(signature.graphs, weights, **options)
    output, last = layer(bare(inputs), state, lengths=lengths)
    results = [output, *as_tuple("states", last, signature.graphs[0].states)]
    return [torch.from_numpy(result).to(operands[0].device) for result in results]


# The exporter that is built on `torch.export`. An operator's arguments are plain values, so it
# takes a signature's position in this list.
_SIGNATURES: list[_Signature] = []


@torch.library.custom_op("recurra_onnx::layer", mutates_args=())
def _operator(position: int, operands: list[Tensor]) -> list[Tensor]:
    return _compute(_SIGNATURES[position], operands)


@_operator.register_fake
def _shapes(position: int, operands: list[Tensor]) -> list[Tensor]:
    signature = _SIGNATURES[position]
    _, (x, *_), _, _ = signature.split(operands)
    count = len(signature.graphs) * (1 + signature.bidirectional)
    size = x.shape[0 if signature.batch_first else 1]
    finals = [x.new_empty(count, size, width) for _, width in signature.graphs[0].states]
    return [x.new_empty(*x.shape[:2], signature.output_size), *finals]


def _captured(signature: _Signature, operands: list[Tensor]) -> Sequence[Tensor]:
    from onnxscript import ir
    from torch.onnx._internal.exporter import _core, _registration

    def translate(position: int, operands: Sequence[Any]) -> Sequence[Any]:
        graph = ir.serde.deserialize_graph(_SIGNATURES[position].graph(registry.opset_version))
        for placeholder, operand in zip(graph.inputs, operands, strict=True):
            placeholder.replace_all_uses_with(operand)
        nodes, results = list(graph), list(graph.outputs)
        graph.outputs.clear()
        graph.remove(nodes)
        assert _core.current_tracer
        _core.current_tracer.nodes += nodes
        return results

    # The exporter makes its table of translations before it calls the model, and takes additions
    # only as an argument. Finding it among the callers spares the user from passing one.
    frames = (caller.frame for caller in inspect.stack(0))
    tables = (frame.f_locals.get("registry") for frame in frames)
    registry = next(table for table in tables if isinstance(table, _registration.ONNXRegistry))
    if not registry.is_registered(target := torch.ops.recurra_onnx.layer.default):
        registry.register_op(target, translate)
    if signature not in _SIGNATURES:
        _SIGNATURES.append(signature)
    results: Sequence[Tensor] = _operator(_SIGNATURES.index(signature), operands)
    return results


def _traced(signature: _Signature, operands: list[Tensor]) -> Sequence[Tensor]:
    """For the exporter that is built on TorchScript."""
    tracer = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        results = _compute(signature, operands)
    finally:
        torch._C._set_tracing_state(tracer)  # type: ignore[attr-defined]

    class Layer(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *operands: Tensor) -> tuple[Tensor, ...]:
            return tuple(result.clone() for result in results)

        @staticmethod
        def symbolic(g: Any, *operands: Any) -> tuple[Any, ...]:
            graph = signature.graph(g.opset)
            values = _replay(g, graph, operands, {})
            for value, declared in zip(values, graph.output, strict=True):
                # Without a type, the exporter would take the example's sizes as fixed.
                sizes = [axis.dim_value or None for axis in declared.type.tensor_type.shape.dim]
                value.setType(torch._C.TensorType.get().with_dtype(torch.float32).with_sizes(sizes))
            return tuple(values)

    recorded: Sequence[Tensor] = Layer.apply(*operands)  # type: ignore[no-untyped-call]
    return recorded


def _replay(g: Any, graph: GraphProto, inputs: Sequence[Any], outer: dict[str, Any]) -> list[Any]:
    """Add the nodes of `graph` to TorchScript's graph or block `g`."""
    values = outer | {each.name: value for each, value in zip(graph.input, inputs, strict=True)}
    values |= {t.name: g.op("Constant", value_t=_attribute(t)[1]) for t in graph.initializer}
    for node in graph.node:
        operands = [values[name] if name else _absent(g) for name in node.input]
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Scan":
            results = _loop(g, given, operands, values)
        elif node.op_type == "Shape":
            # The exporter's own inference overlooks `start` and `end`, and would fold wrong sizes.
            ends = (_constant(g, [n]) for n in (given.get("start", 0), given.get("end", 2**62)))
            results = g.op("Slice", g.op("Shape", *operands), *ends, _constant(g, [0]))
        else:
            typed = {name: _attribute(value) for name, value in given.items()}
            attributes = {f"{name}_{letter}": value for name, (letter, value) in typed.items()}
            results = g.op(node.op_type, *operands, outputs=len(node.output), **attributes)
        values |= zip(node.output, results if node.output[1:] else [results], strict=True)
    return [values[each.name] for each in graph.output]


def _loop(g: Any, scan: dict[str, Any], operands: list[Any], outer: dict[str, Any]) -> list[Any]:
    """A `Scan` as a `Loop`, which is the only such operator that this exporter can write."""
    from torch.onnx._internal.torchscript_exporter.jit_utils import add_op_with_blocks

    def turned(steps: Any) -> Any:
        if not scan["scan_input_directions"][0]:
            return steps
        return g.op("Slice", steps, *(_constant(g, [n]) for n in (-1, -(2**62), 0, -1)))

    body, count = scan["body"], len(operands) - scan["num_scan_inputs"]
    states, sequences = operands[:count], list(map(turned, operands[count:]))
    steps = g.op("Gather", g.op("Shape", sequences[0]), _constant(g, 0))
    results, (inner,), _ = add_op_with_blocks(
        g, "Loop", steps, _constant(g, True), *states, outputs=len(body.output)
    )
    block: Any = inner.block
    step, goes_on, *carried = (block.addInputToBlock() for _ in range(2 + count))
    for value, like in zip([step, goes_on], [_constant(g, 0), _constant(g, True)], strict=True):
        value.setType(like.type())
    for value in carried:
        value.setType(torch._C.TensorType.get().with_dtype(torch.float32).with_sizes([None, None]))
    rows = [inner.op("Gather", sequence, step) for sequence in sequences]
    for value in (inner.op("Identity", goes_on), *_replay(inner, body, [*carried, *rows], outer)):
        block.registerOutput(value)
    return [*results[:count], *map(turned, results[count:])]


def _attribute(value: Any) -> tuple[str, Any]:
    """TorchScript's letter for an attribute's type, and the value as it takes it."""
    if isinstance(value, onnx.TensorProto):
        return "t", torch.from_numpy(numpy_helper.to_array(value).copy())
    return {int: "i", float: "f", bytes: "s"}[
        type(value[0] if isinstance(value, list) else value)
    ], value


def _constant(g: Any, value: Any) -> Any:
    return g.op("Constant", value_t=torch.tensor(value))


def _absent(g: Any) -> Any:
    """An optional input that is left out."""
    value = g.op("prim::Constant")
    value.setType(torch._C.OptionalType.ofTensor())
    return value

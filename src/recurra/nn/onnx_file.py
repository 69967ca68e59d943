"""Reading the nodes of an ONNX file, and those of its values that depend on no input."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, external_data_helper, helper, inliner
from onnx.reference import ReferenceEvaluator

from recurra.modelfile import ModelFileError

# These only move or repeat the numbers of their first input, or of all that `Concat` has.
_MOVING = {
    *("Identity", "Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze"),
    *("Slice", "Split", "Gather", "Concat", "Expand", "Tile"),
}
# With these too, exporters reorder gates, add biases and widen quantised weights.
_FOLDED = _MOVING | {"Constant", "ConstantOfShape", "Shape", "Add", "Sum", "Mul", "Div", "Neg"}
_FOLDED |= {"DequantizeLinear"}


class OnnxFile:
    """`nodes` has those of functions, branches and loops too, in the order of the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        try:
            model = onnx.load_model_from_string(self.path.read_bytes())
        except OSError as error:
            raise ModelFileError(f"{path} cannot be read: {error.strerror}") from None
        except DecodeError:
            model = onnx.ModelProto()
        if not model.HasField("graph"):
            raise ModelFileError(f"{path} is not an ONNX model, or is cut short")
        self._model = inliner.inline_local_functions(model) if model.functions else model
        self.nodes = list(_scoped(self._model.graph, {}))

    def constant(self, name: str, scope: "Scope") -> NDArray[Any] | None:
        """The value, unless it depends on an input or on more than simple operations."""
        nodes: dict[int, NodeProto] = {}
        tensors: dict[str, TensorProto] = {}

        def gather(name: str) -> bool:
            source = scope.get(name)
            if isinstance(source, TensorProto):
                tensors[name] = source
                return True
            if source is None or source.op_type not in _FOLDED:
                return False
            if id(source) not in nodes and all(map(gather, filter(None, source.input))):
                nodes[id(source)] = source
            return id(source) in nodes

        if not gather(name):
            return None
        attributes = [attribute for node in nodes.values() for attribute in node.attribute]
        if any(attribute.HasField("sparse_tensor") for attribute in attributes):
            return None
        for tensor in [*tensors.values(), *(attribute.t for attribute in attributes)]:
            self._load_external(tensor)
        result = [helper.make_empty_tensor_value_info(name)]
        graph = helper.make_graph(list(nodes.values()), "fold", [], result, list(tensors.values()))
        try:
            versions = {each.domain: each.version for each in self._model.opset_import}
            (value,) = ReferenceEvaluator(graph, opsets=versions).run(None, {})
        except Exception as error:  # of any type, from NumPy or from one of the operators
            raise ModelFileError(f"{self.path}: {name} cannot be computed: {error}") from None
        return np.asarray(value)

    def is_zero_or_given(self, name: str, scope: "Scope") -> bool:
        """Whether all of the value's numbers are zeros, or come unchanged from the inputs."""
        source = scope.get(name)
        if source is None:
            return True
        if isinstance(source, NodeProto) and source.op_type == "ConstantOfShape":
            for attribute in source.attribute:
                self._load_external(attribute.t)
            return not any(onnx.numpy_helper.to_array(each.t).any() for each in source.attribute)
        if isinstance(source, NodeProto) and source.op_type in _MOVING:
            moved = source.input if source.op_type == "Concat" else source.input[:1]
            return all(self.is_zero_or_given(each, scope) for each in moved)
        value = self.constant(name, scope)
        return value is not None and not value.any()

    def _load_external(self, tensor: TensorProto) -> None:
        if not external_data_helper.uses_external_data(tensor):
            return
        folder = self.path.parent.resolve()
        try:
            for location in (each.value for each in tensor.external_data if each.key == "location"):
                if not (folder / location).resolve().is_relative_to(folder):
                    raise ValueError(f"{location!r} is outside the model's folder")
            external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise ModelFileError(
                f"{self.path}: the external data of {tensor.name} cannot be read: {error}"
            ) from None
        tensor.data_location = TensorProto.DEFAULT


# What makes each value that a node can see. A graph's inputs are None, unless they have defaults.
Scope = dict[str, NodeProto | TensorProto | None]


def _scoped(graph: GraphProto, outer: Scope) -> Iterator[tuple[NodeProto, Scope]]:
    scope = outer | dict.fromkeys(each.name for each in graph.input)
    scope |= {tensor.name: tensor for tensor in graph.initializer}
    scope |= {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        yield node, scope
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _scoped(attribute.g, scope)

"""Writing an ONNX graph as nested calls, in which a value is its name."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from recurra.modelfile.quantisation import dequantise, is_matrix, quantise

Shape = Sequence[int | str | None]
Operand = str | int | float | Sequence[int]
"""A value's name, or a constant: a float is float32, and integers are int64. "" is left out."""

FLOAT, BOOL = TensorProto.FLOAT, TensorProto.BOOL
INT32, INT64 = TensorProto.INT32, TensorProto.INT64


class Builder:
    """A graph in the making. `g("Add", a, 1.0)` adds a node, and gives its result."""

    def __init__(self, outer: "Builder | None" = None) -> None:
        self._root: Builder = outer._root if outer else self
        self._numbers: Iterator[int] = outer._numbers if outer else count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        return self.several(1, op, *operands, **attributes)[0]

    def several(self, results: int, op: str, *operands: Operand, **attributes: Any) -> list[str]:
        """Add a node that has this many results."""
        inputs = [self._named(operand) for operand in operands]
        outputs = [self._fresh(op) for _ in range(results)]
        self._nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = self._fresh("constant")
        self._root._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weight(self, values: ArrayLike) -> str:
        """A float32 constant, which is stored in int8 where that loses nothing."""
        array = np.asarray(values, np.float32)
        if is_matrix(array) and np.isfinite(array).all():
            for axis in (array.ndim - 1, array.ndim - 2):
                integers, scales = quantise(array, (axis,))
                if 8 * scales.size <= array.size and (dequantise(integers, scales) == array).all():
                    # Runtimes fold this as they load the file, which DequantizeLinear prevents.
                    # Cast in one step, OpenVINO would round the product's other side to int8 too.
                    wide = self._root("Cast", self.constant(integers, np.int8), to=INT32)
                    floats = self._root("Cast", wide, to=FLOAT)
                    return self._root("Mul", floats, self.constant(scales))
        return self.constant(array)

    def size(self, value: str, axis: int) -> str:
        """`[1]`: the length of one axis."""
        return self("Shape", value, start=axis, end=axis + 1)

    def positions(self, value: str, axis: int) -> str:
        """0, 1, 2 and so on, for the length of one axis."""
        return self("Range", 0, self("Squeeze", self.size(value, axis)), 1)

    def nonempty(self, value: str, fill: Operand = "") -> str:
        """`value` with one entry of padding on each empty axis.

        A Scan fails without a step, and ONNX Runtime's LSTM crashes without a sequence.
        """
        ends = self("Cast", self("Equal", self("Shape", value), 0), to=INT64)
        return self("Pad", value, self("Concat", self("Mul", ends, 0), ends, axis=0), fill)

    def cut(self, value: str, like: str, axes: int) -> str:
        """`value`, no longer than `like` in this many leading axes."""
        return self("Slice", value, [0] * axes, self("Shape", like, end=axes), range(axes))

    def input(
        self, shape: Shape, kind: int = FLOAT, name: str | None = None, default: Any = None
    ) -> str:
        """With a `default` of floats, the caller may leave it out."""
        name = name or self._fresh("input")
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        if default is not None:
            self._constants.append(numpy_helper.from_array(np.asarray(default, np.float32), name))
        return name

    def output(self, value: str, shape: Shape, kind: int = FLOAT, name: str | None = None) -> None:
        name = name or self._fresh("output")
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def scan(
        self, body: "Builder", states: Sequence[str], inputs: Sequence[str], reverse: bool = False
    ) -> tuple[list[str], list[str]]:
        """Run `body` along the first axis of `inputs`. Gives the last states, and what it emits.

        The body takes the states and then the inputs, and gives the states and then the rest.
        """
        emitted = len(body._outputs) - len(states)
        results = self.several(
            len(body._outputs),
            "Scan",
            *states,
            *inputs,
            body=body.graph(self._fresh("step")),
            num_scan_inputs=len(inputs),
            scan_input_directions=[int(reverse)] * len(inputs),
            scan_output_directions=[int(reverse)] * emitted,
        )
        return results[: len(states)], results[len(states) :]

    def graph(self, name: str) -> GraphProto:
        return helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        return self.constant(operand, np.float32 if isinstance(operand, float) else np.int64)

    def _fresh(self, stem: str) -> str:
        """A name that is no identifier, and so cannot be one that a cell uses."""
        return f"{stem}/{next(self._numbers)}"

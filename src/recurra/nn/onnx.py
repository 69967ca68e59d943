"""ONNX's `RNN`, `LSTM` and `GRU` nodes as layers."""

import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recurra.cells import onnx as equations
from recurra.errors import RecurraError, ShapeError, needing
from recurra.graph import Cell
from recurra.graph.stacks import bare, suffixes
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.modelfile import ModelFileError
from recurra.nn.recurrent import Recurrent

if TYPE_CHECKING:
    from onnx import NodeProto

    from recurra.nn.onnx_file import OnnxFile, Scope


class _Operator(NamedTuple):
    gates: str  # in ONNX's order, by the letters of the cells
    activations: tuple[str, ...]  # the defaults
    switch: str | None  # its one attribute beyond `_ATTRIBUTES`


_OPERATORS = {
    "RNN": _Operator("h", ("Tanh",), None),
    "GRU": _Operator("zrn", ("Sigmoid", "Tanh"), "linear_before_reset"),
    "LSTM": _Operator("iofg", ("Sigmoid", "Tanh", "Tanh"), "input_forget"),
}
_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
_ATTRIBUTES = {
    "direction": "STRING",
    "activations": "STRINGS",
    "clip": "FLOAT",
    **dict.fromkeys(["activation_alpha", "activation_beta"], "FLOATS"),
    **dict.fromkeys(["hidden_size", "layout", "output_sequence"], "INT"),
}


class OnnxRecurrent(Recurrent):
    """A `Recurrent` that may run backwards, or have a node's own initial states and lengths.

    Those are the buffers `initial_h`, `initial_c` and `lengths`, which serve where a call gives
    none. `node_name` is the node's name in its file.
    """

    node_name = ""
    reverse = False
    needs_state = False  # since the file computes it, in nodes that are not loaded
    lengths: Tensor | None

    def forward(
        self, x: Any, state: Any = None, lengths: Any = None, resets: Any = None
    ) -> tuple[Any, Any]:
        """As `Recurrent.forward`. A `reverse` layer starts from each sequence's last step."""
        if not isinstance(x, Tensor) or x.dim() != 3 or (resets is not None and self.reverse):
            self._check_plain("take anything but a padded batch, its state and its lengths")
            return super().forward(x, state, lengths, resets)
        lengths = self.lengths if lengths is None else lengths
        state = self._initial(x) if state is None else state
        if not self.reverse:
            return super().forward(x, state, lengths, resets)
        output, state = super().forward(self._reversed(x, lengths), state, lengths=lengths)
        return self._reversed(output, lengths), state

    def ragged(self, *arguments: Any, **options: Any) -> tuple[Tensor, Any]:
        self._check_plain("take sequences end to end")
        return super().ragged(*arguments, **options)

    def numpy(self, dtype: Any = "float32") -> NumpyLayer:
        self._check_plain("be copied to NumPy, inspected or written by to_onnx")
        return super().numpy(dtype)

    def _check_plain(self, wish: str) -> None:
        if self.reverse:
            raise RecurraError(f"a layer whose direction is reverse cannot {wish}")
        if stored := " and ".join(name for name, _ in self.named_buffers()):
            raise RecurraError(
                f"a layer that stores its {stored} cannot {wish}. Set each to None, and pass it"
            )

    def _initial(self, x: Tensor) -> Any:
        if self.needs_state:
            raise ShapeError(f"the file computes the initial state of {self.node_name}: pass one")
        states, size = self.layouts[0].graph.states, x.shape[0 if self.batch_first else 1]
        stored = [getattr(self, f"initial_{name}") for name, _ in states]
        if all(each is None for each in stored):
            return None
        zeros = x.new_zeros(self._directions, 1, self.hidden_size)
        filled = [zeros if each is None else each for each in stored]
        return bare([each.expand(-1, size, -1) if each.shape[1] == 1 else each for each in filled])

    def _reversed(self, x: Tensor, lengths: Any) -> Tensor:
        axis = int(self.batch_first)
        if lengths is None:
            return x.flip(axis)
        steps = torch.arange(x.shape[axis], device=x.device).unsqueeze(1 - axis)
        ends = torch.as_tensor(lengths, device=x.device).unsqueeze(axis)
        # Lengths that are too long are left for the layer to report.
        order = torch.where(steps < ends, ends - 1 - steps, steps).clamp(max=x.shape[axis] - 1)
        return x.gather(axis, order.unsqueeze(2).expand_as(x))


def from_onnx(path: str | os.PathLike[str]) -> list[OnnxRecurrent]:
    """A layer for each `RNN`, `LSTM` and `GRU` node of an ONNX file, in the file's order.

    They take and give what a `Recurrent` does, and are `batch_first` where the node has
    `layout=1`. If any recurrent node cannot be loaded, a `ModelFileError` says which and why.
    """
    with needing("onnx", "Reading ONNX"):
        from recurra.nn.onnx_file import OnnxFile

    file = OnnxFile(path)
    found = [each for each in file.nodes if re.search("RNN|LSTM|GRU", str(each[0].op_type))]
    if not found:
        raise ModelFileError(
            f"{path} has no RNN, LSTM or GRU node. A Scan, a Loop or unrolled steps do not load"
        )
    try:
        return [_Node(file, *each, number).layer() for number, each in enumerate(found, 1)]
    except RecursionError:
        raise ModelFileError(f"{path} has values that are computed from themselves") from None


class _Node:
    def __init__(self, file: "OnnxFile", node: "NodeProto", scope: "Scope", number: int) -> None:
        from onnx.helper import get_attribute_value

        self._file, self._scope, self._op = file, scope, node.op_type
        self._name = node.name or f"recurrent node {number}"
        if node.domain not in ("", "ai.onnx") or node.op_type not in _OPERATORS:
            raise self._refusal(
                f"it is {node.domain}'s {node.op_type}, and only ONNX's own RNN, LSTM and GRU "
                "load. If the model is quantised, load the original"
            )
        self._operator = _OPERATORS[node.op_type]
        for each in node.attribute:
            kind = "INT" if each.name == self._operator.switch else _ATTRIBUTES.get(each.name)
            if kind is None or each.type != getattr(each, kind) or each.ref_attr_name:
                fault = f"not of type {kind}" if kind else "unknown"
                raise self._refusal(f"its attribute {each.name} is {fault}")
        self._attributes = {each.name: get_attribute_value(each) for each in node.attribute}
        if len(node.input) > (most := 8 if self._op == "LSTM" else 6):
            raise self._refusal(f"it has {len(node.input)} inputs, where {most} are known")
        self._inputs = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}
        self._direction = self._choice("direction", b"forward", b"reverse", b"bidirectional")
        self._directions = 2 if self._direction == b"bidirectional" else 1
        self._is_switched = bool(self._choice(self._operator.switch, 0, 1))

    def layer(self) -> OnnxRecurrent:
        matrix = self._weight("W")
        count = len(self._operator.gates)
        if matrix.ndim != 3 or not matrix.size:
            raise self._refusal(f"expected W of three axes, got the shape {list(matrix.shape)}")
        hidden = self._attributes.get("hidden_size", matrix.shape[1] // count)
        shapes = {
            "W": (count * hidden, matrix.shape[2]),
            "R": (count * hidden, hidden),
            **({"B": (2 * count * hidden,)} if "B" in self._inputs else {}),
            **({"P": (3 * hidden,)} if "P" in self._inputs else {}),
        }
        arrays = {role: matrix if role == "W" else self._weight(role) for role in shapes}
        for role, shape in shapes.items():
            if arrays[role].shape != (expected := (self._directions, *shape)):
                got = list(arrays[role].shape)
                raise self._refusal(f"expected {role} of shape {list(expected)}, got {got}")
        layer = OnnxRecurrent(
            self._cell(),
            matrix.shape[2],
            hidden,
            bidirectional=self._directions == 2,
            batch_first=bool(self._choice("layout", 0, 1)),
            dtype=torch.float64 if matrix.dtype == np.float64 else torch.float32,
        )
        layer.node_name, layer.reverse = self._name, self._direction == b"reverse"
        self._copy_weights(layer, arrays)
        self._copy_defaults(layer)
        return layer.eval()

    def _cell(self) -> Cell:
        chosen = self._activations()
        count = len(self._operator.activations)
        if chosen[:count] != chosen[-count:]:
            raise self._refusal("its two directions have different activations")
        clip = self._attributes.get("clip")
        if clip is not None and not clip > 0:
            raise self._refusal(f"expected a clip above 0, got {clip}")
        clipped = [equations.activation(*each, clip=clip) for each in chosen[:2]]
        if self._op == "RNN":
            return equations.rnn(clipped[0])
        if self._op == "GRU":
            return equations.gru(*clipped, linear_before_reset=self._is_switched)
        # As in ONNX Runtime, the memory is not clipped on its way out.
        emit, options = equations.activation(*chosen[2]), {"peepholes": "P" in self._inputs}
        return equations.lstm(
            clipped[0], clipped[1], emit, input_forget=self._is_switched, **options
        )

    def _activations(self) -> list[tuple[Any, ...]]:
        """Each one's name, and the alpha and beta that it takes from those that are left."""
        defaults = self._operator.activations * self._directions
        given = [name.decode(errors="replace") for name in self._attributes.get("activations", ())]
        if self._op == "RNN":  # whose default in ONNX has two, for one direction too
            given = given[: self._directions] if len(given) == 2 else given
        if given and len(given) != len(defaults):
            raise self._refusal(f"expected {len(defaults)} activations, got {len(given)}")
        known = {name.lower(): name for name in equations.ACTIVATIONS}
        left = [iter(self._attributes.get(f"activation_{kind}", ())) for kind in ("alpha", "beta")]
        chosen = []
        for spelling in given or defaults:
            if (name := known.get(spelling.lower())) is None:
                raise self._refusal(f"its activation {spelling!r} is not one of ONNX's")
            parameters = list(map(next, left, equations.ACTIVATIONS[name].defaults))
            if None in parameters:
                raise self._refusal(f"its activation {name} needs an alpha and a beta")
            chosen.append((name, *parameters))
        return chosen

    def _copy_weights(self, layer: OnnxRecurrent, arrays: dict[str, NDArray[Any]]) -> None:
        gates = list(self._operator.gates)
        # The state's side of a gate, where that is a map of its own.
        apart = {"n": "hn"} if self._op == "GRU" and self._is_switched else {}
        names = {
            "W": [f"W_{gate}" for gate in gates],
            "R": [f"W_{apart[gate]}" if gate in apart else f"U_{gate}" for gate in gates],
            "B": [f"b_{gate}" for gate in gates + [apart.get(gate, gate) for gate in gates]],
            "P": ["peep_i", "peep_o", "peep_f"],
        }
        weights = {name: torch.zeros_like(weight) for name, weight in layer.state_dict().items()}
        for role, array in arrays.items():
            for suffix, side in zip(suffixes(0, self._directions), array, strict=True):
                for name, piece in zip(names[role], np.split(side, len(names[role])), strict=True):
                    if name + suffix in weights:  # `input_forget` leaves out the forget gate's
                        weights[name + suffix] += torch.from_numpy(piece.astype(np.float64))
        layer.load_state_dict(weights)
        for name, weight in layer.named_parameters():
            weight.requires_grad_("B" in arrays or not name.startswith("b_"))

    def _copy_defaults(self, layer: OnnxRecurrent) -> None:
        lengths = self._constant("sequence_lens")
        layer.register_buffer("lengths", None if lengths is None else torch.tensor(lengths).long())
        for name, width in layer.layouts[0].graph.states:
            layer.register_buffer(role := f"initial_{name}", None)
            if role not in self._inputs or self._file.is_zero_or_given(
                self._inputs[role], self._scope
            ):
                continue
            if (values := self._constant(role)) is None:
                layer.needs_state = True
                continue
            state = torch.from_numpy(values.astype(np.float64)).to(next(layer.parameters()))
            state = state.transpose(0, 1) if layer.batch_first and state.dim() == 3 else state
            if state.dim() != 3 or state.shape[::2] != (self._directions, width):
                raise self._refusal(f"its {role} has the wrong shape, {list(values.shape)}")
            setattr(layer, role, state.contiguous())

    def _constant(self, role: str) -> NDArray[Any] | None:
        name = self._inputs.get(role)
        return self._file.constant(name, self._scope) if name else None

    def _weight(self, role: str) -> NDArray[Any]:
        if (values := self._constant(role)) is None:
            raise self._refusal(f"its {role} is not stored in the file, but given or computed")
        return values

    def _choice(self, attribute: str | None, *allowed: Any) -> Any:
        """The first of `allowed` is the default."""
        if (value := self._attributes.get(attribute or "", allowed[0])) not in allowed:
            raise self._refusal(f"its {attribute} is {value!r}, which ONNX does not define")
        return value

    def _refusal(self, reason: str) -> ModelFileError:
        return ModelFileError(f"{self._file.path}: {self._name} cannot be loaded: {reason}")

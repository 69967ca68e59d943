"""PyTorch's functions as operations of a program, for tensors that have a row for each step."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra import program as op

STEPS = 13
"""The length of the recorded run. Few widths are 13, so time and features stay apart."""

# Functions whose results hold only numbers of their first argument.
_MOVING = (
    "getitem narrow select chunk split view reshape flatten squeeze unsqueeze transpose permute "
    "contiguous clone detach to float cpu"
)


class Rows(NamedTuple):
    """A value of the program."""

    name: str
    width: int


class UnsupportedError(Exception):
    """Why a tensor is no value of the program."""


def tensors_in(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, tuple | list | dict):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from tensors_in(item)


class Translation:
    """A program in the making, and what each tensor that depends on the input is in it."""

    def __init__(self) -> None:
        self.builder, self._numbers = op.ProgramBuilder(), count()
        # By a tensor's id, which stays its own while it is kept here.
        self._known: dict[int, tuple[Tensor, Rows | str]] = {}

    def note(self, tensor: Tensor, meaning: Rows | str) -> None:
        """A string is the reason why the tensor is no value."""
        if isinstance(meaning, Rows):
            axes = [
                [n for n in shape if n != 1] for shape in (tensor.shape, (STEPS, meaning.width))
            ]
            if axes[0] != axes[1] or tensor.dtype != torch.float32:
                meaning = "one of its results is not a row of float32 features for each step"
        self._known[id(tensor)] = tensor, meaning

    def note_change(self, tensor: Tensor) -> None:
        """A tensor has changed in place, and so has every other that shares its memory."""
        start = tensor.untyped_storage().data_ptr()
        for other, _ in list(self._known.values()):
            if other is not tensor and other.untyped_storage().data_ptr() == start:
                self.note(other, "it changes a tensor in place through a view. Use torch.cat")

    def meaning(self, tensor: object) -> Rows | str | None:
        return self._known.get(id(tensor), (None, None))[1]

    def depends(self, arguments: Any) -> bool:
        return any(map(self.meaning, tensors_in(arguments)))

    def name(self) -> str:
        return f"value {next(self._numbers)}"

    def rows(self, tensor: Tensor, axis: int | None = -1) -> Rows:
        """The value of a tensor whose features lie along this axis, which must be its last."""
        found = self.meaning(tensor)
        if not isinstance(found, Rows):
            raise UnsupportedError(
                "it has a constant in place of a tensor with a row for each step"
            )
        if axis not in (-1, tensor.dim() - 1) or tensor.shape[-1] != found.width:
            raise UnsupportedError("it works along another axis than that of the features")
        return found

    def add(self, kind: Callable[..., op.Operation], width: int, *fields: Any, **more: Any) -> Rows:
        return Rows(self.builder(kind(self.name(), *fields, **more)), width)

    def weight(self, values: Any) -> str:
        if self.depends(values):
            raise UnsupportedError("it computes a weight from the input")
        return self.builder.tensor(self.name(), np.asarray(values))

    def apply(self, function: str, *operands: Rows | Tensor | float) -> Rows:
        """One of a graph's pointwise operations."""
        given, tensors = [], []
        for operand in operands:
            own = self.meaning(operand) or operand
            if not isinstance(own, Rows):
                array = np.atleast_1d(np.asarray(own))
                if array.size != array.shape[-1]:
                    raise UnsupportedError("it has a constant that differs from step to step")
                own = Rows(self.weight(array.ravel()), array.size)
                tensors.append(own.name)
            given.append(own)
        names, widths = zip(*given, strict=True)
        return self.add(op.Pointwise, max(widths), function, names, tuple(tensors))

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Rows]:
        """The value of each result of a call, whose arguments are values or constants."""
        name = function.__name__.strip("_")
        if name in _MOVING.split() and args and not self.depends([args[1:], kwargs]):
            return self._moved(lambda x: function(x, *args[1:], **kwargs), args[0])
        rule = _RULES.get(name) or _RULES.get(name.removeprefix("i"))  # as in `__iadd__`
        if rule is None:
            raise UnsupportedError(f"it calls {function.__name__}, which a stream does not have")
        idle = ("inplace", "_stacklevel")
        options = {k: v for k, v in kwargs.items() if k not in idle and v is not None}
        try:
            inspect.signature(rule).bind(self, *args, **options)
        except TypeError:
            raise UnsupportedError(f"it calls {name} with options that a stream lacks") from None
        return [rule(self, *args, **options)]

    def _moved(self, move: Callable[[Tensor], Any], x: Tensor) -> list[Rows]:
        """Where each number goes is read off a tensor of their positions."""
        whole, parts = self.meaning(x), []
        assert isinstance(whole, Rows)
        grid = torch.arange(x.numel(), dtype=torch.float32).reshape(STEPS, whole.width)
        positions = torch.empty_like(x).copy_(grid.reshape(x.shape))
        for moved in tensors_in(move(positions)):
            start = int(moved.flatten()[0]) if moved.numel() else whole.width
            width = max(moved.numel() // STEPS, 1)
            if moved.flatten().tolist() != grid[:, start : start + width].flatten().tolist():
                raise UnsupportedError(
                    "it picks or reorders steps or features, as [:, -1] picks the last step. "
                    "Leave that out: a stream gives every step, and slices only adjacent features"
                )
            is_whole = width == whole.width
            parts.append(
                whole if is_whole else self.add(op.Slice, width, whole.name, start, start + width)
            )
        return parts


# A rule takes the arguments of PyTorch's function, by the same names.


def _linear(t: Translation, input: Tensor, weight: Any, bias: Any = None) -> Rows:
    return _affine(t, t.rows(input), weight, bias)


def _affine(t: Translation, x: Rows, weight: Any, bias: Any = None) -> Rows:
    names = t.weight(weight), None if bias is None else t.weight(bias)
    return t.add(op.Linear, len(weight), x.name, *names, transposed=True)


def _matmul(t: Translation, input: Tensor, other: Tensor) -> Rows:
    if t.depends(other) or other.dim() != 2:
        raise UnsupportedError("it calls matmul with something other than a matrix of weights")
    return _affine(t, t.rows(input), other.T)


def _softmax(t: Translation, input: Tensor, dim: int | None = None, *, log: bool) -> Rows:
    x = t.rows(input, dim)
    return t.add(op.Softmax, x.width, x.name, log=log)


def _cat(t: Translation, tensors: Sequence[Tensor], dim: int = 0) -> Rows:
    def joined(left: Rows, right: Rows) -> Rows:
        return t.add(op.Concat, left.width + right.width, left.name, right.name)

    return reduce(joined, (t.rows(each, dim) for each in tensors))


def _dropout(t: Translation, input: Tensor, p: float = 0.5, training: bool = True) -> Rows:
    if training and p:
        raise UnsupportedError("it calls dropout without training=self.training")
    found = t.meaning(input)
    assert isinstance(found, Rows)
    return found


def _clamp(t: Translation, input: Any, min: Any = None, max: Any = None) -> Rows:
    """A NaN fails both comparisons, and so stays."""
    if min is not None:
        input = t.apply("where", t.apply("greater", min, input), min, input)
    if max is not None:
        input = t.apply("where", t.apply("greater", input, max), max, input)
    result: Rows = input
    return result


def _leaky_relu(t: Translation, input: Tensor, negative_slope: Any = 0.01) -> Rows:
    below = t.apply("mul", input, negative_slope)
    return t.apply("where", t.apply("greater", input, 0), input, below)


def _elu(t: Translation, input: Tensor, alpha: float = 1.0) -> Rows:
    below = t.apply("mul", t.apply("sub", t.apply("exp", input), 1), alpha)
    return t.apply("where", t.apply("greater", input, 0), input, below)


def _gelu(t: Translation, input: Tensor, approximate: str = "none") -> Rows:
    if approximate == "none":
        return t.apply("mul", input, t.apply("normal_cdf", input))
    factor = t.apply("add", t.apply("mul", t.apply("mul", input, input), 0.044715), 1)
    inner = t.apply("mul", t.apply("mul", input, factor), math.sqrt(8 / math.pi))
    return t.apply("mul", input, t.apply("sigmoid", inner))


def _softplus(t: Translation, input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Rows:
    scaled = t.apply("mul", input, beta)
    smooth = t.apply("div", t.apply("softplus", scaled), beta)
    return t.apply("where", t.apply("greater", scaled, threshold), input, smooth)


def _layer_norm(
    t: Translation,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Rows:
    x = t.rows(input, -len(normalized_shape))
    averaging = np.full((1, x.width), 1 / x.width)
    centred = t.apply("sub", x, _affine(t, x, averaging))
    variance = _affine(t, t.apply("mul", centred, centred), averaging, [eps])
    y = t.apply("div", centred, t.apply("sqrt", variance))
    y = y if weight is None else t.apply("mul", y, weight)
    return y if bias is None else t.apply("add", y, bias)


def _unary(function: str, t: Translation, input: Tensor) -> Rows:
    return t.apply(function, input)


def _binary(function: str, t: Translation, input: Any, other: Any) -> Rows:
    return t.apply(function, input, other)


_UNARY = "neg", "abs", "sqrt", "exp", "log", "sigmoid", "tanh", "relu", "sin", "cos"
_RULES: dict[str, Callable[..., Rows]] = {
    **{name: partial(_unary, name) for name in _UNARY},
    **{name: partial(_binary, name) for name in ("add", "sub", "mul", "div")},
    "rsub": lambda t, input, other: t.apply("sub", other, input),
    "rdiv": lambda t, input, other: t.apply("div", other, input),
    "silu": lambda t, input: t.apply("mul", input, t.apply("sigmoid", input)),
    "hardtanh": lambda t, input, min_val=-1, max_val=1: _clamp(t, input, min_val, max_val),
    "prelu": lambda t, input, weight: _leaky_relu(t, input, weight),
    "softmax": partial(_softmax, log=False),
    "log_softmax": partial(_softmax, log=True),
    **dict.fromkeys(["cat", "concat"], _cat),
    **dict.fromkeys(["clamp", "clip"], _clamp),
    "linear": _linear,
    "matmul": _matmul,
    "dropout": _dropout,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "gelu": _gelu,
    "softplus": _softplus,
    "layer_norm": _layer_norm,
}

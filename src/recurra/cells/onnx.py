"""The equations of ONNX's `RNN`, `LSTM` and `GRU` operators, with the built-in cells' names."""

from collections.abc import Callable
from typing import NamedTuple

from recurra.graph import (
    Cell,
    Value,
    Weights,
    cell,
    exp,
    maximum,
    minimum,
    relu,
    sigmoid,
    softplus,
    tanh,
    where,
)

Function = Callable[[Value], Value]


class Activation(NamedTuple):
    """A function of a value, then of any alpha and beta, whose defaults are None if required."""

    function: Callable[..., Value]
    defaults: tuple[float | None, ...] = ()


def _between(x: Value, low: float, high: float) -> Value:
    return minimum(maximum(x, low), high)


ACTIVATIONS = {
    "Relu": Activation(relu),
    "Tanh": Activation(tanh),
    "Sigmoid": Activation(sigmoid),
    "Softplus": Activation(softplus),
    "Softsign": Activation(lambda x: x / (1 + abs(x))),
    "LeakyRelu": Activation(lambda x, a: where(x >= 0, x, a * x), (0.01,)),
    "ThresholdedRelu": Activation(lambda x, a: where(x > a, x, 0), (1.0,)),
    "Elu": Activation(lambda x, a: where(x >= 0, x, a * (exp(minimum(x, 0)) - 1)), (1.0,)),
    "HardSigmoid": Activation(lambda x, a, b: _between(a * x + b, 0, 1), (0.2, 0.5)),
    "Affine": Activation(lambda x, a, b: a * x + b, (None, None)),
    "ScaledTanh": Activation(lambda x, a, b: a * tanh(b * x), (None, None)),
}


def activation(name: str, *parameters: float, clip: float | None = None) -> Function:
    function = ACTIVATIONS[name].function
    return lambda x: function(x if clip is None else _between(x, -clip, clip), *parameters)


def rnn(squash: Function) -> Cell:
    @cell(state="h")
    def elman(w: Weights, x: Value, h: Value) -> Value:
        return squash(w.h(x, h))

    return elman


def lstm(
    gate: Function, squash: Function, emit: Function, *, peepholes: bool, input_forget: bool
) -> Cell:
    @cell(state=("h", "c"))
    def lstm(w: Weights, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
        i = gate(w.i(x, h) + w.peep_i * c if peepholes else w.i(x, h))
        f = 1 - i if input_forget else gate(w.f(x, h) + w.peep_f * c if peepholes else w.f(x, h))
        g = squash(w.g(x, h))
        c = f * c + i * g
        o = gate(w.o(x, h) + w.peep_o * c if peepholes else w.o(x, h))
        return o * emit(c), c

    return lstm


def gru(gate: Function, squash: Function, *, linear_before_reset: bool) -> Cell:
    @cell(state="h")
    def gru(w: Weights, x: Value, h: Value) -> Value:
        r = gate(w.r(x, h))
        z = gate(w.z(x, h))
        n = squash(w.n(x) + r * w.hn(h) if linear_before_reset else w.n(x, r * h))
        return (1 - z) * n + z * h

    return gru

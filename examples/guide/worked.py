"""The guide's small examples, with chosen weights and the compiled cells.

python examples/guide/worked.py
"""

import torch
from torch import Tensor

from recurra.graph import cell, sigmoid
from recurra.nn import Recurrent

ORDERS = ([[1, 1], [1, 1], [2, 2]], [[2, 2], [1, 1], [1, 1]])
LSTM_INPUTS = [[3, 1, 0], [4, 1, 0], [2, 0, 0], [1, 0, 1], [3, -1, 0]]


@cell(state=("h", "c"))
def linear_lstm(w, x, h, c):
    """The LSTM without its two tanh, so that its sums can be followed by eye."""
    i = sigmoid(w.i(x, h))
    f = sigmoid(w.f(x, h))
    g = w.g(x, h)
    o = sigmoid(w.o(x, h))
    c = f * c + i * g
    return o * c, c


def with_weights(layer: Recurrent, **weights: object) -> Recurrent:
    """Set the named weights, and make all others zero."""
    for name, weight in layer.named_parameters():
        weight.data[:] = torch.tensor(weights.get(name.removesuffix("_l0"), 0))
    return layer


def linear_elman(inputs: Tensor, feedback: float = 1) -> tuple[Tensor, Tensor]:
    """The states and outputs, each [time, 2], where `feedback` is every recurrent weight."""
    layer = with_weights(Recurrent("elman-linear", 2, 2), W_h=1, U_h=feedback)
    states, _ = layer.ragged(inputs.float())
    return states, states @ torch.ones(2, 2)


def sensitivity(feedback: float, steps: int) -> float:
    """The gradient of an output of that network with respect to an input `steps` earlier."""
    inputs = torch.ones(steps + 1, 2, requires_grad=True)
    linear_elman(inputs, feedback)[1][-1, 0].backward()
    return inputs.grad[0, 0].item()


def one_lstm_cell() -> dict[str, list[float]]:
    """Each gate, the memory `c` and the output `h`, at each of `LSTM_INPUTS`."""
    layer = with_weights(
        Recurrent(linear_lstm, 3, 1),
        W_g=[1, 0, 0],
        W_i=[0, 100, 0],
        b_i=-10,
        W_f=[0, 100, 0],
        b_f=10,
        W_o=[0, 0, 100],
        b_o=-10,
    )
    (values,) = layer.inspect(torch.tensor(LSTM_INPUTS).float()[:, None])
    return {name: steps.flatten().tolist() for name, steps in values.items()}


if __name__ == "__main__":
    for order in ORDERS:
        print(order, "gives", linear_elman(torch.tensor(order))[1].tolist())
    for name, steps in one_lstm_cell().items():
        print(name, *(f"{value:5.2f}" for value in steps))

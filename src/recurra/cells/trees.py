"""The built-in tree cells: equations only.

A tree cell's states are those of the left child. The right child's follow as further inputs.
"""

from recurra.graph import Value, Weights, cell, sigmoid, tanh


@cell(state="h")
def recursive(w: Weights, x: Value, h: Value, h_right: Value) -> Value:
    """For trees: the plain recursive network (Goller and Küchler 1996; Socher et al. 2011)."""
    return tanh(w.h(x, h, h_right))


@cell(state=("h", "c"))
def tree_lstm(
    w: Weights, x: Value, h: Value, c: Value, h_right: Value, c_right: Value
) -> tuple[Value, Value]:
    """For trees: an LSTM with a forget gate for each of two children (Tai et al. 2015)."""
    i = sigmoid(w.i(x, h, h_right))
    f_left = sigmoid(w.f_left(x, h, h_right))
    f_right = sigmoid(w.f_right(x, h, h_right))
    g = tanh(w.g(x, h, h_right))
    o = sigmoid(w.o(x, h, h_right))
    c = f_left * c + f_right * c_right + i * g
    return o * tanh(c), c

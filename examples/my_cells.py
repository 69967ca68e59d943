"""Three cells that Recurra does not ship. Train one with `--cell examples/my_cells.py:mgu`."""

from recurra.graph import cell, layer_norm, sigmoid, tanh


@cell(state="h")
def mgu(w, x, h):
    """The minimal gated unit: a GRU with one gate (Zhou et al. 2016)."""
    f = sigmoid(w.f(x, h))
    n = tanh(w.n(x, f * h))
    return (1 - f) * h + f * n


@cell(state=("h", "c"), init={f"gain_{name}": 1 for name in "ifgoc"})
def normalised_lstm(w, x, h, c):
    """An LSTM with layer normalisation (Ba et al. 2016) of each gate and of the memory."""
    i = sigmoid(w.gain_i * layer_norm(w.i(x, h, bias=False)) + w.shift_i)
    f = sigmoid(w.gain_f * layer_norm(w.f(x, h, bias=False)) + w.shift_f)
    g = tanh(w.gain_g * layer_norm(w.g(x, h, bias=False)) + w.shift_g)
    o = sigmoid(w.gain_o * layer_norm(w.o(x, h, bias=False)) + w.shift_o)
    c = f * c + i * g
    return o * tanh(w.gain_c * layer_norm(c) + w.shift_c), c


@cell(state=("h", "c"))
def mogrifier(w, x, h, c):
    """An LSTM whose input and state first gate each other, three times (Melis et al. 2020)."""
    x = 2 * sigmoid(w.q1(h, bias=False)) * x
    h = 2 * sigmoid(w.r2(x, bias=False)) * h
    x = 2 * sigmoid(w.q3(h, bias=False)) * x
    i = sigmoid(w.i(x, h))
    f = sigmoid(w.f(x, h))
    g = tanh(w.g(x, h))
    o = sigmoid(w.o(x, h))
    c = f * c + i * g
    return o * tanh(c), c

"""The built-in cells: equations only."""

from recurra.graph import Value, Weights, cell, relu, sigmoid, tanh


@cell(state="h")
def elman(w: Weights, x: Value, h: Value) -> Value:
    """The plain RNN, whose hidden layer is fed back (Elman 1990, Finding Structure in Time)."""
    return tanh(w.h(x, h))


@cell(state="h")
def elman_relu(w: Weights, x: Value, h: Value) -> Value:
    """Elman's cell with ReLU (Le et al. 2015, A Simple Way to Initialize Recurrent Networks)."""
    return relu(w.h(x, h))


@cell(state="h")
def elman_linear(w: Weights, x: Value, h: Value) -> Value:
    """Elman's cell without an activation (Elman 1990, Finding Structure in Time)."""
    return w.h(x, h)


@cell(state="y")
def jordan(w: Weights, x: Value, y: Value) -> Value:
    """The output, not the hidden layer, is fed back (Jordan 1986, Serial Order)."""
    h = tanh(w.h(x, y))
    return tanh(w.y(h))


@cell(state=("h", "c"))
def lstm(w: Weights, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
    """Long short-term memory (Hochreiter and Schmidhuber 1997; forget gate: Gers et al. 2000)."""
    i = sigmoid(w.i(x, h))
    f = sigmoid(w.f(x, h))
    g = tanh(w.g(x, h))
    o = sigmoid(w.o(x, h))
    c = f * c + i * g
    return o * tanh(c), c


@cell(state=("h", "c"))
def peephole(w: Weights, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
    """An LSTM whose gates see the memory (Gers and Schmidhuber 2000, Nets that Time and Count)."""
    i = sigmoid(w.i(x, h) + w.peep_i * c)
    f = sigmoid(w.f(x, h) + w.peep_f * c)
    g = tanh(w.g(x, h))
    c = f * c + i * g
    o = sigmoid(w.o(x, h) + w.peep_o * c)
    return o * tanh(c), c


@cell(state=("h", "c"))
def mlstm(w: Weights, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
    """An LSTM whose transition depends on the input (Krause et al. 2017, Multiplicative LSTM)."""
    m = w.mx(x, bias=False) * w.mh(h, bias=False)
    i = sigmoid(w.i(x, m))
    f = sigmoid(w.f(x, m))
    g = tanh(w.g(x, m))
    o = sigmoid(w.o(x, m))
    c = f * c + i * g
    return o * tanh(c), c


@cell(state="h")
def gru(w: Weights, x: Value, h: Value) -> Value:
    """The gated recurrent unit (Cho et al. 2014) in PyTorch's form: reset after the product."""
    r = sigmoid(w.r(x, h))
    z = sigmoid(w.z(x, h))
    n = tanh(w.n(x) + r * w.hn(h))
    return (1 - z) * n + z * h


@cell(state="h")
def gru_original(w: Weights, x: Value, h: Value) -> Value:
    """The gated recurrent unit as published (Cho et al. 2014): reset before the product."""
    r = sigmoid(w.r(x, h))
    z = sigmoid(w.z(x, h))
    n = tanh(w.n(x, r * h))
    return (1 - z) * n + z * h

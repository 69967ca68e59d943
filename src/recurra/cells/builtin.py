"""The built-in cells: equations only."""

from math import inf

from recurra.graph import (
    Value,
    Weights,
    cell,
    exp,
    maximum,
    relu,
    sigmoid,
    size_of,
    softplus,
    tanh,
    where,
)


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


@cell(state="h")
def mingru(w: Weights, x: Value, h: Value) -> Value:
    """A GRU whose gate sees only the input (Feng et al. 2024, Were RNNs All We Needed?)."""
    z = sigmoid(w.z(x))
    return (1 - z) * h + z * w.h(x)


@cell(state="c", output="h")
def sru(w: Weights, x: Value, c: Value) -> tuple[Value, Value]:
    """The simple recurrent unit, whose state meets no matrix (Lei et al. 2018)."""
    f = sigmoid(w.f(x) + w.v_f * c)
    r = sigmoid(w.r(x) + w.v_r * c)
    c = f * c + (1 - f) * w.c(x, bias=False)
    highway = x if size_of(x) == size_of(c) else w.highway(x, bias=False)
    return r * c + (1 - r) * highway, c


@cell(state=("h", "c", "n", "m"), sizes={"heads": 4})
def slstm(w: Weights, x: Value, h: Value, c: Value, n: Value, m: Value) -> tuple[Value, ...]:
    """xLSTM's scalar LSTM: exponential gates, a stabiliser and heads (Beck et al. 2024)."""
    z = tanh(w.z(x) + w.hz(h, heads="heads", bias=False))
    o = sigmoid(w.o(x) + w.ho(h, heads="heads", bias=False))
    log_i = w.i(x) + w.hi(h, heads="heads", bias=False)
    log_f = -softplus(-(w.f(x) + w.hf(h, heads="heads", bias=False)))
    # An empty memory must not set the stabiliser, or the first input gate could underflow.
    log_kept = where(n > 0, log_f + m, -inf)
    m = maximum(log_kept, log_i)
    i, f = exp(log_i - m), exp(log_kept - m)
    c, n = f * c + i * z, f * n + i
    return o * c / n, c, n, m


@cell(state="h", sizes={"dt": 1})
def cfc(w: Weights, x: Value, dt: Value, h: Value) -> Value:
    """The closed-form continuous-time network, after `dt` has elapsed (Hasani et al. 2022)."""
    backbone = 1.7159 * tanh(2 / 3 * w.backbone(x, h))
    gate = sigmoid(-w.f(backbone) * dt)
    return gate * tanh(w.g(backbone)) + (1 - gate) * tanh(w.h(backbone))

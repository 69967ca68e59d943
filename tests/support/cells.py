"""Cells that between them take every kind of step, and a maker of random ones."""

import random
from pathlib import Path

import numpy as np

from recurra import graph as g
from recurra.cells import BUILT_IN, find
from recurra.cells.pytorch import projected_lstm
from recurra.graph import cell, sigmoid, tanh
from recurra.graph.rewrites import with_recurrent_dropout

MY_CELLS = Path(__file__).parents[2] / "examples" / "my_cells.py"
OWN = {name: find(f"{MY_CELLS}:{name}") for name in ("mgu", "normalised_lstm", "mogrifier")}
MIXING = np.random.default_rng(0).uniform(-0.5, 0.5, (6, 6))


@cell(state=("h", "c"))
def two_children(w, x, h, c, h_right, c_right):
    c = sigmoid(w.i(x, h, h_right)) * tanh(w.g(x, h, h_right)) + (
        sigmoid(w.left(h, h_right)) * c + sigmoid(w.right(h, h_right)) * c_right
    )
    return sigmoid(w.o(x, h, h_right)) * tanh(c), c


@cell(state="h")
def every_operation(w, x, h):
    a = w.a(x, h)
    b = g.softplus(a) / (1 + g.exp(w.b(x))) + g.log(1 + abs(a)) - g.sqrt(1 + h**2)
    c = g.where(a > 0.1, b, -h) + g.maximum(a, h) * g.minimum(0.3, b) + g.relu(a)
    return tanh(c * w.scale + g.mean(x * x) - 0.1 * g.row_sum(h) * (a <= h))


@cell(state=("h", "swapped", "unused"))
def odd_wiring(w, x, h, swapped, unused):
    """Shared weights, a chain on the input alone, a bottleneck, and states that only move."""
    early = tanh(w.second(w.first(x, size=3)))
    twice = tanh(w.shared(tanh(w.shared(swapped))))
    return early * twice + g.where(w.gate(h) > 0, h, 0.5), h, w.direct(x * w.gain, bias=False)


@cell(state={"h": "hidden", "clock": 1})
def timed(w, x, dt, h, clock):
    """Values of width 1: an input, a gate, a learnt number and a state."""
    keep = sigmoid(w.keep(x, h, size=1)) * g.exp(-dt * dt * w.rate(clock, size=1))
    change = g.where(dt > 0, w.out(dt * tanh(w.a(x * clock, h))), clock)
    return keep * h + (1 - keep) * change, tanh(clock + dt * w.tick(h))


@cell(state={"h": "hidden", "keys": 6}, output="y", static="context")
def current(w, x, context, h, keys):
    """Heads of two counts, constants, a learnt number, the newer functions and its own output."""
    size = g.size_of(h)
    keys = tanh(w.keys(keys, heads=3) + w.both(keys, w.split(x, size=6), heads=2)) @ MIXING
    shares = g.softmax(w.sharpness(size=1) * w.scores(x, h, keys)) * np.linspace(1, 2, size)
    h = g.gelu(g.sin(h) + shares) * g.cos(context) - h * g.row_max(-2 - x) / 9
    return w.y(h, size=4) + g.row_max(keys), h, keys


def graphs(input_size, hidden_size):
    """The graph of each cell, by name."""
    odd = two_children, every_operation, odd_wiring, current
    cells = {**BUILT_IN, **OWN, **{c.name: c for c in odd}}
    heads = max(n for n in range(1, 5) if hidden_size % n == 0)
    found = {name: c.trace(input_size, hidden_size, heads=heads) for name, c in cells.items()}
    found["projected"] = projected_lstm.trace(
        input_size, hidden_size, projection=hidden_size // 2 + 1
    )
    found["timed"] = timed.trace(input_size, hidden_size, dt=1)
    for name in ("lstm", "gru-original"):
        found[f"{name}-dropout"] = with_recurrent_dropout(found[name])
    return found


NAMES = list(graphs(2, 2))


def random_cell(seed):
    """A smooth cell of two or three widths, with random wiring."""
    width, output = random.Random(seed).randint(1, 20), "y" if seed % 3 == 2 else None

    @cell(state={"h": "hidden", "c": width}, output=output)
    def tangle(w, x, h, c):
        draw = random.Random(seed)
        pools = {"input": [x], "hidden": [h], width: [c]}

        def anything():
            return draw.choice(pools[draw.choice(list(pools))])

        def divisor(number):
            return draw.choice([n for n in range(1, number + 1) if number % n == 0][-3:])

        def another(size, weight):
            a, b = draw.choice(pools[size]), draw.choice(pools[size])
            first = pools[size][0]  # whose size is known, where that of `a` may still be open
            count = g.size_of(first)
            options = [
                lambda: weight(anything(), size=size, bias=False),
                lambda: tanh(weight(anything(), anything(), size=size)),
                lambda: sigmoid(a + weight) * b,
                lambda: tanh(a * b) - 0.5 * a,
                lambda: tanh(a) + g.mean(anything()),
                lambda: g.mean(a) * weight,
                lambda: weight(g.mean(a), getattr(w, f"{weight.name}_v"), size=size),
                lambda: a / (1 + g.softplus(b)),
                lambda: g.sin(a) * g.cos(b),
                lambda: g.gelu(a) * weight(size=1),
                lambda: g.softmax(a) * b + g.row_max(anything()),
                lambda: a * np.linspace(-1, 1, count),
                lambda: (a + first) @ np.eye(count, k=1) + b,
                lambda: weight(a + first, first, size=size, heads=divisor(count)),
                lambda: a + g.detach(b),
            ]
            return draw.choice(options)()

        for number in range(draw.randint(1, 14)):
            size = draw.choice(list(pools))
            pools[size].append(another(size, getattr(w, f"w{number}")))
        states = draw.choice(pools["hidden"][-2:]), draw.choice(pools[width][-2:])
        return (anything(), *states) if output else states

    return tangle

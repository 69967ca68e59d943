"""Writing a cell: what it means, and how mistakes are reported."""

import math
import re

import numpy as np
import pytest
import torch

from recurra.cells import BUILT_IN, find
from recurra.graph import CellError, cell, maximum, mean, minimum, row_sum, sigmoid, sqrt, tanh
from recurra.graph.interpreter import interpret
from recurra.graph.printing import equations
from support.cells import OWN


def mismatched(w, x, h):
    a = tanh(w.a(h))
    return a * h + x  # here


def branching(w, x, h):
    if h > 0:  # here
        return h
    return w.a(x)


def too_many(w, x, h):
    a = w.a(x, h)
    return a, a  # here


def nothing(w, x, h):
    w.a(x, h)  # here


def wrong_width(w, x, h):
    return tanh(x)  # here


def a_number(w, x, h):
    w.a(x, h)
    return 0.0  # here


def two_shapes(w, x, h):
    a = w.a(x)
    return a + w.a(h)  # here


def from_torch(w, x, h):
    return torch.tanh(w.a(x, h))  # here


def from_numpy(w, x, h):
    return np.tanh(w.a(x, h))  # here


def from_math(w, x, h):
    return math.tanh(w.a(x, h))  # here


def indexed(w, x, h):
    return w.a(x, h)[:2]  # here


def with_matmul(w, x, h):
    return w.a @ h  # here


def unnamed_size(w, x, h):
    return w.b(w.a(x, h, size="rank"))  # here


def with_array(w, x, h):
    return h * np.ones(5)  # here


def misspelt(w, x, h):
    return tahn(w.a(x, h))  # noqa: F821  # here


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (mismatched, "sizes do not match: one side has 4 numbers and the other 3"),
        (branching, "Use where(condition, a, b)"),
        (too_many, "expected a value for each state (h), but 2 were returned"),
        (nothing, "but 0 were returned"),
        (wrong_width, "the state h has 4 numbers, but its next value has 3"),
        (a_number, "the next h must be a value of the cell, got 0.0"),
        (two_shapes, "the weight W_a is used with two different shapes"),
        (from_torch, "Write tanh(value), from recurra.graph"),
        (from_numpy, "Use those of recurra.graph"),
        (from_math, "Use those of recurra.graph"),
        (indexed, "cannot be indexed"),
        (with_matmul, "write a matrix product as a call"),
        (unnamed_size, "pass sizes={'rank': N}"),
        (with_array, "one side has 4 numbers and the other 5"),
        (misspelt, "NameError: name 'tahn' is not defined"),
    ],
    ids=lambda item: getattr(item, "__name__", ""),
)
def test_a_mistake_is_reported_at_the_users_line(function, message):
    with pytest.raises(CellError, match=re.escape(message)) as caught:
        cell(state="h")(function).trace(3, 4)
    assert str(caught.value).startswith(f"{__file__}:")
    assert str(caught.value).endswith("# here")


def test_mistakes_in_the_decorator():
    with pytest.raises(CellError, match="as parameters: w, x, h, c"):
        cell(state=("h", "c"))(mismatched)
    with pytest.raises(CellError, match=r'@cell\(state="h"\)'):
        cell(mismatched)
    with pytest.raises(CellError, match="init names 'b_f'; the weights are W_a, b_a"):
        cell(init={"b_f": 1})(mismatched).trace(4, 4)


def test_widths_follow_from_use():
    shapes = OWN["mogrifier"].trace(3, 4).weights
    assert [shapes[name] for name in ("W_q1", "W_r2", "W_i", "U_i", "b_i")] == [
        (3, 4),
        (4, 3),
        (4, 3),
        (4, 4),
        (4,),
    ]


def test_a_number_for_each_row_fits_any_size():
    def scaled(w, x, h, leak=0.5):
        size = sqrt(mean(x * x))
        gate = row_sum(w.g(size, size=1, bias=False))
        return gate * w.a(x / size, h / size, bias=False) + leak * row_sum(size)

    graph = cell()(scaled).trace(2, 3)
    weights = {"W_g": [[2]], "W_a": np.ones((3, 2)), "U_a": np.eye(3)}
    assert graph.weights == {name: np.shape(weight) for name, weight in weights.items()}
    outputs, _ = interpret(graph, weights, {"x": [[1, 7]], "h": [5, 10, 15]})
    np.testing.assert_allclose(outputs[0], 10 * (8 / 5 + np.array([1, 2, 3])) + 2.5)


def test_a_value_of_width_1_broadcasts():
    graph = cell()(lambda w, x, dt, h: h + w.out(dt * tanh(w.a(x, h)))).trace(3, 4, dt=1)
    rng = np.random.default_rng(0)
    w = {name: rng.normal(size=shape) for name, shape in graph.weights.items()}
    assert w["W_a"].shape == (4, 3)
    x, h = rng.normal(size=3), rng.normal(size=4)
    outputs, _ = interpret(graph, w, {"x": [x], "dt": [[0.25]], "h": h})
    inner = np.tanh(w["W_a"] @ x + w["U_a"] @ h + w["b_a"])
    np.testing.assert_allclose(outputs[0], h + w["W_out"] @ (0.25 * inner) + w["b_out"])
    assert "W_out (dt[t] ⊙ tanh(" in equations(graph)[0]


def by_a_gate(w, x, h, t):
    return w.out(tanh(w.a(x)) / sigmoid(w.gate(h, size=1))), t


def by_a_state(w, x, h, t):
    return w.out(maximum(t, w.a(x)) * w.gain), t


def by_what_feeds_a_state(w, x, h, t):
    step = sigmoid(w.gate(h))
    return w.out(step * w.a(x)) + step * h, t + step


def by_a_shared_weight(w, x, h, t):
    return w.out(w.gate(h) * w.a(x)) * w.gate(h, size=1), t


def by_a_shared_operand(w, x, h, t):
    step = w.gate(h)
    return w.out(step * w.a(x)) + w.lift(step) + w.lift(t), t


@pytest.mark.parametrize(
    "function",
    [by_a_gate, by_a_state, by_what_feeds_a_state, by_a_shared_weight, by_a_shared_operand],
)
def test_a_width_of_1_decides_no_other(function):
    shapes = cell(state={"h": "hidden", "t": 1})(function).trace(3, 4).weights
    assert (shapes["W_a"], shapes["W_out"]) == ((4, 3), (4, 4))
    assert shapes.get("W_gate", (1, 4)) == (1, 4)


def test_a_single_input_broadcasts_and_a_gate_on_it_keeps_its_size():
    assert cell()(lambda w, x, h: h + x * tanh(w.a(h))).trace(1, 4).weights["W_a"] == (4, 4)
    shapes = OWN["mogrifier"].trace(1, 4).weights
    assert [shapes[name] for name in ("W_q1", "W_r2", "W_q3")] == [(1, 4), (4, 1), (1, 4)]


def test_a_further_input_takes_the_size_of_its_name():
    graph = cell()(lambda w, x, z, h: w.a(x, z, h)).trace(2, 3, z=7)
    assert graph.inputs == (("x", 2), ("z", 7))


def test_a_cells_file_imports_its_neighbours(tmp_path):
    (tmp_path / "neighbouring_gates.py").write_text("from recurra.cells.builtin import gru")
    (tmp_path / "cells.py").write_text("from neighbouring_gates import gru")
    assert find(f"{tmp_path / 'cells.py'}:gru") is BUILT_IN["gru"]


def test_numpy_scalars_are_numbers():
    graph = cell()(lambda w, x, h: np.sqrt(4) * x + h / np.float32(2)).trace(1, 1)
    assert interpret(graph, {}, {"x": [[1], [1]]})[0].tolist() == [[2], [3]]


@pytest.mark.parametrize(("ours", "truth"), [(maximum, np.maximum), (minimum, np.minimum)])
def test_larger_and_smaller_pass_nan_on(ours, truth):
    x, h = np.array([1, 2, np.nan, 0]), np.array([2, 1, 0, np.nan])
    graph = cell()(lambda w, x, h: ours(x, h)).trace(4, 4)
    np.testing.assert_array_equal(interpret(graph, {}, {"x": [x], "h": h})[0][0], truth(x, h))


def test_a_linear_elman_network_by_hand():
    weights = {"W_h": np.ones((2, 2)), "U_h": np.ones((2, 2)), "b_h": np.zeros(2)}
    graph = find("elman-linear").trace(2, 2)
    outputs, (last,) = interpret(graph, weights, {"x": [[1, 1], [1, 1], [2, 2]]})
    assert outputs.tolist() == [[2, 2], [6, 6], [16, 16]]
    assert last.tolist() == [16, 16]


def test_equations_are_printed_from_the_graph():
    assert equations(BUILT_IN["gru"].trace(3, 4)) == [
        "r[t] = σ(W_r x[t] + U_r h[t-1] + b_r)",
        "z[t] = σ(W_z x[t] + U_z h[t-1] + b_z)",
        "n[t] = tanh(W_n x[t] + b_n + r[t] ⊙ (W_hn h[t-1] + b_hn))",
        "h[t] = (1 − z[t]) ⊙ n[t] + z[t] ⊙ h[t-1]",
    ]


def test_extremes_are_printed_as_functions():
    @cell(state="h")
    def clamped(w, x, h):
        return minimum(maximum(x, h), 1)

    assert equations(clamped.trace(3, 3)) == ["a1[t] = max(x[t], h[t-1])", "h[t] = min(a1[t], 1)"]


def test_a_name_assigned_again_is_numbered():
    assert equations(OWN["mogrifier"].trace(3, 4))[:3] == [
        "x1[t] = 2 ⊙ σ(W_q1 h[t-1]) ⊙ x[t]",
        "h1[t] = 2 ⊙ σ(W_r2 x1[t]) ⊙ h[t-1]",
        "x2[t] = 2 ⊙ σ(W_q3 h1[t]) ⊙ x1[t]",
    ]


def test_a_huge_cell_is_refused():
    def endless(w, x, h):
        while True:
            h = sigmoid(h)

    with pytest.raises(CellError, match="the limit is 2,000"):
        cell()(endless).trace(1, 1)


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (None, "a", "cells.py: no such file"),
        ("def a(:", "a", "cells.py:1: "),
        ("import math\nimport no_such_thing", "a", "cells.py:2: ModuleNotFoundError"),
        ("def a(w, x, h): return h", "a", r"put @cell\(state=...\) above"),
        ("from recurra.cells.builtin import gru", "a", "no cell called 'a'. It has gru"),
    ],
)
def test_mistakes_in_a_cells_file(tmp_path, source, name, message):
    if source:
        (tmp_path / "cells.py").write_text(source)
    with pytest.raises(CellError, match=message):
        find(f"{tmp_path / 'cells.py'}:{name}")


def test_names_ignore_case_and_list_the_choices():
    assert find("GRU_original") is BUILT_IN["gru-original"]
    with pytest.raises(CellError, match=r"no cell is called 'lsmt'\. Choose one of elman, "):
        find("lsmt")

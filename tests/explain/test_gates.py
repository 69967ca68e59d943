"""What is drawn of a cell, for any cell."""

import numpy as np
import pytest

from recurra.explain import gates
from recurra.graph import cell, sigmoid
from recurra.graph.interpreter import evaluate
from recurra.graph.printing import equations, variables
from recurra.kernels.cpu.layer import NumpyLayer
from support.cells import graphs


def layer_of(*stack, spread=0.5, bidirectional=False):
    rng = np.random.default_rng(0)
    weights = {
        f"{name}_l{number}{side}": rng.normal(0, spread, shape)
        for number, graph in enumerate(stack)
        for side in ("", "_reverse")
        for name, shape in graph.weights.items()
    }
    return NumpyLayer(stack, weights, bidirectional=bidirectional)


def inputs(length, width=3):
    return np.random.default_rng(1).normal(size=(length, width)).astype(np.float32)


def by_name(panel):
    return {each["name"]: each for each in panel["variables"]}


@pytest.mark.parametrize(
    "name", ["jordan", "gru", "mogrifier", "normalised_lstm", "projected", "odd-wiring"]
)
def test_every_variable_has_the_interpreters_values_and_its_equation(name):
    graph, x = graphs(3, 5)[name], inputs(4)
    layer = layer_of(graph, bidirectional=True)
    for panel, suffix, step in zip(
        gates.watch(layer, x), ("_l0", "_l0_reverse"), (1, -1), strict=True
    ):
        assert panel["backward"] == (step < 0)
        shown = by_name(panel)
        lines = [*panel["helpers"], *(each["equation"] for each in shown.values())]
        assert sorted(lines) == sorted(equations(graph))
        weights = {name: layer.export()[1][name + suffix] for name in graph.weights}
        states = {name: np.zeros(width) for name, width in graph.states}
        for time in range(len(x))[::step]:
            values = evaluate(graph.nodes, {"x": x[time], **states}, weights)
            states = dict(zip(states, (values[node] for node in graph.results), strict=True))
            for variable, node in variables(graph).items():
                units = panel["rows"][shown[variable]["width"]]["units"]
                assert sorted(units) == list(range(len(values[node])))
                np.testing.assert_allclose(
                    shown[variable]["values"][:, time], values[node][units], atol=1e-4
                )


def test_scales_follow_the_operation_or_else_the_values():
    (lstm,) = gates.watch(layer_of(graphs(3, 5)["lstm"]), inputs(9))
    scales = {name: each["scale"] for name, each in by_name(lstm).items()}
    assert (scales["f"], scales["g"]) == ((0, 1), (-1, 1))
    assert scales["c"].low == -scales["c"].high
    (relu,) = gates.watch(layer_of(graphs(3, 5)["elman-relu"]), 100 * inputs(9))
    (state,) = relu["variables"]
    assert state["scale"].low == 0
    assert np.mean(state["values"] <= state["scale"].high) >= 0.9
    assert 10 < state["scale"].high < 2 * state["values"].max()


def test_values_that_overflow_still_get_a_scale():
    (panel,) = gates.watch(layer_of(graphs(3, 5)["elman-linear"], spread=50), inputs(60))
    (state,) = panel["variables"]
    assert not np.isfinite(state["values"]).all()
    assert np.isfinite(state["scale"]).all()


def test_only_the_textbook_cell_gets_the_textbooks_names():
    @cell(state="h")
    def lstm(w, x, h):
        f = sigmoid(w.f(x))
        return f * h + f

    (own,), (real,) = (
        gates.watch(layer_of(g), inputs(2)) for g in (lstm.trace(3, 5), graphs(3, 5)["lstm"])
    )
    assert (by_name(own)["f"]["role"], by_name(real)["f"]["role"]) == ("gate", "forget gate")


def test_a_large_layer_is_cut_to_its_liveliest_units(monkeypatch):
    monkeypatch.setattr(gates, "MAX_VALUES", 60)
    layer, x = layer_of(graphs(3, 9)["elman"], graphs(9, 9)["elman"]), inputs(10)
    panels = gates.watch(layer, x)
    assert [panel["layer"] for panel in panels] == [1, 2]
    for panel, whole in zip(panels, layer.inspect(x[:, None]), strict=True):
        liveliest = np.argsort(-whole["h"][:, 0].var(0))[:3]
        assert set(panel["rows"][9]["units"]) == set(liveliest)

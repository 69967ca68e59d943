"""Derivatives, rewrites and storage of a graph."""

import json
import random

import numpy as np
import pytest

from recurra.graph import CellError, serialisation
from recurra.graph.derivatives import differentiate
from recurra.graph.interpreter import NUMPY, evaluate, interpret
from recurra.graph.nodes import Builder, Node
from recurra.graph.printing import equations
from recurra.kernels.plan import plan_training
from support.cells import NAMES, graphs

GRAPHS = graphs(3, 4)


def random_values(graph):
    rng = np.random.default_rng(0)
    leaves = {name: rng.normal(size=w) for name, w in graph.inputs + graph.states + graph.masks}
    return leaves, {name: rng.normal(size=shape) for name, shape in graph.weights.items()}


@pytest.mark.parametrize("name", NAMES)
def test_derivatives_match_finite_differences(name):
    graph = GRAPHS[name]
    leaves, weights = random_values(graph)
    builder, seeds = Builder(), []
    builder.copy(graph.nodes, range(len(graph.nodes)))
    for result in {*graph.results, graph.output_node}:
        width = graph.nodes[result].width
        leaves[f"d_{result}"] = np.linspace(-1, 2, width)
        seeds.append((result, builder.add(Node("input", (), width, f"d_{result}"))))
    gradients = differentiate(builder, seeds)
    values = evaluate(builder.nodes, leaves, weights, NUMPY)

    def loss():
        now = evaluate(builder.nodes, leaves, weights)
        return sum(now[result] @ now[seed] for result, seed in seeds)

    derived = {}
    for position, node in enumerate(graph.nodes):
        if node.op in ("input", "state", "vector", "matmul"):
            gradient = (
                values[gradients[position]] if position in gradients else np.zeros(node.width)
            )
            if node.args:
                sides = (np.split(side, node.heads) for side in (gradient, values[node.args[0]]))
                gradient = np.vstack(list(map(np.outer, *sides)))
            derived[node.label] = derived.get(node.label, 0) + gradient
    for label, gradient in derived.items():
        array = (leaves | weights)[label]
        direction = np.random.default_rng(1).normal(size=array.shape) * 1e-6
        array += direction
        above = loss()
        array -= 2 * direction
        below = loss()
        array += direction
        assert (gradient * direction).sum() == pytest.approx((above - below) / 2, 1e-6, 1e-13)


def test_recurrent_dropout_masks_products_but_not_the_memory():
    lines = equations(GRAPHS["gru-original-dropout"])
    assert lines[0] == "a1[t] = h[t-1] ⊙ recurrent_dropout_mask"
    assert all("a1[t]" in line and "h[t-1]" not in line for line in lines[1:4])
    assert lines[4] == "h[t] = (1 − z[t]) ⊙ n[t] + z[t] ⊙ h[t-1]"


@pytest.mark.parametrize("name", NAMES)
def test_a_graph_survives_json(name):
    text = json.dumps(serialisation.to_json(GRAPHS[name]), allow_nan=False)
    restored = serialisation.from_json(json.loads(text))
    assert restored == GRAPHS[name]
    assert equations(restored) == equations(GRAPHS[name])


def test_a_damaged_graph_is_refused_or_still_sound():
    draw, refused = random.Random(0), 0
    replacements = [None, -1, 0, 1, 3, 4, 7, 10**12, 1.5, True, "", "add", "h", "nan", [], [0], {}]
    for _ in range(1500):
        data = serialisation.to_json(GRAPHS[draw.choice(NAMES)])
        holder, key = data, draw.choice([*data, *["nodes"] * 8])
        while isinstance(holder[key], list) and holder[key] and draw.random() < 0.9:
            holder, key = holder[key], draw.randrange(len(holder[key]))
        holder[key] = draw.choice(replacements)
        try:
            graph = serialisation.from_json(data)
        except CellError:
            refused += 1
            continue
        leaves, weights = random_values(graph)
        leaves |= {name: leaves[name][None] for name, _ in graph.inputs}
        assert interpret(graph, weights, leaves)[0].shape == (1, graph.output_width)
        assert plan_training(graph).backward
    assert 1000 < refused < 1500

"""What a graph means: its evaluation with NumPy in float64, or with another array library."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recurra.graph.nodes import LEAVES, REDUCTIONS, Graph, Node

Operations = Mapping[str, Callable[..., Any]]

NUMPY: Operations = {
    "constant": lambda number: np.float64(number),
    "neg": operator.neg,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "tanh": np.tanh,
    "relu": lambda a: np.maximum(a, 0),
    "softplus": lambda a: np.logaddexp(a, 0),
    "sin": np.sin,
    "cos": np.cos,
    "normal_cdf": np.vectorize(lambda a: math.erfc(-a / math.sqrt(2)) / 2, otypes=[np.float64]),
    "detach": lambda a: a,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "greater": lambda a, b: (a > b) * 1.0,
    "at_least": lambda a, b: (a >= b) * 1.0,
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
    "sum": lambda a, width: a.sum(-1, keepdims=True).repeat(width, -1),
    "mean": lambda a, width: a.mean(-1, keepdims=True).repeat(width, -1),
    "max": lambda a, width: a.max(-1, keepdims=True).repeat(width, -1),
    "matmul": lambda a, matrix, heads: a @ _block_diagonal(matrix, heads).T,
    "matmul_transposed": lambda a, matrix, heads: a @ _block_diagonal(matrix, heads),
}


def _block_diagonal(blocks: NDArray[Any], heads: int) -> NDArray[Any]:
    if heads == 1:
        return blocks
    own = np.kron(np.eye(heads, dtype=bool), np.ones((len(blocks) // heads, blocks.shape[1]), bool))
    return np.where(own, np.tile(blocks, heads), 0)


def evaluate(
    nodes: Sequence[Node],
    leaves: Mapping[str, Any],
    weights: Mapping[str, Any],
    operations: Operations = NUMPY,
) -> list[Any]:
    """Every node's value in one step. `leaves` holds inputs, states and masks by name."""
    values: list[Any] = []
    for node in nodes:
        args = [values[arg] for arg in node.args]
        if node.op == "constant":
            value = operations["constant"](node.label)
        elif node.op in LEAVES:
            value = (weights if node.op == "vector" else leaves)[str(node.label)]
        elif node.op in ("matmul", "matmul_transposed"):
            value = operations[node.op](*args, weights[str(node.label)], node.heads)
        elif node.op in REDUCTIONS:
            value = operations[node.op](*args, node.width)
        else:
            value = operations[node.op](*args)
        values.append(value)
    return values


def interpret(
    graph: Graph, weights: Mapping[str, ArrayLike], leaves: Mapping[str, ArrayLike]
) -> tuple[NDArray[np.float64], list[NDArray[np.float64]]]:
    """Run one sequence in float64. Gives the outputs [time, width] and the final states.

    `leaves` holds each input [time, width], each mask [width], and any initial state [width].
    """
    weights = {name: np.asarray(weight, np.float64) for name, weight in weights.items()}
    given = {name: np.asarray(leaf, np.float64) for name, leaf in leaves.items()}
    now = {name: np.zeros(width) for name, width in graph.states} | given
    outputs = np.empty((len(given[graph.inputs[0][0]]), graph.output_width))
    for time in range(len(outputs)):
        now |= {name: given[name][time] for name, _ in graph.inputs}
        with np.errstate(all="ignore"):
            values = evaluate(graph.nodes, now, weights)
        now |= {name: values[r] for (name, _), r in zip(graph.states, graph.results, strict=True)}
        outputs[time] = values[graph.output_node]
    return outputs, [now[name] for name, _ in graph.states]

"""The cell notation, and the graph that everything else is made from."""

from recurra.graph.nodes import CellError, Graph
from recurra.graph.notation import (
    Cell,
    cell,
    exp,
    layer_norm,
    log,
    maximum,
    mean,
    minimum,
    relu,
    row_sum,
    sigmoid,
    softplus,
    sqrt,
    tanh,
    where,
)
from recurra.graph.tracing import Value, Weights

__all__ = [
    "Cell",
    "CellError",
    "Graph",
    "Value",
    "Weights",
    "cell",
    "exp",
    "layer_norm",
    "log",
    "maximum",
    "mean",
    "minimum",
    "relu",
    "row_sum",
    "sigmoid",
    "softplus",
    "sqrt",
    "tanh",
    "where",
]

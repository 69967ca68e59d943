"""A graph as JSON data, so that a model needs neither the cell's source nor its file."""

from typing import Any

from recurra.graph.nodes import CellError, Graph, Node
from recurra.graph.validation import check


def to_json(graph: Graph) -> dict[str, Any]:
    return {
        "name": graph.name,
        "inputs": [list(pair) for pair in graph.inputs],
        "states": [list(pair) for pair in graph.states],
        "nodes": [[node.op, list(node.args), node.width, _label(node)] for node in graph.nodes],
        "results": list(graph.results),
        "names": [list(pair) for pair in graph.names],
    }


def _label(node: Node) -> Any:
    # Constants are written as text, because JSON has no infinity.
    return repr(node.label) if node.op == "constant" else node.label


def from_json(data: Any) -> Graph:
    """The checked graph that `to_json` gave `data` for. Anything else is a `CellError`."""
    try:
        graph = Graph(
            _typed(data["name"], str),
            tuple(_node(*node) for node in data["nodes"]),
            _pairs(data["inputs"]),
            _pairs(data["states"]),
            tuple(_typed(result, int) for result in data["results"]),
            _pairs(data["names"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise CellError(f"the stored cell is not a graph: {error!r}") from None
    check(graph)
    return graph.pruned()


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


def _pairs(pairs: Any) -> tuple[tuple[str, int], ...]:
    return tuple((_typed(name, str), _typed(number, int)) for name, number in pairs)


def _node(op: Any, args: Any, width: Any, label: Any) -> Node:
    if op == "constant":
        label = float(_typed(label, str))
    return Node(_typed(op, str), tuple(_typed(a, int) for a in args), _typed(width, int), label)

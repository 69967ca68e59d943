"""A graph as JSON data, so that a model needs neither the cell's source nor its file."""

from typing import Any

from recurra.graph.nodes import CellError, Graph, Node
from recurra.graph.validation import check


def to_json(graph: Graph) -> dict[str, Any]:
    optional = {"output": graph.output, "static": graph.static}
    return {
        "name": graph.name,
        "inputs": [list(pair) for pair in graph.inputs],
        "states": [list(pair) for pair in graph.states],
        "nodes": list(map(_node_to_json, graph.nodes)),
        "results": list(graph.results),
        "names": [list(pair) for pair in graph.names],
        **{key: list(value) for key, value in optional.items() if value},
    }


def _node_to_json(node: Node) -> list[Any]:
    # Constants are written as text, because JSON has no infinity.
    label = repr(node.label) if node.op == "constant" else node.label
    return [node.op, list(node.args), node.width, label, *[node.heads] * (node.heads > 1)]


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
            _pairs([data["output"]])[0] if "output" in data else None,
            tuple(_typed(name, str) for name in data.get("static", ())),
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


def _node(op: Any, args: Any, width: Any, label: Any, heads: Any = 1) -> Node:
    if op == "constant":
        label = float(_typed(label, str))
    args = tuple(_typed(arg, int) for arg in args)
    return Node(_typed(op, str), args, _typed(width, int), label, _typed(heads, int))

"""`recurra.nn.Recursive` in ONNX: a `Loop` whose every round joins all that is ready.

A node is ready once its children are done. More than two children first pair off in rounds, each
pair into the row of its left one, so those still to be joined stand `stride` places apart.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from recurra.cells import RIGHT
from recurra.export.onnx.builder import BOOL, FLOAT, INT64, Builder, Shape
from recurra.export.onnx.recurrent import operation
from recurra.graph.nodes import Graph
from recurra.kernels.cpu.memory import Floats


def tree_graph(graphs: Sequence[Graph], weights: Mapping[str, Floats]) -> Builder:
    """From `x [nodes, features]` and `parents [nodes]` to the nodes' outputs and roots' states."""
    g, states = Builder(), graphs[0].states
    x = g.input(["nodes", graphs[0].inputs[0][1]], name="x")
    family = _Family(g, g.input(["nodes"], INT64, "parents"))
    # A row of the table has every state of every layer. To `Gather`, -1 is its last row, of zeros.
    widths = [width for _, width in states] * len(graphs)
    shapes: list[Shape] = [["rows"], ["rows"], ["rows", sum(widths)], ["rows", widths[0]]]
    kinds = [INT64, INT64, FLOAT, FLOAT]
    stored = {name: g.weight(weight.T) for name, weight in weights.items()}

    body = Builder(g)
    body.input([], INT64)
    body.input([], BOOL)
    undone, stride, table, outputs = map(body.input, shapes, kinds)
    ready, finishing = family.ready(body, undone, stride)
    nodes, first, second = family.last_joins(body, finishing, stride)
    left, right = family.pairs(body, body("Sub", ready, finishing), stride)
    sides = body("Concat", first, left, axis=0), body("Concat", second, right, axis=0)
    count = body.size(nodes, 0)
    fed = body(
        "Pad", body("Gather", x, nodes), body("Concat", [0, 0], body.size(left, 0), [0], axis=0)
    )
    children = [
        body.several(len(widths), "Split", body("Gather", table, side), widths, axis=1)
        for side in sides
    ]
    results = _step(body, graphs, stored, fed, *children)

    def placed(into: str, rows: str, values: str) -> str:
        return body("ScatterND", into, body("Unsqueeze", rows, [1]), values)

    body.output(body("Greater", body("ReduceSum", ready, keepdims=0), 0), [], BOOL)
    following = [
        body("Sub", undone, finishing),
        body("Mul", stride, body("Add", ready, 1)),
        placed(table, body("Concat", nodes, left, axis=0), body("Concat", *results, axis=1)),
        placed(outputs, nodes, body("Slice", results[-len(states)], [0], count)),
    ]
    for value, shape, kind in zip(following, shapes, kinds, strict=True):
        body.output(value, shape, kind)

    rows = g.size(family.counts, 0)
    zeros = [g("Expand", 0.0, g("Concat", rows, [w], axis=0)) for w in (sum(widths), widths[0])]
    start = [family.real, g("Expand", 1, rows), *zeros]
    *_, table, outputs = g.several(
        4, "Loop", "", g.constant(True, bool), *start, body=body.graph("round")
    )
    g.output(g.cut(outputs, x, 1), ["nodes", widths[0]], name="output")
    roots = g(
        "Reshape", g("Gather", table, family.roots), [0, len(graphs), sum(widths) // len(graphs)]
    )
    roots = g("Transpose", roots, perm=[1, 0, 2])
    for (name, width), end in zip(states, accumulate(widths), strict=False):
        final = g("Slice", roots, [end - width], [end], [2])
        g.output(final, [len(graphs), "trees", width], name=f"final_{name}")
    return g


class _Family:
    """Who is whose child. Arrays by node have one more entry, for the parent -1 of the roots."""

    def __init__(self, g: Builder, parents: str) -> None:
        nodes, places = g.size(parents, 0), g.positions(parents, 0)
        self.roots = _where(g, g("Less", parents, 0))
        self._parents = g("Mod", parents, g("Add", nodes, 1))
        self.real = g("Pad", g("Expand", 1, nodes), [0, 1])
        self.counts = self._by_parent(g, self.real)
        self._firsts = g("CumSum", self.counts, 0, exclusive=1)
        # All nodes, with siblings side by side and in order.
        keys = g("Add", g("Mul", self._parents, nodes), places)
        _, self._order = g.several(2, "TopK", keys, nodes, largest=0)
        self._owners = g("Gather", self._parents, self._order)
        self._ranks = g("Sub", places, g("Gather", self._firsts, self._owners))

    def ready(self, g: Builder, undone: str, stride: str) -> tuple[str, str]:
        """1 for the nodes that join children now, and 1 for those of them that finish by it."""
        ready = g("Where", g("Equal", self._by_parent(g, undone), 0), undone, 0)
        return ready, g("Where", g("Greater", self.counts, g("Mul", stride, 2)), 0, ready)

    def last_joins(self, g: Builder, finishing: str, stride: str) -> tuple[str, str, str]:
        """The nodes that finish, and the rows that they join. A missing child is -1."""
        nodes = _where(g, finishing)
        count, first, step = (
            g("Gather", each, nodes) for each in (self.counts, self._firsts, stride)
        )
        order = g("Pad", self._order, [0, 1], -1)
        left = g("Where", g("Greater", count, 0), first, -1)
        right = g("Where", g("Greater", count, step), g("Add", first, step), -1)
        return nodes, g("Gather", order, left), g("Gather", order, right)

    def pairs(self, g: Builder, pairing: str, stride: str) -> tuple[str, str]:
        """The left and right rows of the pairs among the children of the `pairing` nodes."""
        chosen, count, step = (
            g("Gather", each, self._owners) for each in (pairing, self.counts, stride)
        )
        is_left = g("Equal", g("Mod", self._ranks, g("Mul", step, 2)), 0)
        has_right = g("Less", g("Add", self._ranks, step), count)
        left = _where(g, g("Where", g("And", is_left, has_right), chosen, 0))
        right = g("Add", left, g("Gather", step, left))
        return g("Gather", self._order, left), g("Gather", self._order, right)

    def _by_parent(self, g: Builder, values: str) -> str:
        own = g("Slice", values, [0], [-1])
        return g("ScatterElements", g("Mul", values, 0), self._parents, own, reduction="add")


def _step(
    g: Builder,
    graphs: Sequence[Graph],
    weights: Mapping[str, str],
    x: str,
    left: Sequence[str],
    right: Sequence[str],
) -> list[str]:
    """Each layer's states in turn, from the same list of the left and of the right children."""
    results: list[str] = []
    for number, graph in enumerate(graphs):
        leaves = {graph.inputs[0][0]: x}
        for place, (name, _) in enumerate(graph.states, len(results)):
            leaves |= {name: left[place], name + RIGHT: right[place]}
        own = {name: weights[f"{name}_l{number}"] for name in graph.weights}
        values: list[str] = []
        for node in graph.nodes:
            if node.op in ("input", "state"):
                values.append(leaves[str(node.label)])
            else:
                values.append(operation(g, node, [values[arg] for arg in node.args], own))
        for result, (name, _) in zip(graph.results, graph.states, strict=True):
            results.append(g("Expand", values[result], g("Shape", leaves[name])))
        x = results[-len(graph.states)]
    return results


def _where(g: Builder, marks: str) -> str:
    return g("Squeeze", g("NonZero", marks), [0])

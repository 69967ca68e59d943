"""What makes a graph sound. Kernels have no bounds checks, so every graph passes here first."""

from recurra.graph.nodes import LEAVES, POINTWISE, REDUCTIONS, CellError, Graph, Node

# Compile time grows with the nodes; an LSTM has about 40.
MAX_NODES = 2_000
MAX_WIDTH = 2**20

_ARITY = dict.fromkeys(LEAVES, 0) | POINTWISE | dict.fromkeys([*REDUCTIONS, "matmul"], 1)


def check(graph: Graph) -> None:
    """Raise a `CellError` unless all operations, widths and references agree."""
    if problem := _problem(graph):
        raise CellError(f"the cell {graph.name!r} is not valid: {problem}")


def _problem(graph: Graph) -> str | None:
    nodes = graph.nodes
    if len(nodes) > MAX_NODES:
        return f"it has {len(nodes):,} operations, and the limit is {MAX_NODES:,}"
    declared = graph.inputs + graph.states
    if not graph.inputs or not graph.states or len(dict(declared)) != len(declared):
        return "it needs an input and a state, each under a name of its own"
    if not all(name.isidentifier() and 1 <= width <= MAX_WIDTH for name, width in declared):
        return f"inputs and states need a name and a size from 1 to {MAX_WIDTH:,}"
    for position, node in enumerate(nodes):
        if len(node.args) != _ARITY.get(node.op) or not all(0 <= a < position for a in node.args):
            return f"operation {position} ({node.op!r}) is unknown or has the wrong arguments"
        if not (_label_fits(node) and _width_fits(graph, node)):
            return f"operation {position} ({node.op}) has the wrong label or size"
    for node in (node for node in nodes if node.op in ("matmul", "vector")):
        name = str(node.label)
        if (graph.weights[name], graph.heads[name]) != (graph.shape(node), node.heads):
            return f"the weight {node.label} has two shapes"
    if len(dict(graph.masks)) != len(graph.masks):
        return "two masks share a name"
    named = [*graph.names, *filter(None, [graph.output])]
    if not all(0 <= node < len(nodes) for node in (*graph.results, *(n for _, n in named))):
        return "it refers to an operation that does not exist"
    if [nodes[result].width for result in graph.results] != [width for _, width in graph.states]:
        return "its results do not match its states"
    if graph.output and not (graph.output[0].isidentifier() and graph.output_width):
        return "its output needs a name and a size"
    if graph.output and graph.output[0] in dict(declared):
        return "its output has the name of an input or a state"
    if not set(graph.static) <= set(dict(graph.inputs[1:])):
        return "only inputs after the first can be static"
    return None


def _label_fits(node: Node) -> bool:
    if node.op == "constant":
        return isinstance(node.label, float)
    if node.op in LEAVES or node.op == "matmul":
        return isinstance(node.label, str) and node.label.isidentifier()
    return node.label is None


def _width_fits(graph: Graph, node: Node) -> bool:
    if node.heads != 1:
        sides = node.width, *(graph.nodes[arg].width for arg in node.args)
        if node.op != "matmul" or node.heads < 1 or any(side % node.heads for side in sides):
            return False
    if node.op == "constant":
        return node.width == 0
    if not 1 <= node.width <= MAX_WIDTH:
        return False
    if node.op in ("input", "state"):
        return (node.label, node.width) in (graph.inputs if node.op == "input" else graph.states)
    widths = {graph.nodes[arg].width for arg in node.args}
    return widths - {0} == {node.width} if node.op in POINTWISE else 0 not in widths

"""A graph as the equations of a paper."""

from collections import Counter
from itertools import count

from recurra.graph.nodes import Graph, Node

_SUM, _PRODUCT, _ATOM = 1, 2, 3
_INFIX = {
    "greater": (">", 0),
    "at_least": ("≥", 0),
    "add": ("+", _SUM),
    "sub": ("−", _SUM),
    "mul": ("⊙", _PRODUCT),
    "div": ("/", _PRODUCT),
}
_SYMBOLS = {"sigmoid": "σ", "normal_cdf": "Φ"}


def variables(graph: Graph) -> dict[str, int]:
    """The node of each variable of the equations, of each state's next value and of the output.

    Where the equations assign a name several times, the earlier values are numbered: `x1`, `x2`.
    """
    named = {node: name for name, node in reversed(graph.names)}
    states = dict(zip(dict(graph.states), graph.results, strict=True))
    states.update(filter(None, [graph.output]))
    steps = [(name, node) for node, name in sorted(named.items()) if node not in states.values()]
    taken = [*dict(graph.inputs), *states, *(name for name, _ in steps)]
    found: dict[str, int] = {}
    for name, node in steps:
        number = 1
        while (label := f"{name}{number}") in found or label in taken:
            number += 1
        found[name if taken.count(name) == 1 else label] = node
    return dict(sorted((found | states).items(), key=lambda item: item[1]))


def equations(graph: Graph) -> list[str]:
    """One line for each variable, such as `h[t] = tanh(W_h x[t] + U_h h[t-1] + b_h)`.

    A value that is used twice and has no name gets a line too, as `a1`, `a2` and so on.
    """
    names = variables(graph)
    texts: list[tuple[str, int]] = []  # each node's text, and how tightly it binds
    lines = []
    uses = Counter(arg for node in graph.nodes for arg in node.args)
    taken = {*names, *dict(graph.inputs)}
    spare_names = (f"a{number}" for number in count(1) if f"a{number}" not in taken)

    def operand(node: int, binding: int) -> str:
        text, own = texts[node]
        return text if own >= binding else f"({text})"

    for position, node in enumerate(graph.nodes):
        binding = _ATOM
        is_broadcast = node.op == "sum" and graph.nodes[node.args[0]].width == 1 < node.width
        if is_broadcast:
            text, binding = texts[node.args[0]]
        elif node.op == "constant":
            text = f"{node.label:g}"
        elif node.op == "input" and node.label in graph.static:
            text = str(node.label)
        elif not node.args:
            text = f"{node.label}" + {"input": "[t]", "state": "[t-1]"}.get(node.op, "")
        elif node.op == "matmul":
            text, binding = f"{node.label} {operand(node.args[0], _ATOM)}", _PRODUCT
        elif choice := _extreme(graph, node):
            function, first, second = choice
            text = f"{function}({texts[first][0]}, {texts[second][0]})"
        elif node.op == "neg":
            text, binding = f"−{operand(node.args[0], _PRODUCT)}", _SUM
        elif node.op in _INFIX:
            sign, binding = _INFIX[node.op]
            left, right = node.args
            # `W x ⊙ h` could be read in two ways.
            after_matrix = binding == _PRODUCT and graph.nodes[left].op == "matmul"
            text = f"{operand(left, binding + after_matrix)} {sign} {operand(right, binding + 1)}"
        else:
            function = _SYMBOLS.get(node.op, node.op)
            text = f"{function}({', '.join(texts[arg][0] for arg in node.args)})"
        own_names = [name for name, named in names.items() if named == position]
        if not own_names and node.args and uses[position] > 1 and not is_broadcast:
            own_names = [next(spare_names)]
        for name in own_names:
            lines.append(f"{name}[t] = {text}")
            text, binding = (f"{name}[t]", _ATOM) if node.args else (text, binding)
        texts.append((text, binding))
    return lines


def _extreme(graph: Graph, node: Node) -> tuple[str, int, int] | None:
    """The function and its arguments, if the node is what `maximum` or `minimum` makes."""
    if node.op != "where" or graph.nodes[node.args[0]].op != "at_least":
        return None
    condition, first, second = node.args
    guard = graph.nodes[second]
    is_number = Node("at_least", (first, first), node.width)
    if guard.op == "where" and (graph.nodes[guard.args[0]], guard.args[2]) == (is_number, first):
        second = guard.args[1]
    compared = graph.nodes[condition].args
    function = {(first, second): "max", (second, first): "min"}.get((compared[0], compared[1]))
    return (function, first, second) if function else None

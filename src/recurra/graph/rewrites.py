"""Variants of a cell that a layer asks for, made from its graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from recurra.graph.nodes import Builder, Graph, Node, ancestry

DROPOUT_MASK = "recurrent_dropout_mask"
RESETS = "state_reset_flag"


def with_recurrent_dropout(graph: Graph, name: str | None = None) -> Graph:
    """The graph with a mask on this state, or the first, wherever it is on its way into a matrix.

    Paths that carry the state straight on, such as a GRU's `z * h`, stay whole, so that dropout
    does not erase the memory (Gal and Ghahramani 2016).
    """
    name = name or graph.states[0][0]
    width = dict(graph.states)[name]
    state = Node("state", (), width, name)

    def mask_operand(builder: Builder, node: Node) -> int:
        if node.op != "matmul":
            return builder.add(node)
        nodes = builder.nodes
        masked: dict[int, int] = {}
        for position in ancestry(nodes, node.args, stop=lambda p: nodes[p].op == "matmul"):
            item = nodes[position]
            if item == state:
                mask = builder.add(Node("mask", (), width, DROPOUT_MASK))
                masked[position] = builder.pointwise("mul", position, mask)
            elif item.op != "matmul":
                args = tuple(masked.get(arg, arg) for arg in item.args)
                masked[position] = builder.add(item._replace(args=args))
        return builder.add(node._replace(args=(masked.get(node.args[0], node.args[0]),)))

    return graph.rewritten(mask_operand)


def with_resets(graph: Graph) -> Graph:
    """The graph with a last input of width 1, which zeroes all states where it is not zero."""

    def clear(builder: Builder, node: Node) -> int:
        if node.op != "state":
            return builder.add(node)
        flag = builder.add(Node("input", (), 1, RESETS))
        if node.width > 1:
            flag = builder.add(Node("sum", (flag,), node.width))
        return builder.pointwise("where", flag, builder.constant(0), builder.add(node))

    return replace(graph.rewritten(clear), inputs=(*graph.inputs, (RESETS, 1)))


def with_biases(graph: Graph, parts: Mapping[str, Sequence[str]]) -> Graph:
    """The graph with each bias in `parts` replaced by the sum of other vectors, or by none."""

    def replace_bias(builder: Builder, node: Node) -> int:
        bias = builder.nodes[node.args[1]] if node.op == "add" else None
        if bias is None or bias.op != "vector" or bias.label not in parts:
            return builder.add(node)
        vectors = [builder.add(bias._replace(label=name)) for name in parts[str(bias.label)]]
        return reduce(lambda a, b: builder.pointwise("add", a, b), vectors, node.args[0])

    return graph.rewritten(replace_bias)


def with_zeros(graph: Graph, names: Collection[str]) -> Graph:
    """The graph for when these inputs and states are zero, without the terms that then vanish.

    Only inputs that it still reads stay declared. Those among `names` must be given as zeros.
    """
    zeros: set[int] = set()

    def drop_term(builder: Builder, node: Node) -> int:
        vanishing = [arg in zeros for arg in node.args]
        if node.op == "add" and any(vanishing):
            other = node.args[vanishing[0]]
            if builder.nodes[other].width == node.width:  # A constant has no width of its own.
                return other
        position = builder.add(node)
        is_named = node.op in ("input", "state") and node.label in names
        if is_named or (node.op in ("matmul", "mul") and any(vanishing)):
            zeros.add(position)
        return position

    smaller = graph.rewritten(drop_term)
    read = {node.label for node in smaller.nodes if node.op == "input"}
    return replace(smaller, inputs=tuple(pair for pair in graph.inputs if pair[0] in read))

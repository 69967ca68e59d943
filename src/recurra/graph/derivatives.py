"""Reverse-mode derivatives of a step, as further nodes of the same graph."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

from recurra.graph.nodes import REDUCTIONS, Builder, Node, ancestry


@dataclass(frozen=True)
class _Term:
    """A node with arithmetic, so that the table below reads as mathematics."""

    builder: Builder
    position: int

    def apply(self, op: str, *others: "_Term | float") -> "_Term":
        args = [o.position if isinstance(o, _Term) else self.builder.constant(o) for o in others]
        return _Term(self.builder, self.builder.pointwise(op, self.position, *args))

    def reduce(self, op: str, width: int) -> "_Term":
        return _Term(self.builder, self.builder.add(Node(op, (self.position,), width)))

    def __mul__(self, other: "_Term | float") -> "_Term":
        return self.apply("mul", other)

    def __truediv__(self, other: "_Term") -> "_Term":
        return self.apply("div", other)

    def __neg__(self) -> "_Term":
        return self.apply("neg")

    def __rsub__(self, number: float) -> "_Term":
        return _Term(self.builder, self.builder.constant(number)).apply("sub", self)


# For each argument, its gradient from the result's gradient `g`, the result `y` and the arguments.
# Rules use `y` where they can, so that the backward pass keeps activations and not their inputs.
_POINTWISE: dict[str, tuple[Callable[..., _Term] | None, ...]] = {
    "neg": (lambda g, y, a: -g,),
    "abs": (
        lambda g, y, a: a.apply("greater", 0).apply("where", g, (-a).apply("greater", 0) * -g),
    ),
    "sqrt": (lambda g, y, a: g * 0.5 / y,),
    "exp": (lambda g, y, a: g * y,),
    "log": (lambda g, y, a: g / a,),
    "sigmoid": (lambda g, y, a: g * (y * (1 - y)),),
    "tanh": (lambda g, y, a: g * (1 - y * y),),
    "relu": (lambda g, y, a: y.apply("where", g, 0),),
    "softplus": (lambda g, y, a: g * a.apply("sigmoid"),),
    "sin": (lambda g, y, a: g * a.apply("cos"),),
    "cos": (lambda g, y, a: -g * a.apply("sin"),),
    "normal_cdf": (lambda g, y, a: g * ((a * a * -0.5).apply("exp") * math.tau**-0.5),),
    "detach": (None,),
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "sub": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "mul": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "div": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b * y)),
    "greater": (None, None),
    "at_least": (None, None),
    "where": (
        None,
        lambda g, y, c, a, b: c.apply("where", g, 0),
        lambda g, y, c, a, b: c.apply("where", 0, g),
    ),
}


def differentiate(builder: Builder, seeds: Iterable[tuple[int, int]]) -> dict[int, int]:
    """Add the nodes of the backward step, and give the node of each node's gradient.

    `seeds` pairs results with their gradients. A node that no gradient reaches is left out.
    Gradients have a row for each sequence: that of a `vector` is still to be summed over rows,
    and that of a matrix is the transposed gradient of its `matmul` times the operand.
    """
    nodes = builder.nodes
    terms: dict[int, list[int]] = defaultdict(list)
    for result, seed in seeds:
        terms[result].append(seed)
    slices: dict[int, list[int]] = defaultdict(list)
    gradients: dict[int, int] = {}
    for position in reversed(ancestry(nodes, list(terms))):
        node = nodes[position]
        if position in slices:
            pieces = {nodes[piece]: gradients[piece] for piece in slices[position]}
            terms[position].append(_joined(builder, pieces, node.width))
        if position not in terms:
            continue
        gradient = reduce(lambda a, b: builder.pointwise("add", a, b), terms[position])
        gradients[position] = gradient
        if node.op == "slice":
            slices[node.args[0]].append(position)
            continue
        for index, arg in enumerate(node.args):
            if nodes[arg].op not in ("constant", "mask"):
                term = _argument_gradient(builder, position, index, gradient)
                if term is not None:
                    terms[arg].append(term)
    return gradients


def zeros(builder: Builder, width: int) -> int:
    return builder.add(Node("constant", (), width, 0.0))


def _joined(builder: Builder, pieces: dict[Node, int], width: int) -> int:
    """The gradients of a value's slices side by side, with zeros where there is none."""
    parts, column = [], 0
    for start, piece in sorted((int(str(piece.label)), piece) for piece in pieces):
        if start > column:
            parts.append(zeros(builder, start - column))
        parts.append(pieces[piece])
        column = start + piece.width
    if width > column:
        parts.append(zeros(builder, width - column))
    return builder.add(Node("concat", tuple(parts), width))


def _argument_gradient(builder: Builder, position: int, index: int, gradient: int) -> int | None:
    node = builder.nodes[position]
    width = builder.nodes[node.args[index]].width
    if node.op == "matmul":
        return builder.add(Node("matmul_transposed", (gradient,), width, node.label, node.heads))
    if node.op in REDUCTIONS:
        total = _Term(builder, gradient).reduce("sum", width)
        if node.op == "max":  # shared equally between ties, as by `torch.amax`
            row = _Term(builder, node.args[0])
            is_largest = row.apply("at_least", row.reduce("max", width))
            return (is_largest * total / is_largest.reduce("sum", width)).position
        return (total * (1 / width) if node.op == "mean" else total).position
    rule = _POINTWISE[node.op][index]
    terms = [_Term(builder, item) for item in (gradient, position, *node.args)]
    return rule(*terms).position if rule else None

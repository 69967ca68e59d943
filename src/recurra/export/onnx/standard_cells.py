"""Recognising the cells that ONNX has an operator for, from what they compute.

Names play no part. Sums and products are multiplied out, so the order of terms, paired or missing
biases, and `(1 - z) * n + z * h` against `n + z * (h - n)` make no difference either.

An LSTM with peepholes does not count, since OpenVINO ignores that input of the operator.
"""

from collections import defaultdict
from itertools import permutations, product
from typing import Any, NamedTuple

from recurra.graph.nodes import Graph

# A polynomial: the coefficient of each product of nodes that are not themselves arithmetic.
Factors = tuple[int, ...]
Polynomial = dict[Factors, float]
# A sum of weights, each with its coefficient. None stands for ones.
Terms = tuple[tuple[float, str | None], ...]

# No standard cell comes near this. Without a bound, repeated squaring would never finish.
_MOST_TERMS = 16
_ACTIVATIONS = {"tanh": "Tanh", "relu": "Relu", "sigmoid": "Sigmoid"}


class Gate(NamedTuple):
    """What an activation is applied to, in the parts that ONNX's operators take."""

    of_input: Terms
    of_state: Terms
    bias: Terms
    state_bias: Terms = ()

    def negated(self) -> "Gate":
        return Gate(*(tuple((-factor, name) for factor, name in terms) for terms in self))


class Standard(NamedTuple):
    """One of ONNX's recurrent operators, and its gates in ONNX's order."""

    op: str
    gates: list[Gate]
    attributes: dict[str, Any]


def recognise(graph: Graph) -> Standard | None:
    """The operator that computes just what `graph` does, if there is one."""
    if len(graph.inputs) != 1 or len(graph.states) > 2:
        return None
    if graph.output or any(node.heads > 1 for node in graph.nodes):
        return None
    step = _Step(graph)
    return step.lstm() if len(graph.states) == 2 else step.rnn() or step.gru()


class _Step:
    """A step with its arithmetic multiplied out."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = graph.nodes
        self.values: list[Polynomial] = []
        for position in range(len(graph.nodes)):
            self.values.append(self._expanded(position))
        leaves = {n.label: p for p, n in enumerate(graph.nodes) if n.op in ("input", "state")}
        self.x, self.h, *rest = (leaves.get(name, -1) for name, _ in graph.inputs + graph.states)
        self.c = rest[0] if rest else -1
        self.results = [self.values[result] for result in graph.results]

    def rnn(self) -> Standard | None:
        for op, activation in _ACTIVATIONS.items():
            for h in self._among(self.results[0], op):
                if self.results[0] == {(h,): 1} and (gate := self._gate(h)):
                    return Standard("RNN", [gate], {"activations": [activation]})
        return None

    def lstm(self) -> Standard | None:
        output, memory = self.results
        if len(output) != 1 or len(memory) != 2:
            return None
        for (f, i), g, o, squashed in product(
            permutations(self._among(memory, "sigmoid"), 2),
            self._among(memory, "tanh"),
            self._among(output, "sigmoid"),
            self._among(output, "tanh"),
        ):
            expected = {_factors(f, self.c): 1, _factors(i, g): 1}
            if memory == expected == self._argument(squashed) and output == {
                _factors(o, squashed): 1
            }:
                found = [gate for gate in map(self._gate, (i, o, f, g)) if gate]
                return Standard("LSTM", found, {}) if len(found) == 4 else None
        return None

    def gru(self) -> Standard | None:
        (result,), h = self.results, self.h
        for z, n in product(self._among(result, "sigmoid"), self._among(result, "tanh")):
            keeps = result == {(n,): 1, _factors(z, n): -1, _factors(z, h): 1}
            replaces = result == {(h,): 1, _factors(z, h): -1, _factors(z, n): 1}
            if (keeps or replaces) and (update := self._gate(z)):
                # 1 - sigmoid(a) is sigmoid(-a).
                return self._gru_with(update if keeps else update.negated(), n)
        return None

    def _gru_with(self, update: Gate, n: int) -> Standard | None:
        for r in (p for p, node in enumerate(self.nodes) if node.op == "sigmoid"):
            if not (reset := self._gate(r)):
                continue
            for is_after in (True, False):
                parts = self._parts(n)
                gate = Gate(
                    parts.pop(((self.x,), ()), ()),
                    parts.pop(((self.h,), (r,)) if is_after else (_factors(r, self.h), ()), ()),
                    parts.pop(((), ()), ()),
                    parts.pop(((), (r,)), ()) if is_after else (),
                )
                if not parts:
                    attributes = {"linear_before_reset": int(is_after)}
                    return Standard("GRU", [update, reset, gate], attributes)
        return None

    def _gate(self, position: int) -> Gate | None:
        parts = self._parts(position)
        x, h, bias = (parts.pop((operand, ()), ()) for operand in ((self.x,), (self.h,), ()))
        return None if parts else Gate(x, h, bias)

    def _parts(self, position: int) -> dict[tuple[Factors, Factors], Terms]:
        """An activation's weights, by what a matrix is applied to and what multiplies the result.

        A vector is applied to nothing.
        """
        parts: dict[tuple[Factors, Factors], Terms] = defaultdict(tuple)
        for factors, coefficient in sorted(self._argument(position).items()):
            operand: Factors = ()
            rest, name = list(factors), None
            for weight in self._among({factors: 1}, "matmul", "vector")[:1]:
                rest.remove(weight)
                name = str(self.nodes[weight].label)
                if self.nodes[weight].op == "matmul":
                    applied = self._argument(weight)
                    is_product = list(applied.values()) == [1] and () not in applied
                    operand = next(iter(applied)) if is_product else self.nodes[weight].args
            parts[operand, tuple(rest)] += ((coefficient, name),)
        return parts

    def _argument(self, position: int) -> Polynomial:
        return self.values[self.nodes[position].args[0]]

    def _among(self, value: Polynomial, *ops: str) -> list[int]:
        return sorted({p for factors in value for p in factors if self.nodes[p].op in ops})

    def _expanded(self, position: int) -> Polynomial:
        node = self.nodes[position]
        args = [self.values[arg].items() for arg in node.args]
        terms: list[tuple[Factors, float]]
        match node.op, node.label:
            case "constant", float(number):
                terms = [((), number)]
            case "add", _:
                terms = [*args[0], *args[1]]
            case (("sub" | "neg"), _):
                *kept, taken = args
                terms = [*(kept[0] if kept else ()), *((factors, -c) for factors, c in taken)]
            case "mul", _:
                terms = [(_factors(*f, *g), c * d) for (f, c), (g, d) in product(*args)]
            case _:
                return {(position,): 1}
        total: Polynomial = defaultdict(float)
        for factors, coefficient in terms:
            total[factors] += coefficient
        if max(len(total), *map(len, total)) > _MOST_TERMS:
            return {(position,): 1}
        return dict(total)


def _factors(*positions: int) -> Factors:
    return tuple(sorted(positions))

"""A cell's graph as passes over time, which every back end turns into code.

The caller's buffers are named after what they hold:

| Name | Kind | Holds |
|---|---|---|
| `input.x` | INPUT | each input |
| `state.h`, `mask.m` | SEQUENCE | each state, initial before the pass and final after; each mask |
| `output`, `watched.i` | TOKEN | the output at every step; each variable, on request |
| `d_output`, `d_input.x` | TOKEN | the gradients of the output and of each input |
| `d_state.h` | SEQUENCE | each state's gradient, of the final one before and the initial after |
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from recurra.graph.derivatives import differentiate, zeros
from recurra.graph.nodes import Builder, Graph, Node, ancestry
from recurra.graph.printing import variables
from recurra.kernels.buffers import Buffer, Kind, Pass, Product, Reduction, View, WeightGradient
from recurra.kernels.schedule import Carried, order

_KINDS = {"input": Kind.INPUT, "mask": Kind.SEQUENCE, "vector": Kind.VECTOR}
# Computing these again costs less than writing them to memory and reading them back.
_CHEAP = ("neg", "add", "sub", "mul", "greater", "at_least", "detach")


@dataclass(frozen=True)
class Plan:
    """A forward pass and, for training, the backward pass and the weights' gradients."""

    graph: Graph
    forward: Pass
    backward: Pass | None = None
    gradients: tuple[WeightGradient, ...] = ()

    def sweep(self, backward: bool) -> Pass:
        chosen = self.backward if backward else self.forward
        assert chosen, "an inference plan has no backward pass"
        return chosen


def plan_inference(graph: Graph, *, watch: bool = False) -> Plan:
    """With `watch`, each variable of the equations is an output too."""
    named = replace(graph, names=tuple(variables(graph).items()) if watch else ())
    merged = _merge_products(named)
    return Plan(graph, _forward(merged, kept=(), watched=merged.names)[0])


@lru_cache(maxsize=64)
def plan_training(graph: Graph, *, input_gradients: bool = True) -> Plan:
    merged = _merge_products(graph)
    builder = Builder()
    builder.copy(merged.nodes, range(len(merged.nodes)))
    nodes = builder.nodes

    d_output = builder.add(Node("seed", (), graph.output_width, "output"))
    d_states = [builder.add(Node("seed", (), w, f"state.{name}")) for name, w in graph.states]
    seeds = [(merged.output_node, d_output), *zip(merged.results, d_states, strict=True)]
    gradients = differentiate(builder, seeds)

    def gradient_of(op: str, name: str, width: int) -> int:
        leaf = builder.add(Node(op, (), width, name))
        return gradients[leaf] if leaf in gradients else zeros(builder, width)

    carried = [
        _carried(f"d_state.{name}", width, gradient_of("state", name, width))
        for name, width in graph.states
    ]
    outputs = [
        (Buffer(f"d_input.{name}", Kind.TOKEN, width).whole, gradient_of("input", name, width))
        for name, width in (graph.inputs if input_gradients else ())
    ]
    weighted = [node for node in sorted(gradients) if nodes[node].op in ("matmul", "vector")]
    summed = {gradients[node] for node in weighted}

    roots = [*summed, *(state.result for state in carried), *(node for _, node in outputs)]
    remembered = _remembered(nodes, len(merged.nodes), roots)
    operands = {arg for node in weighted for arg in nodes[node].args}
    forward, tape = _forward(merged, kept=remembered | operands)

    sources = _leaves(merged, ("mask", "vector")) | {node: tape[node] for node in remembered}
    sources[d_output] = Buffer("d_output", Kind.TOKEN, graph.output_width).whole
    sources |= {seed: state.inside.whole for seed, state in zip(d_states, carried, strict=True)}
    backward, stored = order(nodes, sources, carried, outputs, summed, Kind.GRADIENT)

    terms: dict[str, list[tuple[View, ...]]] = defaultdict(list)
    for node in weighted:
        names, row = nodes[node].label, 0
        for name in names if isinstance(names, tuple) else [str(names)]:
            rows = stored[gradients[node]].part(row, graph.weights[name][0])
            terms[name].append((rows, *(tape[arg] for arg in nodes[node].args)))
            row += rows.width
    sums = (WeightGradient(w, s, tuple(terms[w]), graph.heads[w]) for w, s in graph.weights.items())
    return Plan(graph, forward, backward, tuple(sums))


def _merge_products(graph: Graph) -> Graph:
    """Stack the matrices that have the same operand and heads, and slice the one product."""
    stacks: dict[tuple[int, int], list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op == "matmul":
            stacks[node.args[0], node.heads].append(node)
    members = iter([(n, stacks[n.args[0], n.heads]) for n in graph.nodes if n.op == "matmul"])

    def merge(builder: Builder, node: Node) -> int:
        if node.op != "matmul":
            return builder.add(node)
        member, stack = next(members)
        widths, names = [n.width for n in stack], tuple(str(n.label) for n in stack)
        product = builder.add(Node("matmul", node.args, sum(widths), names, node.heads))
        if len(stack) == 1:
            return product
        return builder.add(
            Node("slice", (product,), node.width, sum(widths[: stack.index(member)]))
        )

    return graph.rewritten(merge)


def _leaves(graph: Graph, ops: Iterable[str]) -> dict[int, View]:
    return {
        position: Buffer(f"{node.op}.{node.label}", _KINDS[node.op], node.width).whole
        for position, node in enumerate(graph.nodes)
        if node.op in ops
    }


def _carried(name: str, width: int, result: int) -> Carried:
    return Carried(Buffer(name, Kind.SEQUENCE, width), Buffer(name, Kind.STEP, width), result)


def _forward(
    graph: Graph, kept: Iterable[int], watched: Iterable[tuple[str, int]] = ()
) -> tuple[Pass, dict[int, View]]:
    carried = {
        name: _carried(f"state.{name}", width, result)
        for (name, width), result in zip(graph.states, graph.results, strict=True)
    }
    sources = _leaves(graph, _KINDS) | {
        position: carried[str(node.label)].inside.whole
        for position, node in enumerate(graph.nodes)
        if node.op == "state"
    }
    named = [("output", graph.output_node), *((f"watched.{name}", node) for name, node in watched)]
    outputs = [(Buffer(name, Kind.TOKEN, graph.nodes[n].width).whole, n) for name, n in named]
    return order(graph.nodes, sources, list(carried.values()), outputs, set(kept), Kind.TAPE)


def _remembered(nodes: list[Node], forward_count: int, roots: list[int]) -> set[int]:
    """The nodes of the forward pass that it must leave on the tape for the backward pass."""
    used = ancestry(nodes, roots, stop=lambda node: node < forward_count)
    remembered: set[int] = set()
    known = {node for node, (op, *_) in enumerate(nodes) if op in ("constant", "mask", "vector")}
    for node in used:
        if node < forward_count and node not in known:
            if not (nodes[node].op in _CHEAP and known.issuperset(nodes[node].args)):
                remembered.add(node)
            known.add(node)
    return remembered


def describe(sweep: Pass) -> str:
    """A pass as text, one line a stage."""

    def text(view: View) -> str:
        whole = view.width == view.buffer.width
        return view.buffer.name + ("" if whole else f"[{view.start}:{view.start + view.width}]")

    lines = []
    for phase in ("before", "step", "after"):
        for stage in getattr(sweep, phase):
            if isinstance(stage, Product):
                matrix = f"[{' '.join(stage.weights)}]{'' if stage.transposed else '.T'}"
                line = f"{text(stage.target)} = {text(stage.operand)} @ {matrix}"
            elif isinstance(stage, Reduction):
                line = f"{text(stage.target)} = {stage.scale:g} * {stage.op}({text(stage.operand)})"
            else:
                stores = ", ".join(text(view) for view, _ in stage.stores)
                line = f"{stores} = pointwise({', '.join(map(text, stage.loads))})"
            lines.append(f"{phase:7}{line}")
    return "\n".join(lines)

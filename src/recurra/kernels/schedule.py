"""From the nodes of one pass to its stages.

Products and reductions need whole rows, so they cut a step into levels. Between them, each
pointwise node is computed in the first region that needs it, and stored only if a later stage does.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from recurra.graph.nodes import POINTWISE, REDUCTIONS, Builder, Node, ancestry
from recurra.kernels.buffers import (
    CALLERS,
    Buffer,
    Kind,
    Pass,
    Product,
    Reduction,
    Region,
    Stage,
    View,
    views,
)

_BEFORE, _STEP, _AFTER = range(3)
_WHOLE_ROW = {"matmul", "matmul_transposed", *REDUCTIONS}


class Carried(NamedTuple):
    """A state or its gradient: the caller's buffer, the working one, and its next value."""

    outside: Buffer
    inside: Buffer
    result: int


class _Time(NamedTuple):
    phase: int
    level: int


def order(
    nodes: Sequence[Node],
    sources: Mapping[int, View],
    carried: Sequence[Carried],
    outputs: Sequence[tuple[View, int]],
    kept: Collection[int],
    tape: Kind,
) -> tuple[Pass, dict[int, View]]:
    """The pass that computes `carried` and `outputs` from the nodes stored in `sources`.

    The `kept` nodes are left in buffers of the kind `tape`; the second result tells where.
    """
    # To this pass a source is a leaf, whatever it was made of.
    nodes = [n._replace(op="source", args=()) if p in sources else n for p, n in enumerate(nodes)]
    results = [state.result for state in carried]
    live = ancestry(nodes, [*results, *(node for _, node in outputs), *kept])
    ready = _ready_times(nodes, live, sources, set(ancestry(nodes, results)))
    draft = _Draft(nodes, ready, dict(sources), kept, tape)

    # Work is handed out in the order of time, so that whatever is shared is computed early enough.
    work: list[tuple[_Time, int, View | None]] = [
        *((ready[node], node, None) for node in live if nodes[node].op not in POINTWISE),
        *((draft.due(node), node, None) for node in kept if nodes[node].op in POINTWISE),
        *((draft.due(node), node, view) for view, node in outputs),
        *((draft.last, state.result, state.inside.whole) for state in carried),
    ]
    operands = [nodes[node].args[0] for node in live if nodes[node].op in _WHOLE_ROW]
    work += [(ready[node], node, None) for node in operands if nodes[node].op in POINTWISE]
    for time, node, view in sorted(work, key=lambda item: (item[0], item[2] is not None, item[1])):
        if view is None:
            draft.compute(node, time)
        else:
            draft.store(node, time, view)
    on_tape = {node: draft.keep(node) for node in sorted(kept)}
    pairs = tuple((state.outside, state.inside) for state in carried)
    sweep = Pass(draft.stages(_BEFORE), draft.stages(_STEP), draft.stages(_AFTER), pairs)
    return _with_block_buffers(sweep), on_tape


def _ready_times(
    nodes: Sequence[Node], live: Sequence[int], sources: Mapping[int, View], recurring: set[int]
) -> dict[int, _Time]:
    """The earliest time for each node. A product that no state needs waits for `after`."""
    ready: dict[int, _Time] = {}
    for node in live:
        stepwise = node in sources and sources[node].buffer.kind in (Kind.STEP, Kind.SEQUENCE)
        first = _Time(_STEP if stepwise else _BEFORE, 0)
        time = max([first, *(ready[arg] for arg in nodes[node].args)])
        if nodes[node].op in _WHOLE_ROW:
            if time.phase == _STEP and node not in recurring:
                time = _Time(_AFTER, 0)
            time = _Time(time.phase, time.level + 1)
        ready[node] = time
    return ready


@dataclass
class _RegionDraft:
    builder: Builder = field(default_factory=Builder)
    values: dict[int, int] = field(default_factory=dict)  # from the pass's nodes to the builder's
    loads: dict[View, int] = field(default_factory=dict)
    stores: dict[View, int] = field(default_factory=dict)


class _Draft:
    """The stages so far. At each time, whole-row stages run first and regions after them."""

    def __init__(
        self,
        nodes: Sequence[Node],
        ready: Mapping[int, _Time],
        direct: dict[int, View],
        kept: Collection[int],
        tape: Kind,
    ) -> None:
        self.nodes, self.ready, self.kept, self.tape = nodes, ready, kept, tape
        self.last = max([_Time(_STEP, 0), *(t for t in ready.values() if t.phase < _AFTER)])
        self.direct = direct  # where sources lie, and where whole-row stages leave their results
        self.stored: dict[int, View] = {}  # where regions have left values
        self.computed: dict[int, _Time] = {}
        self.whole_row: dict[_Time, list[Stage]] = defaultdict(list)
        self.regions: dict[tuple[_Time, int], _RegionDraft] = defaultdict(_RegionDraft)

    def due(self, node: int) -> _Time:
        """When to store a node that no stage waits for: plain copies join the last region."""
        time = self.ready[node]
        is_work = self.nodes[node].op in POINTWISE and time.phase >= _STEP
        return time if is_work else max(time, self.last)

    def compute(self, node: int, time: _Time) -> None:
        op, args, width, label, heads = self.nodes[node]
        if op in POINTWISE:
            self._value(node, self.computed.get(node, time))
        elif op == "slice":
            self.direct[node] = self.direct[args[0]].part(int(str(label)), width)
        elif op == "concat":
            self.direct[node], column = self._buffer(node, width), 0
            for part in args:
                self.store(part, time, self.direct[node].part(column, self.nodes[part].width))
                column += self.nodes[part].width
        elif op in REDUCTIONS:
            operand = self._operand(args[0], time.phase)
            self.direct[node] = Buffer(f"{op}{node}", Kind.STEP, 1).whole
            scale = 1 / operand.width if op == "mean" else 1.0
            kind = "max" if op == "max" else "sum"
            self.whole_row[time].append(Reduction(self.direct[node], operand, scale, kind))
        elif op in _WHOLE_ROW:
            assert isinstance(label, tuple)
            operand = self._operand(args[0], time.phase)
            self.direct[node] = self._buffer(node, width)
            product = Product(self.direct[node], operand, label, op != "matmul", heads)
            self.whole_row[time].append(product)

    def store(self, node: int, time: _Time, view: View) -> None:
        """Have a region store `node` in `view`, at `time` or where it is already computed."""
        carried = view.buffer.kind is Kind.STEP and view != self.stored.get(node)
        time = time if carried else self.computed.get(node, time)
        self.regions[time, view.width].stores[view] = self._value(node, time)
        if view.buffer.kind is self.tape and self.nodes[node].op in POINTWISE:
            self.stored.setdefault(node, view)

    def keep(self, node: int) -> View:
        direct = self.direct.get(node)
        return direct if direct and direct.buffer.kind is self.tape else self._copy(node)

    def _buffer(self, node: int, width: int) -> View:
        kind = self.tape if node in self.kept else Kind.STEP
        return Buffer(f"{self.nodes[node].op}{node}", kind, width).whole

    def _copy(self, node: int, time: _Time | None = None) -> View:
        """A buffer of the kernel's own that a region fills with `node`."""
        if node not in self.stored:
            view = self.stored[node] = self._buffer(node, self.nodes[node].width)
            self.store(node, time or self.due(node), view)
        return self.stored[node]

    def _outlived(self, node: int, phase: int) -> bool:
        """Whether `node` is a state or a mask, which only a step can read."""
        return self.nodes[node].op == "source" and self.ready[node].phase == _STEP != phase

    def _operand(self, node: int, phase: int) -> View:
        view = self.direct.get(node)
        if (
            view
            and view.width == self.nodes[node].width
            and view.buffer.kind not in (*CALLERS, Kind.VECTOR)
            and not self._outlived(node, phase)
        ):
            return view
        return self._copy(node, self.ready[node])

    def _value(self, node: int, time: _Time) -> int:
        """Make `node` a value of the region at `time`."""
        width = self.nodes[node].width
        region = self.regions[time, width]

        def is_here(item: int) -> bool:
            op = self.nodes[item].op
            return op == "constant" or (op in POINTWISE and self.computed.get(item, time) == time)

        for item in ancestry(
            self.nodes, [node], stop=lambda n: n in region.values or not is_here(n)
        ):
            if item in region.values:
                continue
            if is_here(item):
                args = tuple(region.values[arg] for arg in self.nodes[item].args)
                made = self.nodes[item]._replace(args=args)
                if args:
                    self.computed[item] = time
            else:
                in_place = item in self.direct and not self._outlived(item, time.phase)
                view = self.direct[item] if in_place else self._copy(item)
                made = Node("load", (), width, region.loads.setdefault(view, len(region.loads)))
            region.values[item] = region.builder.add(made)
        return region.values[node]

    def stages(self, phase: int) -> tuple[Stage, ...]:
        regions: dict[_Time, list[Stage]] = defaultdict(list)
        for (time, width), draft in self.regions.items():
            nodes, stores = tuple(draft.builder.nodes), tuple(draft.stores.items())
            regions[time].append(Region(width, tuple(draft.loads), nodes, stores))
        times = sorted(time for time in {*regions, *self.whole_row} if time.phase == phase)
        return tuple(stage for time in times for stage in self.whole_row[time] + regions[time])


def _with_block_buffers(sweep: Pass) -> Pass:
    """Give scratch buffers that are used outside the step a row for each token."""
    outside = {view.buffer for stage in sweep.before + sweep.after for view in views(stage)}

    def moved(view: View) -> View:
        if view.buffer.kind is Kind.STEP and view.buffer in outside:
            return replace(view, buffer=replace(view.buffer, kind=Kind.BLOCK))
        return view

    def restaged(stage: Stage) -> Stage:
        if isinstance(stage, Region):
            stores = tuple((moved(view), node) for view, node in stage.stores)
            return replace(stage, loads=tuple(map(moved, stage.loads)), stores=stores)
        return replace(stage, target=moved(stage.target), operand=moved(stage.operand))

    before, step, after = (tuple(map(restaged, s)) for s in (sweep.before, sweep.step, sweep.after))
    return Pass(before, step, after, sweep.carried)

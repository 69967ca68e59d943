"""Where a pass's buffers and weights lie.

The kernels' own buffers with a row for each token stand side by side in a few arenas, each a
tensor [tokens, directions * width]. STEP buffers have no memory: they are registers. Weights are
copied into the forms that the products read on every call, because nothing tells reliably whether
a parameter has changed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from recurra.graph.layouts import Layout
from recurra.graph.nodes import Graph
from recurra.kernels.buffers import (
    Buffer,
    Kind,
    Pass,
    Product,
    Region,
    Stage,
    View,
    ceiling,
    round_up,
    views,
)
from recurra.kernels.gpu.codegen import TritonCode
from recurra.kernels.plan import Plan

# Rows and buffers start on multiples of this many numbers, for the sake of wide loads.
_ALIGNMENT = 16
MATRICES, VECTORS = "matrices", "vectors"
_SIDE = 32  # of the square that one program copies


def power_of_two(number: int) -> int:
    """The smallest that is at least `number`."""
    return 1 << (number - 1).bit_length()


def dense_shapes(graph: Graph) -> dict[str, tuple[int, ...]]:
    """The weights' shapes here, where a block-diagonal matrix is multiplied with all its zeros."""
    return {
        name: (rows, *(graph.heads[name] * size for size in columns))
        for name, (rows, *columns) in graph.weights.items()
    }


class Arena(NamedTuple):
    kind: Kind
    multiplied: bool  # in the dtype of products if so, else in float32


GRADIENTS = Arena(Kind.GRADIENT, multiplied=True)


class Place(NamedTuple):
    """A view's first column in the arena or the caller's buffer that is known as `key`."""

    key: Arena | str
    column: int
    stride: int  # from one row to the next
    shared: bool  # whether both directions read the same row


class Memory:
    def __init__(self, plan: Plan, sweep: Pass) -> None:
        terms = [term for gradient in plan.gradients for term in gradient.terms]
        outside = [s for p in (plan.forward, plan.backward) if p for s in p.before + p.after]
        multiplied = {view.buffer for s in outside if isinstance(s, Product) for view in views(s)}
        multiplied |= {view.buffer for term in terms for view in term}
        # The gradients of vectors come first, so that one sum over adjacent columns takes them all.
        summed = [term[0].buffer for term in terms if len(term) == 1 and sweep is plan.backward]
        own = [*summed, *plan.forward.buffers(Kind.TAPE), *sweep.buffers(Kind.GRADIENT, Kind.BLOCK)]

        self.widths: dict[Arena, int] = {}
        self._starts: dict[Buffer, tuple[Arena, int]] = {}
        for buffer in dict.fromkeys(own):
            arena = Arena(buffer.kind, buffer in multiplied or buffer.kind is Kind.GRADIENT)
            start = self.widths.get(arena, 0)
            self._starts[buffer] = arena, start
            self.widths[arena] = start + round_up(buffer.width, _ALIGNMENT)

    def place(self, view: View) -> Place:
        buffer = view.buffer
        if buffer not in self._starts:
            return Place(buffer.name, view.start, buffer.width, buffer.kind is Kind.INPUT)
        arena, start = self._starts[buffer]
        return Place(arena, start + view.start, self.widths[arena], shared=False)


class Panel(NamedTuple):
    """A matrix or its transpose, padded to [height, width], as [width / depth, height, depth]."""

    weight: str
    transposed: bool
    height: int
    width: int
    depth: int


class Weights:
    """Hands out places in two tensors: MATRICES, in the dtype of products, and VECTORS.

    Each is [directions, size]. Its size is known only once all kernels have been written.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.shapes = layout, dense_shapes(layout.graph)
        self.sizes = {MATRICES: 0, VECTORS: 0}
        self._runs: dict[tuple[Panel, ...], int] = {}
        self._vectors: dict[str, int] = {}

    def panels(self, *run: Panel) -> int:
        """Where these panels start, one right after the other."""
        if run not in self._runs:
            self._runs[run] = self._take(MATRICES, sum(p.height * p.width for p in run))
        return self._runs[run]

    def stacked(self, names: Sequence[str]) -> int:
        """Where the matrices start that stand on top of each other as one plain matrix."""
        shapes = [self.shapes[name] for name in names]
        return self.panels(
            *(Panel(n, False, h, w, w) for n, (h, w) in zip(names, shapes, strict=True))
        )

    def vector(self, name: str) -> int:
        if name not in self._vectors:
            self._vectors[name] = self._take(VECTORS, self.shapes[name][0])
        return self._vectors[name]

    def _take(self, tensor: str, size: int) -> int:
        start = self.sizes[tensor]
        self.sizes[tensor] += round_up(size, _ALIGNMENT)
        return start

    def packing(self, first_parameter: int) -> tuple[TritonCode, int]:
        """The kernel that fills a direction's places, and its number of programs.

        It knows each parameter by its position in the layout, counted from `first_parameter`.
        """
        code, programs = TritonCode("pack", "direction"), 0
        code.line("tile = tl.program_id(0)")
        for tensor, size in self.sizes.items():
            code.line(f"{tensor} = {code.tensor(tensor)} + direction * {size}")
        for run, start in self._runs.items():
            for weight, transposed, height, width, depth in run:
                read = *self.shapes[weight], self.layout.graph.heads[weight], transposed
                shape = ", ".join(map(str, (*read, height, width, depth, _SIDE)))
                first, programs = (
                    programs,
                    programs + ceiling(height, _SIDE) * ceiling(width, _SIDE),
                )
                with code.block(f"if (tile >= {first}) & (tile < {programs})"):
                    source = self._source(code, weight, first_parameter)
                    code.line(f"copy_matrix(matrices + {start}, {source}, tile - {first}, {shape})")
                start += height * width
        for weight, start in self._vectors.items():
            with code.block(f"if tile == {programs}"):
                source = self._source(code, weight, first_parameter)
                width = self.shapes[weight][0]
                code.line(f"copy_vector(vectors + {start}, {source}, {width}, {_SIDE**2})")
            programs += 1
        return code, programs

    def _source(self, code: TritonCode, weight: str, first_parameter: int) -> str:
        parameter, start = self.layout.offsets[weight]
        return f"{code.tensor(first_parameter + parameter)} + {start}"


def without_copies(plan: Plan) -> Plan:
    """The plan with the caller's buffers in the place of those that only repeat them.

    A plan copies inputs in and their gradients out, but cuBLAS can use them where they lie.
    """
    replacements: dict[Buffer, Buffer] = {}
    for source, target in _copies(plan.forward.before):
        if source.kind is Kind.INPUT:
            replacements[target] = source
    after = plan.backward.after if plan.backward else ()
    products = {stage.target.buffer for stage in after if isinstance(stage, Product)}
    for source, target in _copies(after):
        if source in products and source.kind is Kind.BLOCK and target.kind is Kind.TOKEN:
            replacements.setdefault(source, target)

    def moved(view: View) -> View:
        return replace(view, buffer=replacements.get(view.buffer, view.buffer))

    def restaged(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        kept: list[Stage] = []
        for stage in stages:
            if not isinstance(stage, Region):
                kept.append(
                    replace(stage, target=moved(stage.target), operand=moved(stage.operand))
                )
                continue
            region = replace(stage, loads=tuple(map(moved, stage.loads)))
            stores = [(moved(view), node) for view, node in stage.stores]
            if needed := tuple((v, node) for v, node in stores if _loaded(region, node) != v):
                kept.append(replace(region, stores=needed))
        return tuple(kept)

    def swept(sweep: Pass) -> Pass:
        before, step, after = map(restaged, (sweep.before, sweep.step, sweep.after))
        return Pass(before, step, after, sweep.carried)

    gradients = tuple(
        replace(gradient, terms=tuple(tuple(map(moved, term)) for term in gradient.terms))
        for gradient in plan.gradients
    )
    return Plan(plan.graph, swept(plan.forward), plan.backward and swept(plan.backward), gradients)


def _loaded(region: Region, position: int) -> View | None:
    node = region.nodes[position]
    return region.loads[int(str(node.label))] if node.op == "load" else None


def _copies(stages: tuple[Stage, ...]) -> list[tuple[Buffer, Buffer]]:
    """The source and target of each plain copy of a whole buffer."""
    return [
        (source.buffer, target.buffer)
        for stage in stages
        if isinstance(stage, Region)
        for target, node in stage.stores
        if (source := _loaded(stage, node))
        and source.buffer.width == source.width == target.width == target.buffer.width
    ]

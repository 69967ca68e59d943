"""A pass's whole loop over time as one kernel, with states and scratch values in registers.

Token `t` of the sequence in `slot` is row `first + t * stride`. In a full batch `first` is
`slot * spacing` and every length is `longest`. A ragged one has no `spacing`, but a TABLE [3, size]
of each slot's sequence, length and first row, longest first. A carried buffer whose bit in
`given` is clear starts as zeros.

Small cells get a `PerSequenceSweep`, and large ones a `cooperative.CooperativeSweep`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

from recurra.kernels.buffers import Kind, Pass, Product, Reduction, Region, View
from recurra.kernels.gpu.codegen import REDUCTIONS, TritonCode, emit_region, filled
from recurra.kernels.gpu.memory import MATRICES, VECTORS, Memory, Panel, Weights
from recurra.kernels.gpu.tiling import PerSequence

TABLE = "table"
_NUMBERS = (
    *("directions", "size", "longest", "spacing", "stride"),
    *("given", "first_slot", "matrices_size", "vectors_size"),
)


def result_key(name: str) -> str:
    """What a sweep calls the tensor in which it leaves a carried SEQUENCE buffer."""
    return f"result.{name}"


class Sweep(ABC):
    """Writes the kernel. A subclass says which part of a step one program takes, and multiplies.

    A program holds a tile of each value. A product's stacked side is cut into one piece for each
    matrix, so that the same columns of all gates meet in the same program.
    """

    store = "tl.store"
    barriers: Sequence[Product | Reduction] = ()  # the stages at which programs wait for each other

    def __init__(self, sweep: Pass, memory: Memory, weights: Weights, *, backward: bool) -> None:
        self.sweep, self.memory, self.weights, self.backward = sweep, memory, weights, backward
        self.code = TritonCode("backward" if backward else "forward", *_NUMBERS)
        self.products = [stage for stage in sweep.step if isinstance(stage, Product)]
        self._values: dict[View, str] = {}
        self._fetched: list[View] = []  # what each step reads from its tokens
        self._following: list[str] = []  # the same for the next step
        self._unstored: dict[View, str] = {}
        self._late: dict[View, str] = {}  # the previous step's results after its last barrier

    @abstractmethod
    def tile(self, width: int) -> list[int]:
        """The shape of a program's part of a value."""

    @abstractmethod
    def columns(self, width: int) -> str:
        """Which columns of a value a program has."""

    @abstractmethod
    def prepare(self) -> None:
        """Define `slot`, and whatever the products need before the loop."""

    @abstractmethod
    def multiply(self, product: Product, operands: Sequence[str]) -> list[str]:
        """A tile for each piece of the target, from one for each piece of the operand."""

    @abstractmethod
    def reduce(self, reduction: Reduction, operand: str) -> str: ...

    @abstractmethod
    def count_steps(self) -> str: ...

    def pieces(self, product: Product) -> tuple[list[View], list[View]]:
        """The operand and the target, of which one is cut by matrix."""
        stacked = product.operand if product.transposed else product.target
        heights = [self.weights.shapes[name][0] for name in product.weights]
        cut = list(map(stacked.part, accumulate(heights, initial=0), heights))
        return (cut, [product.target]) if product.transposed else ([product.operand], cut)

    def write(self) -> TritonCode:
        code = self.code
        code.line("direction = tl.program_id(2)")
        for tensor in (MATRICES, VECTORS):
            size = f"tl.multiple_of(direction * {tensor}_size, 16)"
            code.line(f"{tensor} = {code.tensor(tensor)} + {size}")
        self.prepare()
        self._find_sequences()
        self._fetched = self._load_invariants()
        states = {
            inside.whole: self._load_own(outside.whole, f"(present & ((given >> {bit} & 1) != 0))")
            for bit, (outside, inside) in enumerate(self.sweep.carried)
        }
        # Each step fetches the next one's rows, so that it never waits for memory.
        current = self._fetch("0")
        late = {view: code.let(filled(self.tile(view.width), 0.0)) for view in self._written_late()}

        with code.block("for count in tl.range(0, steps, num_stages=1)"):
            self._values |= states
            for view, name in zip(self._fetched, current, strict=True):
                self._values[view] = code.let(f"{name}.to(tl.float32)")
            self._late = dict(late)
            if not self.barriers:
                self._following = self._fetch("(count + 1)")
            for stage in self.sweep.step:
                self._run(stage)
            carried = {name: self._unstored.pop(view) for view, name in late.items()}
            self._store(self._unstored, "count")
            for view, state in states.items():
                carried[state] = code.let(f"tl.where(live, {self._values[view]}, {state})")
            for name, new in [*carried.items(), *zip(current, self._following, strict=True)]:
                code.line(f"{name} = {new}")

        self._store(late, "(steps - 1)")
        for outside, inside in self.sweep.carried:
            address = self._own_address(result_key(outside.name), outside.width)
            mask = self._mask("present", outside.width)
            code.line(f"tl.store({address}, {states[inside.whole]}, mask={mask})")
        return code

    def move_tokens(self, barrier: Product | Reduction) -> None:
        """A step's reads and writes of tokens, between its arrival at a barrier and the wait.

        Anywhere else they would delay the group, because arriving waits for earlier writes.
        """
        self._store(self._late, "(count - 1)")
        self._store(self._unstored, "count")
        if barrier is self.barriers[-1]:
            self._following = self._fetch("(count + 1)")

    def _written_late(self) -> list[View]:
        step = self.sweep.step
        rest = step[step.index(self.barriers[-1]) :] if self.barriers else ()
        written = (view for stage in rest for view in self._accesses(stage)[1])
        return [view for view in written if view.buffer.kind is not Kind.STEP]

    def _store(self, values: dict[View, str], count: str) -> None:
        """Write these out, and empty `values`. No program reads them during this pass."""
        self._locate(count)
        for view, value in values.items():
            mask = self._mask("live", view.width)
            self.code.line(f"{self.store}({self._token_address(view)}, {value}, {mask})")
        values.clear()

    def _find_sequences(self) -> None:
        code = self.code
        code.line("present = slot < size")
        code.line("ragged = spacing == 0")
        full = {"sequence": "slot", "length": "longest", "first": "slot.to(tl.int64) * spacing"}
        for row, (name, otherwise) in enumerate(full.items()):
            listed = f"tl.load({code.tensor(TABLE)} + {row} * size + slot, present & ragged)"
            code.line(f"{name} = tl.where(ragged, {listed}, {otherwise})")
        code.line("length = tl.where(present, length, 0).to(tl.int32)")
        code.line(f"steps = {self.count_steps()}")
        code.line("origin = first + direction * (length - 1).to(tl.int64) * stride")
        code.line("advance = (1 - 2 * direction).to(tl.int64) * stride")

    def _load_invariants(self) -> list[View]:
        """Load the vectors and masks, and give the views that each step reads from its tokens."""
        written: list[View] = []
        fetched: dict[View, None] = {}
        for stage in self.sweep.step:
            reads, writes = self._accesses(stage)
            for view in reads:
                kind = view.buffer.kind
                if view in self._values or kind is Kind.STEP:
                    continue
                if kind is Kind.VECTOR:
                    start = self.weights.vector(view.buffer.name.removeprefix("vector."))
                    columns = self.columns(view.width)
                    load = f"tl.load(vectors + {start} + {columns}, {columns} < {view.width}, 0.0)"
                    self._values[view] = self.code.let(load, "vector")
                elif kind is Kind.SEQUENCE:
                    self._values[view] = self._load_own(view)
                elif not any(_covers(whole, view) for whole in written):
                    fetched[view] = None
            written += writes
        return list(fetched)

    def _accesses(self, stage: Product | Reduction | Region) -> tuple[list[View], list[View]]:
        if isinstance(stage, Region):
            return list(stage.loads), [view for view, _ in stage.stores]
        return (
            self.pieces(stage) if isinstance(stage, Product) else ([stage.operand], [stage.target])
        )

    def _run(self, stage: Product | Reduction | Region) -> None:
        reads, writes = self._accesses(stage)
        if isinstance(stage, Region):
            results = emit_region(
                self.code, stage, self.tile(stage.width), self._values.__getitem__
            )
        elif isinstance(stage, Product):
            targets = self.multiply(stage, [self._operand(view) for view in reads])
            results = list(zip(writes, targets, strict=True))
        else:
            total = self.reduce(stage, self._operand(stage.operand, REDUCTIONS[stage.op][1]))
            results = [(stage.target, self.code.let(f"{total} * {stage.scale!r}"))]
        self._values.update(results)
        self._unstored |= {v: value for v, value in results if v.buffer.kind is not Kind.STEP}

    def _operand(self, view: View, padding: str = "0.0") -> str:
        """A tile that is `padding` past the view's last column."""
        shape = self.tile(view.width)
        if view not in self._values:  # one run of zeros may stand for several matrices' gradients
            return self.code.let(filled(shape, 0.0))
        inside = f"{self.columns(view.width)} < {view.width}"
        value = f"tl.broadcast_to({self._values[view]}, {shape})"
        return self.code.let(
            f"tl.where({inside}, {value}, {padding})" if self.pads(view.width) else value
        )

    @abstractmethod
    def pads(self, width: int) -> bool:
        """Whether some program has columns past `width`."""

    def _locate(self, count: str) -> None:
        """Define `token` and `live` for the step that runs after `count` others."""
        self.code.line(
            f"time = steps - 1 - {count}" if self.backward else f"time = {count} + 0 * steps"
        )
        self.code.line("live = (time >= 0) & (time < length)")
        self.code.line("token = origin + time * advance")

    def _fetch(self, count: str) -> list[str]:
        self._locate(count)
        loads = []
        for view in self._fetched:
            # A single column is a row's sum, which every program needs.
            mask = "live" if view.width == 1 else self._mask("live", view.width)
            address = self._token_address(view, spread=view.width == 1)
            loads.append(self.code.let(f"tl.load({address}, {mask}, 0.0)", "fetched"))
        return loads

    def _token_address(self, view: View, *, spread: bool = False) -> str:
        key, column, stride, shared = self.memory.place(view)
        row = "token" if shared else "(token * directions + direction)"
        start = f"{self.code.tensor(key)} + {row} * {stride} + {column}"
        return start if spread else f"{start} + {self.columns(view.width)}"

    def _own_address(self, key: str, width: int) -> str:
        row = "(direction * size + sequence)"
        return f"{self.code.tensor(key)} + {row} * {width} + {self.columns(width)}"

    def _load_own(self, view: View, rows: str = "present") -> str:
        """The sequence's row of a SEQUENCE buffer."""
        address = self._own_address(view.buffer.name, view.width)
        load = f"tl.load({address}, {self._mask(rows, view.width)}, 0.0).to(tl.float32)"
        return self.code.let(load, "own")

    def _mask(self, rows: str, width: int) -> str:
        return f"{rows} & ({self.columns(width)} < {width})" if self.pads(width) else rows


class PerSequenceSweep(Sweep):
    """One program for each sequence, with the weights in its multiprocessor.

    A batch rarely has more sequences than the GPU has multiprocessors, so a step's latency is all
    that counts. Plain float32 arithmetic on one row has less of it than the matrix units on
    sixteen.
    """

    store = "store_as_held"

    def __init__(
        self, sweep: Pass, memory: Memory, weights: Weights, tiling: PerSequence, *, backward: bool
    ) -> None:
        super().__init__(sweep, memory, weights, backward=backward)
        self.tiling = tiling
        self._held: dict[Panel, str] = {}

    def tile(self, width: int) -> list[int]:
        return [self.tiling.padded(width)]

    def columns(self, width: int) -> str:
        return f"tl.arange(0, {self.tiling.padded(width)})"

    def pads(self, width: int) -> bool:
        return self.tiling.padded(width) > width

    def count_steps(self) -> str:
        return "length"

    def prepare(self) -> None:
        self.code.line("slot = first_slot + tl.program_id(1)")
        room = self.tiling.held
        for panel in dict.fromkeys(p for product in self.products for p in self._panels(product)):
            if panel.height * panel.width <= room:
                room -= panel.height * panel.width
                self._held[panel] = self._load(panel)

    def multiply(self, product: Product, operands: Sequence[str]) -> list[str]:
        code, depth = self.code, self.tiling.depth
        panels = self._panels(product)
        rows = [
            code.let(f"tl.reshape({operand}, [{panel.width // depth}, {depth}])[:, None, :]")
            for operand, panel in zip(operands, panels, strict=False)
        ]
        # The first sum stays within each thread, and the second takes a shuffle or two.
        partial = [
            code.let(f"tl.sum({self._held.get(panel) or self._load(panel)} * {row}, 0)")
            for panel, row in zip(panels, rows * len(panels), strict=False)
        ]
        if product.transposed:
            partial = [" + ".join(partial)]
        return [code.let(f"tl.sum({terms}, 1)") for terms in partial]

    def reduce(self, reduction: Reduction, operand: str) -> str:
        return self.code.let(f"{REDUCTIONS[reduction.op][0]}({operand}, 0)")

    def _panels(self, product: Product) -> list[Panel]:
        panels = []
        for name in product.weights:
            rows, columns = map(self.tiling.padded, self.weights.shapes[name])
            height, width = (columns, rows) if product.transposed else (rows, columns)
            panels.append(Panel(name, product.transposed, height, width, self.tiling.depth))
        return panels

    def _load(self, panel: Panel) -> str:
        _, _, height, width, depth = panel
        # Loaded flat, so that neighbouring threads take neighbouring numbers in every Triton.
        offsets = f"tl.arange(0, {height * width})"
        address = f"matrices + {self.weights.panels(panel)} + ({offsets})"
        load = f"tl.load({address}, eviction_policy='evict_last').to(tl.float32)"
        return self.code.let(f"tl.reshape({load}, {[width // depth, height, depth]})", "weights")


def _covers(whole: View, part: View) -> bool:
    return whole.buffer == part.buffer and 0 <= part.start - whole.start < whole.width

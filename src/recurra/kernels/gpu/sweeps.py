"""A pass's whole loop over time as one kernel, with states and scratch values in registers.

Token `t` of the sequence in `slot` is row `first + t * stride`. In a full batch `first` is
`slot * spacing` and every length is `longest`. A ragged one has a TABLE [3, size] of each slot's
sequence, length and first row, longest first.

Small cells get a `PerSequenceSweep`, and large ones a `CooperativeSweep`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

from recurra.kernels.buffers import Kind, Pass, Product, Reduction, Region, View, round_up
from recurra.kernels.gpu.codegen import TritonCode, emit_region, filled
from recurra.kernels.gpu.memory import MATRICES, VECTORS, Memory, Panel, Weights, power_of_two
from recurra.kernels.gpu.tiling import Cooperative, PerSequence

TABLE = "table"
_NUMBERS = (
    *("directions", "size", "longest", "ragged", "spacing", "stride"),
    *("first_slot", "matrices_size", "vectors_size"),
)
EXCHANGE = "exchange"  # int32 [groups, directions, words], zero at the launch
_LINE = 32  # words in a cache line, so that counters do not disturb each other
_TOGETHER = 4  # matrices multiplied in one loop, which bounds the shared memory


def result_key(name: str) -> str:
    """What a sweep calls the tensor in which it leaves a carried SEQUENCE buffer."""
    return f"result.{name}"


class Sweep(ABC):
    """Writes the kernel. A subclass says which part of a step one program takes, and multiplies.

    A program holds a tile of each value. A product's stacked side is cut into one piece for each
    matrix, so that the same columns of all gates meet in the same program.
    """

    store = "tl.store"

    def __init__(self, sweep: Pass, memory: Memory, weights: Weights, *, backward: bool) -> None:
        self.sweep, self.memory, self.weights, self.backward = sweep, memory, weights, backward
        self.code = TritonCode("backward" if backward else "forward", *_NUMBERS)
        self.products = [stage for stage in sweep.step if isinstance(stage, Product)]
        self._values: dict[View, str] = {}
        self._unstored: list[tuple[View, str]] = []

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
    def row_sum(self, reduction: Reduction, operand: str) -> str: ...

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
        fetched = self._load_invariants()
        states = {
            inside.whole: self._load_own(outside.whole) for outside, inside in self.sweep.carried
        }
        # Each step fetches the next one's rows, so that it never waits for memory.
        current = self._fetch(fetched, "0")

        with code.block("for count in tl.range(0, steps, num_stages=1)"):
            self._values |= states
            for view, name in zip(fetched, current, strict=True):
                self._values[view] = code.let(f"{name}.to(tl.float32)")
            following = self._fetch(fetched, "(count + 1)")
            self._locate("count")
            for stage in self.sweep.step:
                self._run(stage)
            self.store_tokens()
            updated = [
                code.let(f"tl.where(live, {self._values[v]}, {s})") for v, s in states.items()
            ]
            for name, new in zip([*states.values(), *current], updated + following, strict=True):
                code.line(f"{name} = {new}")

        for outside, inside in self.sweep.carried:
            address = self._own_address(result_key(outside.name), outside.width)
            mask = self._mask("present", outside.width)
            code.line(f"tl.store({address}, {states[inside.whole]}, mask={mask})")
        return code

    def store_tokens(self) -> None:
        """Write out what has been computed so far. No program reads it during this pass."""
        for view, value in self._unstored:
            mask = self._mask("live", view.width)
            self.code.line(f"{self.store}({self._token_address(view)}, {value}, {mask})")
        self._unstored.clear()

    def _find_sequences(self) -> None:
        code = self.code
        code.line("present = slot < size")
        full = {"sequence": "slot", "length": "longest", "first": "slot.to(tl.int64) * spacing"}
        for row, (name, otherwise) in enumerate(full.items()):
            listed = f"tl.load({code.tensor(TABLE)} + {row} * size + slot, present & (ragged != 0))"
            code.line(f"{name} = tl.where(ragged != 0, {listed}, {otherwise})")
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
            total = self.row_sum(stage, self._operand(stage.operand))
            results = [(stage.target, self.code.let(f"{total} * {stage.scale!r}"))]
        self._values.update(results)
        self._unstored += [item for item in results if item[0].buffer.kind is not Kind.STEP]

    def _operand(self, view: View) -> str:
        """A tile that is zero past the view's last column."""
        shape = self.tile(view.width)
        if view not in self._values:  # one run of zeros may stand for several matrices' gradients
            return self.code.let(filled(shape, 0.0))
        inside = f"{self.columns(view.width)} < {view.width}"
        value = f"tl.broadcast_to({self._values[view]}, {shape})"
        return self.code.let(
            f"tl.where({inside}, {value}, 0.0)" if self.pads(view.width) else value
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

    def _fetch(self, views: Sequence[View], count: str) -> list[str]:
        self._locate(count)
        loads = []
        for view in views:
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

    def _load_own(self, view: View) -> str:
        """The sequence's row of a SEQUENCE buffer."""
        address = self._own_address(view.buffer.name, view.width)
        load = f"tl.load({address}, {self._mask('present', view.width)}, 0.0).to(tl.float32)"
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

    def row_sum(self, reduction: Reduction, operand: str) -> str:
        return self.code.let(f"tl.sum({operand}, 0)")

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


class CooperativeSweep(Sweep):
    """A group of programs for each block of sequences, whose members share out the columns.

    Before a product or a sum, every member writes its columns of the operand to the group's
    EXCHANGE and waits at a barrier. That cannot deadlock, because a cooperative launch starts all
    programs together or fails. Each such stage has a counter of its own, and its operand is
    double-buffered: a member can be at most one step ahead of one that is still reading.
    """

    def __init__(
        self, sweep: Pass, memory: Memory, weights: Weights, tiling: Cooperative, *, backward: bool
    ) -> None:
        super().__init__(sweep, memory, weights, backward=backward)
        self.tiling, self.chunk = tiling, tiling.slices * tiling.depth
        if any(isinstance(stage, Reduction) for stage in sweep.step):
            # Triton 3.6 can fail to compile a `tl.store` of a value that a row's sum went into.
            self.store = "store_as_held"
        self.words = 0  # of one group's exchange
        self._counters: dict[Product | Reduction, int] = {}
        for stage in sweep.step:
            if not isinstance(stage, Region):
                self._counters[stage] = self.words
                self.words += _LINE + round_up(2 * self._copy_bytes(stage) // 4, _LINE)

    def tile(self, width: int) -> list[int]:
        return [self.tiling.rows, self.tiling.share(width)]

    def columns(self, width: int) -> str:
        share = self.tiling.share(width)
        return f"(member * {share} + tl.arange(0, {share}))[None, :]"

    def pads(self, width: int) -> bool:
        return self.tiling.share(width) * self.tiling.members > width

    def count_steps(self) -> str:
        return "tl.max(length)"

    def prepare(self) -> None:
        code, rows = self.code, self.tiling.rows
        code.line("member = tl.program_id(0)")
        code.line(f"row = tl.arange(0, {rows})[:, None]")
        code.line(f"slot = first_slot + tl.program_id(1) * {rows} + row")
        group = f"((first_slot // {rows} + tl.program_id(1)) * directions + direction).to(tl.int64)"
        code.line(f"exchange = {code.tensor(EXCHANGE)} + {group} * {self.words}")

    def multiply(self, product: Product, operands: Sequence[str]) -> list[str]:
        code, tiling, chunk = self.code, self.tiling, self.chunk
        shared = self._shared(product, "matrices.dtype.element_ty", tiling.itemsize)
        start = 0
        for piece, operand in zip(self.pieces(product)[0], operands, strict=True):
            # As [chunks, rows, chunk], like the weights.
            column = code.let(self.columns(piece.width))
            place = f"({column} // {chunk} * {tiling.rows} + row) * {chunk} + {column} % {chunk}"
            mask = f", {column} < {round_up(piece.width, chunk)}" if self.pads(piece.width) else ""
            code.line(f"tl.store({shared} + {start * tiling.rows} + {place}, {operand}{mask})")
            start += round_up(piece.width, chunk)
        self._barrier(product)
        targets = self._targets(product)
        groups = [targets[first : first + _TOGETHER] for first in range(0, len(targets), _TOGETHER)]
        return [tile for group in groups for tile in self._sum_up(shared, start // chunk, group)]

    def row_sum(self, reduction: Reduction, operand: str) -> str:
        code, members = self.code, power_of_two(self.tiling.members)
        shared = code.let(f"{self._shared(reduction, 'tl.float32', 4)} + row * {members}")
        code.line(f"tl.store({shared} + member, tl.sum({operand}, 1)[:, None])")
        self._barrier(reduction)
        parts = f"tl.load({shared} + tl.arange(0, {members})[None, :], cache_modifier='.cg')"
        return code.let(f"tl.sum({parts}, 1)[:, None]")

    def _sum_up(self, shared: str, chunks: int, targets: Sequence[tuple[int, int]]) -> list[str]:
        code, tiling = self.code, self.tiling
        slices = [tiling.slices] if tiling.slices > 1 else []
        sums = [code.let(filled([*slices, *self.tile(width)], 0.0), "sum") for _, width in targets]

        with code.block(f"for chunk in tl.range(0, {chunks}, num_stages={tiling.stages})"):
            matrices = [self._load_weights(start, width) for start, width in targets]
            offsets = self._offsets(tiling.rows, transposed=False)
            address = f"{shared} + chunk * {tiling.rows * self.chunk} + ({offsets})"
            operand = code.let(f"tl.load({address}, cache_modifier='.cg')")
            for total, matrix in zip(sums, matrices, strict=True):
                precision = f"input_precision='{tiling.precision}'"
                code.line(f"{total} = tl.dot({operand}, {matrix}, {total}, {precision})")
        return [code.let(f"add_slices({total})") if slices else total for total in sums]

    def _load_weights(self, start: int, width: int) -> str:
        share = self.tiling.share(width)
        corner = f"(chunk * {self.tiling.members} + member) * {share * self.chunk}"
        offsets = self._offsets(share, transposed=True)
        return self.code.let(f"tl.load(matrices + {start} + {corner} + ({offsets}))", "weights")

    def _offsets(self, rows: int, *, transposed: bool) -> str:
        """Of a [rows, chunk] block, as [slices, rows, depth] or [slices, depth, rows]."""
        slices, depth = self.tiling.slices, self.tiling.depth
        row, term = f"tl.arange(0, {rows}) * {self.chunk}", f"tl.arange(0, {depth})"
        first, second = (term, row) if transposed else (row, term)
        offsets = f"({first})[:, None] + ({second})[None, :]"
        if slices == 1:
            return offsets
        return f"tl.arange(0, {slices})[:, None, None] * {depth} + ({offsets})[None, :, :]"

    def _targets(self, product: Product) -> list[tuple[int, int]]:
        """For each piece of the target, where its weights start, and its width."""
        operands, targets = self.pieces(product)
        runs = [product.weights] if product.transposed else [(name,) for name in product.weights]
        found = []
        for names, target in zip(runs, targets, strict=True):
            height = self.tiling.share(target.width) * self.tiling.members
            panels = (
                Panel(name, product.transposed, height, round_up(o.width, self.chunk), self.chunk)
                for name, o in zip(names, operands, strict=True)
            )
            found.append((self.weights.panels(*panels), target.width))
        return found

    def _terms(self, product: Product) -> int:
        return sum(round_up(piece.width, self.chunk) for piece in self.pieces(product)[0])

    def _copy_bytes(self, stage: Product | Reduction) -> int:
        if isinstance(stage, Product):
            return self.tiling.rows * self._terms(stage) * self.tiling.itemsize
        return self.tiling.rows * power_of_two(self.tiling.members) * 4

    def _shared(self, stage: Product | Reduction, dtype: str, itemsize: int) -> str:
        """A pointer to this step's copy of the stage's operand."""
        copies = f"(exchange + {self._counters[stage] + _LINE}).to(tl.pointer_type({dtype}))"
        return self.code.let(
            f"{copies} + count % 2 * {self._copy_bytes(stage) // itemsize}", "shared"
        )

    def _barrier(self, stage: Product | Reduction) -> None:
        counter = f"exchange + {self._counters[stage]}"
        self.code.line(f"arrive({counter})")
        self.store_tokens()  # while the others are on their way
        self.code.line(f"wait({counter}, (count + 1) * {self.tiling.members})")


def _covers(whole: View, part: View) -> bool:
    return whole.buffer == part.buffer and 0 <= part.start - whole.start < whole.width

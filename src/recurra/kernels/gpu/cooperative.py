"""The sweep for large cells, in which a group of programs shares out a step's columns."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from recurra.kernels.buffers import Pass, Product, Reduction, Region, round_up
from recurra.kernels.gpu.codegen import REDUCTIONS, filled
from recurra.kernels.gpu.memory import Memory, Panel, Weights, power_of_two
from recurra.kernels.gpu.sweeps import Sweep
from recurra.kernels.gpu.tiling import Cooperative

EXCHANGE = "exchange"  # int32 [groups, directions, words], zero at the launch
_LINE = 32  # words in a cache line, so that counters do not disturb each other
_MOST_FUSED = 4


class Fused(NamedTuple):
    """Pieces of a product's target that are equally wide, and that one `tl.dot` computes."""

    start: int  # of their weights, each piece's as [chunks, members * share, chunk]
    pieces: int
    share: int
    terms: int
    chunk: int  # terms that are loaded at once
    slices: int  # parts of a chunk that different warps take

    @property
    def columns(self) -> int:
        return power_of_two(self.pieces) * self.share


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
        self.tiling = tiling
        self.barriers = [stage for stage in sweep.step if not isinstance(stage, Region)]
        if len(self.barriers) > len(self.products):
            # Triton 3.6 can fail to compile a `tl.store` of a value that a row's sum went into.
            self.store = "store_as_held"
        self._fused = {product: self._fuse(product) for product in self.products}
        self._held: dict[Fused, list[str]] = {}
        self.words = 0  # of one group's exchange
        self._counters: dict[Product | Reduction, int] = {}
        for stage in self.barriers:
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
        if not self.backward:  # whose operands are too wide to gain by being loaded at once
            self._hold_weights()

    def _hold_weights(self) -> None:
        """Load them before the loop, if they fit in shared memory beside a whole operand."""
        every = [fused for each in self._fused.values() for fused in each]
        operand = max((self.tiling.rows * fused.terms for fused in every), default=0)
        if operand + sum(fused.columns * fused.terms for fused in every) <= self.tiling.held:
            for fused in every:
                chunks = range(fused.terms // fused.chunk)
                self._held[fused] = [self._load_weights(fused, chunk) for chunk in chunks]

    def multiply(self, product: Product, operands: Sequence[str]) -> list[str]:
        code, rows, chunk = self.code, self.tiling.rows, self._fused[product][0].chunk
        shared = self._shared(product, "matrices.dtype.element_ty", self.tiling.itemsize)
        start = 0
        for piece, operand in zip(self.pieces(product)[0], operands, strict=True):
            # As [chunks, rows, chunk], like the weights.
            column = code.let(self.columns(piece.width))
            place = f"({column} // {chunk} * {rows} + row) * {chunk} + {column} % {chunk}"
            mask = f", {column} < {round_up(piece.width, chunk)}" if self.pads(piece.width) else ""
            code.line(f"tl.store({shared} + {start * rows} + {place}, {operand}{mask})")
            start += round_up(piece.width, chunk)
        self._barrier(product)
        totals = [(fused, self._dot(shared, fused)) for fused in self._fused[product]]
        return [tile for fused, total in totals for tile in self._split(fused, total)]

    def reduce(self, reduction: Reduction, operand: str) -> str:
        code, members = self.code, power_of_two(self.tiling.members)
        shared = code.let(f"{self._shared(reduction, 'tl.float32', 4)} + row * {members}")
        function, padding = REDUCTIONS[reduction.op]
        code.line(f"tl.store({shared} + member, {function}({operand}, 1)[:, None])")
        self._barrier(reduction)
        each = code.let(f"tl.arange(0, {members})[None, :]")
        exists = f"{each} < {self.tiling.members}"
        parts = f"tl.load({shared} + {each}, {exists}, {padding}, cache_modifier='.cg')"
        return code.let(f"{function}({parts}, 1)[:, None]")

    def _fuse(self, product: Product) -> list[Fused]:
        """The product's target, piece by piece. This also gives its weights their places."""
        tiling, (operands, targets) = self.tiling, self.pieces(product)
        names = [product.weights] if product.transposed else [(name,) for name in product.weights]
        runs = []
        pairs = zip(names, targets, strict=True)
        for share, alike in groupby(pairs, lambda pair: tiling.share(pair[1].width)):
            run = [each for each, _ in alike]
            runs += [(share, run[n : n + _MOST_FUSED]) for n in range(0, len(run), _MOST_FUSED)]
        columns = max(share * power_of_two(len(run)) for share, run in runs)
        chunk = tiling.chunk(columns, max(operand.width for operand in operands))
        widths = [round_up(operand.width, chunk) for operand in operands]

        found = []
        for share, run in runs:
            panels = (
                Panel(name, product.transposed, share * tiling.members, width, chunk)
                for piece in run
                for name, width in zip(piece, widths, strict=True)
            )
            slices = tiling.slices if len(run) == 1 and chunk >= 16 * tiling.slices else 1
            start = self.weights.panels(*panels)
            found.append(Fused(start, len(run), share, sum(widths), chunk, slices))
        return found

    def _dot(self, shared: str, fused: Fused) -> str:
        """The pieces side by side, as [rows, fused.columns]."""
        code, rows, chunks = self.code, self.tiling.rows, fused.terms // fused.chunk
        slices = [fused.slices] if fused.slices > 1 else []
        total = code.let(filled([*slices, rows, fused.columns], 0.0), "sum")

        def load(chunk: int | str) -> str:
            offsets = _offsets(fused, f"tl.arange(0, {rows}) * {fused.chunk}", transposed=False)
            address = f"{shared} + {chunk} * {rows * fused.chunk} + ({offsets})"
            return code.let(f"tl.load({address}, cache_modifier='.cg')")

        def add(operand: str, matrix: str) -> None:
            precision = f"input_precision='{self.tiling.precision}'"
            code.line(f"{total} = tl.dot({operand}, {matrix}, {total}, {precision})")

        if fused in self._held:
            for pair in zip([*map(load, range(chunks))], self._held[fused], strict=True):
                add(*pair)
        else:
            with code.block(f"for chunk in tl.range(0, {chunks}, num_stages={self.tiling.stages})"):
                add(load("chunk"), self._load_weights(fused, "chunk"))
        return code.let(f"add_slices({total})") if slices else total

    def _split(self, fused: Fused, total: str) -> list[str]:
        def halves(tile: str, width: int) -> list[str]:
            if width == fused.share:
                return [tile]
            both = f"tl.reshape({tile}, [{self.tiling.rows}, 2, {width // 2}])"
            pair = self.code.let(f"tl.split(tl.permute({both}, (0, 2, 1)))")
            return [part for n in (0, 1) for part in halves(f"{pair}[{n}]", width // 2)]

        return halves(total, fused.columns)[: fused.pieces]

    def _load_weights(self, fused: Fused, chunk: int | str) -> str:
        members, share = self.tiling.members, fused.share
        column = self.code.let(f"tl.arange(0, {fused.columns})")
        # The columns that only pad the tile repeat the first piece.
        piece = f"{column} // {share} % {fused.pieces} * {members * share * fused.terms}"
        offsets = _offsets(fused, f"{piece} + {column} % {share} * {fused.chunk}", transposed=True)
        corner = f"{fused.start} + ({chunk} * {members} + member) * {share * fused.chunk}"
        return self.code.let(f"tl.load(matrices + {corner} + ({offsets}))", "weights")

    def _copy_bytes(self, stage: Product | Reduction) -> int:
        if isinstance(stage, Product):
            return self.tiling.rows * self._fused[stage][0].terms * self.tiling.itemsize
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
        self.move_tokens(stage)
        self.code.line(f"wait({counter}, (count + 1) * {self.tiling.members})")


def _offsets(fused: Fused, rows: str, *, transposed: bool) -> str:
    """Of a chunk whose rows start at `rows`, as [slices, rows, depth] or [slices, depth, rows]."""
    depth = fused.chunk // fused.slices
    terms = f"tl.arange(0, {depth})"
    first, second = (terms, rows) if transposed else (rows, terms)
    offsets = f"({first})[:, None] + ({second})[None, :]"
    if fused.slices == 1:
        return offsets
    return f"tl.arange(0, {fused.slices})[:, None, None] * {depth} + ({offsets})[None, :, :]"

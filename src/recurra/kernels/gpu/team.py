"""Large cells: a team of programs for each block of sequences, which share out the columns.

Before a product or a sum, every member writes its columns of the operand to the team's EXCHANGE
and waits for the others. That cannot deadlock, because a cooperative launch starts all programs
together or fails. Each such stage has a counter of its own, and two copies of its operand that
take turns: a member can be at most one step ahead of one that is still reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from recurra.kernels.buffers import Pass, Product, Reduction, Region, ceiling, round_up
from recurra.kernels.gpu.memory import Memory, power_of_two
from recurra.kernels.gpu.pointwise import filled
from recurra.kernels.gpu.sweeps import Sweep
from recurra.kernels.gpu.weights import Panel, Weights

EXCHANGE = "exchange"  # int32 [teams, directions, words], zero at the launch
_LINE = 32  # words in a cache line, so that counters do not disturb each other
_TOGETHER = 4  # matrices multiplied in one loop, which bounds the shared memory


@dataclass(frozen=True)
class Team:
    members: int
    rows: int
    warps: int
    slices: int  # parts of a sum that different warps take at once; 1, or as many as `warps`
    depth: int  # terms of a sum in one slice
    stages: int
    precision: str  # of float32 products, as `tl.dot` names it
    itemsize: int

    def share(self, width: int) -> int:
        return max(power_of_two(ceiling(width, self.members)), 8)


class TeamSweep(Sweep):
    def __init__(
        self, sweep: Pass, memory: Memory, weights: Weights, tiling: Team, *, backward: bool
    ) -> None:
        super().__init__(sweep, memory, weights, backward=backward)
        self.tiling, self.chunk = tiling, tiling.slices * tiling.depth
        if any(isinstance(stage, Reduction) for stage in sweep.step):
            # Triton 3.6 can fail to compile a `tl.store` of a value that a row's sum went into.
            self.store = "store_as_held"
        self.words = 0  # of one team's exchange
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
        team = f"((first_slot // {rows} + tl.program_id(1)) * directions + direction).to(tl.int64)"
        code.line(f"exchange = {code.tensor(EXCHANGE)} + {team} * {self.words}")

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
        self._meet(product)
        targets = self._targets(product)
        groups = [targets[first : first + _TOGETHER] for first in range(0, len(targets), _TOGETHER)]
        return [tile for group in groups for tile in self._sum_up(shared, start // chunk, group)]

    def row_sum(self, reduction: Reduction, operand: str) -> str:
        code, members = self.code, power_of_two(self.tiling.members)
        shared = code.let(f"{self._shared(reduction, 'tl.float32', 4)} + row * {members}")
        code.line(f"tl.store({shared} + member, tl.sum({operand}, 1)[:, None])")
        self._meet(reduction)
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

    def _meet(self, stage: Product | Reduction) -> None:
        counter = f"exchange + {self._counters[stage]}"
        self.code.line(f"arrive({counter})")
        self.store_tokens()  # while the others are on their way
        self.code.line(f"wait({counter}, (count + 1) * {self.tiling.members})")

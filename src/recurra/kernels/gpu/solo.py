"""Small cells: one program for each sequence, with the weights in its multiprocessor.

A batch rarely has more sequences than the GPU has multiprocessors, so a step's latency is all that
counts. Plain float32 arithmetic on one row has less of it than the matrix units on sixteen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from recurra.kernels.buffers import Pass, Product, Reduction
from recurra.kernels.gpu.memory import Memory, power_of_two
from recurra.kernels.gpu.sweeps import Sweep
from recurra.kernels.gpu.weights import Panel, Weights


@dataclass(frozen=True)
class Solo:
    warps: int
    depth: int  # adjacent terms of a sum, which a few neighbouring threads share
    held: int  # how many weights stay in registers; each step reads the rest from the L1 cache

    def padded(self, width: int) -> int:
        return max(power_of_two(width), self.depth)


class SoloSweep(Sweep):
    store = "store_as_held"

    def __init__(
        self, sweep: Pass, memory: Memory, weights: Weights, tiling: Solo, *, backward: bool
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

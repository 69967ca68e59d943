"""Copying a direction's parameters into the forms that the products read.

It happens on every call, because nothing tells reliably whether a parameter has changed.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from recurra.graph.layouts import Layout
from recurra.kernels.buffers import ceiling, round_up
from recurra.kernels.gpu.memory import ALIGNMENT
from recurra.kernels.gpu.source import Source

MATRICES, VECTORS = "matrices", "vectors"
_SIDE = 32  # of the square that one program copies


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
        self.layout, self.shapes = layout, layout.graph.weights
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
        self.sizes[tensor] += round_up(size, ALIGNMENT)
        return start

    def packing(self) -> tuple[Source, int]:
        """The kernel that fills a direction's places, and its number of programs.

        It knows each parameter by its position in the layout.
        """
        code, programs = Source("pack", "direction"), 0
        code.line("tile = tl.program_id(0)")
        for tensor, size in self.sizes.items():
            code.line(f"{tensor} = {code.tensor(tensor)} + direction * {size}")
        for run, start in self._runs.items():
            for weight, transposed, height, width, depth in run:
                rows, columns = self.shapes[weight]
                read = (columns, rows, 1, columns) if transposed else (rows, columns, columns, 1)
                shape = ", ".join(map(str, (*read, height, width, depth, _SIDE)))
                first, programs = (
                    programs,
                    programs + ceiling(height, _SIDE) * ceiling(width, _SIDE),
                )
                with code.block(f"if (tile >= {first}) & (tile < {programs})"):
                    source = self._source(code, weight)
                    code.line(f"copy_matrix(matrices + {start}, {source}, tile - {first}, {shape})")
                start += height * width
        for weight, start in self._vectors.items():
            with code.block(f"if tile == {programs}"):
                source, width = self._source(code, weight), self.shapes[weight][0]
                code.line(f"copy_vector(vectors + {start}, {source}, {width}, {_SIDE**2})")
            programs += 1
        return code, programs

    def _source(self, code: Source, weight: str) -> str:
        parameter, rows = self.layout.places[weight]
        return f"{code.tensor(parameter)} + {rows.start * prod(self.shapes[weight][1:])}"

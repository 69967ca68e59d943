"""How a layer's work is shared out, from its sizes and the GPU's."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from recurra.graph.layouts import from_key
from recurra.graph.nodes import Graph
from recurra.kernels.buffers import Product, Region, ceiling
from recurra.kernels.gpu.memory import power_of_two
from recurra.kernels.plan import plan_inference

# What a multiprocessor's registers and L1 cache hold between them, beside a step's own values.
_SMALL_WEIGHTS, _WEIGHTS_IN_REGISTERS = 5 * 128 * 128, 40 * 1024
_SMALL_WIDTH = 256
# A member's columns and rows. Small tiles make short steps, as long as all fit on the GPU at once.
_TILES = ((16, 16), (32, 16), (32, 32), (64, 32))


class Gpu(NamedTuple):
    processors: int
    shared_bytes: int  # the most that one program may use


@dataclass(frozen=True)
class PerSequence:
    """For small cells: one program runs a whole sequence."""

    warps: int
    depth: int  # adjacent terms of a sum, which a few neighbouring threads share
    held: int  # how many weights stay in registers; each step reads the rest from the L1 cache

    def padded(self, width: int) -> int:
        return max(power_of_two(width), self.depth)


@dataclass(frozen=True)
class Cooperative:
    """For large cells: `members` programs share the columns of `rows` sequences."""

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


Tiling = PerSequence | Cooperative


def widest(graph: Graph) -> int:
    """The most columns that a value within a step has."""
    step = plan_inference(graph).forward.step
    widths = [stage.width for stage in step if isinstance(stage, Region)]
    widths += [stage.operand.width for stage in step if not isinstance(stage, Region)]
    return max(widths + [rows for rows, _ in _step_matrices(graph)])


def widest_possible(gpu: Gpu, directions: int) -> int:
    """A group for each direction must fit on the GPU at once."""
    return gpu.processors // directions * _TILES[-1][0]


@lru_cache(maxsize=1024)
def choose(key: str, directions: int, size: int, gpu: Gpu, itemsize: int, tf32: bool) -> Tiling:
    """For the layout that has this key."""
    graph = from_key(key).graph
    width = widest(graph)
    weights = sum(prod(map(power_of_two, shape)) for shape in _step_matrices(graph))
    if width <= _SMALL_WIDTH and weights <= _SMALL_WEIGHTS:
        return _per_sequence(power_of_two(width), itemsize)
    return _cooperative(width, directions, size, gpu, itemsize, tf32)


def _step_matrices(graph: Graph) -> list[tuple[int, ...]]:
    products = [s for s in plan_inference(graph).forward.step if isinstance(s, Product)]
    return [graph.weights[name] for product in products for name in product.weights]


def _per_sequence(width: int, itemsize: int) -> PerSequence:
    warps = min(max(width // 8, 1), 8)
    # A thread loads 16 bytes at once, and the threads that share a column must share a warp.
    threads_a_column = min(32 * warps // width, 4)
    return PerSequence(warps, threads_a_column * 16 // itemsize, _WEIGHTS_IN_REGISTERS)


def _cooperative(
    width: int, directions: int, size: int, gpu: Gpu, itemsize: int, tf32: bool
) -> Cooperative:
    room = gpu.processors // directions
    possible = [tile for tile in _TILES if ceiling(width, tile[0]) <= room]
    at_once = (t for t in possible if ceiling(width, t[0]) * ceiling(size, t[1]) <= room)
    columns, rows = next(at_once, _TILES[-2] if _TILES[-2] in possible else _TILES[-1])
    # Warps share out a small tile's sum, and a large tile's columns and rows.
    warps, slices, depth = {256: (8, 8, 64), 512: (4, 4, 64)}.get(columns * rows, (4, 1, 128))
    precision = "tf32" if tf32 else "tf32x3"
    return Cooperative(
        ceiling(width, columns), rows, warps, slices, depth // itemsize, 3, precision, itemsize
    )

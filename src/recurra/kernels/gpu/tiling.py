"""How a layer's work is shared out, from its sizes and the GPU's."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from recurra.graph.layouts import from_key
from recurra.graph.nodes import Graph
from recurra.kernels.buffers import Product, Region, ceiling
from recurra.kernels.gpu.memory import dense_shapes, power_of_two
from recurra.kernels.plan import plan_inference

# What a multiprocessor's registers and L1 cache hold between them, beside a step's own values.
_SMALL_WEIGHTS, _HELD_BY_A_THREAD = 5 * 128 * 128, 160
_SMALL_WIDTH = 256


class _Tile(NamedTuple):
    """A member's part of a value. The other fields are those of `Cooperative`."""

    columns: int
    rows: int
    warps: int
    slices: int
    stages: int


# Small tiles make short steps, as long as all fit on the GPU at once. Measured on an H100, whose
# fastest matrix instructions take 64 rows.
_TILES = (
    _Tile(8, 16, warps=4, slices=4, stages=4),
    _Tile(16, 16, warps=4, slices=4, stages=4),
    _Tile(32, 16, warps=8, slices=8, stages=4),
    _Tile(16, 64, warps=4, slices=1, stages=7),
    _Tile(32, 64, warps=8, slices=1, stages=4),
    _Tile(64, 16, warps=8, slices=8, stages=4),
)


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
    slices: int  # parts of a narrow product's sum that warps take at once; 1, or as many as `warps`
    stages: int  # chunks that are on their way to shared memory at once
    staged: int  # the most numbers in one chunk of both factors
    held: int  # the most numbers in shared memory, if the weights stay there for all steps
    precision: str  # of float32 products, as `tl.dot` names it
    itemsize: int

    def share(self, width: int) -> int:
        return max(power_of_two(ceiling(width, self.members)), 8)

    def chunk(self, columns: int, terms: int) -> int:
        """How many of a product's terms are loaded at once."""
        fitting = power_of_two(self.staged // (self.rows + columns) + 1) // 2
        return max(min(fitting, power_of_two(terms), 256), 16)


Tiling = PerSequence | Cooperative


def widest(graph: Graph) -> int:
    """The most columns that a value within a step has."""
    step = plan_inference(graph).forward.step
    widths = [stage.width for stage in step if isinstance(stage, Region)]
    widths += [stage.operand.width for stage in step if not isinstance(stage, Region)]
    return max(widths + [rows for rows, _ in _step_matrices(graph)])


@lru_cache(maxsize=256)
def step_weights(key: str) -> int:
    """How many weights a step multiplies by, in the layout that has this key."""
    return sum(map(prod, _step_matrices(from_key(key).graph)))


def widest_possible(gpu: Gpu, directions: int) -> int:
    """A group for each direction must fit on the GPU at once."""
    return gpu.processors // directions * _TILES[-1].columns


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
    shapes = dense_shapes(graph)
    return [shapes[name] for product in products for name in product.weights]


def _per_sequence(width: int, itemsize: int) -> PerSequence:
    warps = min(max(width // 16, 1), 8)
    # A thread loads 16 bytes at once, and the threads that share a column must share a warp.
    threads_a_column = min(32 * warps // width, 4)
    return PerSequence(warps, threads_a_column * 16 // itemsize, 32 * warps * _HELD_BY_A_THREAD)


def _cooperative(
    width: int, directions: int, size: int, gpu: Gpu, itemsize: int, tf32: bool
) -> Cooperative:
    room = gpu.processors // directions
    possible = [tile for tile in _TILES if ceiling(width, tile.columns) <= room]

    def launches(tile: _Tile) -> int:
        return ceiling(ceiling(size, tile.rows), room // ceiling(width, tile.columns))

    tile = min(possible, key=launches)
    split = itemsize == 4 and not tf32  # each factor into two TF32 numbers
    numbers = gpu.shared_bytes * 5 // 6 // itemsize
    return Cooperative(
        ceiling(width, tile.columns),
        tile.rows,
        tile.warps,
        tile.slices,
        tile.stages,
        staged=numbers // tile.stages,
        held=numbers // 2 if split else numbers,
        precision="tf32x3" if split else "tf32",
        itemsize=itemsize,
    )

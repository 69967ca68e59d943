"""How a layer's work is shared out, from its sizes and the GPU's."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from recurra.graph.layouts import from_key
from recurra.graph.nodes import Graph
from recurra.kernels.buffers import Product, Region, ceiling
from recurra.kernels.gpu.memory import power_of_two
from recurra.kernels.gpu.sweeps import Solo, Team
from recurra.kernels.plan import plan_inference

Tiling = Solo | Team

# What a multiprocessor's registers and L1 cache hold between them, beside a step's own values.
_SOLO_WEIGHTS, _WEIGHTS_IN_REGISTERS = 5 * 128 * 128, 40 * 1024
_SOLO_WIDTH = 256
# A member's columns and rows. Small tiles make short steps, as long as all fit on the GPU at once.
_TILES = ((16, 16), (32, 16), (32, 32), (64, 32))


class Gpu(NamedTuple):
    processors: int
    shared_bytes: int  # the most that one program may use


def widest(graph: Graph) -> int:
    """The most columns that a value within a step has."""
    step = plan_inference(graph).forward.step
    widths = [stage.width for stage in step if isinstance(stage, Region)]
    widths += [stage.operand.width for stage in step if not isinstance(stage, Region)]
    return max(widths + [rows for rows, _ in _step_matrices(graph)])


def widest_possible(gpu: Gpu, directions: int) -> int:
    """A team for each direction must fit on the GPU at once."""
    return gpu.processors // directions * _TILES[-1][0]


@lru_cache(maxsize=1024)
def choose(key: str, directions: int, size: int, gpu: Gpu, itemsize: int, tf32: bool) -> Tiling:
    """For the layout that has this key."""
    graph = from_key(key).graph
    width = widest(graph)
    weights = sum(prod(map(power_of_two, shape)) for shape in _step_matrices(graph))
    if width <= _SOLO_WIDTH and weights <= _SOLO_WEIGHTS:
        return _solo(power_of_two(width), itemsize)
    return _team(width, directions, size, gpu, itemsize, tf32)


def _step_matrices(graph: Graph) -> list[tuple[int, ...]]:
    products = [s for s in plan_inference(graph).forward.step if isinstance(s, Product)]
    return [graph.weights[name] for product in products for name in product.weights]


def _solo(width: int, itemsize: int) -> Solo:
    warps = min(max(width // 8, 1), 8)
    # A thread loads 16 bytes at once, and the threads that share a column must share a warp.
    threads_a_column = min(32 * warps // width, 4)
    return Solo(warps, threads_a_column * 16 // itemsize, _WEIGHTS_IN_REGISTERS)


def _team(width: int, directions: int, size: int, gpu: Gpu, itemsize: int, tf32: bool) -> Team:
    room = gpu.processors // directions
    possible = [tile for tile in _TILES if ceiling(width, tile[0]) <= room]
    at_once = (t for t in possible if ceiling(width, t[0]) * ceiling(size, t[1]) <= room)
    columns, rows = next(at_once, _TILES[-2] if _TILES[-2] in possible else _TILES[-1])
    # Warps share out a small tile's sum, and a large tile's columns and rows.
    warps, slices, depth = {256: (8, 8, 64), 512: (4, 4, 64)}.get(columns * rows, (4, 1, 128))
    precision = "tf32" if tf32 else "tf32x3"
    return Team(
        ceiling(width, columns), rows, warps, slices, depth // itemsize, 3, precision, itemsize
    )

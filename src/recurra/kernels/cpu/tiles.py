"""The innermost loop of every matrix product: a tile of sums that stays in registers."""

from collections.abc import Callable, Sequence

from recurra.kernels.cpu.emit import Code
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import Int, Vector
from recurra.kernels.rounding import ceiling

# Six rows of two vectors fill AVX2's 16 registers (12 sums and 3 operands); of four, the 32 others.
TILE_ROWS = 6
# Two FMA units of latency four need this many independent sums to be busy.
BUSY_SUMS = 8
LINE = 16  # floats in a cache line


def panel_width(target: Target, columns: int) -> int:
    """How many of a matrix's `columns` one tile covers."""
    return target.lanes * min(target.registers // 8, ceiling(columns, target.lanes))


def tile(
    code: Code,
    sums: Sequence[Sequence[Vector]],
    depth: Int | int,
    left: Callable[[Int, int], Vector],
    right: Callable[[Int, int], Vector],
    ahead: Callable[[Int], None] = lambda _: None,
) -> list[list[Vector]]:
    """`sums[r][c]` plus the sum over `k < depth` of `left(k, r) * right(k, c)`.

    `left` gives one lane. `ahead` may prefetch. Each sum is taken in the order of `k`, so a result
    does not depend on the shape of its tile, nor therefore on the rest of the batch.
    """
    totals = [[code.variable(total) for total in row] for row in sums]
    rows, columns = range(len(sums)), range(len(sums[0]))
    # The shorter side waits in registers while the longer one streams past it.
    pairs = [(r, c) for r in rows for c in columns]
    pairs.sort(key=lambda pair: pair[len(rows) < len(columns)])
    with code.loop(0, depth) as k:
        ahead(k)
        lefts: dict[int, Vector] = {}
        rights: dict[int, Vector] = {}
        for r, c in pairs:
            if c not in rights:
                rights[c] = right(k, c)
            if r not in lefts:
                lefts[r] = left(k, r).spread(sums[r][0].lanes)
            lanes = rights[c].lanes
            factor = lefts[r] if lefts[r].lanes == lanes else lefts[r].spread(lanes)
            totals[r][c].set(factor.fma(rights[c], totals[r][c].get()))
    return [[total.get() for total in row] for row in totals]

"""Trees of any shape as levels of nodes with two children, each level needing only lower ones."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from recurra.errors import ShapeError
from recurra.kernels.batches import Integers

NO_CHILD = -1
"""The row of a missing right child. Every table of states has zeros in its last row."""


@dataclass(frozen=True, eq=False)
class Levels:
    """A row for each leaf, in the caller's order, and then one for each join, lowest first.

    A join is a use of the cell on the rows `left` and `right`. A node with n > 2 children takes
    n - 1 joins, of which only the last is a node of the caller's.
    """

    leaves: int
    left: Integers  # [joins]
    right: Integers  # [joins]
    turns: tuple[range, ...]  # the joins of each level, counted from the first join
    rows: Integers  # [nodes], each node's row
    roots: Integers  # [trees], each root's row

    @property
    def size(self) -> int:
        return self.leaves + len(self.left)


def arrange(parents: ArrayLike) -> Levels:
    """The levels of the trees in which node `n` has the parent `parents[n]`, or -1 as a root."""
    given = _checked(parents)
    count = len(given)
    children: list[list[int]] = [[] for _ in range(count + 1)]
    for node, parent in enumerate(given.tolist()):
        children[parent].append(node)
    roots = children.pop()

    # Until they are sorted, a node's number is that of its last join, and other joins follow.
    heights, left, right = [0] * count, [NO_CHILD] * count, [NO_CHILD] * count

    def join(first: int, second: int) -> int:
        heights.append(max(heights[first], heights[second]) + 1)
        left.append(first)
        right.append(second)
        return len(heights) - 1

    for node in range(count - 1, -1, -1):
        if parts := children[node]:
            # Neighbours pair off in rounds, so that n children add only log n levels.
            while len(parts) > 2:
                paired = len(parts) // 2 * 2
                parts = [*map(join, parts[:paired:2], parts[1:paired:2]), *parts[paired:]]
            heights[node] = max(heights[parts[0]], heights[parts[-1]]) + 1
            left[node], right[node] = parts[0], parts[1] if len(parts) == 2 else NO_CHILD

    order = np.argsort(heights, kind="stable")
    rows = np.full(len(order) + 1, NO_CHILD, np.int64)
    rows[order] = np.arange(len(order))
    leaves, *levels = np.bincount(np.array(heights, np.int64), minlength=1).tolist()
    turns = tuple(range(*ends) for ends in pairwise(np.cumsum([0, *levels]).tolist()))
    left_rows, right_rows = (rows[side][order[leaves:]] for side in (left, right))
    return Levels(leaves, left_rows, right_rows, turns, rows[:count], rows[roots])


def _checked(parents: ArrayLike) -> Integers:
    given = np.asarray(parents)
    if given.ndim != 1 or (given.size and given.dtype.kind != "i"):
        raise ShapeError(
            f"parents must be a list of integers, got {given.dtype} of shape {list(given.shape)}"
        )
    if len(wrong := np.flatnonzero((given < -1) | (given >= np.arange(len(given))))):
        raise ShapeError(
            f"a parent must come before its children, or be -1 for a root, but node {wrong[0]} "
            f"has the parent {given[wrong[0]]}"
        )
    return given.astype(np.int64)

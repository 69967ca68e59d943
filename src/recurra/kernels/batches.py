"""Where the tokens of a batch of sequences, or the nodes of a batch of trees, lie in rows."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recurra.errors import ShapeError

Integers = NDArray[np.int64]

# Shapes up to this many tokens keep their tables, which for them cost as much as the work itself.
_REMEMBERED_TOKENS = 4096

NO_CHILD = -1
"""The row of a missing right child. Every table of states has zeros in its last row."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Token `t` of sequence `b` is row `starts[b] + offsets[t]` of an array of `rows` rows.

    That covers padded, end-to-end and packed arrays, so none is copied into another form.
    Make one with the functions below: they check that every token's row exists.
    """

    lengths: Integers
    starts: Integers
    offsets: Integers
    rows: int
    tokens: int
    tables: dict[Any, Any] = field(default_factory=dict)  # what back ends have derived from it

    @property
    def size(self) -> int:
        return len(self.lengths)

    @property
    def is_remembered(self) -> bool:
        """Whether it is small and full, so that later calls are likely to get this same object."""
        return 0 < self.tokens == self.size * len(self.offsets) <= _REMEMBERED_TOKENS


def _checked(lengths: ArrayLike, longest: int) -> list[int]:
    # As a list, because at a batch's size NumPy's cost a call outweighs its speed.
    given = np.asarray(lengths)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise ShapeError(
            f"lengths must be a list of integers, got {given.dtype} of shape {list(given.shape)}"
        )
    listed: list[int] = given.tolist()
    if listed and not 0 <= min(listed) <= max(listed) <= longest:
        raise ShapeError(f"lengths must be from 0 to {longest}, got {min(listed)} to {max(listed)}")
    return listed


def _integers(numbers: Iterable[int]) -> Integers:
    return np.fromiter(numbers, np.int64)


def _starts(counts: Sequence[int]) -> Integers:
    return _integers(accumulate(counts, initial=0))[:-1]


def padded(steps: int, size: int, lengths: ArrayLike | None, *, batch_first: bool) -> Batch:
    """Rows of a [steps, size] array, or of a [size, steps] one."""
    if lengths is not None:
        checked = _checked(lengths, steps)
        if len(checked) != size:
            raise ShapeError(f"expected {size} lengths, one for each sequence, got {len(checked)}")
        if sum(checked) < steps * size:
            return _padded(steps, checked, batch_first)
    small = 0 < steps * size <= _REMEMBERED_TOKENS
    return (_remembered_full if small else _full)(steps, size, batch_first)


def _padded(steps: int, lengths: Sequence[int], batch_first: bool) -> Batch:
    size = len(lengths)
    starts, offsets = np.arange(size, dtype=np.int64), np.arange(steps, dtype=np.int64)
    starts, offsets = (starts * steps, offsets) if batch_first else (starts, offsets * size)
    return Batch(_integers(lengths), starts, offsets, steps * size, sum(lengths))


def _full(steps: int, size: int, batch_first: bool) -> Batch:
    return _padded(steps, [steps] * size, batch_first)


_remembered_full = lru_cache(maxsize=128)(_full)


def end_to_end(rows: int, lengths: ArrayLike | None) -> Batch:
    """Rows of an array that holds one sequence after another, or without `lengths` just one."""
    checked = [rows] if lengths is None else _checked(lengths, rows)
    if sum(checked) != rows:
        raise ShapeError(f"the lengths add up to {sum(checked)}, but the input has {rows} tokens")
    longest = max(checked, default=0)
    if longest * len(checked) == rows:
        return padded(longest, len(checked), None, batch_first=True)
    offsets = np.arange(longest, dtype=np.int64)
    return Batch(_integers(checked), _starts(checked), offsets, rows, rows)


def packed(rows: int, batch_sizes: ArrayLike, ranks: ArrayLike | None = None) -> Batch:
    """Rows of a PyTorch `PackedSequence`, where sequence `b` is the `ranks[b]`-th longest."""
    sizes = _checked(batch_sizes, rows)
    if sum(sizes) != rows or sizes != sorted(sizes, reverse=True):
        raise ShapeError(f"batch sizes must not grow, and must add up to the input's {rows} rows")
    in_order = list(range(max(sizes, default=0)))
    starts = in_order if ranks is None else _checked(ranks, len(in_order))
    if sorted(starts) != in_order:
        raise ShapeError(f"unsorted_indices must hold each of the {len(in_order)} sequences once")
    if starts == in_order and len(sizes) * len(starts) == rows:
        return padded(len(sizes), len(starts), None, batch_first=False)
    growing = sizes[::-1]
    lengths = _integers(len(sizes) - bisect(growing, rank) for rank in starts)
    return Batch(lengths, _integers(starts), _starts(sizes), rows, rows)


@dataclass(frozen=True)
class Packing:
    """A batch in the order in which kernels work on it.

    Sequences are sorted by length and dealt out to `shards`, which are independent of each other.
    Within a shard tokens are ordered by step, so the sequences still running are always its first.
    The reverse direction reads each sequence from its end, and is otherwise the same.
    """

    shards: int
    first_sequence: Integers  # [shards + 1], into `sequences`
    sequences: Integers  # [size], each one's position in the batch
    first_step: Integers  # [shards + 1], into `first_token`
    first_token: Integers  # [steps of all shards + 1], into `rows`
    rows: Integers  # [2 directions, tokens], each token's row in the caller's array


def pack(batch: Batch, shards: int) -> Packing:
    """Pack a batch for 1 to `batch.size` shards, in time proportional to its tokens."""
    place = np.arange(batch.size, dtype=np.int64)
    longest_first = (-batch.lengths).argsort(kind="stable")
    lengths = batch.lengths[longest_first]
    rank, shard = np.divmod(place, shards)
    first_sequence = _boundaries(np.bincount(shard, minlength=shards))
    sequences = np.empty_like(place)
    sequences[first_sequence[shard] + rank] = longest_first
    first_step = _boundaries(lengths[:shards])

    owner = place.repeat(lengths)  # [tokens], as are the next three
    time = np.arange(batch.tokens) - _boundaries(lengths)[owner]
    step = first_step[shard][owner] + time
    first_token = _boundaries(np.bincount(step))
    token = first_token[step] + rank[owner]
    starts = batch.starts[longest_first][owner]
    rows = np.empty((2, batch.tokens), np.int64)
    rows[0, token] = starts + batch.offsets[time]
    rows[1, token] = starts + batch.offsets[lengths[owner] - 1 - time]
    return Packing(shards, first_sequence, sequences, first_step, first_token, rows)


def _boundaries(counts: NDArray[np.integer]) -> Integers:
    boundaries = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=boundaries[1:])
    return boundaries


@dataclass(frozen=True, eq=False)
class Levels:
    """Trees of any shape as levels of nodes with two children, each needing only lower levels.

    There is a row for each leaf, in the caller's order, and then one for each join, lowest first.
    A join is a use of the cell on the rows `left` and `right`. A node with n > 2 children takes
    n - 1 joins, of which only the last is a node of the caller's.
    """

    leaves: int
    left: Integers  # [joins]
    right: Integers  # [joins]
    ranges: tuple[range, ...]  # the joins of each level, counted from the first join
    rows: Integers  # [nodes], each node's row
    roots: Integers  # [trees], each root's row

    @property
    def size(self) -> int:
        return self.leaves + len(self.left)


def levels_of(parents: ArrayLike) -> Levels:
    """The levels of the trees in which node `n` has the parent `parents[n]`, or -1 as a root."""
    given = _listed_parents(parents)
    count = len(given)
    children: list[list[int]] = [[] for _ in range(count + 1)]
    for node, parent in enumerate(given):
        if not -1 <= parent < node:
            raise ShapeError(
                "a parent must come before its children, or be -1 for a root, but node "
                f"{node} has the parent {parent}"
            )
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

    height_of = _integers(heights)
    order = height_of.argsort(kind="stable")
    rows = np.full(len(order) + 1, NO_CHILD, np.int64)
    rows[order] = np.arange(len(order))
    leaves, *levels = np.bincount(height_of, minlength=1).tolist()
    ranges = tuple(range(*ends) for ends in pairwise(accumulate(levels, initial=0)))
    left_rows, right_rows = (rows[_integers(side)[order[leaves:]]] for side in (left, right))
    return Levels(leaves, left_rows, right_rows, ranges, rows[:count], rows[roots])


def _listed_parents(parents: ArrayLike) -> list[int]:
    given = np.asarray(parents)
    if given.ndim != 1 or (given.size and given.dtype.kind != "i"):
        raise ShapeError(
            f"parents must be a list of integers, got {given.dtype} of shape {list(given.shape)}"
        )
    listed: list[int] = given.tolist()
    return listed

"""What a call costs, and so how threads divide it and which weights are packed for it.

No choice here changes a sequence's result. Costs count float32 multiplications.
"""

from typing import NamedTuple

from recurra.kernels.batches import Batch
from recurra.kernels.buffers import Pass, ceiling
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu import teams, threads
from recurra.kernels.cpu.memory import BLOCK_ROWS, READ_COST, SHARD_ROWS, products
from recurra.kernels.cpu.packing import packing_level
from recurra.kernels.cpu.target import Target

# More words of weights than this do not stay in a core's cache. Threads then do better to share
# the weights than the sequences, unless each gets this many sequences and tokens.
_CACHED_WORDS, _FEWEST_ROWS, _FEWEST_TOKENS = 200_000, 4, 64
# Reading a matrix in place this many times costs less than packing it. It may be read thrice as
# often if the weights are so many that a copy would push them out of the last cache.
_READS_IN_PLACE, _HUGE_WORDS = 2, 3_000_000
_PACKING_COST = 8  # for each word


class Division(NamedTuple):
    threads: int  # that the whole is worth
    shards: int
    parts: int  # the threads of a team


class Workload:
    """The products of one pass."""

    def __init__(self, sweep: Pass, target: Target) -> None:
        self._shapes = []  # words of depth, and columns
        self._in_steps, self._outside = 0, 0  # words of weights
        for product in products(sweep):
            depth = ceiling(product.operand.width // product.heads, target.per_word)
            columns = product.target.width
            self._shapes.append((depth, columns // product.heads))
            if packing_level(product, sweep) == field.RECURRENT:
                self._in_steps += depth * columns
            else:
                self._outside += depth * columns
        self._words = self._in_steps + self._outside

    def divide(self, batch: Batch, directions: int, shards: int | None = None) -> Division:
        """Unless they are given, as few shards as give each thread an equal number."""
        size, tokens, steps = batch.size, batch.tokens, len(batch.offsets)
        reading = READ_COST * (7 if self._words > _CACHED_WORDS else 1)
        work = self._words * tokens + reading * (self._in_steps * steps + self._outside)
        count = threads.worth_waking(directions * work)
        if shards is None:
            each = ceiling(count, directions)
            if self._in_steps > _CACHED_WORDS:
                each = max(1, min(each, size // _FEWEST_ROWS, tokens // _FEWEST_TOKENS))
            shards = _shards(size, each)
        elif not ceiling(size, SHARD_ROWS) <= shards <= size:
            raise ValueError(f"{shards} shards cannot be those of {size} sequences")
        in_teams = 0 < shards * directions < count and any(
            teams.is_worth_sharing(rows, *shape)
            for shape in self._shapes
            for rows in (1, min(tokens // shards, BLOCK_ROWS))
        )
        return Division(count, shards, ceiling(count, shards * directions) if in_teams else 1)

    def divide_level(self, nodes: int, most_threads: int) -> Division:
        """One level of some trees."""
        count = min(most_threads, threads.worth_waking(nodes * self._words))
        return Division(count, _shards(nodes, count), 1)

    def packing(self, batch: Batch, shards: int) -> int:
        """The field `PACKED`, for a call that has to pack for itself."""
        most = _READS_IN_PLACE * (3 if self._words > _HUGE_WORDS else 1)
        if shards * len(batch.offsets) <= most:
            return field.NONE
        blocks = shards * ceiling(batch.tokens, shards * BLOCK_ROWS)
        return field.RECURRENT if blocks <= most else field.ALL

    def packing_threads(self, directions: int) -> int:
        return threads.worth_waking(_PACKING_COST * directions * self._words)


def _shards(size: int, thread_count: int) -> int:
    return min(size, thread_count * ceiling(size, thread_count * SHARD_ROWS))

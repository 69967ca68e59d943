"""Where each buffer of a plan lies.

A kernel has four blocks of memory of its own. Within each, buffers follow one another:

| Block | One for each | Holds | Lasts |
|---|---|---|---|
| weights | direction | packed matrices, then vectors | a pass, or as long as a NumPy layer |
| scratch | thread | STEP and BLOCK buffers, and room for a product's own copies | a pass |
| tape | direction | TAPE buffers | from forward to backward |
| gradients | direction | GRADIENT buffers | the backward pass |
"""

import ctypes
import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.kernels.buffers import CALLERS, Buffer, Kind, Pass, Product, round_up
from recurra.kernels.cpu.products import SLICE, WIDEST_PANEL, Panels, panel_width
from recurra.kernels.cpu.rounding import rounded_stride
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import LINE
from recurra.kernels.plan import Plan

Floats = NDArray[np.float32]

# Sequences in a shard and tokens in a block: enough rows to make use of each panel of weights
# that is fetched, and few enough that the scratch buffers stay in the cache.
SHARD_ROWS = 48
BLOCK_ROWS = 144
# On a device, memory counts for more. Few sentences are longer than this.
_EMBEDDED_BLOCK_ROWS = 18
CACHED_WEIGHTS = 2**13
"""So many stay in the first-level cache."""
# Fetching a weight from the outer caches takes about as long as multiplying this many rows by it.
READ_COST = 3

_MOST_KEPT = 2**22  # 16 MB for each purpose; larger blocks get huge pages
_this_thread = threading.local()


def address(array: NDArray[Any]) -> int:
    """Where a contiguous array begins."""
    try:  # three times as fast, which a short sentence notices
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # it is read-only or empty
        return array.ctypes.data


def allocate(floats: int) -> tuple[Floats, int]:
    """Uninitialised memory that starts at a cache line, and its address.

    A line past its end may still be read.
    """
    memory = np.empty(floats + 2 * LINE, np.float32)
    start = address(memory)
    skip = -start % (4 * LINE)
    return memory[skip // 4 : skip // 4 + floats], start + skip


def borrow(purpose: str, floats: int) -> tuple[Floats, int]:
    """Like `allocate`, but only until this thread borrows for the same purpose again.

    Memory fresh from the system costs a page fault every 4 kB, which can be a third of a pass.
    """
    if floats > _MOST_KEPT:
        return allocate(floats)
    kept: dict[str, tuple[Floats, int]] = vars(_this_thread)
    if purpose not in kept or len(kept[purpose][0]) < floats:
        kept[purpose] = allocate(floats)
    return kept[purpose]


@dataclass(frozen=True)
class Block:
    """Things laid one after another: where each starts, and their total size."""

    starts: dict[Any, int]
    size: int

    @classmethod
    def of(cls, sizes: Iterable[tuple[Hashable, int]]) -> "Block":
        by_key = dict(sizes)
        *starts, size = accumulate((round_up(n, LINE) for n in by_key.values()), initial=0)
        return cls(dict(zip(by_key, starts, strict=True)), size)


class Memory:
    """The layout of the passes of one plan."""

    def __init__(self, target: Target, plan: Plan) -> None:
        self.target, self.shapes, self._graph = target, plan.graph.weights, plan.graph
        self._forward = plan.forward
        self.block_rows = _block_rows(target, plan.forward)
        passes = [sweep for sweep in (plan.forward, plan.backward) if sweep]
        self._heads = {p.target.buffer: p.heads for sweep in passes for p in products(sweep)}
        # For these two, starts and size count floats for each token.
        self.by_token = {
            kind: Block.of((b, self.stride(b)) for sweep in passes for b in sweep.buffers(kind))
            for kind in (Kind.TAPE, Kind.GRADIENT)
        }

    def stride(self, buffer: Buffer) -> int:
        """Floats from one row to the next in a buffer of the kernel's own."""
        width = buffer.width
        if buffer in self._heads:  # a product's last head writes whole panels
            each = width // self._heads[buffer]
            width += self.packed_columns(each) - each
        return self._padded(width)

    def head_stride(self, product: Product) -> int:
        """Of the copy in which one head's columns of the stacked side lie together."""
        stacked = product.operand if product.transposed else product.target
        return self._padded(self.packed_columns(stacked.width // product.heads))

    def _padded(self, width: int) -> int:
        stride = round_up(width, LINE)
        # Rows a multiple of 512 bytes apart would compete for a few of the cache's sets.
        return stride + LINE if stride % 128 == 0 else stride

    def packed_columns(self, columns: int) -> int:
        return round_up(columns, panel_width(self.target, columns))

    def scratch(self, sweep: Pass) -> Block:
        rows = {Kind.STEP: shard_rows(self.target), Kind.BLOCK: self.block_rows}
        sizes = [(b, rows[b.kind] * self.stride(b)) for b in sweep.buffers(*rows)]
        deepest = max((p.operand.width for p in products(sweep)), default=0)
        rounded = self.block_rows * rounded_stride(self.target, deepest)
        head = max((self.head_stride(p) for p in products(sweep) if p.heads > 1), default=0)
        spare = 0 if self.target.embedded else SLICE * WIDEST_PANEL
        own = {"rounded": rounded, "head": self.block_rows * head, "spare": spare}
        return Block.of([*sizes, *own.items()])

    def callers(self, sweep: Pass) -> list[Buffer]:
        """The caller's buffers in the order in which it passes them, whether used or not.

        Forward: inputs, states, masks, the output and what is watched. Backward: the gradients of
        the states, masks, the output's gradient and the inputs'.
        """
        graph, states = self._graph, [outside for outside, _ in sweep.carried]
        masks = [Buffer(f"mask.{name}", Kind.SEQUENCE, width) for name, width in graph.masks]
        if sweep is self._forward:
            inputs = [Buffer(f"input.{name}", Kind.INPUT, width) for name, width in graph.inputs]
            first = [*inputs, *states, *masks, Buffer("output", Kind.TOKEN, graph.output_width)]
        else:
            inputs = [Buffer(f"d_input.{name}", Kind.TOKEN, width) for name, width in graph.inputs]
            first = [*states, *masks, Buffer("d_output", Kind.TOKEN, graph.output_width)]
            first += [buffer for buffer in inputs if buffer in sweep.buffers(Kind.TOKEN)]
        return list(dict.fromkeys(first + sweep.buffers(*CALLERS)))

    def weights(self, sweep: Pass) -> Block:
        """Matrices by their tuple of names, vectors by their buffer."""
        sizes: list[tuple[Hashable, int]] = []
        for product in products(sweep):
            sides = (side.width // product.heads for side in (product.operand, product.target))
            panels = Panels.of(self.target, *sides)
            sizes.append((product.weights, product.heads * panels.number * panels.size))
        return Block.of(sizes + [(b, b.width) for b in sweep.buffers(Kind.VECTOR)])


def _block_rows(target: Target, sweep: Pass) -> int:
    if not target.embedded:
        return BLOCK_ROWS
    # With the widest vectors a small step mostly waits for its activations. Taken a step at a time,
    # the next input's products fill that wait.
    weights = sum(p.operand.width * p.target.width // p.heads for p in products(sweep))
    return 1 if target.lanes == LINE and weights <= CACHED_WEIGHTS else _EMBEDDED_BLOCK_ROWS


def shard_rows(target: Target) -> int:
    """The most sequences in a shard."""
    return 1 if target.embedded else SHARD_ROWS


def tape_rows(tokens: Any) -> Any:
    """Rows of a TAPE or GRADIENT buffer: odd, so that buffers start in different cache sets."""
    return tokens // 2 * 2 + 1


def products(sweep: Pass) -> list[Product]:
    return [stage for stage in sweep.stages if isinstance(stage, Product)]

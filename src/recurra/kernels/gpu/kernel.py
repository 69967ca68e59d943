"""A layer's kernels, called on tensors. Generated code has no bounds checks, so they are here."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from recurra.graph.layouts import Layout, from_key
from recurra.kernels.buffers import CALLERS, Kind, Pass, ceiling
from recurra.kernels.gpu import time_parallel
from recurra.kernels.gpu.batches import DeviceBatch
from recurra.kernels.gpu.memory import MATRICES, VECTORS, Arena, Memory, Weights, without_copies
from recurra.kernels.gpu.sweeps import (
    EXCHANGE,
    TABLE,
    CooperativeSweep,
    PerSequenceSweep,
    result_key,
)
from recurra.kernels.gpu.tiling import Cooperative, PerSequence, Tiling
from recurra.kernels.gpu.time_parallel import Gradients
from recurra.kernels.plan import Plan, plan_inference, plan_training

_MOST_PROGRAMS = 65535  # along a grid's second axis


class Kernel:
    """One pass. Its tensors are named as in `recurra.kernels.plan`, contiguous, and shaped thus:

    INPUT [tokens, width] in the dtype of products, TOKEN [tokens, directions, width], SEQUENCE
    [directions, batch, width]. Carried buffers are left as they are; see `result_key`.
    """

    def __init__(self, plan: Plan, sweep: Pass, weights: Weights, tiling: Tiling) -> None:
        self.memory, self.tiling = Memory(plan, sweep), tiling
        self._before, self._after = (
            [time_parallel.prepare(stage, self.memory, weights) for stage in stages]
            for stages in (sweep.before, sweep.after)
        )
        backward = sweep is plan.backward
        self._words = 0
        if isinstance(tiling, PerSequence):
            small = PerSequenceSweep(sweep, self.memory, weights, tiling, backward=backward)
            self.code = small.write()
        else:
            large = CooperativeSweep(sweep, self.memory, weights, tiling, backward=backward)
            self.code, self._words = large.write(), large.words
        self._loop = self.code.load()
        self._callers = [(b.name, b.kind, b.width) for b in sweep.buffers(*CALLERS)]
        self._callers += [(result_key(b.name), b.kind, b.width) for b, _ in sweep.carried]

    def __call__(self, tensors: dict[Any, Tensor], batch: DeviceBatch, processors: int) -> None:
        """Fill the outputs, and add to `tensors` the arenas that it lacks."""
        matrices, vectors = tensors[MATRICES], tensors[VECTORS]
        directions = len(matrices)
        self._check(tensors, batch, directions)
        for arena, width in self.memory.widths.items():
            if arena not in tensors:
                like = matrices if arena.multiplied else vectors
                tensors[arena] = like.new_empty((batch.tokens, directions, width))
        for work in self._before:
            work(tensors, batch.tokens, directions)
        self._sweep(tensors, batch, directions, processors)
        for work in self._after:
            work(tensors, batch.tokens, directions)

    def _sweep(
        self, tensors: dict[Any, Tensor], batch: DeviceBatch, directions: int, processors: int
    ) -> None:
        tiling, table = self.tiling, batch.table
        tensors[TABLE] = table
        members, rows, together = 1, 1, _MOST_PROGRAMS
        if isinstance(tiling, Cooperative):
            members, rows = tiling.members, tiling.rows
            together = processors // (members * directions)
            shape = ceiling(batch.size, rows), directions, self._words
            tensors[EXCHANGE] = table.new_zeros(shape, dtype=torch.int32)
        arguments = [tensors[key] for key in self.code.tensors]
        extents = batch.size, batch.longest, int(len(table) > 0), batch.spacing, batch.stride
        sizes = tensors[MATRICES].shape[1], tensors[VECTORS].shape[1]
        for first in range(0, batch.size, together * rows):
            grid = members, min(together, ceiling(batch.size - first, rows)), directions
            self._loop[grid](
                *arguments,
                *(directions, *extents, first, *sizes),
                num_warps=tiling.warps,
                launch_cooperative_grid=members > 1,
                enable_fp_fusion=True,
            )

    def _check(self, tensors: Mapping[Any, Tensor], batch: DeviceBatch, directions: int) -> None:
        for name, kind, width in self._callers:
            if kind is Kind.SEQUENCE:
                shape: tuple[int, ...] = (directions, batch.size, width)
            else:
                shape = (
                    (batch.tokens, width)
                    if kind is Kind.INPUT
                    else (batch.tokens, directions, width)
                )
            _check(name, tensors[name], shape)


class Kernels:
    """All that a layer runs for one kind of call."""

    def __init__(self, layout: Layout, plan: Plan, tiling: Tiling) -> None:
        plan = without_copies(plan)
        weights = Weights(layout)
        self.forward = Kernel(plan, plan.forward, weights, tiling)
        self.tape: list[Arena] = [a for a in self.forward.memory.widths if a.kind is Kind.TAPE]
        if plan.backward:
            self.backward = Kernel(plan, plan.backward, weights, tiling)
            self.gradients = Gradients(layout, plan.gradients, self.backward.memory)
        self._shapes, self._sizes = layout.shapes, weights.sizes
        self.packing, self._programs = weights.packing()
        self._pack = self.packing.load()

    def pack(
        self, parameters: Sequence[Tensor], like: Tensor, directions: int
    ) -> dict[Any, Tensor]:
        """MATRICES, with the dtype and device of `like`, and VECTORS."""
        packed: dict[Any, Tensor] = {
            MATRICES: like.new_empty((directions, self._sizes[MATRICES])),
            VECTORS: like.new_empty((directions, self._sizes[VECTORS]), dtype=torch.float32),
        }
        for direction in range(directions if self._programs else 0):
            tensors = dict(packed)
            for position, (name, shape) in enumerate(self._shapes.items()):
                tensors[position] = parameters[
                    direction * len(self._shapes) + position
                ].contiguous()
                _check(name, tensors[position], shape)
            self._pack[(self._programs,)](
                *[tensors[k] for k in self.packing.tensors], direction, enable_fp_fusion=True
            )
        return packed


def _check(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape or not tensor.is_contiguous():
        raise ValueError(
            f"{name} must be a contiguous tensor of shape {list(shape)}, got {list(tensor.shape)}"
        )


@lru_cache(maxsize=64)
def for_inference(key: str, tiling: Tiling) -> Kernels:
    """By the layout's key, so that equal layers share their kernels."""
    layout = from_key(key)
    return Kernels(layout, plan_inference(layout.graph), tiling)


@lru_cache(maxsize=64)
def for_training(key: str, tiling: Tiling, input_gradients: bool) -> Kernels:
    layout = from_key(key)
    return Kernels(layout, plan_training(layout.graph, input_gradients=input_gradients), tiling)

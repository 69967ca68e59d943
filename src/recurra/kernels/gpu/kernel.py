"""A layer's passes, called on tensors. Generated code has no bounds checks, so they are here."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from torch import Tensor

from recurra.graph.layouts import Layout, from_key
from recurra.kernels.buffers import Kind, Pass, Product
from recurra.kernels.gpu.batches import DeviceBatch
from recurra.kernels.gpu.codegen import TritonCode
from recurra.kernels.gpu.cooperative import EXCHANGE, CooperativeSweep
from recurra.kernels.gpu.host import HostCode
from recurra.kernels.gpu.memory import MATRICES, VECTORS, Memory, Weights, without_copies
from recurra.kernels.gpu.sweeps import TABLE, PerSequenceSweep, result_key
from recurra.kernels.gpu.tiling import Cooperative, Tiling
from recurra.kernels.gpu.time_parallel import write_gradients, write_stage
from recurra.kernels.plan import Plan, plan_inference, plan_training

_MOST_PROGRAMS = 65535  # along a grid's second axis
_REGISTERS = 65536  # of a multiprocessor


class Setting(NamedTuple):
    """All that a layer's code depends on, beside its plan."""

    tiling: Tiling
    directions: int
    processors: int
    mixed: bool  # whether products have another dtype than the caller's tensors


class Kernels:
    """All that a layer runs for one kind of call.

    Tensors are contiguous. Inputs are [tokens, width] in the dtype of products, and the output and
    the inputs' gradients [tokens, directions * width], where tokens may take up several axes.
    States and masks are [directions, batch, width]. Results have the dtype of `like`.
    """

    def __init__(self, layout: Layout, plan: Plan, setting: Setting) -> None:
        graph, self._directions = layout.graph, setting.directions
        self._inputs = [(f"input.{name}", width) for name, width in graph.inputs]
        self._states = [(f"state.{name}", width) for name, width in graph.states]
        self._masks = [(f"mask.{name}", width) for name, width in graph.masks]
        self._parameters = [*layout.shapes.items()] * setting.directions
        self._output = [("d_output", setting.directions * graph.output_width)]
        self.code = _Writer(layout, without_copies(plan), setting).write()
        self._forward, *self._backward = (host.load() for host in self.code)

    def forward(
        self, batch: DeviceBatch, like: Tensor, operands: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The output and the final states, and the tensors to save.

        The operands are the inputs, the states, the masks and each direction's parameters.
        """
        count = len(self._inputs)
        _check_tokens(self._inputs, operands[:count], batch)
        _check(self._own(self._states + self._masks, batch) + self._parameters, operands[count:])
        results: tuple[list[Tensor], list[Tensor]] = self._forward(batch, like, *operands)
        return results

    def backward(
        self,
        batch: DeviceBatch,
        like: Tensor,
        d_results: Sequence[Tensor | None],
        masks: Sequence[Tensor],
        saved: Sequence[Tensor],
        learning: bool,
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """The gradients of the inputs, the states and, if `learning`, the parameters.

        A final state's gradient may be None, for zeros.
        """
        d_output, *d_finals = d_results
        _check_tokens(self._output, [d_output], batch)
        _check(self._own(self._states + self._masks, batch), [*d_finals, *masks])
        results: Any = self._backward[0](batch, like, learning, *d_results, *masks, *saved)
        return results  # type: ignore[no-any-return]

    def _own(
        self, declared: Sequence[tuple[str, int]], batch: DeviceBatch
    ) -> list[tuple[str, tuple[int, ...]]]:
        return [(name, (self._directions, batch.size, width)) for name, width in declared]


class _Writer:
    """Writes the function of each pass. Tensors are known as in `recurra.kernels.plan`."""

    def __init__(self, layout: Layout, plan: Plan, setting: Setting) -> None:
        self.layout, self.plan, self.setting = layout, plan, setting
        self.weights = Weights(layout)
        sweeps = [sweep for sweep in (plan.forward, plan.backward) if sweep]
        self.memories = [Memory(plan, sweep) for sweep in sweeps]
        # The weights get all their places first, since each pass needs to know their total size.
        self.loops = [
            self._loop(sweep, memory) for sweep, memory in zip(sweeps, self.memories, strict=True)
        ]
        for stage in (stage for sweep in sweeps for stage in sweep.before + sweep.after):
            if isinstance(stage, Product):
                self.weights.stacked(stage.weights)
        for buffer in (buffer for sweep in sweeps for buffer in sweep.buffers(Kind.VECTOR)):
            self.weights.vector(buffer.name.removeprefix("vector."))

        graph = layout.graph
        self.inputs = [f"input.{name}" for name, _ in graph.inputs]
        self.states = [f"state.{name}" for name, _ in graph.states]
        self.masks = [f"mask.{name}" for name, _ in graph.masks]
        tape = [arena for arena in self.memories[0].widths if arena.kind is Kind.TAPE]
        self.saved = [MATRICES, VECTORS, *self.inputs, *tape]

    def write(self) -> list[HostCode]:
        return [self._forward(), self._backward()] if self.plan.backward else [self._forward()]

    def _forward(self) -> HostCode:
        directions, count = self.setting.directions, len(self.layout.shapes)
        given = [*self.inputs, *self.states, *self.masks, *range(directions * count)]
        host, sizes = HostCode("forward", given, directions), self.weights.sizes
        host.allocate(MATRICES, host.tensor(self.inputs[0]), directions, sizes[MATRICES])
        host.allocate(VECTORS, "like", directions, sizes[VECTORS], "torch.float32")
        for direction in range(directions):
            kernel, programs = self.weights.packing(direction * count)
            if programs:
                host.launch(kernel, f"{programs}, 1, 1", str(direction))
        results = self._pass(host, 0, [("output", self.layout.graph.output_width)])
        host.line(f"return {_listed(host, ['output', *results])}, {_listed(host, self.saved)}")
        return host

    def _backward(self) -> HostCode:
        assert self.plan.backward
        d_finals = [f"d_{name}" for name in self.states]
        given = ["learning", "d_output", *d_finals, *self.masks, *self.saved]
        host = HostCode("backward", given, self.setting.directions)
        written = {buffer.name for buffer in self.plan.backward.buffers(Kind.TOKEN)}
        d_inputs = [(f"d_input.{name}", width) for name, width in self.layout.graph.inputs]
        d_inputs = [(name, width) for name, width in d_inputs if name in written]
        d_states = self._pass(host, 1, d_inputs)
        found = f"{_listed(host, [name for name, _ in d_inputs])}, {_listed(host, d_states)}"
        with host.block(f"if not {host.tensor('learning')}"):
            host.line(f"return {found}, []")
        d_parameters = [
            gradient
            for side in range(host.directions)
            for gradient in write_gradients(
                host, self.layout, self.plan.gradients, self.memories[1], side, self.setting.mixed
            )
        ]
        host.line(f"return {found}, [{', '.join(d_parameters)}]")
        return host

    def _pass(self, host: HostCode, number: int, outputs: Sequence[tuple[str, int]]) -> list[str]:
        """Gives the keys of the carried buffers' results."""
        sweep, memory = self.plan.sweep(backward=bool(number)), self.memories[number]
        for name, width in outputs:
            host.line(f"{host.tensor(name)} = batch.empty(like, {host.directions * width})")
        for arena, width in memory.widths.items():
            if arena not in host.tensors:
                like = host.tensor(MATRICES if arena.multiplied else VECTORS)
                host.allocate(arena, like, "tokens", host.directions * width)
        for stage in sweep.before:
            write_stage(host, stage, memory, self.weights, self.setting.mixed)
        host.line("given = 0")
        for bit, (buffer, _) in enumerate(sweep.carried):
            initial, result = host.tensor(buffer.name), host.tensor(result_key(buffer.name))
            host.line(f"{result} = like.new_empty(({host.directions}, size, {buffer.width}))")
            host.line(f"given |= ({initial} is not None) << {bit}")
            host.line(f"{initial} = {result} if {initial} is None else {initial}")
        self._launch_loop(host, *self.loops[number])
        for stage in sweep.after:
            write_stage(host, stage, memory, self.weights, self.setting.mixed)
        return [result_key(buffer.name) for buffer, _ in sweep.carried]

    def _loop(self, sweep: Pass, memory: Memory) -> tuple[TritonCode, int]:
        """The kernel, and the words of a group's EXCHANGE."""
        tiling, backward = self.setting.tiling, sweep is self.plan.backward
        if isinstance(tiling, Cooperative):
            large = CooperativeSweep(sweep, memory, self.weights, tiling, backward=backward)
            return large.write(), large.words
        return PerSequenceSweep(sweep, memory, self.weights, tiling, backward=backward).write(), 0

    def _launch_loop(self, host: HostCode, kernel: TritonCode, words: int) -> None:
        tiling, directions, processors, _ = self.setting
        members, rows, together = 1, 1, _MOST_PROGRAMS
        if isinstance(tiling, Cooperative):
            members, rows = tiling.members, tiling.rows
            together = processors // (members * directions)
            shape = f"-(-size // {rows}), {directions}, {words}"
            host.line(f"{host.tensor(EXCHANGE)} = like.new_zeros(({shape}), dtype=torch.int32)")
        host.line(f"{host.tensor(TABLE)} = batch.table")
        extents = "batch.longest, batch.spacing, batch.stride"
        sizes = f"{self.weights.sizes[MATRICES]}, {self.weights.sizes[VECTORS]}"
        with host.block(f"for first in range(0, size, {together * rows})"):
            host.launch(
                kernel,
                f"{members}, min({together}, -((first - size) // {rows})), {directions}",
                f"{directions}, size, {extents}, given, first, {sizes}",
                num_warps=tiling.warps,
                # Told nothing, ptxas gives a kernel that needs a few too many registers only 32.
                maxnreg=min(_REGISTERS // (32 * tiling.warps), 255),
                launch_cooperative_grid=members > 1,
            )


def _listed(host: HostCode, keys: Sequence[object]) -> str:
    return f"[{', '.join(host.tensors[key] for key in keys)}]"


def _check(declared: Sequence[tuple[str, tuple[int, ...]]], tensors: Sequence[Any]) -> None:
    for (name, shape), tensor in zip(declared, tensors, strict=True):
        if tensor is not None and (tensor.shape != shape or not tensor.is_contiguous()):
            got = list(tensor.shape)
            raise ValueError(
                f"{name} must be a contiguous tensor of shape {list(shape)}, got {got}"
            )


def _check_tokens(
    declared: Sequence[tuple[str, int]], tensors: Sequence[Any], batch: DeviceBatch
) -> None:
    for (name, width), tensor in zip(declared, tensors, strict=True):
        if tensor.numel() != batch.tokens * width or not tensor.is_contiguous():
            _check([(name, (batch.tokens, width))], [tensor])


@lru_cache(maxsize=128)
def for_call(key: str, setting: Setting, training: bool, input_gradients: bool) -> Kernels:
    """By the layout's key, so that equal layers share their kernels."""
    layout = from_key(key)
    graph = layout.graph
    plan = (
        plan_training(graph, input_gradients=input_gradients) if training else plan_inference(graph)
    )
    return Kernels(layout, plan, setting)

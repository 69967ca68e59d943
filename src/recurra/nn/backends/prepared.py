"""A short way to the CPU kernels for the commonest call, whose time would go mostly to Python.

That is a small, full batch of plain float32 tensors. All that follows from its shape is worked out
once, and all layers are one node of autograd. Any other call, or any mistake, takes the usual way.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Size, Tensor

from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.batches import Batch
from recurra.kernels.cpu.kernel import Kernel
from recurra.nn.backends import autograd, cpu, eager
from recurra.nn.backends.base import PLAIN_TYPES, Call, Operands, plain

_FLOAT32 = torch.float32


@lru_cache(maxsize=128)
def prepare(
    layouts: tuple[Layout, ...], directions: int, batch_first: bool, shape: Size, dtype: str
) -> "PreparedCall | None":
    """For an input of this shape: [steps, features] without a batch, or else with one."""
    if len(shape) not in (2, 3) or [width for _, width in layouts[0].graph.inputs] != [shape[-1]]:
        return None
    sizes = () if len(shape) == 2 else (shape[not batch_first],)
    steps = shape[batch_first] if sizes else shape[0]
    batch = batches.padded(steps, sizes[0] if sizes else 1, None, batch_first=batch_first)
    if not batch.is_remembered or any(layout.graph.masks for layout in layouts):
        return None
    return PreparedCall(layouts, directions, batch, shape, sizes, dtype)


def _addresses(tensors: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[int]:
    """With 0 for any that a kernel cannot read as it is."""
    return [
        t.data_ptr()
        if type(t) in PLAIN_TYPES
        and t.dtype is _FLOAT32
        and t.is_cpu
        and t.shape == shape
        and t.is_contiguous()
        and not t.is_neg()
        else 0
        for t, shape in zip(tensors, shapes, strict=True)
    ]


class PreparedCall:
    """Its tensors are the input, all layers' parameters, and the initial states or none."""

    def __init__(
        self,
        layouts: Sequence[Layout],
        directions: int,
        batch: Batch,
        shape: Size,
        sizes: tuple[int, ...],
        dtype: str,
    ) -> None:
        self._batch, self._directions = batch, directions
        self._calls = [Call(layout, directions, batch, dtype=dtype) for layout in layouts]
        self._leading, widths = tuple(shape[:-1]), [w for _, w in layouts[0].graph.states]
        self._outputs = [(*self._leading, directions * each.graph.output_width) for each in layouts]
        self._states = [(len(layouts) * directions, *sizes, width) for width in widths]
        self._state_bytes = [4 * directions * batch.size * width for width in widths]  # of a layer
        self._shapes: list[tuple[int, ...]] = [shape]
        self._parameters = []  # each layer's, among the tensors
        for layout in layouts:
            first = len(self._shapes)
            self._shapes += [*layout.shapes.values()] * directions
            self._parameters.append(slice(first, len(self._shapes)))
        self._stateless = len(self._shapes)
        self._shapes += self._states

    def __call__(self, tensors: list[Tensor]) -> Sequence[Tensor] | None:
        """The output and the final states, or None unless all is as expected."""
        if len(tensors) != self._stateless and len(tensors) != len(self._shapes):
            return None
        addresses = _addresses(tensors, self._shapes[: len(tensors)])
        if 0 in addresses:
            return None
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors):
            results: Sequence[Tensor] = _apply(self, addresses, *tensors)
            return results
        return self.forward(self._inference, tensors, addresses, [])

    @cached_property
    def _inference(self) -> list[Kernel]:
        return [cpu.inference_kernel(call) for call in self._calls]

    def training(self, input_gradients: bool) -> Sequence[Sequence[Kernel]]:
        """Each layer's forward kernel, and each one's backward kernel."""
        return self._training if input_gradients else self._training_but_input

    @cached_property
    def _training(self) -> Sequence[Sequence[Kernel]]:
        return [*zip(*(cpu.training_kernels(call, True) for call in self._calls), strict=True)]

    @cached_property
    def _training_but_input(self) -> Sequence[Sequence[Kernel]]:
        pairs = (cpu.training_kernels(call, n > 0) for n, call in enumerate(self._calls))
        return [*zip(*pairs, strict=True)]

    def forward(
        self,
        kernels: Sequence[Kernel],
        tensors: Sequence[Tensor],
        addresses: list[int],
        saved: list[Tensor],
    ) -> list[Tensor]:
        """For training, each layer adds its tape and its number of shards to `saved`."""
        x, address = tensors[0], addresses[0]
        if len(tensors) == self._stateless:
            states = [x.new_zeros(shape) for shape in self._states]
        else:
            states = [state.clone() for state in tensors[self._stateless :]]
        for number, kernel in enumerate(kernels):
            prepared = kernel.prepare(self._batch, self._directions, self._calls[number].layout)
            _input, x, tape = x, x.new_empty(self._outputs[number]), 0
            if kernel.trains:
                saved += cpu.new_tape(prepared, x), cpu.as_tensor(prepared.shards)
                tape = saved[-2].data_ptr()
            buffers = [address, *self._rows(states, number), address := x.data_ptr()]
            prepared(buffers + addresses[self._parameters[number]], None, tape)
        return [x, *states]

    def backward(
        self, kernels: Sequence[Kernel], stored: Sequence[Tensor], d_results: Sequence[Any]
    ) -> list[Tensor | None]:
        """The tensors' gradients. `stored` is the tensors and what `forward` saved."""
        count, x = len(stored) - 2 * len(kernels), stored[0]
        tensors = stored[1 : self._stateless]
        addresses = [0, *_addresses(tensors, self._shapes[1 : self._stateless])]
        if 0 in addresses[1:]:  # only if they were changed, or hooks have stored them otherwise
            tensors = [plain(tensor.as_subclass(Tensor)) for tensor in tensors]
            addresses[1:] = _addresses(tensors, self._shapes[1 : self._stateless])
            if 0 in addresses[1:]:
                raise ValueError("the parameters must be contiguous float32 of their first shapes")
        d_x = x.new_zeros(self._outputs[-1]) if d_results[0] is None else plain(d_results[0])
        d_states = [
            x.new_zeros(shape) if given is None else cpu.copy(given)
            for given, shape in zip(d_results[1:], self._states, strict=True)
        ]
        learning = torch._C._any_requires_grad(*stored[1 : self._stateless])
        found: list[Any] = [
            None,
            *(map(torch.empty_like, tensors) if learning else [None] * len(tensors)),
        ]
        for number in range(len(kernels) - 1, -1, -1):
            kernel, call, own = kernels[number], self._calls[number], self._parameters[number]
            tape, shards = stored[count + 2 * number], stored[count + 2 * number + 1].item()
            prepared = kernel.prepare(self._batch, self._directions, call.layout, int(shards))
            _d_output, buffers = d_x, [*self._rows(d_states, number), d_x.data_ptr()]
            for _, width in kernel.results[1:]:
                found[0] = d_x = x.new_empty((*self._leading, self._directions * width))
                buffers.append(d_x.data_ptr())
            if 0 in buffers:
                raise ValueError("a gradient has no memory of its own")
            d_parameters = [each.data_ptr() for each in found[own]] if learning else []
            prepared(buffers + addresses[own], None, cpu.tape_address(prepared, tape), d_parameters)
            if len(kernel.results) == 1:
                found[0] = None
            elif self._directions == 2:
                found[0] = d_x = torch.add(*d_x.chunk(2, dim=-1))
        return found if count == self._stateless else found + d_states

    def in_pytorch(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The same results from PyTorch's own operations."""
        x, finals = tensors[0], []
        states = tensors[self._stateless :] or [x.new_zeros(shape) for shape in self._states]
        layers = (len(self._calls), self._directions, self._batch.size, -1)
        for number, (call, own) in enumerate(zip(self._calls, self._parameters, strict=True)):
            initial = [state.reshape(layers)[number] for state in states]
            x, *final = eager.run(call, Operands([x], initial, (), tensors[own]))
            finals.append(final)
        by_state = zip(zip(*finals, strict=True), self._states, strict=True)
        return [x, *(torch.cat(each).reshape(shape) for each, shape in by_state)]

    def _rows(self, states: Sequence[Tensor], layer: int) -> list[int]:
        """Where a layer's part of each state starts."""
        if not layer:
            return list(map(Tensor.data_ptr, states))
        return [s.data_ptr() + layer * n for s, n in zip(states, self._state_bytes, strict=True)]


class _Layers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: PreparedCall, addresses: list[int], *tensors: Tensor) -> Any:
        forward, ctx.kernels = call.training(tensors[0].requires_grad)
        ctx.call, saved = call, list(tensors)
        results = call.forward(forward, tensors, addresses, saved)
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor | None) -> tuple[Tensor | None, ...]:
        stored = ctx.saved_tensors
        if autograd.needs_pytorch(d_results):
            tensors = stored[: -2 * len(ctx.kernels)]
            return None, None, *autograd.through_pytorch(ctx.call.in_pytorch, tensors, d_results)
        return None, None, *ctx.call.backward(ctx.kernels, stored, d_results)


_apply = autograd.bare_apply(_Layers)

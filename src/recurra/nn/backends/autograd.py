"""A back end's kernels as one node of PyTorch's autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra.nn.backends import eager
from recurra.nn.backends.base import Backend, Call, Operands


def run(backend: Backend, call: Call, operands: Operands) -> Sequence[Tensor]:
    tensors = operands.flat()
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        results: Sequence[Tensor] = _Recurrence.apply(backend, call, *tensors)  # type: ignore[no-untyped-call]
        return results
    return backend.infer(call, operands)


def _in_operand_order(operands: Operands, gradients: Operands) -> list[Tensor | None]:
    """A back end's gradients, with None for the operands that have none."""
    ordered: list[Tensor | None] = []
    for tensors, found in zip(operands, gradients, strict=True):
        ordered.extend(found if found else [None for _ in tensors])
    return ordered


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: Backend, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operands = Operands.from_flat(call.layout, tensors)
        ctx.backend, ctx.call, ctx.count = backend, call, len(tensors)
        ctx.input_gradients = any(x.requires_grad for x in operands.inputs)
        results, saved = backend.forward(call, operands, ctx.input_gradients)
        ctx.save_for_backward(*tensors, *saved)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor) -> tuple[Tensor | None, ...]:
        stored = ctx.saved_tensors
        operands = Operands.from_flat(ctx.call.layout, stored[: ctx.count])
        batched = any(map(torch._C._functorch.is_legacy_batchedtensor, d_results))
        watched = (
            torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack()
        )
        if torch.is_grad_enabled() or batched or watched:
            return None, None, *_through_pytorch(ctx.call, operands, d_results)
        saved = stored[ctx.count :]
        gradients = ctx.backend.backward(ctx.call, operands, ctx.input_gradients, saved, d_results)
        return None, None, *_in_operand_order(operands, gradients)


def _through_pytorch(
    call: Call, operands: Operands, d_results: Sequence[Tensor]
) -> list[Tensor | None]:
    """Gradients that can be differentiated again, or batched, from running the layer once more."""
    again = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(d_results[0].device.type, enabled=False):
        # Views, so that a tensor that is passed twice gets each share of its gradient once.
        tensors = [tensor.view_as(tensor) for tensor in operands.flat()]
        results = eager.run(call, Operands.from_flat(call.layout, tensors))
    pairs = [(r, d) for r, d in zip(results, d_results, strict=True) if r.requires_grad]
    if not pairs:
        return [None] * len(tensors)
    outputs, seeds = zip(*pairs, strict=True)
    wanted = [tensor for tensor in tensors if tensor.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=again, allow_unused=True))
    return [next(found) if tensor.requires_grad else None for tensor in tensors]

"""A back end's forward and backward kernels as one node of PyTorch's autograd."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recurra.nn.backends import eager
from recurra.nn.backends.base import Call, Operands


class Passes(NamedTuple):
    """Kernels that autograd does not record. Their results are those of `Backend.run`.

    `forward(call, operands, input_gradients)` also gives the tensors to save. From those and the
    results' gradients, `backward(call, operands, input_gradients, saved, d_results)` gives the
    operands'. It may leave out those of masks, of inputs without `input_gradients`, and of the
    parameters if none of them requires one.
    """

    infer: Callable[[Call, Operands], list[Tensor]]
    forward: Callable[[Call, Operands, bool], tuple[list[Tensor], list[Tensor]]]
    backward: Callable[[Call, Operands, bool, Sequence[Tensor], Sequence[Tensor]], Operands]


def run(passes: Passes, call: Call, operands: Operands) -> Sequence[Tensor]:
    tensors = operands.flat()
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        results: Sequence[Tensor] = _Recurrence.apply(passes, call, *tensors)  # type: ignore[no-untyped-call]
        return results
    return passes.infer(call, operands)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operands = Operands.from_flat(call.layout, call.directions, tensors)
        ctx.passes, ctx.call, ctx.count = passes, call, len(tensors)
        ctx.input_gradients = any(x.requires_grad for x in operands.inputs)
        results, saved = passes.forward(call, operands, ctx.input_gradients)
        ctx.save_for_backward(*tensors, *saved)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor) -> tuple[Tensor | None, ...]:
        stored = ctx.saved_tensors
        operands = Operands.from_flat(ctx.call.layout, ctx.call.directions, stored[: ctx.count])
        batched = any(map(torch._C._functorch.is_legacy_batchedtensor, d_results))
        watched = (
            torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack()
        )
        if torch.is_grad_enabled() or batched or watched:
            return None, None, *_through_pytorch(ctx.call, operands, d_results)
        saved = stored[ctx.count :]
        gradients = ctx.passes.backward(ctx.call, operands, ctx.input_gradients, saved, d_results)
        return None, None, *_in_operand_order(operands, gradients)


def _in_operand_order(operands: Operands, gradients: Operands) -> list[Tensor | None]:
    """A back end's gradients, with None for the operands that have none."""
    ordered: list[Tensor | None] = []
    for tensors, found in zip(operands, gradients, strict=True):
        ordered.extend(found if found else [None for _ in tensors])
    return ordered


def _through_pytorch(
    call: Call, operands: Operands, d_results: Sequence[Tensor]
) -> list[Tensor | None]:
    """Gradients that can be differentiated again, or batched, from running the layer once more."""
    again = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(d_results[0].device.type, enabled=False):
        # Views, so that a tensor that is passed twice gets each share of its gradient once.
        tensors = [tensor.view_as(tensor) for tensor in operands.flat()]
        results = eager.run(call, Operands.from_flat(call.layout, call.directions, tensors))
    pairs = [(r, d) for r, d in zip(results, d_results, strict=True) if r.requires_grad]
    if not pairs:
        return [None] * len(tensors)
    outputs, seeds = zip(*pairs, strict=True)
    wanted = [tensor for tensor in tensors if tensor.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=again, allow_unused=True))
    return [next(found) if tensor.requires_grad else None for tensor in tensors]

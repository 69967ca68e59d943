"""A back end's forward and backward kernels as one node of PyTorch's autograd."""

from collections.abc import Callable, Sequence
from functools import partial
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
    takes_none: bool = False  # in `d_results`, for zeros


def run(passes: Passes, call: Call, operands: Operands) -> Sequence[Tensor]:
    tensors = operands.flat()
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors):
        results: Sequence[Tensor] = _apply(passes, call, *tensors)
        return results
    return passes.infer(call, operands)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operands = Operands.from_flat(call.layout, call.directions, tensors)
        ctx.passes, ctx.call, ctx.count = passes, call, len(tensors)
        ctx.input_gradients = torch._C._any_requires_grad(*operands.inputs)
        results, saved = passes.forward(call, operands, ctx.input_gradients)
        ctx.save_for_backward(*tensors, *saved)
        ctx.set_materialize_grads(not passes.takes_none)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor) -> tuple[Tensor | None, ...]:
        stored = ctx.saved_tensors
        operands = Operands.from_flat(ctx.call.layout, ctx.call.directions, stored[: ctx.count])
        if needs_pytorch(d_results):
            run_again = partial(_in_pytorch, ctx.call)
            return None, None, *through_pytorch(run_again, stored[: ctx.count], d_results)
        saved = stored[ctx.count :]
        gradients = ctx.passes.backward(ctx.call, operands, ctx.input_gradients, saved, d_results)
        return None, None, *_in_operand_order(operands, gradients)


def bare_apply(function: type[torch.autograd.Function]) -> Any:
    """`function.apply` without its work for `torch.func`'s transforms, which no kernel meets."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


_apply = bare_apply(_Recurrence)


def _in_operand_order(operands: Operands, gradients: Operands) -> list[Tensor | None]:
    """A back end's gradients, with None for the operands that have none."""
    ordered: list[Tensor | None] = []
    for tensors, found in zip(operands, gradients, strict=True):
        ordered += found or [None] * len(tensors)
    return ordered


def _in_pytorch(call: Call, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    return eager.run(call, Operands.from_flat(call.layout, call.directions, tensors))


def needs_pytorch(d_results: Sequence[Tensor | None]) -> bool:
    """Whether this backward pass is itself differentiated, batched or watched."""
    for gradient in d_results:
        if gradient is not None and torch._C._functorch.is_legacy_batchedtensor(gradient):
            return True
    watched = torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack()
    return torch.is_grad_enabled() or bool(watched)


def through_pytorch(
    run_again: Callable[[Sequence[Tensor]], Sequence[Tensor]],
    operands: Sequence[Tensor],
    d_results: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """Gradients that can be differentiated again, or batched, from running the layer once more."""
    again = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(operands[0].device.type, enabled=False):
        # Views, so that a tensor that is passed twice gets each share of its gradient once.
        tensors = [tensor.view_as(tensor) for tensor in operands]
        results = zip(run_again(tensors), d_results, strict=True)
    pairs = [(r, d) for r, d in results if r.requires_grad and d is not None]
    if not pairs:
        return [None] * len(tensors)
    outputs, seeds = zip(*pairs, strict=True)
    wanted = [tensor for tensor in tensors if tensor.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=again, allow_unused=True))
    return [next(found) if tensor.requires_grad else None for tensor in tensors]

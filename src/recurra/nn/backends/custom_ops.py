"""The CPU kernels as custom operators, which `torch.compile` can hold in one graph.

Outside `torch.compile` an `autograd.Function` serves instead, at a third of the cost a call.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra.graph.layouts import from_key
from recurra.kernels.cpu.kernel import for_training
from recurra.kernels.cpu.target import host
from recurra.nn.backends import cpu
from recurra.nn.backends.base import Arrangement, Call, Operands

# Both start with the layout's key, the products' type, the directions and an `Arrangement`.
_SETTING = "str key, str dtype, int directions, str form, SymInt size, SymInt rows, "
_SETTING += "Tensor? lengths, Tensor? ranks, Tensor[] operands"
_OPERATORS = torch.library.Library("recurra", "DEF")
_OPERATORS.define(f"forward({_SETTING}, bool training) -> Tensor[]")
_OPERATORS.define(f"backward({_SETTING}, Tensor[] saved, Tensor[] d_results) -> Tensor[]")


def run(key: str, directions: int, arrangement: Arrangement, operands: Operands) -> list[Tensor]:
    tensors = operands.to(torch.float32).flat()
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    results: list[Tensor] = torch.ops.recurra.forward(
        key, cpu.product_dtype(), directions, *arrangement, tensors, training
    )
    return results[: 1 + len(operands.states)]


def _call(key: str, dtype: str, directions: int, *rest: Any) -> tuple[Call, Operands]:
    *arrangement, tensors = rest
    call = Call(from_key(key), directions, Arrangement(*arrangement).batch(), dtype=dtype)
    return call, Operands.from_flat(call.layout, directions, tensors)


def _tape_size(key: str, dtype: str, directions: int, rows: int) -> int:
    """Enough if every row is a token: a result's shape may not depend on the lengths."""
    return for_training(from_key(key).graph, host(dtype), True)[0].tape_size(directions, rows)


def _forward(*arguments: Any) -> list[Tensor]:
    *setting, training = arguments
    call, operands = _call(*setting)
    if not training:
        return cpu.infer(call, operands)
    size = _tape_size(call.layout.key, call.dtype, call.directions, call.batch.rows)
    results, saved = cpu.forward(call, operands, True, tape=operands.inputs[0].new_empty(size))
    return [*results, saved[0], saved[1].clone()]


def _forward_shapes(key: str, dtype: str, directions: int, *rest: Any) -> list[Tensor]:
    _, _, rows, _, _, tensors, training = rest
    layout = from_key(key)
    (x, *_), states, *_ = Operands.from_flat(layout, directions, tensors)
    output = x.new_empty(*x.shape[:-1], directions * layout.graph.output_width)
    results = [output, *(state.new_empty(state.shape) for state in states)]
    if not training:
        return results
    tape = x.new_empty(_tape_size(key, dtype, directions, rows))
    return [*results, tape, x.new_empty((), dtype=torch.int64)]


def _backward(*arguments: Any) -> list[Tensor]:
    *setting, saved, d_results = arguments
    call, operands = _call(*setting)
    learnt = [parameter.detach().requires_grad_() for parameter in operands.parameters]
    operands = operands._replace(parameters=learnt)
    gradients = cpu.backward(call, operands, True, saved, d_results)
    return gradients._replace(masks=[torch.zeros(mask.shape) for mask in operands.masks]).flat()


def _backward_shapes(*arguments: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in arguments[-3]]


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    *ctx.setting, lengths, ranks, tensors, _ = inputs
    ctx.mark_non_differentiable(*output[-2:])
    ctx.save_for_backward(lengths, ranks, *tensors, *output[-2:])


def _differentiate(ctx: Any, gradients: Sequence[Tensor]) -> tuple[Any, ...]:
    lengths, ranks, *tensors, tape, shards = ctx.saved_tensors
    setting = *ctx.setting, lengths, ranks
    found = torch.ops.recurra.backward(*setting, tensors, [tape, shards], gradients[:-2])
    return *[None] * len(setting), found, None


_OPERATORS.impl("forward", _forward, "CPU")
_OPERATORS.impl("backward", _backward, "CPU")
torch.library.register_fake("recurra::forward", _forward_shapes, lib=_OPERATORS)
torch.library.register_fake("recurra::backward", _backward_shapes, lib=_OPERATORS)
torch.library.register_autograd(
    "recurra::forward", _differentiate, setup_context=_save, lib=_OPERATORS
)

"""Which code runs a call: generated kernels where they cover it, PyTorch otherwise."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from recurra.graph.layouts import Layout
from recurra.kernels.batches import Batch
from recurra.nn import autograd, compiled, cpu, stepwise
from recurra.nn.calls import Arrangement, Call, Operands

CPU = "cpu kernels"


def choose(tensors: Sequence[Tensor], parameters: Sequence[Tensor]) -> str:
    """`CPU`, or "pytorch: " and the reason why the kernels cannot take these tensors."""
    every = [*tensors, *parameters]
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return "pytorch: the model is being exported"
    if not torch.compiler.is_compiling():
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return "pytorch: a torch.func transform or forward-mode differentiation is active"
        if any(type(tensor) not in (Tensor, nn.Parameter) for tensor in every):
            return "pytorch: a tensor subclass is involved"
    for tensor in every:
        if not tensor.is_cpu:
            return f"pytorch: no kernels for the device {tensor.device.type}"
    # Autocast hands on half-precision activations, which the kernels take as float32.
    lowered = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    for tensor in every:
        if tensor.dtype not in (torch.float32, lowered):
            return f"pytorch: no kernels for {tensor.dtype}"
    return CPU


def run(
    path: str,
    layout: Layout,
    directions: int,
    arrangement: Arrangement,
    batch: Batch | None,
    operands: Operands,
) -> Sequence[Tensor]:
    """One layer's output and final states. `batch` is None under `torch.compile`."""
    if path == CPU and torch.is_autocast_enabled("cpu"):
        operands = Operands(*([tensor.float() for tensor in group] for group in operands))
    if path == CPU and batch is None:
        return compiled.run(layout.key, directions, arrangement, operands)
    call = Call(layout, directions, batch or arrangement.batch())
    return autograd.run(cpu, call, operands) if path == CPU else stepwise.run(call, operands)

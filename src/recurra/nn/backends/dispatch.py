"""Which code runs a call: generated kernels where they cover it, PyTorch otherwise."""

import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from recurra.graph.layouts import Layout
from recurra.kernels.batches import Batch
from recurra.nn.backends import autograd, cpu, cudnn, custom_ops, eager
from recurra.nn.backends.base import Arrangement, Call, Operands

CPU, GPU, CUDNN = "cpu kernels", "gpu kernels", "cudnn"

_P = ParamSpec("_P")
_R = TypeVar("_R")
_GPU_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
# Importing Triton takes a second, so that waits for the first CUDA tensor.
_HAS_TRITON = find_spec("triton") is not None


def choose(
    layouts: Sequence[Layout],
    directions: int,
    tensors: Sequence[Tensor],
    parameters: Sequence[Tensor],
    full: Arrangement | None = None,
) -> str:
    """`CPU`, `GPU`, `CUDNN`, or "pytorch: " and the reason why no kernels take these tensors.

    `full` is the arrangement of a call that has neither lengths nor masks.
    """
    every = [*tensors, *parameters]
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined, no-untyped-call]
        return "pytorch: the model is being exported"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "pytorch: a torch.func transform or forward-mode differentiation is active"
    if not torch.compiler.is_compiling():
        # Such a mode records or replays operations, and would miss what the kernels write.
        if torch._C._len_torch_dispatch_stack():
            return "pytorch: a dispatch mode is active"
        if any(type(tensor) not in (Tensor, nn.Parameter) for tensor in every):
            return "pytorch: a tensor subclass is involved"
    for tensor in every:
        if not tensor.is_cpu:
            if tensor.is_cuda:
                return eagerly(_choose_on_gpu)(layouts, directions, every, full)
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
    if path == CUDNN:
        return eagerly(cudnn.run)(layout, directions, arrangement, operands)
    if path == GPU:
        return eagerly(_run_on_gpu)(layout, directions, arrangement, batch, operands)
    if path == CPU and torch.is_autocast_enabled("cpu"):
        operands = Operands(*([tensor.float() for tensor in group] for group in operands))
    if path == CPU and batch is None:
        return custom_ops.run(layout.key, directions, arrangement, operands)
    call = Call(layout, directions, batch or arrangement.batch())
    return autograd.run(cpu, call, operands) if path == CPU else eager.run(call, operands)


def eagerly(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`torch.compile` would trace the code that writes the kernels: break its graph instead."""
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def _choose_on_gpu(
    layouts: Sequence[Layout], directions: int, tensors: Sequence[Tensor], full: Arrangement | None
) -> str:
    device, dtype = tensors[-1].device, tensors[-1].dtype
    mixed = torch.is_autocast_enabled("cuda")
    for tensor in tensors:
        if tensor.device != device:
            return f"pytorch: the tensors are on both {tensor.device} and {device}"
        if tensor.dtype not in _GPU_DTYPES:
            return f"pytorch: no kernels for {tensor.dtype}"
        if tensor.dtype != dtype and not mixed:
            return f"pytorch: the tensors are both {tensor.dtype} and {dtype}"
    if full and not mixed and cudnn.accepts(layouts, full, dtype):
        return CUDNN
    obstacle = _gpu_obstacle(layouts, directions, device)
    return f"pytorch: {obstacle}" if obstacle else GPU


def _gpu_obstacle(layouts: Sequence[Layout], directions: int, device: torch.device) -> str | None:
    if os.environ.get("RECURRA_GPU_KERNELS") != "1":
        return "the GPU kernels are opt-in; set RECURRA_GPU_KERNELS=1"
    if not _HAS_TRITON:
        return 'Triton is missing; in a checkout, run: pip install ".[gpu]"'
    from recurra.nn.backends import gpu

    reasons = (gpu.obstacle(layout.key, directions, device) for layout in layouts)
    return next(filter(None, reasons), None)


def _run_on_gpu(
    layout: Layout,
    directions: int,
    arrangement: Arrangement,
    batch: Batch | None,
    operands: Operands,
) -> Sequence[Tensor]:
    from recurra.nn.backends import gpu

    if torch.is_autocast_enabled("cuda"):
        dtype = operands.flat()[-1].dtype
        operands = Operands(
            *([t if t.dtype == dtype else t.to(dtype) for t in g] for g in operands)
        )
    return autograd.run(gpu, Call(layout, directions, batch or arrangement.batch()), operands)

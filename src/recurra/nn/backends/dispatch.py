"""Which back end runs a call: the first that covers it, and plain PyTorch otherwise."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from recurra.graph.layouts import Layout
from recurra.nn.backends import cpu, cudnn, custom_ops, eager, gpu, prepared
from recurra.nn.backends.base import (
    PLAIN_TYPES,
    Arrangement,
    Backend,
    Call,
    Operands,
    Request,
    is_exporting,
    is_tracing,
)

BACKENDS: dict[str, Sequence[Backend]] = {
    "cpu": [cpu],
    "cuda": [cudnn, gpu],
}
"""For each type of device, the back ends in the order in which they are asked."""

_P = ParamSpec("_P")
_R = TypeVar("_R")


def choose(request: Request) -> tuple[Backend, str]:
    """The back end for all layers of one call, and what they show as `last_path`.

    If every back end refuses, that has the reason which the last one gave.
    """
    reason = _needs_pytorch(request.tensors)
    if reason is None:
        device = _device_type(request.tensors)
        reason = f"no kernels for the device {device}"
        for backend in BACKENDS.get(device, ()):
            obstacle = backend.obstacle if is_compilable(backend) else untraced(backend.obstacle)
            reason = obstacle(request)
            if reason is None:
                return backend, backend.NAME
    return eager, f"{eager.NAME}: {reason}"


def shortcut(
    layouts: tuple[Layout, ...], directions: int, batch_first: bool, tensors: list[Tensor]
) -> Sequence[Tensor] | None:
    """The results of a `PreparedCall` on these tensors, if one can serve."""
    if BACKENDS["cpu"][0] is not cpu or _needs_pytorch(()):
        return None
    call = prepared.prepare(layouts, directions, batch_first, tensors[0].shape, cpu.product_dtype())
    return call(tensors) if call else None


def notices(network: nn.Module) -> set[str]:
    """Why the layers' latest calls ran on neither kernels nor cuDNN, where they did not."""
    paths = {getattr(module, "last_path", None) or "" for module in network.modules()}
    return {
        f"The recurrent layers run step by step in PyTorch, which is slow: {reason}."
        for name, _, reason in (path.partition(": ") for path in paths)
        if name == eager.NAME
    }


def run_compiling(
    backend: Backend, layout: Layout, directions: int, arrangement: Arrangement, operands: Operands
) -> Sequence[Tensor]:
    """`backend.run` under `torch.compile`, where the lengths are not known yet."""
    if backend is cpu:
        return custom_ops.run(layout.key, directions, arrangement, operands)
    return backend.run(Call(layout, directions, arrangement.batch()), operands)


def untraced(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`torch.compile` would trace the code that writes the kernels: break its graph instead."""
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def is_compilable(backend: Backend) -> bool:
    """Only plain PyTorch and the CPU's custom operators can be part of a compiled graph."""
    return backend is cpu or backend is eager


def _needs_pytorch(tensors: Sequence[Tensor]) -> str | None:
    """Why no kernels may run just now, on any device."""
    if is_tracing() or is_exporting():
        return "the model is being exported"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "a torch.func transform or forward-mode differentiation is active"
    if not torch.compiler.is_compiling():
        # Such a mode records or replays operations, and would miss what the kernels write.
        if torch._C._len_torch_dispatch_stack():
            return "a dispatch mode is active"
        if not PLAIN_TYPES.issuperset(map(type, tensors)):
            return "a tensor subclass is involved"
    return None


def _device_type(tensors: Sequence[Tensor]) -> str:
    for tensor in tensors:
        if not tensor.is_cpu:
            return tensor.device.type
    return "cpu"

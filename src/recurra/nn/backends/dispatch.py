"""Which back end runs a call: the first that covers it, and plain PyTorch otherwise."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from recurra.graph.layouts import Layout
from recurra.nn.backends import cpu, cudnn, custom_ops, eager, gpu, prepared
from recurra.nn.backends.base import PLAIN_TYPES, Arrangement, Backend, Call, Operands, Request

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
            reason = _for_compiler(backend, backend.obstacle)(request)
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
    """What ran the layers' latest calls, where that was neither the CPU kernels nor cuDNN."""
    paths = {getattr(module, "last_path", None) for module in network.modules()}
    return {
        "The recurrent layers run on the generated GPU kernels."
        if path == gpu.NAME
        else "The recurrent layers run step by step in PyTorch, which is slow: "
        f"{path.removeprefix(f'{eager.NAME}: ')}."
        for path in paths
        if path and path not in (cpu.NAME, cudnn.NAME)
    }


def run_compiling(
    backend: Backend, layout: Layout, directions: int, arrangement: Arrangement, operands: Operands
) -> Sequence[Tensor]:
    """`backend.run` under `torch.compile`, where the lengths are not known yet."""
    if backend is cpu:
        return custom_ops.run(layout.key, directions, arrangement, operands)
    return _for_compiler(backend, _run)(backend, layout, directions, arrangement, operands)


def untraced(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`torch.compile` would trace the code that writes the kernels: break its graph instead."""
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def _for_compiler(backend: Backend, function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Only plain PyTorch and the CPU's custom operators can be part of a compiled graph."""
    return function if backend is cpu or backend is eager else untraced(function)


def _run(
    backend: Backend, layout: Layout, directions: int, arrangement: Arrangement, operands: Operands
) -> Sequence[Tensor]:
    return backend.run(Call(layout, directions, arrangement.batch()), operands)


def _needs_pytorch(tensors: Sequence[Tensor]) -> str | None:
    """Why no kernels may run just now, on any device."""
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined, no-untyped-call]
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

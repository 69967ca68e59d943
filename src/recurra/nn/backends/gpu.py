"""The back end of the generated Triton kernels.

Results have the dtype of the operands, which is the parameters'. Products take their factors in
autocast's dtype where that is on, and everything else is computed in float32.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from math import prod
from operator import attrgetter
from subprocess import CalledProcessError
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from recurra.graph.layouts import Layout, from_key
from recurra.kernels.gpu import tiling
from recurra.kernels.gpu.batches import DeviceBatch, on_device
from recurra.kernels.gpu.kernel import Kernels, Setting, for_call
from recurra.kernels.gpu.memory import dense_shapes, power_of_two
from recurra.nn.backends import autograd
from recurra.nn.backends.base import Call, Operands, Request, plain

NAME = "gpu kernels"

# The kernels count the weights' padded copies in 32 bits.
_MOST_WEIGHTS = 2**28
_NAMES = {torch.float32: "float32", torch.bfloat16: "bfloat16", torch.float16: "float16"}
_FACTORS = {"tf32": torch.float32} | {name: dtype for dtype, name in _NAMES.items()}
_PLACEMENT = attrgetter("device", "dtype")
# Importing Triton takes a second, so that waits for the first CUDA tensor.
_HAS_TRITON = find_spec("triton") is not None

_P = ParamSpec("_P")
_R = TypeVar("_R")


def obstacle(request: Request) -> str | None:
    if request.trees:
        return "trees have no GPU kernels"
    device, dtype = request.tensors[-1].device, request.tensors[-1].dtype
    for other_device, other_dtype in dict.fromkeys(map(_PLACEMENT, request.tensors)):
        if other_device != device:
            return f"the tensors are on both {other_device} and {device}"
        if other_dtype not in _NAMES:
            return f"no kernels for {other_dtype}"
        if other_dtype != dtype and not torch.is_autocast_enabled("cuda"):
            return f"the tensors are both {other_dtype} and {dtype}"
    if os.environ.get("RECURRA_GPU_KERNELS") == "0":
        return "RECURRA_GPU_KERNELS=0 turns the GPU kernels off"
    if not _HAS_TRITON:
        return 'Triton is missing; in a checkout, run: pip install ".[gpu]"'
    reasons = (_layout_obstacle(each.key, request.directions, device) for each in request.layouts)
    return next(filter(None, reasons), None)


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    if torch.is_autocast_enabled("cuda"):
        operands = operands.to(operands.flat()[-1].dtype)
    # Noted in the call, because the backward pass must do the same whatever the flags say by then.
    dtype = product_dtype(operands.inputs[0])
    is_tf32 = dtype is torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    call = Call(
        call.layout, call.directions, call.batch, None, "tf32" if is_tf32 else _NAMES[dtype]
    )
    return autograd.run(_PASSES, call, operands)


def infer(call: Call, operands: Operands) -> list[Tensor]:
    return forward(call, operands, input_gradients=False, training=False)[0]


def forward(
    call: Call, operands: Operands, input_gradients: bool, training: bool = True
) -> tuple[list[Tensor], list[Tensor]]:
    like, dtype = operands.inputs[0], _FACTORS[call.dtype]
    if not call.batch.tokens:
        return [
            _zero_output(call, like),
            *(state.detach().clone() for state in operands.states),
        ], []
    kernels, batch = _prepare(call, like, training, input_gradients)
    inputs = [batch.gather(x if x.dtype is dtype else x.to(dtype)) for x in operands.inputs]
    given = [*map(plain, [*inputs, *operands.states, *operands.masks, *operands.parameters])]
    results, saved = _call_on(like, kernels.forward, batch, like, given)
    results[0] = batch.scatter(results[0], like)
    return results, saved


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Any],
) -> Operands:
    like, (d_output, *d_finals) = operands.inputs[0], d_results
    if not call.batch.tokens:
        d_inputs = [*map(torch.zeros_like, operands.inputs)]
        return Operands(d_inputs, d_finals, (), [*map(torch.zeros_like, operands.parameters)])
    kernels, batch = _prepare(call, like, True, input_gradients)
    if d_output is None:
        d_output = _zero_output(call, like)
    given = [None if d is None else plain(d) for d in (batch.gather(d_output), *d_finals)]
    # Offloading to the CPU and back may have changed the strides.
    masks, saved = [*map(plain, operands.masks)], [*map(plain, saved)]
    learning = torch._C._any_requires_grad(*operands.parameters)
    d_inputs, d_states, d_parameters = _call_on(
        like, kernels.backward, batch, like, given, masks, saved, learning
    )
    if call.directions == 2:
        d_inputs = [torch.add(*both.chunk(2, dim=-1)) for both in d_inputs]
    return Operands([batch.scatter(d, like) for d in d_inputs], d_states, (), d_parameters)


_PASSES = autograd.Passes(infer, forward, backward, takes_none=True)


@cache
def properties(device: torch.device) -> tiling.Gpu:
    found: Any = torch.cuda.get_device_properties(device)
    return tiling.Gpu(found.multi_processor_count, found.shared_memory_per_block_optin)


@lru_cache(maxsize=256)
def _layout_obstacle(key: str, directions: int, device: torch.device) -> str | None:
    """Why the kernels cannot run the layout that has this key, if they cannot."""
    import triton

    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "the GPU kernels need an NVIDIA GPU of compute capability 8.0 or more"
    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
        return f"the GPU kernels need Triton 3.6 or later, got {triton.__version__}"
    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, AssertionError, CalledProcessError) as error:
        return f"Triton cannot start; it needs a C compiler and Python's headers ({error})"
    graph = from_key(key).graph
    if sum(map(prod, dense_shapes(graph).values())) > _MOST_WEIGHTS:
        return f"the GPU kernels take at most {_MOST_WEIGHTS:,} weights in a layer's direction"
    width = tiling.widest(graph)
    if width > (limit := tiling.widest_possible(properties(device), directions)):
        return f"the cell is {width} wide, and this GPU's kernels take at most {limit}"
    return None


def product_dtype(operand: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else operand.dtype


def _prepare(
    call: Call, like: Tensor, training: bool, input_gradients: bool
) -> tuple[Kernels, DeviceBatch]:
    device, tables = like.device, call.batch.tables
    # Only full batches outlive a call, and they have no table that another stream could race for.
    if device not in tables:
        tables[device] = on_device(call.batch, device)
    batch = tables[device]
    kind = call.directions, power_of_two(batch.size), device, like.dtype, call.dtype
    return _kernels(call.layout, *kind, training, input_gradients), batch


@lru_cache(maxsize=256)
def _kernels(
    layout: Layout,
    directions: int,
    size: int,
    device: torch.device,
    dtype: torch.dtype,
    precision: str,
    training: bool,
    input_gradients: bool,
) -> Kernels:
    gpu, factors = properties(device), _FACTORS[precision]
    chosen = tiling.choose(layout.key, directions, size, gpu, factors.itemsize, precision == "tf32")
    setting = Setting(chosen, directions, gpu.processors, mixed=factors is not dtype)
    return for_call(layout.key, setting, training, input_gradients)


def _call_on(like: Tensor, function: Callable[_P, _R], *args: _P.args, **kwargs: _P.kwargs) -> _R:
    """Without autocast, and on the tensor's device: Triton launches on the current one."""
    index = like.get_device()
    if torch.is_autocast_enabled("cuda") or (index >= 0 and index != torch.cuda.current_device()):
        with torch.cuda.device(index), torch.autocast("cuda", enabled=False):
            return function(*args, **kwargs)
    return function(*args, **kwargs)


def _zero_output(call: Call, like: Tensor) -> Tensor:
    return like.new_zeros(*like.shape[:-1], call.directions * call.layout.graph.output_width)

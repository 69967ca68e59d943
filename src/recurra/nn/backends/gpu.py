"""The back end of the generated Triton kernels.

Results have the dtype of the operands, which is the parameters'. Products take their factors in
autocast's dtype where that is on, and everything else is computed in float32.
"""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from importlib.util import find_spec
from math import prod
from subprocess import CalledProcessError
from typing import Any

import torch
from torch import Tensor

from recurra.graph.layouts import from_key
from recurra.kernels.gpu import tiling
from recurra.kernels.gpu.batches import DeviceBatch, on_device
from recurra.kernels.gpu.kernel import Kernels, for_inference, for_training
from recurra.kernels.gpu.memory import MATRICES, VECTORS, power_of_two
from recurra.kernels.gpu.sweeps import result_key
from recurra.nn.backends import autograd
from recurra.nn.backends.base import Call, Operands, Request, named

NAME = "gpu kernels"

# The kernels count the weights' padded copies in 32 bits.
_MOST_WEIGHTS = 2**28
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
# Importing Triton takes a second, so that waits for the first CUDA tensor.
_HAS_TRITON = find_spec("triton") is not None


def obstacle(request: Request) -> str | None:
    if request.trees:
        return "trees have no GPU kernels"
    device, dtype = request.tensors[-1].device, request.tensors[-1].dtype
    mixed = torch.is_autocast_enabled("cuda")
    for tensor in request.tensors:
        if tensor.device != device:
            return f"the tensors are on both {tensor.device} and {device}"
        if tensor.dtype not in _DTYPES:
            return f"no kernels for {tensor.dtype}"
        if tensor.dtype != dtype and not mixed:
            return f"the tensors are both {tensor.dtype} and {dtype}"
    if os.environ.get("RECURRA_GPU_KERNELS") != "1":
        return "the GPU kernels are opt-in; set RECURRA_GPU_KERNELS=1"
    if not _HAS_TRITON:
        return 'Triton is missing; in a checkout, run: pip install ".[gpu]"'
    reasons = (_layout_obstacle(each.key, request.directions, device) for each in request.layouts)
    return next(filter(None, reasons), None)


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    if torch.is_autocast_enabled("cuda"):
        operands = operands.to(operands.flat()[-1].dtype)
    return autograd.run(_PASSES, call, operands)


def infer(call: Call, operands: Operands) -> list[Tensor]:
    if not call.batch.tokens:
        return _unchanged(call, operands)
    dtype = _product_dtype(operands)
    kernels = for_inference(call.layout.key, _tiling(call, operands, dtype, _allows_tf32()))
    return _run_forward(kernels, call, operands, dtype)[0]


def forward(
    call: Call, operands: Operands, input_gradients: bool
) -> tuple[list[Tensor], list[Tensor]]:
    if not call.batch.tokens:
        return _unchanged(call, operands), []
    dtype, tf32 = _product_dtype(operands), _allows_tf32()
    kernels = for_training(call.layout.key, _tiling(call, operands, dtype, tf32), input_gradients)
    results, tensors = _run_forward(kernels, call, operands, dtype)
    # The backward pass must choose the same kernels, whatever the flag says by then.
    flag = torch.empty(int(tf32), device="cpu")
    return results, [flag, *(tensors[key] for key in _saved_keys(kernels, call))]


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Tensor],
) -> Operands:
    graph, directions, like = call.layout.graph, call.directions, operands.inputs[0]
    inputs = graph.inputs if input_gradients else ()
    if not call.batch.tokens:
        d_inputs = [torch.zeros_like(x) for x in operands.inputs[: len(inputs)]]
        return Operands(
            d_inputs, d_results[1:], (), list(map(torch.zeros_like, operands.parameters))
        )
    flag, *kept = saved
    chosen = _tiling(call, operands, kept[0].dtype, bool(flag.numel()))
    kernels = for_training(call.layout.key, chosen, input_gradients)
    # Offloading to the CPU and back may have changed the strides.
    tensors = {k: t.contiguous() for k, t in zip(_saved_keys(kernels, call), kept, strict=True)}
    with _on(like.device), _without_autocast():
        batch = _device_batch(call, like.device)
        tensors["d_output"] = batch.gather(d_results[0]).view(batch.tokens, directions, -1)
        tensors |= named("mask.", graph.masks, operands.masks)
        d_states = _carry(tensors, "d_state.", graph.states, d_results[1:])
        d_inputs = [like.new_empty((batch.tokens, directions, width)) for _, width in inputs]
        tensors |= named("d_input.", inputs, d_inputs)
        kernels.backward(tensors, batch, properties(like.device).processors)
        learning = any(parameter.requires_grad for parameter in operands.parameters)
        sides = range(directions if learning else 0)
        d_parameters = [d for side in sides for d in kernels.gradients(tensors, side, like)]
        d_inputs = [d if directions == 1 else d.sum(1) for d in d_inputs]
        d_inputs = [batch.scatter(d, like).view(*like.shape[:-1], -1) for d in d_inputs]
    return Operands(d_inputs, d_states, (), d_parameters)


_PASSES = autograd.Passes(infer, forward, backward)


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
    if sum(map(prod, graph.weights.values())) > _MOST_WEIGHTS:
        return f"the GPU kernels take at most {_MOST_WEIGHTS:,} weights in a layer's direction"
    width = tiling.widest(graph)
    if width > (limit := tiling.widest_possible(properties(device), directions)):
        return f"the cell is {width} wide, and this GPU's kernels take at most {limit}"
    return None


def _run_forward(
    kernels: Kernels, call: Call, operands: Operands, dtype: torch.dtype
) -> tuple[list[Tensor], dict[Any, Tensor]]:
    graph, directions, like = call.layout.graph, call.directions, operands.inputs[0]
    with _on(like.device):
        batch = _device_batch(call, like.device)
        inputs = [batch.gather(x.detach()).to(dtype) for x in operands.inputs]
        tensors = kernels.pack(operands.parameters, inputs[0], directions)
        tensors |= named("input.", graph.inputs, inputs)
        tensors |= named("mask.", graph.masks, operands.masks)
        states = _carry(tensors, "state.", graph.states, operands.states)
        output = batch.empty(like, directions * graph.output_width)
        tensors["output"] = output.view(batch.tokens, directions, -1)
        kernels.forward(tensors, batch, properties(like.device).processors)
        return [batch.scatter(output, like), *states], tensors


def _unchanged(call: Call, operands: Operands) -> list[Tensor]:
    width = call.directions * call.layout.graph.output_width
    output = operands.inputs[0].new_zeros(*operands.inputs[0].shape[:-1], width)
    return [output, *(state.detach().clone() for state in operands.states)]


def _product_dtype(operands: Operands) -> torch.dtype:
    lowered = torch.is_autocast_enabled("cuda")
    return torch.get_autocast_dtype("cuda") if lowered else operands.inputs[0].dtype


def _allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _tiling(call: Call, operands: Operands, dtype: torch.dtype, tf32: bool) -> tiling.Tiling:
    gpu, size = properties(operands.inputs[0].device), power_of_two(call.batch.size)
    return tiling.choose(call.layout.key, call.directions, size, gpu, dtype.itemsize, tf32)


def _saved_keys(kernels: Kernels, call: Call) -> list[Any]:
    inputs = (f"input.{name}" for name, _ in call.layout.graph.inputs)
    return [MATRICES, VECTORS, *inputs, *kernels.tape]


def _on(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current device, wherever the tensors are."""
    elsewhere = device.type == "cuda" and device.index != torch.cuda.current_device()
    return torch.cuda.device(device) if elsewhere else nullcontext()


def _without_autocast() -> AbstractContextManager[object]:
    enabled = torch.is_autocast_enabled("cuda")
    return torch.autocast("cuda", enabled=False) if enabled else nullcontext()


def _device_batch(call: Call, device: torch.device) -> DeviceBatch:
    # Only full batches outlive a call, and they have no table that another stream could race for.
    if device not in call.batch.tables:
        call.batch.tables[device] = on_device(call.batch, device)
    batch: DeviceBatch = call.batch.tables[device]
    return batch


def _carry(
    tensors: dict[Any, Tensor],
    prefix: str,
    declared: Sequence[tuple[str, int]],
    initial: Sequence[Tensor],
) -> list[Tensor]:
    """Add the values that a pass starts from, and give the tensors for those that it ends with."""
    carried = named(prefix, declared, initial)
    results = {result_key(name): torch.empty_like(tensor) for name, tensor in carried.items()}
    tensors |= carried | results
    return list(results.values())

"""The CPU kernels as a `Backend`: tensors in, tensors out."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recurra.kernels.cpu import memory
from recurra.kernels.cpu.kernel import Forward, Kernel, Packed, for_inference, for_training
from recurra.kernels.cpu.target import host
from recurra.nn.calls import Call, Operands


def infer(call: Call, operands: Operands) -> list[Tensor]:
    return _forward(for_inference(call.layout.graph, host()), call, operands, None)[0]


def forward(
    call: Call, operands: Operands, input_gradients: bool, tape: Tensor | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    kernel, _ = for_training(call.layout.graph, host(), input_gradients)
    if tape is None:
        # NumPy asks for huge pages, which spares a large tape most of its page faults.
        size = kernel.tape_size(call.directions, call.batch.tokens)
        tape = torch.from_numpy(memory.allocate(size)[0])
    results, shards = _forward(kernel, call, operands, tape)
    return results, [tape, torch.full((), shards, device="cpu")]


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Tensor],
) -> Operands:
    graph, (tape, shards) = call.layout.graph, saved
    _, kernel = for_training(graph, host(), input_gradients)
    inputs = graph.inputs if input_gradients else ()
    d_inputs = [_per_token(call, d_results[0], width) for _, width in inputs]
    d_states = [_copy(gradient) for gradient in d_results[1:]]
    learning = any(parameter.requires_grad for parameter in operands.parameters)
    d_parameters = [tape.new_empty(p.shape) for p in operands.parameters] if learning else []
    buffers = {
        "d_output": _plain(d_results[0]),
        **_named("d_state.", graph.states, d_states),
        **_named("d_input.", inputs, d_inputs),
        **_named("mask.", graph.masks, operands.masks),
    }
    packed = _packed(kernel, call, operands)
    kernel(packed, call.batch, buffers, tape, int(shards), call.layout, d_parameters, _locate)
    if call.directions == 2:
        d_inputs = [torch.add(*both.chunk(2, dim=-1)) for both in d_inputs]
    return Operands(d_inputs, d_states, (), d_parameters)


def _forward(
    kernel: Forward, call: Call, operands: Operands, tape: Tensor | None
) -> tuple[list[Tensor], int]:
    graph = call.layout.graph
    output = _per_token(call, operands.inputs[0], graph.output_width)
    states = [_copy(state) for state in operands.states]
    buffers = {
        "output": output,
        **_named("input.", graph.inputs, operands.inputs),
        **_named("state.", graph.states, states),
        **_named("mask.", graph.masks, operands.masks),
    }
    shards = kernel(_packed(kernel, call, operands), call.batch, buffers, tape, _locate)
    return [output, *states], shards


def _locate(tensor: Tensor, size: int) -> int | None:
    fits = tensor.dtype is torch.float32 and tensor.is_cpu and tensor.is_contiguous()
    address = tensor.data_ptr() if fits and tensor.numel() == size else None
    return None if size and not address else address  # a tensor's memory can have been freed


def _packed(kernel: Kernel, call: Call, operands: Operands) -> Packed:
    # On every call, because nothing tells reliably whether a parameter has changed.
    parameters = [_plain(parameter) for parameter in operands.parameters]
    return kernel.pack(call.layout, parameters, call.directions, _locate, keep=False)


def _per_token(call: Call, like: Tensor, width: int) -> Tensor:
    new = like.new_empty if call.batch.tokens == call.batch.rows else like.new_zeros
    return new((*like.shape[:-1], call.directions * width))


def _plain(tensor: Tensor) -> Tensor:
    """The tensor with its numbers in order in memory, and their signs too."""
    return (tensor.resolve_neg() if tensor.is_neg() else tensor).contiguous()


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def _named(
    prefix: str, declared: Sequence[tuple[str, int]], tensors: Sequence[Tensor]
) -> dict[str, Tensor]:
    return {prefix + name: _plain(t) for (name, _), t in zip(declared, tensors, strict=True)}

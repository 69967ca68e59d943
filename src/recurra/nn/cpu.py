"""The CPU kernels as a `Backend`: tensors in, tensors out."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recurra.kernels.cpu.kernel import Kernel, Packed, for_inference, for_training
from recurra.kernels.cpu.memory import Floats, allocate
from recurra.kernels.cpu.target import host
from recurra.nn.calls import Call, Operands


def infer(call: Call, operands: Operands) -> list[Tensor]:
    kernel = for_inference(call.layout.graph, host())
    results, buffers = _forward_buffers(call, operands)
    kernel(_packed(kernel, call, operands), call.batch, buffers)
    return results


def forward(
    call: Call, operands: Operands, input_gradients: bool, tape: Tensor | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    kernel, _ = for_training(call.layout.graph, host(), input_gradients)
    if tape is None:
        # NumPy asks for huge pages, which spares a large tape most of its page faults.
        tape = torch.from_numpy(allocate(kernel.tape_size(call.directions, call.batch.tokens))[0])
    results, buffers = _forward_buffers(call, operands)
    shards = kernel(_packed(kernel, call, operands), call.batch, buffers, tape.numpy())
    return results, [tape, torch.tensor(shards, device="cpu")]


def backward(
    call: Call,
    operands: Operands,
    input_gradients: bool,
    saved: Sequence[Tensor],
    d_results: Sequence[Tensor],
) -> Operands:
    graph, directions, batch = call.layout.graph, call.directions, call.batch
    _, kernel = for_training(graph, host(), input_gradients)
    d_output = d_results[0].reshape(batch.rows, directions, graph.output_width)
    d_states = [_copy(gradient) for gradient in d_results[1:]]
    inputs = graph.inputs if input_gradients else ()
    d_inputs = [_per_token(call, d_output, width) for _, width in inputs]
    d_parameters = [parameter.new_empty(parameter.shape) for parameter in operands.parameters]
    buffers = {
        "d_output": _array(d_output),
        **_named("d_state", graph.states, d_states),
        **_named("d_input", inputs, d_inputs),
        **_named("mask", graph.masks, operands.masks),
    }
    targets = call.layout.weights([gradient.numpy() for gradient in d_parameters], directions)
    tape, shards = saved
    kernel(_packed(kernel, call, operands), batch, buffers, _array(tape), int(shards), targets)
    d_inputs = [d[:, 0] if directions == 1 else d[:, 0] + d[:, 1] for d in d_inputs]
    return Operands(d_inputs, d_states, (), d_parameters)


def _forward_buffers(call: Call, operands: Operands) -> tuple[list[Tensor], dict[str, Floats]]:
    graph, rows, directions = call.layout.graph, call.batch.rows, call.directions
    output = _per_token(call, operands.inputs[0], graph.output_width, flat=True)
    states = [_copy(state) for state in operands.states]
    buffers = {
        "output": output.numpy().reshape(rows, directions, graph.output_width),
        **_named("input", graph.inputs, operands.inputs),
        **_named("state", graph.states, states),
        **_named("mask", graph.masks, operands.masks),
    }
    return [output, *states], buffers


def _packed(kernel: Kernel, call: Call, operands: Operands) -> Packed:
    # On every call, because nothing tells reliably whether a parameter has changed.
    parameters = [_array(parameter) for parameter in operands.parameters]
    return kernel.pack(call.layout.weights(parameters, call.directions))


def _per_token(call: Call, like: Tensor, width: int, *, flat: bool = False) -> Tensor:
    batch, directions = call.batch, call.directions
    shape = (batch.rows, directions * width) if flat else (batch.rows, directions, width)
    return like.new_empty(shape) if batch.tokens == batch.rows else like.new_zeros(shape)


def _array(tensor: Tensor) -> Floats:
    array: Floats = tensor.contiguous().numpy(force=True)
    return array


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _named(
    prefix: str, declared: Sequence[tuple[str, int]], tensors: Sequence[Tensor]
) -> dict[str, Floats]:
    return {f"{prefix}.{name}": _array(t) for (name, _), t in zip(declared, tensors, strict=True)}

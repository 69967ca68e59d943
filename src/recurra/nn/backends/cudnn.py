"""The back end that hands `Recurrent` layers of PyTorch's own cells to cuDNN."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra.cells import builtin, pytorch
from recurra.graph.layouts import Layout, from_key
from recurra.graph.rewrites import with_recurrent_dropout
from recurra.kernels.batches import Batch, pack
from recurra.kernels.gpu.tiling import step_weights
from recurra.nn.backends import eager, gpu
from recurra.nn.backends.base import Arrangement, Call, Operands, Request

NAME = "cudnn"

_CELLS = {
    "LSTM": builtin.lstm,
    "GRU": builtin.gru,
    "RNN_TANH": builtin.elman,
    "RNN_RELU": builtin.elman_relu,
}
_FEWEST_STEPS = 16
_MOST_WORK = 2**30  # multiplications of a step, times the square of the factors' bytes
_PERSISTENT_WEIGHTS = 4 * 128 * 128
# PyTorch's operator with its weights, from the input and the states to the output and the states.
_Fused = Callable[..., list[Tensor]]


class Stock(NamedTuple):
    """A layout as a `torch.nn` layer."""

    mode: str
    shapes: list[tuple[int, ...]]  # of the two matrices and the two biases
    parts: list[list[int | None]]  # the layout's parameters that make up each; None for zeros


@lru_cache(maxsize=256)
def recognise(key: str) -> Stock | None:
    layout = from_key(key)
    graph = layout.graph
    sizes = graph.inputs[0][1], graph.output_width
    for mode, cell in _CELLS.items():
        if graph.name != cell.name:
            continue
        stock = cell.trace(*sizes)
        expected = with_recurrent_dropout(stock) if graph.masks else stock
        if key == Layout.of(expected, {name: [name] for name in stock.weights}).key:
            theirs = pytorch.layout(mode, *sizes, True, 0)
            parts: list[list[int | None]] = [[] for _ in theirs.shapes]
            unused = {name: position for name, (position, _) in layout.places.items()}
            for name, (parameter, _) in theirs.places.items():
                # Where PyTorch has two biases, the first takes our one.
                ours = name.replace("_ih_", "_").replace("_hh_", "_")
                parts[parameter].append(unused.pop(ours, None))
            return Stock(mode, list(theirs.shapes.values()), parts)
    return None


def obstacle(request: Request) -> str | None:
    if not torch.backends.cudnn.enabled:
        return "cuDNN is off"
    layouts, arrangement = request.layouts, request.arrangement
    if arrangement is None or not all(recognise(layout.key) for layout in layouts):
        return "cuDNN has no such cell"
    weight = request.tensors[-1]
    mixed = torch.is_autocast_enabled(weight.device.type)
    alike = all(
        t.device == weight.device and (mixed or t.dtype == weight.dtype) for t in request.tensors
    )
    if not alike or weight.dtype not in (torch.float32, torch.float16):
        return "cuDNN takes only float32 or float16, on one device"
    dtype = gpu.product_dtype(weight)
    if is_slower(layouts[-1], arrangement, dtype) and not gpu.obstacle(request):
        return "the GPU kernels are faster"
    return None


def is_slower(layout: Layout, arrangement: Arrangement, dtype: torch.dtype) -> bool:
    """Whether the GPU kernels beat cuDNN, as they did on an H100.

    cuDNN costs less a call and has the better large products, but launches kernels at every step.
    Its persistent kernels, which do not, take only full batches, in float16 or of small cells.
    """
    size, weights = arrangement.size, step_weights(layout.key)
    if arrangement.rows < _FEWEST_STEPS * size or size * weights > _MOST_WORK // dtype.itemsize**2:
        return False
    is_small = dtype is torch.float32 and weights <= _PERSISTENT_WEIGHTS
    return arrangement.lengths is not None or not (is_small or dtype is torch.float16)


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    """A dropout mask goes into the recurrent matrix, so all sequences get the first one's."""
    stock, weight = recognise(call.layout.key), operands.parameters[-1]
    assert stock
    # Autocast would have cuDNN compute in float16, whose gradients underflow without loss scaling.
    with torch.autocast(weight.device.type, enabled=False):
        operands = operands.to(weight.dtype)
        if not call.batch.tokens:
            return eager.run(call, operands)
        weights, (x,) = _weights(stock, call.directions, operands), operands.inputs
        function = getattr(torch, stock.mode.lower())

        def fused(given: Sequence[Tensor], states: Sequence[Tensor], *rest: bool) -> list[Tensor]:
            initial = [state.contiguous() for state in states]
            options = True, 1, 0.0, torch.is_grad_enabled(), call.directions == 2, *rest
            return list(function(*given, initial if initial[1:] else initial[0], weights, *options))

        arranged = _run_full if _is_full(call.batch) else _run_packed
        output, *finals = arranged(fused, call.batch, x.flatten(0, -2), operands.states)
    return [output.reshape(*x.shape[:-1], -1), *finals]


def _is_full(batch: Batch) -> bool:
    """Whether sequences of one length fill all rows in order, as packed ones need not."""
    fills = batch.lengths.min() * batch.size == batch.rows
    return bool(fills and (np.diff(batch.starts) > 0).all())


def _run_full(fused: _Fused, batch: Batch, x: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
    # From the rows rather than the shape, because `ragged` gives its sequences no batch axis.
    batch_first = bool(batch.size > 1 and batch.starts[1] > 1)
    axes = (batch.size, -1) if batch_first else (-1, batch.size)
    return fused([x.reshape(*axes, x.shape[-1])], states, batch_first)


def _run_packed(fused: _Fused, batch: Batch, x: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
    """As a `PackedSequence`, which has no place for empty sequences. Those keep their states."""
    packing = pack(batch, 1)
    running = torch.from_numpy(np.diff(packing.first_token))
    rows = torch.as_tensor(packing.rows[0], device=x.device)
    order = torch.as_tensor(packing.sequences[: int(running[0])], device=x.device)
    tokens, *finals = fused(
        [x.index_select(0, rows), running], [state.index_select(1, order) for state in states]
    )
    output = tokens.new_zeros(batch.rows, tokens.shape[1]).index_copy(0, rows, tokens)
    pairs = zip(states, finals, strict=True)
    return [output, *(state.index_copy(1, order, final) for state, final in pairs)]


def _weights(stock: Stock, directions: int, operands: Operands) -> list[Tensor]:
    """`torch.nn`'s parameters, in one buffer with all matrices before the biases, for cuDNN."""
    parameters = operands.parameters
    count, zeros = len(parameters) // directions, parameters[0].new_zeros(stock.shapes[1][1])

    def piece(side: int, number: int, part: int | None) -> Tensor:
        tensor = zeros if part is None else parameters[side * count + part]
        is_masked = number == 1 and operands.masks
        return (tensor * operands.masks[0][side, 0] if is_masked else tensor).flatten()

    order = [(side, n) for pair in ((0, 1), (2, 3)) for side in range(directions) for n in pair]
    pieces = [piece(side, number, part) for side, number in order for part in stock.parts[number]]
    sizes = [torch.Size(stock.shapes[number]).numel() for _, number in order]
    flat = dict(zip(order, torch.cat(pieces).split_with_sizes(sizes), strict=True))
    return [flat[side, number].view(stock.shapes[number]) for side, number in sorted(order)]

"""The back end that hands `Recurrent` layers of PyTorch's own cells to cuDNN."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from recurra.cells import builtin, pytorch
from recurra.graph.layouts import Layout, from_key
from recurra.nn.backends.base import Call, Operands, Request

NAME = "cudnn"

_CELLS = {
    "LSTM": builtin.lstm,
    "GRU": builtin.gru,
    "RNN_TANH": builtin.elman,
    "RNN_RELU": builtin.elman_relu,
}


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
        if graph.name == cell.name and key == Layout.of(cell.trace(*sizes)).key:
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
    if not torch.backends.cudnn.enabled or torch.is_autocast_enabled("cuda"):
        return "cuDNN is off, or autocast is on"
    first = request.tensors[0]
    if not request.full or not first.numel():
        return "cuDNN takes only full batches of sequences"
    alike = all((t.device, t.dtype) == (first.device, first.dtype) for t in request.tensors)
    if not alike or first.dtype not in (torch.float32, torch.float16):
        return "cuDNN takes only float32 or float16, on one device"
    if not all(recognise(layout.key) for layout in request.layouts):
        return "cuDNN has no such cell"
    return None


def run(call: Call, operands: Operands) -> Sequence[Tensor]:
    stock, directions, batch = recognise(call.layout.key), call.directions, call.batch
    assert stock
    (x,), states, _, parameters = operands
    # From the rows rather than the shape, because `ragged` gives its one sequence no batch axis.
    batch_first = bool(batch.size > 1 and batch.starts[1] > 1)
    rows = x.reshape(*((batch.size, -1) if batch_first else (-1, batch.size)), x.shape[-1])
    count, zeros = len(parameters) // directions, x.new_zeros(states[0].shape[-1])
    # cuDNN wants one buffer, with the matrices of both directions before the biases.
    order = [(side, n) for pair in ((0, 1), (2, 3)) for side in range(directions) for n in pair]
    pieces = [
        zeros if part is None else parameters[side * count + part].flatten()
        for side, number in order
        for part in stock.parts[number]
    ]
    sizes = [torch.Size(stock.shapes[number]).numel() for _, number in order]
    flat = dict(zip(order, torch.cat(pieces).split_with_sizes(sizes), strict=True))
    weights = [flat[side, number].view(stock.shapes[number]) for side, number in sorted(order)]
    initial = [state.contiguous() for state in states]
    function = getattr(torch, stock.mode.lower())
    output, *finals = function(
        *(rows, initial if len(initial) > 1 else initial[0], weights),
        *(True, 1, 0.0, torch.is_grad_enabled(), directions == 2, batch_first),
    )
    return [output.reshape(*x.shape[:-1], -1), *finals]

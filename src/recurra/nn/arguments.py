"""A layer's arguments as checked tensors with a row for each token.

A static input is repeated for each of its sequence's tokens, and resets come last, as an input of
width 1.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from recurra.errors import ShapeError
from recurra.graph import Graph
from recurra.graph.stacks import as_tuple, check_inputs, check_shape, with_static_repeated
from recurra.kernels import batches


def tensors(kind: str, given: Any, declared: Sequence[tuple[str, int]]) -> Sequence[Tensor]:
    items = as_tuple(kind, given, declared)
    for (name, _), item in zip(declared, items, strict=True):
        if not isinstance(item, Tensor):
            raise TypeError(f"expected {name} as a tensor, got a {type(item).__name__}")
    return items


def padded(graph: Graph, x: Any, batch_first: bool, resets: Any) -> Sequence[Tensor]:
    inputs = _checked(graph, x, ("batch", "time") if batch_first else ("time", "batch"))
    leading = inputs[0].shape[:2]

    def repeat(rows: Tensor) -> Tensor:
        return rows.unsqueeze(int(batch_first)).expand(*leading, -1)

    return _completed(graph, inputs, leading[0 if batch_first else 1], repeat, resets)


def ragged(graph: Graph, x: Any, lengths: Tensor | None, resets: Any) -> Sequence[Tensor]:
    inputs = _checked(graph, x, ("tokens",))

    def repeat(rows: Tensor) -> Tensor:
        batch = batches.end_to_end(len(inputs[0]), None if lengths is None else lengths.tolist())
        counts = torch.as_tensor(batch.lengths, device=rows.device)
        return rows.repeat_interleave(counts, 0, output_size=batch.rows)

    return _completed(graph, inputs, 1 if lengths is None else len(lengths), repeat, resets)


def first_packed(x: Any) -> PackedSequence | None:
    """The first input, if it is a `PackedSequence`."""
    if isinstance(x, tuple | list) and x and not isinstance(x, PackedSequence):
        x = x[0]
    return x if isinstance(x, PackedSequence) else None


def packed(graph: Graph, x: Any, first: PackedSequence, resets: Any) -> Sequence[Tensor]:
    def data(item: Any) -> Any:
        if not isinstance(item, PackedSequence):
            return item
        if item is not first and not all(map(_same, item[1:], first[1:])):
            raise ShapeError("pack all inputs, and the resets, with the same lengths and order")
        return item.data

    def repeat(rows: Tensor) -> Tensor:
        ranks = torch.cat([torch.arange(count) for count in first.batch_sizes.tolist()])
        by_length = rows if first.sorted_indices is None else rows[first.sorted_indices]
        return by_length.index_select(0, ranks.to(rows.device))

    inputs = _checked(graph, data(x) if x is first else [*map(data, x)], ("tokens",))
    return _completed(graph, inputs, int(first.batch_sizes[0]), repeat, data(resets))


def _same(first: Any, second: Any) -> bool:
    return first is second or (first is not None and second is not None and first.equal(second))


def _checked(graph: Graph, x: Any, axes: Sequence[str]) -> Sequence[Tensor]:
    inputs = tensors("inputs", x, graph.inputs)
    check_inputs(inputs, graph.inputs, axes, graph.static)
    return inputs


def _completed(
    graph: Graph,
    inputs: Sequence[Tensor],
    size: int,
    repeat: Callable[[Tensor], Tensor],
    resets: Any,
) -> Sequence[Tensor]:
    if graph.static:
        inputs = with_static_repeated(graph, inputs, size, repeat)
    if resets is None:
        return inputs
    flags = torch.as_tensor(resets, device=inputs[0].device)
    if flags.dtype is not torch.bool:
        # A mask of ones for steps that go on is as common as ones for resets.
        raise TypeError(
            f"expected resets of dtype bool, true where a state is zeroed, got {flags.dtype}"
        )
    check_shape("resets", flags.shape, inputs[0].shape[:-1])
    return [*inputs, flags.unsqueeze(-1).to(inputs[0].dtype)]

"""A recurrent layer that attends to a second sequence: the attentive LSTM, for any cell."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from recurra.errors import ShapeError
from recurra.graph import Cell
from recurra.nn.backends.base import is_exporting
from recurra.nn.recurrent import Recurrent


class Attended(NamedTuple):
    """The layer's output, the cell's last state, and how each step weighed the memory."""

    output: Tensor
    state: Any
    weights: Tensor


class Attentive(nn.Module):
    """A one-way layer of `cell` whose every output `h` looks up the rows `m` of a memory.

        weights = softmax(query(h) · m / √memory_size)
        output  = tanh(combine([h, Σ weights m]))

    What is looked up is not fed back into the cell, so a whole sequence is one compiled call and
    its attention is two batched products. For a recurrence that knows what was looked up, put a
    second layer on the first. The other arguments, and the state, are those of `Recurrent`.
    """

    def __init__(
        self,
        cell: Cell | str,
        input_size: int,
        hidden_size: int,
        memory_size: int,
        *,
        batch_first: bool = False,
        recurrent_dropout: float = 0.0,
        sizes: Mapping[str, int] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.memory_size = memory_size
        where: dict[str, Any] = {"device": device, "dtype": dtype}
        self.recurrent = Recurrent(
            cell,
            input_size,
            hidden_size,
            batch_first=batch_first,
            recurrent_dropout=recurrent_dropout,
            sizes=sizes,
            **where,
        )
        width = self.recurrent.output_size
        self.query = nn.Linear(width, memory_size, **where)
        self.combine = nn.Linear(width + memory_size, hidden_size, **where)

    def forward(
        self,
        x: Any,
        memory: Tensor,
        state: Any = None,
        *,
        lengths: Any = None,
        memory_lengths: Any = None,
    ) -> Attended:
        """Run on `x` [time, batch, input_size] and `memory` [rows, batch, memory_size].

        The output is [time, batch, hidden_size] and the weights are [time, batch, rows]. With
        `batch_first`, the first two axes of all four change places. Nothing past `lengths` or
        `memory_lengths` affects a result, and the output and weights are zero there.
        """
        h, state = self.recurrent(x, state, lengths=lengths)
        self._check_memory(memory, 3)
        batch_first = self.recurrent.batch_first
        if not batch_first:
            h, memory = h.transpose(0, 1), memory.transpose(0, 1)
        if memory.shape[0] != h.shape[0]:  # `len` would fix the batch of an export
            raise ShapeError(f"expected a memory for each of {len(h)} sequences, got {len(memory)}")
        held = None
        if memory_lengths is not None:
            held = _present(_checked(memory_lengths, h.shape[0], memory.shape[1]), memory)
            memory = memory.where(held[..., None], 0)
        context, weights = _attend(self.query(h), memory, held)
        results = [self._combined(h, context), weights]
        if lengths is not None:
            asked = _present(torch.as_tensor(lengths), h)[..., None]
            results = [result.where(asked, 0) for result in results]
        output, weights = results if batch_first else (each.transpose(0, 1) for each in results)
        return Attended(output, state, weights)

    def ragged(
        self, x: Any, lengths: Any, memory: Tensor, memory_lengths: Any, state: Any = None
    ) -> Attended:
        """Run on `x` [tokens, input_size] and `memory` [rows, memory_size], each laid end to end.

        The output is [tokens, hidden_size] and the weights are [tokens, longest memory].
        """
        h, state = self.recurrent.ragged(x, lengths, state)
        self._check_memory(memory, 2)
        sizes = _checked(memory_lengths, len(lengths), len(memory))
        if sizes.sum() != len(memory):
            raise ShapeError(
                f"expected memory_lengths that add up to the memory's {len(memory)} rows, "
                f"got {int(sizes.sum())}"
            )
        # Only the two products that pair steps with rows see padding, and they are small.
        queries, asked = pad(self.query(h), lengths)
        context, weights = _attend(queries, *pad(memory, sizes))
        rows = asked.flatten().nonzero()[:, 0]
        context, weights = (each.flatten(0, 1).index_select(0, rows) for each in (context, weights))
        return Attended(self._combined(h, context), state, weights)

    def _combined(self, h: Tensor, context: Tensor) -> Tensor:
        return torch.tanh(self.combine(torch.cat([h, context], dim=-1)))

    def _check_memory(self, memory: Tensor, axes: int) -> None:
        if memory.dim() != axes or memory.shape[-1] != self.memory_size:
            raise ShapeError(
                f"expected a memory of {axes} axes, the last of size {self.memory_size}, "
                f"got {list(memory.shape)}"
            )


def pad(tokens: Tensor, lengths: Any) -> tuple[Tensor, Tensor]:
    """Sequences laid end to end as [batch, longest, width], and the mask [batch, longest]."""
    sizes = torch.as_tensor(lengths, dtype=torch.int64)
    padded = tokens.new_zeros(len(sizes), max(sizes.tolist(), default=0), tokens.shape[1])
    mask = _present(sizes, padded)
    rows = mask.flatten().nonzero()[:, 0]
    return padded.flatten(0, 1).index_copy(0, rows, tokens).view_as(padded), mask


def _attend(queries: Tensor, memory: Tensor, held: Tensor | None) -> tuple[Tensor, Tensor]:
    """What each query finds, [batch, time, width], and its weights, [batch, time, rows]."""
    scores = queries @ memory.transpose(1, 2) * int(memory.shape[-1]) ** -0.5
    if held is None:
        weights = scores.softmax(-1)
    else:
        # Not minus infinity, from which an empty memory would get NaN.
        lowest = torch.finfo(scores.dtype).min
        weights = scores.where(held[:, None], lowest).softmax(-1) * held[:, None]
    return weights @ memory, weights


def _present(lengths: Tensor, padded: Tensor) -> Tensor:
    steps = torch.arange(padded.shape[1], device=padded.device)
    return steps < lengths.to(padded.device)[:, None]


def _checked(memory_lengths: Any, count: int, most: int) -> Tensor:
    sizes = torch.as_tensor(memory_lengths)
    if is_exporting():  # when their values are not known
        return sizes
    whole = not (sizes.is_floating_point() and sizes.numel())
    if sizes.shape != (count,) or not whole or ((sizes < 0) | (sizes > most)).any():
        raise ShapeError(
            f"expected memory_lengths as {count} whole numbers from 0 to {most}, got {sizes}"
        )
    return sizes

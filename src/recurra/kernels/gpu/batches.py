"""A batch as the GPU kernels see it: rows that are all tokens, evenly spaced in each sequence."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recurra.kernels.batches import Batch, Integers

# A CUDA graph copies from the host again at every replay, so what it has captured must stay.
_CAPTURED: list[Tensor] = []


@dataclass(frozen=True)
class DeviceBatch:
    """The fields are those that `sweeps` describes."""

    tokens: int
    size: int
    longest: int
    spacing: int
    stride: int
    table: Tensor  # empty for a full batch
    rows: Tensor | None  # each token's row in the caller's array, unless the two are the same

    def gather(self, tensor: Tensor) -> Tensor:
        """The caller's [..., width] as contiguous rows that are all tokens."""
        if self.rows is None:
            return tensor.contiguous()
        return tensor.flatten(0, -2).index_select(0, self.rows)

    def empty(self, like: Tensor, width: int) -> Tensor:
        """A row for each token, which needs no copy to `scatter` if the rows are the caller's."""
        leading = like.shape[:-1] if self.rows is None else (self.tokens,)
        return like.new_empty((*leading, width))

    def scatter(self, tensor: Tensor, like: Tensor) -> Tensor:
        """The tokens' rows in their places among those of `like`, with zeros between them."""
        if self.rows is None:
            return tensor
        whole = tensor.new_zeros(*like.shape[:-1], tensor.shape[-1])
        whole.flatten(0, -2).index_copy_(0, self.rows, tensor.flatten(0, -2))
        return whole


def on_device(batch: Batch, device: torch.device) -> DeviceBatch:
    """For a batch with at least one token."""
    size, lengths, longest = batch.size, batch.lengths, len(batch.offsets)
    spacing, stride = _interval(batch.starts), _interval(batch.offsets)
    if size * longest == batch.tokens == batch.rows and spacing and stride:
        table = torch.empty(0, dtype=torch.int64, device=device)
        return DeviceBatch(batch.tokens, size, longest, spacing, stride, table, None)
    firsts = lengths.cumsum() - lengths
    order = np.argsort(-lengths, kind="stable")
    parts = [order, lengths[order], firsts[order]]
    in_place = stride == 1 and batch.tokens == batch.rows and np.array_equal(firsts, batch.starts)
    if not in_place:
        time = np.arange(batch.tokens) - firsts.repeat(lengths)
        parts.append(batch.starts.repeat(lengths) + batch.offsets[time])
    table = _upload(np.concatenate(parts), device)
    return DeviceBatch(
        batch.tokens, size, longest, 0, 1, table, None if in_place else table[3 * size :]
    )


def _interval(numbers: Integers) -> int:
    """`n` if the numbers are 0, n, 2n and so on, else 0."""
    step = int(numbers[1]) if len(numbers) > 1 else 1
    expected = np.arange(0, step * len(numbers), step or 1)
    return step if numbers.tobytes() == expected.tobytes() else 0


def _upload(numbers: Integers, device: torch.device) -> Tensor:
    host = torch.from_numpy(numbers)
    if device.type != "cuda":  # Triton's interpreter
        return host
    host = host.pin_memory()  # so that the copy does not wait for the GPU
    if torch.cuda.is_current_stream_capturing():
        _CAPTURED.append(host)
    return host.to(device, non_blocking=True)

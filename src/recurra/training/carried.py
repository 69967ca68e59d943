"""Recurrent state that lasts from one step to the next."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Carried(nn.Module):
    """The states of truncated backpropagation: a row for each place in a batch.

    Make it part of the task's network, and give every batch an item for each row. A process then
    uses only the rows of its share of the batch. The loop collects all rows for a checkpoint, so
    a run resumes exactly, and can go on with another number of processes.
    """

    rows: Tensor

    def __init__(self, places: int, layers: int, widths: Sequence[int]) -> None:
        super().__init__()
        self._widths = list(widths)
        self.register_buffer("rows", torch.zeros(places, layers, sum(widths)))

    def read(self, places: Tensor, keep: Tensor) -> list[Tensor]:
        """Each state as [layers, len(places), width], and zero where `keep` is false."""
        # A state that overflowed costs one skipped step, and must not spoil all that follow.
        rows = self.rows[places].nan_to_num(0, 0, 0) * keep[:, None, None]
        return [state.contiguous() for state in rows.transpose(0, 1).split(self._widths, 2)]

    def write(self, places: Tensor, states: Sequence[Tensor]) -> None:
        """Keep the states for the next step, without their gradients."""
        self.rows[places] = torch.cat(list(states), 2).detach().transpose(0, 1).to(self.rows.dtype)

"""The weights that training changes, their running average, and the best seen so far."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

# The average reads every weight, so it is sampled this often in one time constant, not each step.
_SAMPLES = 16


class Weights:
    """Three copies of a network's trainable parameters: live, averaged and best.

    Persistent buffers, such as batch norm's statistics, are kept with the best but not averaged.
    """

    def __init__(self, network: nn.Module, horizon: float) -> None:
        persistent = network.state_dict().keys()
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._network = network
        self._buffers = [name for name, _ in network.named_buffers() if name in persistent]
        self._horizon = horizon
        self._average = [p.detach().clone() for p in self._parameters] if horizon else []
        self._averaged_at = torch.zeros(1, dtype=torch.float64)
        self._best = [tensor.clone() for tensor in self.live()]

    def live(self) -> list[Tensor]:
        """The network's own tensors, looked up anew since a module may move their storage."""
        buffers = map(self._network.get_buffer, self._buffers)
        return [tensor.detach() for tensor in (*self._parameters, *buffers)]

    def tensors(self) -> list[Tensor]:
        """Every copy."""
        return [*self.live(), *self._average, self._averaged_at, *self._best]

    def update_average(self, progress: float, *, force: bool = False) -> None:
        """Fold the live weights into the average, if enough of the run has passed."""
        if not self._horizon:
            return
        passed = progress - float(self._averaged_at)
        if passed <= (0 if force else self._horizon / _SAMPLES):
            return
        # The divisor removes the pull towards the initial weights, as Adam's correction does.
        share = math.expm1(-passed / self._horizon) / math.expm1(-progress / self._horizon)
        for average, parameter in zip(self._average, self._parameters, strict=True):
            average.lerp_(parameter.detach(), share)
        self._averaged_at.fill_(progress)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the average, if there is one, into the network within the block."""
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()

    def keep_as_best(self) -> None:
        """Remember what is in the network now."""
        _copy(self.live(), self._best)

    def restore_best(self) -> None:
        """Put the remembered weights into the network."""
        _copy(self._best, self.live())

    def _swap_average(self) -> None:
        for average, parameter in zip(self._average, self.live(), strict=False):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)

"""Where a run stands: all that a checkpoint holds besides tensors."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from recurra.training.task import Validation

# Minutes spent on a few examples can be a million epochs, and each checkpoint holds the history.
_LONGEST_HISTORY = 1000


@dataclass(frozen=True)
class Epoch:
    """A finished epoch: its number from 1, its mean training loss, and its scores if it has any."""

    number: int
    loss: float
    validation: Validation | None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        validation = fields["validation"]
        return cls(**{**fields, "validation": validation and Validation(**validation)})


@dataclass
class State:
    """The loop's counters, from 0. `batch`, `loss` and `count` are within the current epoch."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    loss: float = 0.0
    count: float = 0.0
    skipped: int = 0
    skipped_in_a_row: int = 0
    best: Epoch | None = None
    history: list[Epoch] = field(default_factory=list)

    @property
    def mean_loss(self) -> float:
        """The mean training loss of the current epoch so far."""
        return self.loss / self.count if self.count else 0.0

    def is_bettered_by(self, epoch: Epoch) -> bool:
        """Whether to keep this epoch's weights. In a tie, or with no scores, the later ones win."""
        best = self.best and self.best.validation
        if epoch.validation and epoch.validation.quality >= (best.quality if best else -math.inf):
            return True
        return self.best is None and self.progress >= 1

    def end_epoch(self, epoch: Epoch) -> None:
        """Record an epoch and begin the next."""
        if len(self.history) <= self.progress * _LONGEST_HISTORY:
            self.history.append(epoch)
        self.epoch += 1
        self.batch, self.loss, self.count = 0, 0.0, 0.0

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        best = fields["best"] and Epoch.from_json(fields["best"])
        history = [Epoch.from_json(epoch) for epoch in fields["history"]]
        return cls(**{**fields, "best": best, "history": history})

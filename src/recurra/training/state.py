"""Where a run stands: all that a checkpoint holds besides tensors."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from recurra.training.task import Validation


@dataclass(frozen=True)
class Epoch:
    """A finished epoch: its number from 1, its mean training loss, and its scores if it has any."""

    number: int
    loss: float
    validation: Validation | None


@dataclass
class State:
    """The loop's counters. `batch`, `loss` and `count` are within the current epoch."""

    step: int = 0
    batch: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    loss: float = 0.0
    count: float = 0.0
    skipped: int = 0
    skipped_in_a_row: int = 0
    best: int | None = None
    history: list[Epoch] = field(default_factory=list)

    @property
    def epoch(self) -> int:
        """The current epoch, counted from 0."""
        return len(self.history)

    @property
    def mean_loss(self) -> float:
        """The mean training loss of the current epoch so far."""
        return self.loss / self.count if self.count else 0.0

    def is_bettered_by(self, validation: Validation) -> bool:
        """Whether `validation` is the best so far. A tie goes to the longer trained weights."""
        best = None if self.best is None else self.history[self.best].validation
        return validation.quality >= (best.quality if best else -math.inf)

    def end_epoch(self, validation: Validation | None) -> None:
        """Record the current epoch and begin the next."""
        self.history.append(Epoch(self.epoch + 1, self.mean_loss, validation))
        self.batch, self.loss, self.count = 0, 0.0, 0.0

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        history = [
            Epoch(e["number"], e["loss"], e["validation"] and Validation(**e["validation"]))
            for e in fields["history"]
        ]
        return cls(**{**fields, "history": history})

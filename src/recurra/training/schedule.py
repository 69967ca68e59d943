"""How far a run has come, from 0 to 1, and the learning rate there."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from recurra.training.options import Options


def learning_rate(options: Options, progress: float) -> float:
    """A linear warm-up, then the decay."""
    if progress < options.warmup:
        return options.learning_rate * progress / options.warmup
    left = (1 - progress) / (1 - options.warmup)
    if options.decay == "cosine":
        left = (1 - math.cos(math.pi * left)) / 2
    return options.learning_rate * (options.final_rate + (1 - options.final_rate) * left)


def epoch_progress(options: Options, epochs_done: float) -> float:
    """The part of the run's epochs that is done, or 0 if only time limits it."""
    return epochs_done / options.epochs if options.epochs else 0.0


class Clock:
    """The time budget of a run. Without `minutes` it stands at zero and never reads the time."""

    def __init__(
        self, minutes: float | None, spent: float = 0.0, began: float | None = None
    ) -> None:
        self._budget = 60 * minutes if minutes else math.inf
        self._now = time.monotonic if minutes else lambda: 0.0
        self._start = self._now() - spent
        self._reserve = 0.0
        if minutes and began is not None:
            # However long the data took to read, half of the time is left to learn in.
            self._budget -= min(self._now() - began, self._budget / 2)

    def seconds(self) -> float:
        """The time spent, including that before the run was resumed."""
        return self._now() - self._start

    def progress(self) -> float:
        """The part of the time for training that is spent."""
        available = self._budget - self._reserve
        return min(1.0, self.seconds() / available) if available > 0 else 1.0

    def has_one_validation_left(self) -> bool:
        """Whether a validation that starts now must be the last."""
        return self.seconds() + 2 * self._reserve >= self._budget

    @contextmanager
    def reserving(self) -> Iterator[None]:
        """Time a validation, and keep as much time back for the one that ends the run."""
        before = self.seconds()
        yield
        self._reserve = self.seconds() - before

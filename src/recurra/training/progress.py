"""How far a run has come: its counters, its time budget, and what the user is shown of them."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from recurra.text.terminal import best_effort
from recurra.training.objective import Validation
from recurra.training.options import Options

# Minutes spent on a few examples can be a million epochs, and each checkpoint holds the history.
_LONGEST_HISTORY = 1000
# A run of hundreds of short epochs still fits on one screen.
_MOST_LINES = 25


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
    """All that a checkpoint holds besides tensors.

    Counters start at 0. `batch`, `loss` and `count` are within the current epoch.
    """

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

    def is_new_best(self, epoch: Epoch) -> bool:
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


class ProgressDisplay:
    """On standard error, if `enabled`: a line for each epoch, and on a terminal a bar below."""

    def __init__(self, epochs: int | None, *, enabled: bool) -> None:
        self._epochs = epochs
        self._console = Console(
            file=best_effort(sys.stderr), stderr=True, quiet=not enabled, markup=False, emoji=False
        )
        self._live = enabled and self._console.is_interactive
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._row = self._bar.add_task("", total=1.0)
        self._line = -1

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def notice(self, text: str) -> None:
        """Print one line."""
        self._console.print(text, highlight=False, soft_wrap=True)

    def step(self, state: State) -> None:
        """Move the bar."""
        if self._live:
            label = self._label(state.epoch + 1, state.mean_loss)
            self._bar.update(self._row, completed=state.progress, description=label)

    def epoch(self, epoch: Epoch, progress: float) -> None:
        """Print a finished epoch, unless one was printed a moment ago."""
        line = int(progress * _MOST_LINES)
        if line > self._line:
            self._line = line
            self.notice("  ".join([self._label(epoch.number, epoch.loss), *_scores(epoch)]))

    def kept(self, epoch: Epoch) -> None:
        """Say which weights the run ends with."""
        if epoch.validation is not None:
            self.notice("  ".join([f"Kept epoch {epoch.number}:", *_scores(epoch)]))

    def _label(self, number: int, loss: float) -> str:
        total = f"/{self._epochs}" if self._epochs else ""
        return f"epoch {number:>{len(total[1:]) or 1}}{total}  loss {loss:7.4f}"


def _scores(epoch: Epoch) -> list[str]:
    scores = epoch.validation.scores if epoch.validation else {}
    return [f"{name} {value:.2f}" for name, value in scores.items()]

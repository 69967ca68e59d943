"""Progress on standard error: a line for an epoch, and on a terminal a bar below them."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from recurra.training.state import Epoch, State

# A run of hundreds of short epochs still fits on one screen.
_MOST_LINES = 25


class Report:
    """What the user sees of a run. It shows nothing unless `enabled`."""

    def __init__(self, epochs: int | None, *, enabled: bool) -> None:
        self._epochs = epochs
        self._console = Console(stderr=True, quiet=not enabled, markup=False, emoji=False)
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

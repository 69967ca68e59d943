"""The training loop."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Generic

import torch
from torch import Tensor

from recurra.modelfile import ModelFileError
from recurra.training import divergence, interrupts
from recurra.training.checkpoint import Checkpoint
from recurra.training.devices import mixed_precision, placed, resolve_device
from recurra.training.errors import TrainingError
from recurra.training.identity import identify
from recurra.training.optimizer import Optimizer
from recurra.training.options import Options, Run
from recurra.training.randomness import reseed, seeded
from recurra.training.report import Report
from recurra.training.schedule import Clock, epoch_progress, learning_rate
from recurra.training.state import Epoch, State
from recurra.training.task import Item, Step, Task, Validation
from recurra.training.team import Team, reporting_lost_workers
from recurra.training.weights import Weights

# A short run is saved after each fifth of its schedule, if that is enough work to be worth it.
_CHECKPOINT_SHARE = 1 / 5
_FEWEST_CHECKPOINT_STEPS = 100


@dataclass(frozen=True)
class Result:
    """A finished run. `epoch`, from 1, and `validation` are those of the weights that were kept.

    `history` has every epoch, or an even sample of a thousand.
    """

    epoch: int
    validation: Validation | None
    steps: int
    history: Sequence[Epoch]


def train(
    task: Task[Item],
    options: Options,
    run: Run | None = None,
    *,
    save: Callable[[], object] | None = None,
) -> Result:
    """Train `task.network`, and leave it on the CPU, in eval mode, with its best weights.

    `save` writes the model. It is called in the leading process only, and the checkpoint is
    removed once it has returned. Ctrl-C and SIGTERM take their usual course after a checkpoint.
    """
    run = run or Run()
    device = resolve_device(run.device)
    divergence.check_start(task.network)
    with reporting_lost_workers():
        with placed(task.network, device), seeded(options.seed, device), torch.enable_grad():
            loop = _Loop(task, options, run, device)
            with interrupts.deferred() as signalled, loop.report:
                finished = loop.run(signalled)
            if not finished:
                raise KeyboardInterrupt
            result = loop.finish()

        def conclude() -> None:
            if save:
                save()
            if loop.checkpoint:
                loop.checkpoint.remove()

        loop.team.lead(conclude)
    return result


class _Loop(Generic[Item]):
    """One run. Every process takes each branch alike, as all decide from the same sums."""

    def __init__(self, task: Task[Item], options: Options, run: Run, device: torch.device) -> None:
        self.task, self.options, self.device = task, options, device
        self.checkpoint_steps = run.checkpoint_steps
        self.team = Team(task.network, device)
        self.report = Report(options.epochs, enabled=run.progress and self.team.leads)
        self.optimizer = Optimizer(task.network, task.groups(), options)
        self.weights = Weights(task.network, options.average)
        self.checkpoint: Checkpoint | None = None
        identity = identify(task, options)
        self.team.check_same(identity)
        self.state = State.from_json(self.team.lead(lambda: self._open_checkpoint(run, identity)))
        self.team.broadcast(self._tensors())
        self.saved_at = self.state.step, self.state.progress
        minutes = options.minutes if self.team.leads else None
        self.clock = Clock(minutes, self.state.seconds, run.started)

    def run(self, signalled: Callable[[], bool]) -> bool:
        """Train to the end of the schedule, or return False if a signal stops the run first."""
        state = self.state
        if self.options.minutes:
            self._validate()  # Only to learn how much time the last validation will need.
        while state.progress < 1:
            batches = self.task.batches(self.options.seed, state.epoch)
            if not len(batches):
                raise TrainingError("There is nothing to train on: the data gives no batches.")
            self.task.network.train()
            for number in range(state.batch, len(batches)):
                stop = self._step(batches[number], len(batches), signalled)
                if state.batch == len(batches) or state.progress >= 1:
                    self._end_epoch(len(batches))
                    stop = any(self.team.sum(signalled()))
                if stop or self._checkpoint_is_due():
                    self._save_checkpoint(stopping=stop)
                if stop:
                    return False
                if state.progress >= 1:
                    break
        return True

    def finish(self) -> Result:
        """Give every process the best weights."""
        state = self.state
        kept = state.best
        assert kept, "the last epoch is kept if no other was"
        self.weights.restore_best()
        self.team.broadcast(self.weights.live())
        self.task.network.eval()
        self.report.kept(kept)
        if state.skipped:
            self.report.notice(f"Skipped {state.skipped} of {state.step} steps as not finite.")
        return Result(kept.number, kept.validation, state.step, state.history)

    def _step(self, batch: Sequence[Item], batches: int, signalled: Callable[[], bool]) -> bool:
        """Learn from one of an epoch's `batches`, and say whether any process must stop."""
        state, options, team = self.state, self.options, self.team
        # The middle of the step, so that neither the first nor the last has a rate of zero.
        middle = epoch_progress(options, state.epoch + (state.batch + 0.5) / batches)
        progress = max(state.progress, middle)
        rng = reseed(self.device, options.seed, state.step, team.rank)
        step = Step(state.step, progress, self.device, rng)

        def compute(share: Sequence[Item]) -> tuple[Tensor, float]:
            with mixed_precision(self.device):
                return self.task.loss(share, step)

        loss, count = team.backward(compute, batch)
        loss, count, stop, timed = team.sum(loss, count, signalled(), self.clock.progress())
        rate = learning_rate(options, progress)
        if count and math.isfinite(loss) and self.optimizer.step(rate, count):
            state.loss += loss
            state.count += count
            state.skipped_in_a_row = 0
        elif count:
            state.skipped += 1
            state.skipped_in_a_row += 1

        state.step += 1
        state.batch += 1
        done = epoch_progress(options, state.epoch + state.batch / batches)
        state.progress = max(state.progress, done, timed)
        divergence.check_skipped(options, state)
        if rate > divergence.SUSPECT_RATE:
            divergence.check_weights(self.task.network, options, state)
        self.weights.update_average(state.progress)
        self.report.step(state)
        return bool(stop)

    def _end_epoch(self, batches: int) -> None:
        """Validate if it is time to, and keep the weights if they are the best."""
        state = self.state
        if state.epoch == 0 and state.batch < batches:
            self.report.notice(
                f"The time ran out after {state.batch} of {batches} batches, "
                "so part of the data was never seen."
            )
        if self.options.minutes and any(self.team.sum(self.clock.has_one_validation_left())):
            state.progress = 1.0
        epoch = Epoch(state.epoch + 1, state.mean_loss, None)
        if state.progress >= 1 or epoch.number % self.options.validate_every == 0:
            divergence.check_weights(self.task.network, self.options, state)
            self.weights.update_average(state.progress, force=True)
            with self.weights.averaged():
                epoch = replace(epoch, validation=self._validate())
                if state.is_bettered_by(epoch):
                    state.best = epoch
                    self.weights.keep_as_best()
        state.end_epoch(epoch)
        self.report.epoch(epoch, state.progress)

    def _validate(self) -> Validation | None:
        def validate() -> dict[str, Any] | None:
            self.task.network.eval()
            with self.clock.reserving(), torch.no_grad():
                found = self.task.validate()
            if found is None:
                return None
            scores = {name: float(score) for name, score in found.scores.items()}
            return {"quality": float(found.quality), "scores": scores}

        fields = self.team.lead(validate)
        return Validation(**fields) if fields else None

    def _tensors(self) -> list[Tensor]:
        return [*self.weights.tensors(), *self.optimizer.tensors()]

    def _open_checkpoint(self, run: Run, identity: Mapping[str, str]) -> dict[str, Any]:
        """Load the checkpoint or move it out of harm's way, and return the state to start from."""
        if run.output is None:
            return asdict(State())
        self.checkpoint = Checkpoint(run.output, identity)
        path = self.checkpoint.path
        if run.resume and path.exists():
            fields = self.checkpoint.load(self._tensors())
            self.report.notice(f"Resuming from {path}, {fields['progress']:.0%} of the way.")
            return fields
        if run.resume:
            self.report.notice(f"There is no {path}, so training starts from the beginning.")
        elif path.exists():
            self.report.notice(
                f"Starting afresh. The checkpoint of an unfinished run is now "
                f"{self.checkpoint.set_aside()}: to finish that run, rename it {path.name} and add "
                "--resume; otherwise delete it."
            )
        return asdict(State())

    def _checkpoint_is_due(self) -> bool:
        steps = self.state.step - self.saved_at[0]
        share = self.state.progress - self.saved_at[1]
        early = steps >= _FEWEST_CHECKPOINT_STEPS and share >= _CHECKPOINT_SHARE
        return self.state.progress < 1 and (early or steps >= self.checkpoint_steps)

    def _save_checkpoint(self, *, stopping: bool) -> None:
        def save() -> None:
            if self.checkpoint is None:
                return
            divergence.check_weights(self.task.network, self.options, self.state)
            self.state.seconds = self.clock.seconds()
            try:
                self.checkpoint.save(self.state, self._tensors())
            except ModelFileError as error:
                # The run may still finish, and a model is far smaller than its checkpoint.
                self.report.notice(f"No checkpoint was saved; any earlier one is intact. {error}")
            else:
                if stopping:
                    self.report.notice(
                        f"Stopped, and saved {self.checkpoint.path}. "
                        "Run the same command with --resume to go on."
                    )

        self.saved_at = self.state.step, self.state.progress
        self.team.collect_carried()
        # The others wait here: torchrun ends every process as soon as one has exited.
        self.team.lead(save)

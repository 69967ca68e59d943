"""The training loop, and the checks that stop it when it diverges."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from recurra.modelfile import ModelFileError
from recurra.nn.backends import dispatch
from recurra.training.checkpoint import Checkpoint, deferring_signals, identify, locking
from recurra.training.distributed import (
    ProcessGroup,
    is_leader,
    mixed_precision,
    on_device,
    reporting_lost_workers,
    resolve_device,
    within_cpu_quota,
)
from recurra.training.objective import Item, Objective, Step, Validation, reseed, seeded
from recurra.training.optimizer import Optimizer, WeightCopies, learning_rate
from recurra.training.options import Options, Run, TrainingError
from recurra.training.progress import Clock, Epoch, ProgressDisplay, State, epoch_progress

# A short run is saved after each fifth of its schedule, if that is enough work to be worth it.
_CHECKPOINT_SHARE = 1 / 5
_FEWEST_CHECKPOINT_STEPS = 100
# AdamW moves a weight by about the learning rate each step, so no sound run comes near this.
_LARGEST_WEIGHT = 1e4
# Above this rate the weights are checked after every step, before they can overflow.
_SUSPECT_RATE = 1.0
_MOST_SKIPPED_IN_A_ROW = 10
_MOST_SKIPPED_SHARE = 0.1
_STEPS_TO_JUDGE_SHARE = 100


@dataclass(frozen=True)
class Result:
    """A finished run. `epoch`, from 1, and `validation` are those of the weights that were kept.

    `history` has every epoch, or an even sample of a thousand. `seconds` is the time that a run
    with `minutes` has taken, and otherwise 0.
    """

    epoch: int
    validation: Validation | None
    steps: int
    history: Sequence[Epoch]
    seconds: float = field(default=0.0, compare=False)


def train(
    objective: Objective[Item],
    options: Options,
    run: Run | None = None,
    *,
    save: Callable[[], object] | None = None,
) -> Result:
    """Train `objective.network`, and leave it on the CPU, in eval mode, with its best weights.

    `save` writes the model. It is called in the leading process only, and the checkpoint is
    removed once it has returned. Ctrl-C and SIGTERM take their usual course after a checkpoint.
    """
    run = run or Run()
    device = resolve_device(run.device)
    _check_start(objective.network)
    with reporting_lost_workers(), within_cpu_quota(), ExitStack() as held:
        with (
            on_device(objective.network, device),
            seeded(options.seed, device),
            torch.enable_grad(),
        ):
            loop = _Loop(objective, options, run, device, held)
            with deferring_signals() as signalled, loop.display:
                finished = loop.run(signalled)
            if not finished:
                raise KeyboardInterrupt
            result = loop.finish()
        if run.stage:
            return result

        def conclude() -> None:
            if save:
                save()
            if loop.checkpoint:
                loop.checkpoint.remove()

        loop.processes.on_leader(conclude)
    return result


@contextmanager
def predicting(network: nn.Module, options: Options, run: Run) -> Iterator[None]:
    """Within the block, the network runs without gradients, on the run's device and precision."""
    device = resolve_device(run.device)
    with (
        within_cpu_quota(),
        on_device(network.eval(), device),
        torch.no_grad(),
        mixed_precision(device, options, run),
    ):
        yield


def remove_stage(run: Run) -> None:
    """Delete a finished stage's checkpoint, once the model is written."""
    if run.output and is_leader():
        Checkpoint(run.output, {}, run.stage).remove()


class _Saveable(Protocol):
    def save(self, path: Path, /) -> None: ...


_Model = TypeVar("_Model", bound=_Saveable)


def train_model(
    objective: Objective[Item], options: Options, run: Run, build: Callable[[], _Model]
) -> _Model:
    """`train`, then `build` a model of the best weights, and save it to `run.output` if set."""
    model, output = cache(build), run.output
    train(objective, options, run, save=(lambda: model().save(output)) if output else None)
    return model()


class _Loop(Generic[Item]):
    """One run. Every process takes each branch alike, as all decide from the same sums."""

    def __init__(
        self,
        objective: Objective[Item],
        options: Options,
        run: Run,
        device: torch.device,
        held: ExitStack,
    ) -> None:
        self.objective, self.options, self.device = objective, options, device
        self.checkpoint_steps, self.is_stage = run.checkpoint_steps, bool(run.stage)
        self.precision = partial(mixed_precision, device, options, run)
        self.processes = ProcessGroup(objective.network, device)
        self.display = ProgressDisplay(
            options.epochs, enabled=run.progress and self.processes.is_leader
        )
        self.optimizer = Optimizer(objective.network, objective.groups(), options)
        self.weights = WeightCopies(objective.network, options.average)
        self.checkpoint: Checkpoint | None = None
        identity = identify(objective, options)
        self.processes.check_same(identity)
        self.state = State.from_json(
            self.processes.on_leader(lambda: self._open_checkpoint(run, identity, held))
        )
        self.processes.broadcast(self._tensors(self.state.progress))
        self.first_step = self.state.step + 1
        self.saved_at = self.state.step, self.state.progress
        minutes = options.minutes if self.processes.is_leader else None
        self.clock = Clock(minutes, self.state.seconds, run.started)

    def run(self, signalled: Callable[[], bool]) -> bool:
        """Train to the end of the schedule, or return False if a signal stops the run first."""
        state = self.state
        if self.options.minutes:
            self._validate()  # Only to learn how much time the last validation will need.
        while state.progress < 1:
            batches = self.objective.batches(self.options.seed, state.epoch)
            if not len(batches):
                raise TrainingError("There is nothing to train on: the data gives no batches.")
            self.objective.network.train()
            for number in range(state.batch, len(batches)):
                stop = self._step(batches[number], len(batches), signalled)
                if state.batch == len(batches) or state.progress >= 1:
                    self._end_epoch(len(batches))
                    stop = any(self.processes.all_sum(signalled()))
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
        self.processes.broadcast(self.weights.live())
        self.objective.network.eval()
        self.display.kept(kept)
        if state.skipped:
            self.display.notice(f"Skipped {state.skipped} of {state.step} steps as not finite.")
        seconds = self.processes.on_leader(lambda: state.seconds)
        return Result(kept.number, kept.validation, state.step, state.history, seconds)

    def _step(self, batch: Sequence[Item], batches: int, signalled: Callable[[], bool]) -> bool:
        """Learn from one of an epoch's `batches`, and say whether any process must stop."""
        state, options, processes = self.state, self.options, self.processes
        # The middle of the step, so that neither the first nor the last has a rate of zero.
        middle = epoch_progress(options, state.epoch + (state.batch + 0.5) / batches)
        progress = max(state.progress, middle)
        rng = reseed(self.device, options.seed, state.step, processes.rank)
        step = Step(state.step, progress, self.device, rng)

        def compute(share: Sequence[Item]) -> tuple[Tensor, float]:
            with self.precision():
                return self.objective.loss(share, step)

        loss, count = processes.backward(compute, batch)
        loss, count, stop, timed = processes.all_sum(
            loss, count, signalled(), self.clock.progress()
        )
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
        _check_skipped(options, state)
        if rate > _SUSPECT_RATE:
            _check_weights(self.objective.network, options, state)
        self.weights.update_average(state.progress)
        if state.step == self.first_step:
            for notice in sorted(dispatch.notices(self.objective.network)):
                self.display.notice(notice)
        self.display.step(state)
        return bool(stop)

    def _end_epoch(self, batches: int) -> None:
        """Validate if it is time to, and keep the weights if they are the best."""
        state = self.state
        if state.epoch == 0 and state.batch < batches:
            self.display.notice(
                f"The time ran out after {state.batch} of {batches} batches, "
                "so part of the data was never seen."
            )
        if self.options.minutes and any(
            self.processes.all_sum(self.clock.has_one_validation_left())
        ):
            state.progress = 1.0
        epoch = Epoch(state.epoch + 1, state.mean_loss, None)
        if state.progress >= 1 or epoch.number % self.options.validate_every == 0:
            _check_weights(self.objective.network, self.options, state)
            self.weights.update_average(state.progress, force=True)
            with self.weights.averaged():
                epoch = replace(epoch, validation=self._validate())
                if state.is_new_best(epoch):
                    state.best = epoch
                    self.weights.keep_as_best()
        state.end_epoch(epoch)
        state.seconds = self.clock.seconds()
        self.display.epoch(epoch, state.progress)

    def _validate(self) -> Validation | None:
        def validate() -> dict[str, Any] | None:
            self.objective.network.eval()
            with self.clock.reserving(), torch.no_grad():
                found = self.objective.validate()
            if found is None:
                return None
            scores = {name: float(score) for name, score in found.scores.items()}
            return {"quality": float(found.quality), "scores": scores}

        fields = self.processes.on_leader(validate)
        return Validation(**fields) if fields else None

    def _tensors(self, progress: float) -> list[Tensor]:
        if self.is_stage and progress >= 1:
            return self.weights.best()
        return [*self.weights.tensors(), *self.optimizer.tensors()]

    def _open_checkpoint(
        self, run: Run, identity: Mapping[str, str], held: ExitStack
    ) -> dict[str, Any]:
        """Load the checkpoint or move it out of harm's way, and return the state to start from.

        The output stays locked until `held` is closed.
        """
        if run.output is None:
            return asdict(State())
        self.checkpoint = Checkpoint(run.output, identity, run.stage)
        held.enter_context(locking(run.output))
        path = self.checkpoint.path
        if run.resume and path.exists():
            fields = self.checkpoint.load(self._tensors)
            self.display.notice(f"Resuming from {path}, {fields['progress']:.0%} of the way.")
            return fields
        if run.resume:
            self.display.notice(f"There is no {path}, so training starts from the beginning.")
        elif path.exists():
            self.display.notice(
                f"Starting afresh. The checkpoint of an unfinished run is now "
                f"{self.checkpoint.set_aside()}: to finish that run, rename it {path.name} and add "
                "--resume; otherwise delete it."
            )
        return asdict(State())

    def _checkpoint_is_due(self) -> bool:
        steps = self.state.step - self.saved_at[0]
        share = self.state.progress - self.saved_at[1]
        early = steps >= _FEWEST_CHECKPOINT_STEPS and share >= _CHECKPOINT_SHARE
        if self.state.progress >= 1:
            return self.is_stage
        return early or steps >= self.checkpoint_steps

    def _save_checkpoint(self, *, stopping: bool) -> None:
        def save() -> None:
            if self.checkpoint is None:
                return
            _check_weights(self.objective.network, self.options, self.state)
            self.state.seconds = self.clock.seconds()
            try:
                self.checkpoint.save(self.state, self._tensors(self.state.progress))
            except ModelFileError as error:
                # The run may still finish, and a model is far smaller than its checkpoint.
                self.display.notice(f"No checkpoint was saved; any earlier one is intact. {error}")
            else:
                if stopping:
                    self.display.notice(
                        f"Stopped, and saved {self.checkpoint.path}. "
                        "Run the same command with --resume to go on."
                    )

        self.saved_at = self.state.step, self.state.progress
        self.processes.collect_carried()
        # The others wait here: torchrun ends every process as soon as one has exited.
        self.processes.on_leader(save)


def _check_start(network: nn.Module) -> None:
    """Refuse weights that no step could mend, such as pretrained vectors that hold NaN."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        # A fixed tensor may be a mask that holds infinities on purpose.
        if tensor.isnan().any() or (tensor.requires_grad and tensor.isinf().any()):
            raise TrainingError(
                f"The network's {name} holds NaN or infinity before training starts. "
                "If it comes from a file of vectors, mend or replace that file."
            )


def _check_weights(network: nn.Module, options: Options, state: State) -> None:
    """Stop if the weights have blown up. Saturating gates can keep the loss finite even then."""
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and parameter.numel():
            size = float(torch.stack(parameter.detach().aminmax()).abs().max())
            if not size <= _LARGEST_WEIGHT:
                raise TrainingError(
                    f"Training diverged: by step {state.step} a weight of {name} had grown to "
                    f"{size:.3g}. The learning rate, {options.learning_rate:g}, is too high; "
                    "lower it."
                )
    # Running statistics change in the forward pass, so skipping a step does not protect them.
    for name, buffer in network.named_buffers():
        if buffer.isnan().any():
            raise TrainingError(
                f"Training diverged: by step {state.step} the statistics in {name} had become "
                "NaN. Look for NaN or infinity in the data, or lower the learning rate."
            )


def _check_skipped(options: Options, state: State) -> None:
    """Stop if so many steps were not finite that the model would miss part of its data."""
    judged = state.step >= _STEPS_TO_JUDGE_SHARE or state.progress >= 1
    too_many = judged and state.skipped > _MOST_SKIPPED_SHARE * state.step
    if too_many or state.skipped_in_a_row >= _MOST_SKIPPED_IN_A_ROW:
        raise TrainingError(
            f"Training diverged: the loss or its gradient was NaN or infinite in {state.skipped} "
            f"of {state.step} steps, none of which was applied. Lower the learning rate "
            f"({options.learning_rate:g}), or look for NaN or infinity in the data and vectors."
        )

"""The settings of a run, and the errors that end one."""

import math
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Literal

from recurra.errors import RecurraError

LARGE_WIDTH = 128
"""From this many units on, a recurrent network's time goes to its matrix products."""


class TrainingError(RecurraError):
    """Training cannot start or go on: a bad option, a missing device, divergence, a lost worker."""


class CheckpointError(TrainingError):
    """A checkpoint is damaged or belongs to another run."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings that decide which weights a run ends with.

    Attributes:
        epochs: Passes over the data.
        minutes: The time that the schedule must fit. With `epochs` too, the nearer end counts.
        seed: The source of batches, augmentation and dropout.
        learning_rate: The rate at the end of the warm-up.
        betas: AdamW's decay of its first and second moments.
        warmup: The fraction of the run over which the rate rises from zero.
        decay: How the rate then falls.
        final_rate: The rate at the end, as a fraction of `learning_rate`.
        clip: The largest norm of the mean loss's gradient; `math.inf` for no clipping.
        average: The time constant of an exponential average of the weights, as a fraction of the
            run. The average is what is validated and kept. 0 turns it off.
        validate_every: Epochs between validations. The last epoch is always validated.
        large_products: Whether the time goes to large matrix products, and the scores hold with
            those in bfloat16. A CPU that has an instruction for it then uses it.
    """

    epochs: int | None = None
    minutes: float | None = None
    seed: int = 0
    learning_rate: float = 3e-3
    betas: tuple[float, float] = (0.9, 0.999)
    warmup: float = 0.1
    decay: Literal["linear", "cosine"] = "linear"
    final_rate: float = 0.0
    clip: float = 5.0
    average: float = 0.0
    validate_every: int = 1
    large_products: bool = False

    def __post_init__(self) -> None:
        if self.epochs is None and self.minutes is None:
            raise TrainingError("Training needs a length: set epochs, minutes or both.")
        rules = {
            "epochs": (self.epochs is None or _whole(self.epochs, 1), "a whole number from 1"),
            "minutes": (self.minutes is None or 0 < self.minutes < math.inf, "a number above 0"),
            "seed": (_whole(self.seed, 0), "a whole number from 0"),
            "learning_rate": (0 < self.learning_rate < math.inf, "a number above 0"),
            "betas": (all(0 <= beta < 1 for beta in self.betas), "from 0 to below 1"),
            "warmup": (0 <= self.warmup < 1, "from 0 to below 1"),
            "decay": (self.decay in ("linear", "cosine"), "'linear' or 'cosine'"),
            "final_rate": (0 <= self.final_rate <= 1, "from 0 to 1"),
            "clip": (self.clip > 0, "a number above 0"),
            "average": (0 <= self.average <= 1, "from 0 to 1"),
            "validate_every": (_whole(self.validate_every, 1), "a whole number from 1"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                raise TrainingError(f"{name} must be {expected}, but is {getattr(self, name)!r}.")


@dataclass(frozen=True, kw_only=True)
class Run:
    """Where and how a run is carried out. These may change when it is resumed.

    Attributes:
        device: `cpu`, `cuda` or `cuda:N`.
        precision: `auto` lets products run in bfloat16 where that is faster; `float32` declines.
        output: The model file to be. Checkpoints go beside it; without it there are none.
        resume: Whether to go on from the checkpoint, if there is one.
        progress: Whether to show progress and notices on standard error.
        checkpoint_steps: The most steps between two checkpoints.
        stage: Names a run that prepares for the one that writes `output`, as a teacher's does. It
            has a checkpoint of its own, which outlasts it until `remove_stage` is called.
        started: When the job began, by `time.monotonic`, so that `minutes` covers its preparation.
    """

    device: str = "cpu"
    precision: str = "auto"
    output: Path | None = None
    resume: bool = False
    progress: bool = False
    checkpoint_steps: int = 2000
    stage: str | None = None
    started: float | None = None

    def __post_init__(self) -> None:
        if self.precision not in ("auto", "float32"):
            raise TrainingError(
                f"precision must be 'auto' or 'float32', but is {self.precision!r}."
            )
        if self.resume and self.output is None:
            raise TrainingError("Resuming needs the output path, beside which the checkpoint lies.")


def _whole(value: object, minimum: int) -> bool:
    return isinstance(value, Integral) and int(value) >= minimum

"""Fitting what the user left open about a translation model to the data and the time."""

import math
from dataclasses import dataclass

from recurra.tasks.translate.network import Shape
from recurra.tasks.translate.settings import Settings
from recurra.training import Options

# The scale that the defaults were chosen at: this width, for so many units and minutes or epochs.
_WIDTH, _UNITS, _MINUTES, _EPOCHS = 256, 450_000, 30, 10
_NARROWEST, _WIDEST = 64, 512
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 200
# A laptop's pace. It is a constant, so that a command gives the same network on any machine.
_FLOPS = 70e9
_VALIDATIONS, _MOST_UNVALIDATED_EPOCHS = 8, 20


@dataclass(frozen=True)
class Recipe:
    """The settings with nothing left open. `batch` counts units."""

    shape: Shape
    dropout: float
    batch: int
    options: Options


def fit(settings: Settings, units: int, vocabulary: int) -> Recipe:
    """Fit the open settings to a corpus of `units` on each side, and the target's `vocabulary`."""
    # A network's cost goes with its width squared, and should grow as fast as the data it reads.
    scale = min(units / _UNITS, (settings.minutes or _MINUTES) / _MINUTES)
    fitting = min(max(32 * round(_WIDTH * scale**0.25 / 32), _NARROWEST), _WIDEST)
    hidden, layers = settings.hidden or fitting, settings.layers or 2

    epochs = settings.epochs
    if epochs is None and settings.minutes is None:
        epochs = min(max(round(_EPOCHS * (_UNITS / units) ** 0.5), _FEWEST_EPOCHS), _MOST_EPOCHS)
    passes = float(epochs or math.inf)
    if settings.minutes:
        weights = 17 * layers * hidden**2 + vocabulary * hidden  # that a unit meets, with an LSTM
        passes = min(passes, 60 * settings.minutes * _FLOPS / (6 * weights * units))

    # Data that is seen once cannot be learnt by heart, and dropout would only slow the learning.
    most = min(0.3 * (hidden / _WIDTH) ** 0.5, 0.3)
    dropout = round(min(max(0.1 * math.log(passes) - 0.02, 0.0), most), 2)
    options = Options(
        epochs=epochs,
        minutes=settings.minutes,
        seed=settings.seed,
        learning_rate=settings.learning_rate or round(4e-3 * (_WIDTH / hidden) ** 0.5, 4),
        betas=(0.9, 0.98),
        warmup=0.05,
        clip=1.0,
        average=0.02,
        validate_every=min(max(round(passes / _VALIDATIONS), 1), _MOST_UNVALIDATED_EPOCHS),
    )
    return Recipe(
        Shape(hidden, layers, bool(settings.one_way), bool(settings.attention)),
        dropout if settings.dropout is None else settings.dropout,
        round(0.45 * math.sqrt(min(passes, 4 * _EPOCHS) * units)) + 32,
        options,
    )

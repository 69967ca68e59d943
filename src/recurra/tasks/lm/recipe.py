"""Fit a network's size, its regularisation and its schedule to the text and the time.

Time enters as arithmetic at a nominal speed, never as a measured one. So one command builds the
same network on every machine, and a run can be resumed on another.
"""

import math
from dataclasses import dataclass

from recurra.tasks.lm.settings import Settings

# Multiplications a second in the forward pass, while training: between one core and two.
_CPU_SPEED, _GPU_SPEED = 18e9, 500e9
_USUAL_MINUTES = 5
_WIDTHS = (64, 96, 128, 192, 256, 320, 384, 512, 640, 768, 1024, 1536)
# A wider network is better only if it gets this many tokens a weight, and has enough text.
_TOKENS_A_WEIGHT, _WEIGHTS_A_TOKEN = 10, 3
_SAMPLES = 768
_MOST_EPOCHS, _ENOUGH_STEPS, _MOST_TINY_EPOCHS = 40, 1500, 300
_VALIDATIONS, _VALIDATION_SHARE = 4, 0.005


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every setting of a run. `samples` is the sampled softmax's size, or 0 for the full one."""

    embedding: int
    hidden: int
    layers: int
    samples: int
    dropout: float
    batch: int
    window: int
    learning_rate: float
    weight_decay: float
    epochs: int | None
    minutes: float | None
    validate_every: int
    validation_tokens: int


def fit(settings: Settings, tokens: int, size: int, *, gpu: bool = False) -> Recipe:
    """The recipe for a text of `tokens` and a vocabulary of `size`. Given settings are kept."""
    layers = settings.layers or 1
    samples = _SAMPLES if size > 2 * _SAMPLES else 0
    budget = 60 * (settings.minutes or _USUAL_MINUTES) * (_GPU_SPEED if gpu else _CPU_SPEED)

    def embedding(hidden: int) -> int:
        return min(hidden, 16 * math.ceil(math.sqrt(size) / 3 + 0.1))

    def weights(hidden: int, outputs: int = 0) -> int:
        """An LSTM's, with those of so many rows of the softmax: what one token multiplies."""
        width = embedding(hidden)
        layered = 4 * hidden * (width + (2 * layers - 1) * hidden)
        return layered + width * (hidden * (width < hidden) + outputs)

    def passes(hidden: int) -> float:
        affordable = budget / (tokens * weights(hidden, 2 * samples or size))
        if settings.minutes:
            return min(affordable, settings.epochs or _MOST_EPOCHS)
        return settings.epochs or max(1, min(affordable, _MOST_EPOCHS))

    def suits(hidden: int) -> bool:
        # With no time limit, a long text is no reason to take hours over a wide network.
        seen = min(tokens * passes(hidden), 3 * budget / weights(hidden, 2 * samples or size))
        return weights(hidden) <= min(seen / _TOKENS_A_WEIGHT, tokens * _WEIGHTS_A_TOKEN)

    hidden = settings.hidden or max(filter(suits, _WIDTHS), default=_WIDTHS[0])
    planned = passes(hidden)
    window = settings.window or (32 if samples else 48)
    step_tokens = min(math.sqrt(tokens * planned) / 3.5, 32768 if gpu else 2048)
    batch = settings.batch or max(1, min(6 * math.ceil(step_tokens / window / 6), tokens // window))
    steps = math.ceil(tokens / (batch * window))
    most = max(_MOST_EPOCHS, min(math.ceil(_ENOUGH_STEPS / steps), _MOST_TINY_EPOCHS))
    if settings.epochs is None and planned == _MOST_EPOCHS:
        planned = most
    rate = min(0.02, 2.5 / hidden) / (1.6 if samples else 1)
    return Recipe(
        embedding=embedding(hidden),
        hidden=hidden,
        layers=layers,
        samples=samples,
        dropout=_dropout(weights(hidden, size) / tokens, planned)
        if settings.dropout is None
        else settings.dropout,
        batch=batch,
        window=window,
        learning_rate=rate if settings.learning_rate is None else settings.learning_rate,
        weight_decay=min(0.3, 1 / (rate * max(steps, 1000))),
        epochs=settings.epochs or (most if settings.minutes else round(planned)),
        minutes=settings.minutes,
        validate_every=max(1, round(planned / _VALIDATIONS)),
        validation_tokens=max(2000, int(3 * _VALIDATION_SHARE * budget / weights(hidden, size))),
    )


def _dropout(weights_a_token: float, passes: float) -> float:
    """None for text that is seen once, and more the better the network could learn it by heart."""
    pressure = weights_a_token * max(passes - 1, 0)
    return round(min(0.5, 0.1 * math.log1p(pressure)), 2)

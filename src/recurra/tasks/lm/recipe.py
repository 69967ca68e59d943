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
_SAMPLES = 512
_MOST_EPOCHS, _ENOUGH_STEPS, _MOST_TINY_EPOCHS = 40, 2000, 300
_VALIDATIONS, _VALIDATION_SHARE = 4, 0.015
# The rates were chosen at these two vocabularies, one of letters and one of words.
_FEW, _MANY = 64, 10_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every setting of a run.

    Attributes:
        spread: The embedding's initial standard deviation.
        scale: Multiplies the logits, since the softmax wants larger weights than the input does.
        samples: The sampled softmax's size, or 0 for the full softmax.
        embedding_rate: Multiplies the learning rate for the embedding.
    """

    embedding: int
    hidden: int
    layers: int
    spread: float
    scale: float
    samples: int
    dropout: float
    batch: int
    window: int
    learning_rate: float
    embedding_rate: float
    weight_decay: float
    epochs: int | None
    minutes: float | None
    validate_every: int
    validation_tokens: int


def fit(settings: Settings, tokens: int, size: int, *, gpu: bool = False) -> Recipe:
    """The recipe for a text of `tokens` and a vocabulary of `size`. Given settings are kept."""
    budget = 60 * (settings.minutes or _USUAL_MINUTES) * (_GPU_SPEED if gpu else _CPU_SPEED)
    shape = _shape(settings, tokens, size, budget)
    passes = _passes(settings, budget / shape.cost / tokens)

    def between(few: float, many: float) -> float:
        place = math.log(size / _FEW) / math.log(_MANY / _FEW)
        return round(few * math.pow(many / few, min(max(place, 0), 1)), 5)

    window = settings.window or round(between(40, 32))
    rows = min(math.sqrt(tokens * passes) / 3.5, 32768 if gpu else 2048) / window
    # The kernels work on six rows at a time, and two threads share them.
    batch = settings.batch or max(1, min(12 * round(rows / 12) or 6, tokens // window))
    steps = math.ceil(tokens / (batch * window))
    most = max(_MOST_EPOCHS, min(math.ceil(_ENOUGH_STEPS / steps), _MOST_TINY_EPOCHS))
    if settings.epochs is None and passes == _MOST_EPOCHS:
        passes = most
    # More passes would only overfit, so a fast machine may end early.
    limit = most if 4 * passes > most else None
    rate = round(min(0.02, between(0.012, 0.0032) * math.pow(256 / shape.hidden, 0.75)), 5)
    dropout = _dropout((shape.weights + shape.embedding * size) / tokens, passes)
    return Recipe(
        embedding=shape.embedding,
        hidden=shape.hidden,
        layers=shape.layers,
        spread=between(1, 0.05),
        scale=between(7, 22) / math.sqrt(shape.embedding),
        samples=shape.samples,
        dropout=dropout if settings.dropout is None else settings.dropout,
        batch=batch,
        window=window,
        learning_rate=rate if settings.learning_rate is None else settings.learning_rate,
        embedding_rate=between(1, 2.5),
        # A weight then forgets in a little over one pass.
        weight_decay=min(0.3, 0.8 / (rate * max(steps, 800))),
        epochs=settings.epochs or (limit if settings.minutes else round(passes)),
        minutes=settings.minutes,
        validate_every=max(1, round(passes / _VALIDATIONS)),
        validation_tokens=max(2000, int(_VALIDATION_SHARE * budget / shape.multiplications(size))),
    )


@dataclass(frozen=True)
class _Shape:
    """A network's sizes, and what they would cost with an LSTM."""

    hidden: int
    layers: int
    size: int

    @property
    def embedding(self) -> int:
        return min(self.hidden, 16 * math.ceil(math.sqrt(self.size) / 3 + 0.1))

    @property
    def samples(self) -> int:
        return _SAMPLES if self.size > 2 * _SAMPLES else 0

    @property
    def weights(self) -> int:
        """Of the layers and the projection."""
        layered = 4 * self.hidden * (self.embedding + (2 * self.layers - 1) * self.hidden)
        return layered + self.embedding * self.hidden * (self.embedding < self.hidden)

    @property
    def cost(self) -> int:
        """Of a token in training, where drawing a row costs about as much as multiplying it."""
        return self.multiplications(2 * self.samples or self.size)

    def multiplications(self, logits: int) -> int:
        return self.weights + self.embedding * logits


def _shape(settings: Settings, tokens: int, size: int, budget: float) -> _Shape:
    def suits(shape: _Shape) -> bool:
        affordable = budget / shape.cost
        # With no time limit, a long text is still no reason to take hours over a wide network.
        seen = min(tokens * _passes(settings, affordable / tokens), 3 * affordable)
        return shape.weights <= min(seen / _TOKENS_A_WEIGHT, tokens * _WEIGHTS_A_TOKEN)

    widths = [settings.hidden] if settings.hidden else _WIDTHS
    shapes = [_Shape(hidden, settings.layers or 1, size) for hidden in widths]
    return next(filter(suits, reversed(shapes)), shapes[0])


def _passes(settings: Settings, affordable: float) -> float:
    """How often the text is expected to be read. Only a time limit can make that less than once."""
    if settings.minutes:
        return min(affordable, settings.epochs or _MOST_EPOCHS)
    return settings.epochs or max(1, min(affordable, _MOST_EPOCHS))


def _dropout(weights_a_token: float, passes: float) -> float:
    """None for text that is seen once, and more the better the network could overfit it."""
    return round(min(0.5, 0.095 * math.log1p(weights_a_token * max(passes - 1, 0))), 2)

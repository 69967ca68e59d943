"""Training a translation model, by a recipe that is fitted to the data and the time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from recurra import training
from recurra.tasks import networks
from recurra.tasks.base import Notify
from recurra.tasks.batching import shuffled_batches
from recurra.tasks.holdout import shuffled_groups
from recurra.tasks.pairs import Pair
from recurra.tasks.translate.beam_search import translate
from recurra.tasks.translate.data import Corpus, fingerprint, split
from recurra.tasks.translate.metrics import References
from recurra.tasks.translate.model import Translator, model_file
from recurra.tasks.translate.network import Network, Shape, smoothed_loss
from recurra.tasks.translate.settings import Settings
from recurra.tasks.translate.subwords import UNKNOWN, as_source
from recurra.training import Group, Options, Run, Step, Validation

# The scale that the defaults were chosen at: this width, for so many units and minutes or epochs.
_WIDTH, _UNITS, _MINUTES, _EPOCHS = 256, 450_000, 30, 10
_NARROWEST, _WIDEST = 64, 512
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 200
# A laptop's pace. It is a constant, so that a command gives the same network on any machine.
_FLOPS = 70e9
_VALIDATIONS, _MOST_UNVALIDATED_EPOCHS = 8, 20

_SMOOTHING = 0.1
_WEIGHT_DECAY = 0.1
# Source units are dropped at this share of the dropout rate. It also teaches the unknown unit.
_WORD_DROPOUT = 0.2
_MOST_VALIDATED = 2000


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


def train(
    pairs: list[Pair], valid: list[Pair] | None, settings: Settings, run: Run, notify: Notify
) -> Translator:
    """Train a model, and write it to `run.output` if there is one."""
    if valid is None:
        pairs, valid = split(pairs)
    objective = TranslationObjective(pairs, valid, settings)
    if run.progress:
        notify(objective.describe())
    return training.train_model(objective, objective.recipe.options, run, objective.build_model)


class TranslationObjective:
    """The label-smoothed cross-entropy of each target unit, with teacher forcing."""

    def __init__(self, pairs: list[Pair], valid: list[Pair], settings: Settings) -> None:
        self._cell = networks.KeptCell.of(settings.cell)
        self._data = {"the data": fingerprint(pairs), "the validation data": fingerprint(valid)}
        corpus = self._corpus = Corpus(pairs, settings.merges)
        sizes = len(corpus.source_units), len(corpus.target_units)
        self.recipe = fit(settings, sum(corpus.lengths), sizes[1])
        with training.seeded(settings.seed):
            self.network = Network(self._cell, self.recipe.shape, *sizes, self.recipe.dropout)
        # Starting from the units' frequencies saves the steps that would only learn those.
        counts = self.network.joined(corpus.targets).bincount(minlength=sizes[1]) + 1.0
        self.network.bias.data = (counts / counts.mean()).log()

        groups = shuffled_groups(valid, lambda pair: pair.left)
        valid = [pair for group in groups for pair in group][:_MOST_VALIDATED]
        self._valid = [corpus.source_units.encode(as_source(pair.left)) for pair in valid]
        self._references = References([pair.right for pair in valid]) if valid else None

    def describe(self) -> str:
        corpus, shape = self._corpus, self.recipe.shape
        held = f"and {len(self._valid):,}" if self._valid else "too few to hold any out"
        weights = sum(weight.numel() for weight in self.network.parameters())
        return (
            f"Pairs: {len(corpus.sources):,}, {held} to validate. "
            f"Units: {len(corpus.source_units):,} source, {len(corpus.target_units):,} target. "
            f"Network: {shape.layers} × {shape.hidden}, {weights / 1e6:.1f} million weights."
        )

    def batches(self, seed: int, epoch: int) -> list[list[int]]:
        return shuffled_batches(self._corpus.lengths, self.recipe.batch, seed, epoch)

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        network = self.network
        sources = [self._corpus.sources[number] for number in batch]
        targets = [self._corpus.targets[number] for number in batch]
        units = network.joined(sources)
        dropped = torch.rand(len(units), device=step.device) < _WORD_DROPOUT * self.recipe.dropout
        units = units.masked_fill(dropped, UNKNOWN)
        encoding = network.encode(units, list(map(len, sources)), step.rng)
        outputs, _ = network.decode(encoding, targets, step.rng)
        expected = network.joined(targets)
        loss = smoothed_loss(outputs, network.target.weight, network.bias, expected, _SMOOTHING)
        return loss, len(expected)

    def validate(self) -> Validation | None:
        if self._references is None:
            return None
        found = translate(self.network, self._valid, 1, self._corpus.growth)
        scores = self._references.score([self._corpus.target_units.decode(h.units) for h in found])
        # chrF steadies BLEU, which is also 0 for targets of under four words, however right.
        return Validation(scores.bleu + scores.chrf, {"bleu": scores.bleu, "chrf": scores.chrf})

    def groups(self) -> list[Group]:
        return training.weight_decay_groups(self.network.parameters(), _WEIGHT_DECAY)

    def identity(self) -> Mapping[str, object]:
        chosen = {"cell": self._cell.to_json(), "dropout": self.recipe.dropout}
        return {**self._data, **asdict(self.recipe.shape), **chosen}

    def build_model(self) -> Translator:
        return Translator(model_file(self.network, self._cell, self._corpus))

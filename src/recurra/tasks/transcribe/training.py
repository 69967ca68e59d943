"""Train a model for `ocr` or `speech` with the CTC loss."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from torch import Tensor

from recurra import training
from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.tasks.batching import shuffled_batches
from recurra.tasks.holdout import hold_out
from recurra.tasks.networks import KeptCell
from recurra.tasks.transcribe.augmentation import Jitter
from recurra.tasks.transcribe.ctc import LabelCodec, ctc_losses
from recurra.tasks.transcribe.data import Corpus, StoredSample, read_entries
from recurra.tasks.transcribe.features import PackedBatch
from recurra.tasks.transcribe.metrics import score
from recurra.tasks.transcribe.model import Transcriber, decode, model_file
from recurra.tasks.transcribe.network import Network, Shape
from recurra.tasks.transcribe.task import Settings, TranscriptionTask
from recurra.training import Group, Options, Run, Step, Validation

_HIDDEN = 128
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05
_AUGMENT_WARMUP = 0.2  # The part of the run over which augmentation grows to its full strength.


def train(
    task: TranscriptionTask,
    data: Source,
    valid: Source | None,
    settings: Settings,
    run: Run,
    notify: Notify,
) -> Transcriber:
    kind = task.front_end()
    cell = KeptCell.of(settings.cell)
    entries = read_entries(data, kind.suffixes, notify)
    valid_entries = read_entries(valid, kind.suffixes, notify) if valid else []
    with tempfile.TemporaryFile() as file:
        corpus = Corpus(kind.for_files([entry.path for entry in entries]), file)
        train_set, valid_set = corpus.add(entries, notify), corpus.add(valid_entries, notify)
        if not train_set or (valid and not valid_set):
            purpose = "validate on" if train_set else "train on"
            raise DataError(f"No sample is left to {purpose}. Check that files and texts agree.")
        if not valid:
            train_set, valid_set = _split(train_set)
        objective = TranscriptionObjective(
            task.name, corpus, train_set, valid_set, cell, settings, keeps_best=bool(valid)
        )
        if run.progress:
            notify(objective.describe())
        return training.train_model(objective, objective.options(), run, objective.build_model)


def _split(samples: Sequence[StoredSample]) -> tuple[list[StoredSample], list[StoredSample]]:
    """Hold out a few at random, but never all the occurrences of a character."""
    train_set, drawn = hold_out(samples, lambda sample: sample.digest, share=0.04, most=300)
    known = {character for sample in train_set for character in sample.text}
    needed = {sample.digest for sample in drawn if not known.issuperset(sample.text)}
    train_set += [sample for sample in drawn if sample.digest in needed]
    return train_set, [sample for sample in drawn if sample.digest not in needed]


class TranscriptionObjective:
    """The CTC loss. `valid_set` decides which epoch is kept only if `keeps_best`."""

    def __init__(
        self,
        task: str,
        corpus: Corpus,
        train_set: Sequence[StoredSample],
        valid_set: Sequence[StoredSample],
        cell: KeptCell,
        settings: Settings,
        *,
        keeps_best: bool,
    ) -> None:
        self._task, self._corpus, self._cell, self._settings = task, corpus, cell, settings
        self._train, self._valid, self._keeps_best = train_set, valid_set, keeps_best
        self._columns = sum(sample.columns for sample in train_set)
        front_end, texts = corpus.front_end, [sample.text for sample in train_set]
        self._joins = settings.augment and front_end.joins(texts)
        alphabet = "".join(sorted(set(" " * self._joins).union(*texts)))
        words = [] if settings.open_vocabulary else front_end.vocabulary(texts)
        self._codec = LabelCodec(alphabet, words)
        self._shape = Shape(
            settings.layers or front_end.layers, settings.hidden or _HIDDEN, not settings.one_way
        )
        with training.seeded(settings.seed):
            self.network = Network(cell, self._shape, len(alphabet))

    def options(self) -> Options:
        settings, rate = self._settings, self._settings.learning_rate
        # More data needs fewer passes, though more work in all.
        fitted = min(max(round(15_000 / math.sqrt(self._columns)), 10), 300)
        unbounded = settings.epochs is None and settings.minutes is None
        return Options(
            epochs=fitted if unbounded else settings.epochs,
            minutes=settings.minutes,
            seed=settings.seed,
            learning_rate=_LEARNING_RATE if rate is None else rate,
            betas=(0.9, 0.98),
            warmup=0.05,
            clip=1.0,
            validate_every=math.ceil(10 * len(self._valid) / len(self._train)) or 1,
        )

    def describe(self) -> str:
        line = f"Training on {len(self._train):,} samples of {len(self._codec.alphabet):,} "
        line += f"different characters, and validating on {len(self._valid):,}."
        if self._codec.words:
            line += (
                f" The same {len(self._codec.words):,} words recur, so the model will prefer "
                "them; --open-vocabulary turns that off."
            )
        return line

    def build_model(self) -> Transcriber:
        parts = self._corpus.front_end, self._codec, self._cell, self._shape, self.network
        return Transcriber(model_file(self._task, *parts))

    def batches(self, seed: int, epoch: int) -> list[list[int]]:
        # Packing needs no padding, so ordinary samples mix freely, as batch norm and joining need.
        # Only very long ones are kept apart, because the loss is padded.
        widths = [sample.columns for sample in self._train]
        long = round(2 * median(widths))
        count = min(max(self._columns / 100, 768), 6144) / fmean(widths)
        size = round(max(count, 2) * long)
        return shuffled_batches([max(width, long) for width in widths], size, seed, epoch)

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        samples = [self._corpus.sample(self._train[number]) for number in batch]
        if self._settings.augment:
            jitter = Jitter(step.rng, min(step.progress / _AUGMENT_WARMUP, 1))
            packed, texts = self._corpus.front_end.augment(samples, jitter, self._joins)
        else:
            packed = PackedBatch.of([sample.feature_map for sample in samples])
            texts = [sample.text for sample in samples]
        labels = [self._codec.encode(text) for text in texts]
        scores = self.network(packed, step.rng)
        return ctc_losses(scores, packed.lengths, labels).sum(), sum(map(len, texts))

    def validate(self) -> Validation | None:
        if not self._valid:
            return None
        feature_maps = (self._corpus.sample(sample).feature_map for sample in self._valid)
        hypotheses = (found.text for found in decode(self.network, self._codec, feature_maps))
        scores = score((sample.text for sample in self._valid), hypotheses)
        # A few samples would choose a lucky epoch over the last, whose rate has fallen to zero.
        quality = -scores.cer if self._keeps_best else 0.0
        return Validation(quality, {"cer": scores.cer, "wer": scores.wer})

    def groups(self) -> list[Group]:
        return training.weight_decay_groups(self.network.parameters(), _WEIGHT_DECAY)

    def identity(self) -> Mapping[str, object]:
        return {
            "the task": self._task,
            "the data": [(sample.text, sample.digest) for sample in self._train],
            "the validation data": [(sample.text, sample.digest) for sample in self._valid],
            "the cell": self._cell.to_json(),
            "augment": self._settings.augment,
            "open_vocabulary": self._settings.open_vocabulary,
        }

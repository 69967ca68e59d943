"""Train a model for `ocr` or `speech` with the shared loop."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from torch import Tensor

from recurra import modelfile, training
from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source
from recurra.tasks.batching import shuffled_batches
from recurra.tasks.holdout import hold_out
from recurra.tasks.networks import KeptCell
from recurra.tasks.transcribe.augmentation import Dice
from recurra.tasks.transcribe.ctc import Speller
from recurra.tasks.transcribe.data import Corpus, Stored, read_entries
from recurra.tasks.transcribe.front_end import front_end
from recurra.tasks.transcribe.metrics import score
from recurra.tasks.transcribe.model import Transcriber, decode, model_file
from recurra.tasks.transcribe.network import Network, Shape, ctc_losses
from recurra.tasks.transcribe.picture import Strip
from recurra.tasks.transcribe.settings import Settings
from recurra.training import Group, Options, Run, Step, Validation

_HIDDEN = 128
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05
_EASING = 0.2  # The part of the run over which augmentation grows to its full strength.


def train(
    task: str, data: Source, valid: Source | None, settings: Settings, run: Run, notify: Notify
) -> Transcriber:
    kind = front_end(task)
    cell = KeptCell.of(settings.cell)
    entries = read_entries(data, kind.suffixes, notify)
    chosen = read_entries(valid, kind.suffixes, notify) if valid else []
    with tempfile.TemporaryFile() as file:
        corpus = Corpus(kind.for_files([entry.path for entry in entries]), file)
        learnt, held = corpus.add(entries, notify), corpus.add(chosen, notify)
        if not learnt or (valid and not held):
            purpose = "validate on" if learnt else "train on"
            raise DataError(f"No sample is left to {purpose}. Check that files and texts agree.")
        if not valid:
            learnt, held = _split(learnt)
        job = _Job(task, corpus, learnt, held, cell, settings, chooses=bool(valid))
        if run.progress:
            notify(job.summary())

        def save() -> None:
            if run.output:
                modelfile.write(run.output, job.file())

        training.train(job, job.options(), run, save=save)
    return Transcriber(job.file())


def _split(samples: Sequence[Stored]) -> tuple[list[Stored], list[Stored]]:
    """Hold out a few at random, but never all the occurrences of a character."""
    learnt, drawn = hold_out(samples, lambda sample: sample.digest, share=0.04, most=300)
    known = {character for sample in learnt for character in sample.text}
    needed = {sample.digest for sample in drawn if not known.issuperset(sample.text)}
    learnt += [sample for sample in drawn if sample.digest in needed]
    return learnt, [sample for sample in drawn if sample.digest not in needed]


class _Job:
    """The loop's `Task`. The `held` samples decide which epoch is kept only if `chooses`."""

    def __init__(
        self,
        task: str,
        corpus: Corpus,
        learnt: Sequence[Stored],
        held: Sequence[Stored],
        cell: KeptCell,
        settings: Settings,
        *,
        chooses: bool,
    ) -> None:
        self._task, self._corpus, self._cell, self._settings = task, corpus, cell, settings
        self._learnt, self._held, self._chooses = learnt, held, chooses
        self._columns = sum(sample.columns for sample in learnt)
        front, texts = corpus.front, [sample.text for sample in learnt]
        self._joins = settings.augment and front.joins(texts)
        alphabet = "".join(sorted(set(" " * self._joins).union(*texts)))
        words = [] if settings.open_vocabulary else front.vocabulary(texts)
        self._speller = Speller(alphabet, words)
        self._shape = Shape(
            settings.layers or front.layers, settings.hidden or _HIDDEN, not settings.one_way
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
            validate_every=math.ceil(10 * len(self._held) / len(self._learnt)) or 1,
        )

    def summary(self) -> str:
        line = f"Training on {len(self._learnt):,} samples of {len(self._speller.alphabet):,} "
        line += f"different characters, and validating on {len(self._held):,}."
        if self._speller.words:
            line += (
                f" The same {len(self._speller.words):,} words recur, so the model will prefer "
                "them; --open-vocabulary turns that off."
            )
        return line

    def file(self) -> ModelFile:
        parts = self._corpus.front, self._speller, self._cell, self._shape, self.network
        return model_file(self._task, *parts)

    def batches(self, seed: int, epoch: int) -> list[list[int]]:
        # A strip has no padding, so ordinary samples mix freely, as batch norm and joining need.
        # Only very long ones are kept apart, because the loss is padded.
        widths = [sample.columns for sample in self._learnt]
        long = round(2 * median(widths))
        count = min(max(self._columns / 100, 768), 6144) / fmean(widths)
        size = round(max(count, 2) * long)
        return shuffled_batches([max(width, long) for width in widths], size, seed, epoch)

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        samples = [self._corpus.sample(self._learnt[number]) for number in batch]
        if self._settings.augment:
            dice = Dice(step.rng, min(step.progress / _EASING, 1))
            strip, texts = self._corpus.front.augment(samples, dice, self._joins)
        else:
            strip, texts = Strip.of([s.picture for s in samples]), [s.text for s in samples]
        labels = [self._speller.labels(text) for text in texts]
        scores = self.network(strip, step.rng)
        return ctc_losses(scores, strip.lengths, labels).sum(), sum(map(len, texts))

    def validate(self) -> Validation | None:
        if not self._held:
            return None
        pictures = (self._corpus.sample(sample).picture for sample in self._held)
        readings = (found.text for found in decode(self.network, self._speller, pictures))
        scores = score((sample.text for sample in self._held), readings)
        # A few samples would choose a lucky epoch over the last, whose rate has fallen to zero.
        quality = -scores.cer if self._chooses else 0.0
        return Validation(quality, {"cer": scores.cer, "wer": scores.wer})

    def groups(self) -> list[Group]:
        parameters = list(self.network.parameters())
        return [
            Group([p for p in parameters if p.ndim > 1], weight_decay=_WEIGHT_DECAY),
            Group([p for p in parameters if p.ndim <= 1]),
        ]

    def identity(self) -> Mapping[str, object]:
        return {
            "the task": self._task,
            "the data": [(sample.text, sample.digest) for sample in self._learnt],
            "the validation data": [(sample.text, sample.digest) for sample in self._held],
            "the cell": self._cell.to_json(),
            "augment": self._settings.augment,
            "open_vocabulary": self._settings.open_vocabulary,
        }

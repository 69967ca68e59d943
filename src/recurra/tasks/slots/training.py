"""Train a slot model from labelled examples."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from random import Random

import numpy as np
from torch import Tensor

from recurra import training
from recurra.modelfile import ModelFile
from recurra.tasks.slots.augmentation import Augmenter
from recurra.tasks.slots.calibration import UNCALIBRATED, Calibration, calibrate
from recurra.tasks.slots.corpus import Corpus, tokens_of
from recurra.tasks.slots.data import Dataset, Example
from recurra.tasks.slots.evaluation import evaluate, outcomes
from recurra.tasks.slots.holdout import folds, hold_out
from recurra.tasks.slots.intent_svm import fit_bag
from recurra.tasks.slots.metrics import Evaluation, Outcome, score
from recurra.tasks.slots.model import TASK, SlotModel
from recurra.tasks.slots.network import Batch, SlotNetwork
from recurra.tasks.slots.scope_fitting import fit_scope
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.values import check_kinds
from recurra.text import vectors
from recurra.training import Group, Options, Run, Step, Validation

_LARGEST_BATCH = 32
_FEWEST_BATCHES = 8
_VALIDATIONS = 8
_WEIGHT_DECAY = 0.05
_TABLE_DECAY = 0.08
_DIRECT_DECAY = 0.1
# Transitions and an intent's effect on the tags are single numbers that must grow to several
# units, whereas any other score is the sum of many weights.
_DIRECT_RATE = 20.0


def train(
    data: Dataset,
    valid: Dataset | None = None,
    settings: Settings | None = None,
    run: Run | None = None,
    notify: Callable[[str], object] = lambda notice: None,
) -> SlotModel:
    """Train a model, and write it to `run.output` if there is one."""
    settings, run = settings or Settings(), run or Run()
    check_kinds(settings.kinds, {span.slot for example in data.examples for span in example.slots})
    data, validation = _partition(data, valid, notify)
    task = SlotTask(data, validation, settings)
    for notice in task.corpus.notices:
        notify(notice)
    if run.progress:
        for line in (*(task.vectors.notices if task.vectors else ()), task.describe()):
            notify(line)
    output = run.output
    training.train(
        task, task.options(), run, save=(lambda: task.finished.save(output)) if output else None
    )
    return task.finished


def cross_validate(
    data: Dataset, count: int, settings: Settings, run: Run, notify: Callable[[str], object]
) -> Evaluation:
    """Score each of `count` folds with a model of the others. No model sees its own fold."""
    data = data.for_training()
    for notice in data.notices:
        notify(notice)
    parts = folds(data.examples, count)
    results: list[Outcome] = []
    for number, held in enumerate(parts, 1):
        rest = tuple(example for part in parts if part is not held for example in part)
        task = SlotTask(replace(data, examples=rest), (), settings)
        training.train(task, task.options(), replace(run, progress=False))
        own = outcomes(task.finished, held)
        results += own
        if run.progress:
            scores = (f"{name} {value:.2f}" for name, value in score(own).headline().items())
            notify("  ".join([f"fold {number}/{count}", *scores]))
    return score(results)


def _partition(
    data: Dataset, valid: Dataset | None, notify: Callable[[str], object]
) -> tuple[Dataset, Sequence[Example]]:
    """The data to learn from, and the examples to validate on."""
    learnt = data.for_training()
    valid = valid and valid.for_validation()
    for notice in (*learnt.notices, *(valid.notices if valid else ())):
        notify(notice)
    if given := valid.examples if valid else data.rows("dev"):
        return learnt, given
    kept, held = hold_out(learnt.examples)
    return replace(learnt, examples=tuple(kept)), held


class SlotTask:
    """What the training loop needs to know of slot filling."""

    def __init__(self, data: Dataset, valid: Sequence[Example], settings: Settings) -> None:
        self._data, self._valid, self._settings = data, valid, settings
        for example in valid:
            tokens_of(example)
        corpus = self.corpus = Corpus(data, whole_sentence=settings.whole_sentence)
        self.options()  # A bad setting is refused before the slow work.
        self.vectors = None
        if settings.vectors is not None:
            listed = (w for own in corpus.lookups.values() for piece in own for w in piece.words)
            self.vectors = vectors.build(settings.vectors, words=[*corpus.word_counts, *listed])
        with training.seeded(settings.seed):
            self.network = SlotNetwork(settings, corpus, self.vectors.width if self.vectors else 0)
        self._augmenter = Augmenter(corpus)
        self._synonyms = Synonyms.of(data)
        self._bag = fit_bag(corpus.sentences, len(corpus.intents))
        self._scope = fit_scope(corpus.sentences, len(corpus.intents), settings.scope_threshold)

    def describe(self) -> str:
        corpus = self.corpus
        found = (
            f"Intents: {len(corpus.intents)}. Slots: {len(corpus.labels)}. "
            f"Examples: {len(corpus.sentences):,}"
        )
        if self._valid:
            return f"{found}, and {len(self._valid):,} to validate."
        return (
            f"{found}, all used for learning.\n"
            "For scores, give --valid DATA, or run: recurra eval slots DATA --folds 5"
        )

    def options(self) -> Options:
        settings = self._settings
        usual = default_epochs(len(self.corpus.sentences))
        options = Options(
            epochs=usual if settings.epochs is settings.minutes is None else settings.epochs,
            minutes=settings.minutes,
            seed=settings.seed,
            learning_rate=settings.learning_rate,
            betas=(0.9, 0.99),
            warmup=0.05,
        )
        return replace(options, validate_every=math.ceil((options.epochs or usual) / _VALIDATIONS))

    def batches(self, seed: int, epoch: int) -> Sequence[Sequence[int]]:
        count = len(self.corpus.sentences)
        batches = max(math.ceil(count / _LARGEST_BATCH), min(count, _FEWEST_BATCHES))
        order = np.random.default_rng([seed, epoch]).permutation(count)
        return [batch.tolist() for batch in np.array_split(order, batches)]

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        # Python's generator is far quicker than NumPy's at one number a call.
        random = Random(int(step.rng.integers(2**63)))
        varied = [self._augmenter.vary(self.corpus.sentences[n], random) for n in batch]
        return self.network.loss(Batch.of(varied, self.vectors, step.device), step.rng), len(batch)

    def validate(self) -> Validation | None:
        if not self._valid:
            return None
        scores = evaluate(self.model(), self._valid).headline()
        return Validation(sum(scores.values()), scores)

    def groups(self) -> Sequence[Group]:
        (table,) = self.network.table.parameters()
        direct = [self.network.intent_tags, *self.network.crf.parameters()]
        rest = [p for p in self.network.parameters() if p not in {table, *direct}]
        return [
            Group([table], 1.0, _TABLE_DECAY),
            Group(direct, _DIRECT_RATE, _DIRECT_DECAY),
            Group(rest, 1.0, _WEIGHT_DECAY),
        ]

    def identity(self) -> Mapping[str, object]:
        pretrained = self.vectors.tensors().values() if self.vectors else ()
        return {
            "the data": repr((self.corpus.sentences, self.corpus.intents, self.corpus.labels)),
            "the lists and regexes": [repr(self.corpus.lookups), dict(self._data.regexes)],
            "the validation data": repr([(e.text, e.intent, e.slots) for e in self._valid]),
            "layers": self._settings.layers,
            "hidden": self._settings.hidden,
            "one_way": self._settings.one_way,
            "the cell": self.network.export()[0],
            "the vectors": [zlib.crc32(tensor.tobytes()) for tensor in pretrained],
        }

    @cached_property
    def finished(self) -> SlotModel:
        """The model after training, calibrated on the validation sentences that are new to it."""
        learnt = {sentence.piece.words for sentence in self.corpus.sentences}
        new = [e for e in self._valid if tuple(t.word for t in tokens_of(e)) not in learnt]
        return self.model(calibrate(outcomes(self.model(), new) if new else []))

    def model(self, calibration: Calibration = UNCALIBRATED) -> SlotModel:
        """The predictor for the network as it stands."""
        encoder, tensors = self.network.export()
        bag = self._bag
        tensors |= {"bag.rarity": bag.rarity, "bag.weight": bag.weights, "bag.bias": bag.bias}
        if self.vectors:
            tensors |= self.vectors.tensors()
        settings = {
            "intents": self.corpus.intents,
            "labels": [label._asdict() for label in self.corpus.labels],
            "whole_sentence": self._settings.whole_sentence,
            "features": self.corpus.features.to_json(),
            "terms": bag.terms,
            "encoder": encoder,
            "calibration": asdict(calibration),
            "scope": self._scope.to_json(),
            "synonyms": asdict(self._synonyms),
            "kinds": dict(sorted({**self._data.kinds, **self._settings.kinds}.items())),
        }
        return SlotModel(ModelFile(TASK, settings, tensors))


def default_epochs(examples: int) -> int:
    """Thirty for small data, then fewer so that the work levels off. A handful need more."""
    return max(round(30 / (1 + examples / 6500)), math.ceil(240 / examples), 4)

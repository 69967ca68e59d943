"""Train a slot model from labelled examples."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from random import Random

import numpy as np
from torch import Tensor

from recurra import training
from recurra.modelfile import ModelFile
from recurra.tasks.slots.augmentation import Augmenter
from recurra.tasks.slots.bag_fitting import fit_bag
from recurra.tasks.slots.corpus import Corpus, tokens_of
from recurra.tasks.slots.data import Dataset, Example
from recurra.tasks.slots.evaluation import evaluate, outcomes
from recurra.tasks.slots.metrics import Evaluation, Outcome, score
from recurra.tasks.slots.model import TASK, SlotModel
from recurra.tasks.slots.network import Batch, SlotNetwork
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.splitting import folds, hold_out
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.values import check_kinds
from recurra.text import vectors
from recurra.training import Group, Options, Run, Step, Validation

_LARGEST_BATCH = 32
_FEWEST_BATCHES = 8
_VALIDATIONS = 8
_WEIGHT_DECAY = 0.05
_TABLE_RATE = 1.0
_AVERAGE = 0.0
# Transitions and an intent's effect on the tags are single numbers that must grow to several
# units, whereas any other score is the sum of many weights.
_DIRECT_RATE = 25.0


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
    for notice in task.notices:
        notify(notice)
    if run.progress:
        notify(task.describe())
    training.train(
        task, task.options(), run, save=lambda: run.output and task.model().save(run.output)
    )
    return task.model()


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
        own = outcomes(task.model(), held)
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
        self.notices = [*corpus.notices, *(self.vectors.notices if self.vectors else ())]
        with training.seeded(settings.seed):
            self.network = SlotNetwork(
                settings,
                corpus.features.size,
                len(corpus.labels),
                len(corpus.intents),
                self.vectors.width if self.vectors else 0,
            )
        self._augmenter = Augmenter(corpus)
        self._synonyms = Synonyms.of(data)
        labelled = [(s.piece.words, s.intent) for s in corpus.sentences if s.intent is not None]
        self._bag = fit_bag(
            [words for words, _ in labelled], [n for _, n in labelled], len(corpus.intents)
        )

    def describe(self) -> str:
        corpus = self.corpus
        checked = f"validating on {len(self._valid):,}"
        if not self._valid:
            checked = "too few to set any aside for validation"
        return (
            f"Intents: {len(corpus.intents)}. Slots: {len(corpus.labels)}. "
            f"Examples: {len(corpus.sentences):,}, {checked}."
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
            average=_AVERAGE,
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
        table = self.network.table.weight
        direct = [self.network.intent_tags, *self.network.crf.parameters()]
        rest = [p for p in self.network.parameters() if p not in {table, *direct}]
        return [
            Group([table], _TABLE_RATE, _WEIGHT_DECAY),
            Group(direct, _DIRECT_RATE, _WEIGHT_DECAY),
            Group(rest, 1.0, _WEIGHT_DECAY),
        ]

    def identity(self) -> Mapping[str, object]:
        return {
            "the data": repr((self.corpus.sentences, self.corpus.intents, self.corpus.labels)),
            "the lists and regexes": [repr(self.corpus.lookups), dict(self._data.regexes)],
            "the validation data": repr([(e.text, e.intent, e.slots) for e in self._valid]),
            "the encoder": self.network.export()[0],
            "vectors": self._settings.vectors,
        }

    def model(self) -> SlotModel:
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
            "synonyms": asdict(self._synonyms),
            "kinds": dict(sorted({**self._data.kinds, **self._settings.kinds}.items())),
        }
        return SlotModel(ModelFile(TASK, settings, tensors))


def default_epochs(examples: int) -> int:
    """More examples need more steps, but fewer passes."""
    return min(max(round(200 / examples ** (1 / 3)), 4), 50)

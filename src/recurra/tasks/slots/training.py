"""Train a slot model from labelled examples."""

import hashlib
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

import numpy as np
from torch import Tensor

from recurra import training
from recurra.graph.serialisation import to_json
from recurra.modelfile import ModelFile
from recurra.program import ProgramBuilder
from recurra.tasks.holdout import shuffled_groups
from recurra.tasks.slots.augmentation import Augmenter
from recurra.tasks.slots.calibration import UNCALIBRATED, Calibration, calibrate
from recurra.tasks.slots.corpus import Corpus, check_lengths
from recurra.tasks.slots.data import DataError, Dataset, Example
from recurra.tasks.slots.metrics import Evaluation, Outcome, evaluate, outcomes, score
from recurra.tasks.slots.model import TASK, SlotModel
from recurra.tasks.slots.negation import Negation
from recurra.tasks.slots.network import Batch, SlotNetwork
from recurra.tasks.slots.scope import ScopeStatistics, intent_svm
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.svm import Svm
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.values import check_kinds
from recurra.text import vectors
from recurra.text.tokens import fold
from recurra.training import Group, Options, Run, Step, Validation

FEWEST_TO_SPLIT = 5_000
_SHARE = 0.05
_MOST_HELD_OUT = 500
_FEWEST_KEPT = 20

_LARGEST_BATCH = 32
_FEWEST_BATCHES = 8
# From this many examples on, batches are twice as large and every other one is not adversarial.
# That nearly halves the time, and such data needs neither the steps nor the regularisation.
_MANY_EXAMPLES = 8_000
_VALIDATIONS = 8
# The part of `minutes` for the intents' SVM. Cross-validating it takes one to four times as much.
_SVM_SHARE = 0.05
# From this many examples times intents on, fitting it takes long enough to be announced.
_LONG_FIT = 500_000
_WEIGHT_DECAY = 0.05
_TABLE_DECAY = 0.08
_DIRECT_DECAY = 0.1
# Transitions and an intent's effect on the tags are single numbers that must grow to several
# units, whereas any other score is the sum of many weights.
_DIRECT_RATE = 20.0


def hold_out(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to train on and those to validate on, of which small data has none.

    Copies of a sentence stay together, and a rare intent or slot loses no example.
    """
    groups = shuffled_groups(examples, _sentence)
    wanted = min(_SHARE * len(groups), _MOST_HELD_OUT) if len(groups) >= FEWEST_TO_SPLIT else 0
    remaining = _classes(examples)
    held: list[Example] = []
    for group in groups:
        if len(held) >= wanted:
            break
        taken = _classes(group)
        if all(remaining[name] - count >= _FEWEST_KEPT for name, count in taken.items()):
            remaining.subtract(taken)
            held += group
    gone = set(held)
    return [example for example in examples if example not in gone], held


def folds(examples: Sequence[Example], count: int) -> list[list[Example]]:
    """Deal the examples into folds, each intent evenly, with a sentence's copies in one fold."""
    groups = sorted(shuffled_groups(examples, _sentence), key=lambda group: group[0].intent or "")
    if not 2 <= count <= len(groups):
        raise DataError(
            f"Expected from 2 folds to one for each distinct sentence ({len(groups):,}), "
            f"but got {count}."
        )
    return [[e for group in groups[fold::count] for e in group] for fold in range(count)]


def _sentence(example: Example) -> str:
    """What the copies of a sentence have in common."""
    return "".join(filter(str.isalnum, fold(example.text))) or example.text


def _classes(examples: Iterable[Example]) -> Counter[object]:
    classes: Counter[object] = Counter()
    for example in examples:
        classes.update([example.intent, *((s.slot, s.role, s.group) for s in example.slots)])
    return classes


def train(
    data: Dataset,
    valid: Dataset | None = None,
    settings: Settings | None = None,
    run: Run | None = None,
    notify: Callable[[str], object] = lambda notice: None,
) -> SlotModel:
    """Train a model, and write it to `run.output` if there is one."""
    settings, run = settings or Settings(), run or Run()
    _check_kinds(data, settings)
    data, validation = _partition(data, valid, notify)
    objective = SlotObjective(data, validation, settings)
    for notice in objective.corpus.notices:
        notify(notice)
    if run.progress:
        pretrained = objective.vectors
        for line in (*(pretrained.notices if pretrained else ()), objective.describe()):
            notify(line)
        if len(objective.corpus.sentences) * len(objective.corpus.intents) >= _LONG_FIT:
            notify("Fitting the intents' SVM and the scope.")
    _ = objective.linear_parts  # Before the loop, which gets the time that is left.
    return training.train_model(objective, objective.options(), run, objective.build_model)


def cross_validate(
    data: Dataset, count: int, settings: Settings, run: Run, notify: Callable[[str], object]
) -> Evaluation:
    """Score each of `count` folds with a model of the others. No model sees its own fold."""
    _check_kinds(data, settings)
    data = data.for_training()
    for notice in data.notices:
        notify(notice)
    parts = folds(data.examples, count)
    results: list[Outcome] = []
    for number, held in enumerate(parts, 1):
        rest = tuple(example for part in parts if part is not held for example in part)
        objective = SlotObjective(replace(data, examples=rest), (), settings)
        training.train(objective, objective.options(), replace(run, progress=False))
        own = outcomes(objective.build_model(), held)
        results += own
        if run.progress:
            scores = (f"{name} {value:.2f}" for name, value in score(own).headline().items())
            notify("  ".join([f"fold {number}/{count}", *scores]))
    return score(results)


def _check_kinds(data: Dataset, settings: Settings) -> None:
    check_kinds(settings.kinds, {span.slot for example in data.examples for span in example.slots})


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


class SlotObjective:
    """What the training loop needs to know of slot filling."""

    def __init__(self, data: Dataset, valid: Sequence[Example], settings: Settings) -> None:
        self._data, self._valid, self._settings = data, valid, settings
        check_lengths(valid)
        corpus = self.corpus = Corpus(data, whole_sentence=settings.whole_sentence)
        self._stride = 1 + (len(corpus.sentences) >= _MANY_EXAMPLES)
        self.options()  # A bad setting is refused before the slow work.
        self.vectors = None
        if settings.vectors is not None:
            listed = (w for own in corpus.lookups.values() for phrase in own for w in phrase.words)
            self.vectors = vectors.build(settings.vectors, words=[*corpus.word_counts, *listed])
        with training.seeded(settings.seed):
            self.network = SlotNetwork(settings, corpus, self.vectors.width if self.vectors else 0)
        self._augmenter = Augmenter(corpus)
        self._synonyms = Synonyms.of(data, corpus.tokenizer)
        if count := self._synonyms.left_out:
            corpus.notices.append(
                "A synonym is left out if it has a long number or an e-mail address that its value "
                f"does not, since a model keeps no trace of those. This data has {count:,}."
            )
        self._negation = Negation.learn(
            [(corpus.tokenizer.simplify(e.text), e) for e in data.examples]
        )

    @cached_property
    def linear_parts(self) -> tuple[Svm, ScopeStatistics]:
        """The intents' SVM and the scope, which need no network."""
        sentences, minutes = self.corpus.sentences, self._settings.minutes
        seconds = _SVM_SHARE * 60 * minutes if minutes else math.inf
        svm = intent_svm(sentences, len(self.corpus.intents), seconds=seconds)
        return svm, ScopeStatistics(sentences, svm)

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
            learning_rate=settings.learning_rate * math.sqrt(self._stride),
            betas=(0.9, 0.99),
            warmup=0.05,
        )
        return replace(options, validate_every=math.ceil((options.epochs or usual) / _VALIDATIONS))

    def batches(self, seed: int, epoch: int) -> Sequence[Sequence[int]]:
        count = len(self.corpus.sentences)
        batches = max(
            math.ceil(count / (self._stride * _LARGEST_BATCH)), min(count, _FEWEST_BATCHES)
        )
        order = np.random.default_rng([seed, epoch]).permutation(count)
        return [batch.tolist() for batch in np.array_split(order, batches)]

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        # Python's generator is far quicker than NumPy's at one number a call.
        random = Random(int(step.rng.integers(2**63)))
        varied = [self._augmenter.vary(self.corpus.sentences[n], random) for n in batch]
        joined = Batch.of(varied, self.corpus.features, self.vectors, step.device)
        return self.network.loss(joined, step.rng, step.number % self._stride == 0), len(batch)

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
        corpus, pretrained = self.corpus, self.vectors.tensors().values() if self.vectors else ()
        encoder = self.network.encoder
        return {
            # As digests, or a checkpoint would show short ones in full.
            "the data": _digest([s[:3] for s in corpus.sentences], corpus.intents, corpus.labels),
            "the lists and regexes": _digest(corpus.lookups, dict(self._data.regexes)),
            "the validation data": _digest([(e.text, e.intent, e.slots) for e in self._valid]),
            "layers": self._settings.layers,
            "hidden": self._settings.hidden,
            "one_way": self._settings.one_way,
            "the cell": [to_json(each.graph) for each in encoder.layouts] if encoder else None,
            "the vectors": [zlib.crc32(tensor.tobytes()) for tensor in pretrained],
        }

    def build_model(self) -> SlotModel:
        """The model after training, calibrated on the validation sentences that are new to it."""
        learnt, tokenize = {s.phrase.words for s in self.corpus.sentences}, self.corpus.tokenizer
        new = [e for e in self._valid if tuple(tokenize(e.text).words) not in learnt]
        return self.model(calibrate(outcomes(self.model(), new) if new else []))

    def model(self, calibration: Calibration = UNCALIBRATED) -> SlotModel:
        """The predictor for the network as it stands."""
        return SlotModel(self._file(calibration))

    def _file(self, calibration: Calibration) -> ModelFile:
        corpus, b = self.corpus, ProgramBuilder()
        (svm, scope), lookup = self.linear_parts, corpus.features.emit(b)
        margins = svm.emit(b, lookup.words, "terms", "margins") if corpus.intents else None
        spans = self.network.emit(b, lookup.name, self.vectors, margins, calibration)
        scope.emit(b, lookup.words, lookup.name, spans, margins)
        settings = {
            "intents": corpus.intents,
            "labels": [label._asdict() for label in corpus.labels],
            "tokenizer": corpus.tokenizer.store(b),
            "regexes": corpus.regexes.sources,
            "scope_threshold": self._settings.scope_threshold,
            "negation": self._negation.store(b),
            "synonyms": self._synonyms.store(b),
            "kinds": dict(sorted({**self._data.kinds, **self._settings.kinds}.items())),
        }
        if self._data.fallback:
            settings["fallback"] = dict(self._data.fallback)
        return b.file(TASK, settings)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def default_epochs(examples: int) -> int:
    """Thirty for small data, then fewer so that the work levels off. A handful need more."""
    return max(round(30 / (1 + examples / 6500)), math.ceil(240 / examples), 4)

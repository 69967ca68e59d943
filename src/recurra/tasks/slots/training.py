"""Train a slot model from labelled examples."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from random import Random

import numpy as np
from torch import Tensor

from recurra import training
from recurra.graph.serialisation import to_json
from recurra.modelfile import ModelFile
from recurra.program import ProgramBuilder
from recurra.tasks.base import Notify
from recurra.tasks.holdout import shuffled_groups
from recurra.tasks.slots.answers import Answers
from recurra.tasks.slots.augmentation import Augmenter
from recurra.tasks.slots.calibration import UNCALIBRATED, USUAL, Calibration, calibrate
from recurra.tasks.slots.corpus import Corpus, check_lengths, digest
from recurra.tasks.slots.data import DataError, Dataset, Example
from recurra.tasks.slots.data.unlabelled import read_unlabelled
from recurra.tasks.slots.lists import Lists
from recurra.tasks.slots.matching import Matcher
from recurra.tasks.slots.metrics import Evaluation, Outcome, evaluate, outcomes, score
from recurra.tasks.slots.model import TASK, SlotModel
from recurra.tasks.slots.negation import Negation
from recurra.tasks.slots.network import Batch, SlotNetwork
from recurra.tasks.slots.scope import ScopeStatistics, intent_svm
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.svm import Svm
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.teaching import lessons
from recurra.tasks.slots.teaching.lessons import Lessons
from recurra.tasks.slots.teaching.student import StudentNetwork, with_targets
from recurra.tasks.slots.teaching.teacher import STAGE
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
# The part of `minutes` for the first model of self-training.
_FIRST_SHARE = 0.25
# The examples are repeated until they are this share of the sentences that a model labelled.
_EXAMPLES_SHARE = 0.15
# Such a run reads this many sentences, or twice as many as it would without those if that is more.
_TAUGHT_READINGS = 72_000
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
    texts = _unlabelled(data, settings, notify)
    objective = SlotObjective(data, validation, settings)
    for notice in objective.corpus.notices:
        notify(notice)
    report = notify if run.progress else _ignore
    for line in (*(objective.vectors.notices if objective.vectors else ()), objective.describe()):
        report(line)
    objective = _taught(objective, texts, validation, run, report)
    if len(objective.corpus.sentences) * len(objective.corpus.intents) >= _LONG_FIT:
        report("Fitting the intents' SVM and the scope.")
    _ = objective.linear_parts  # Before the loop, which gets the time that is left.
    model = training.train_model(objective, objective.options(), run, objective.build_model)
    if texts or settings.teacher is not None:
        training.remove_stage(replace(run, stage=STAGE))
    return model


def _ignore(notice: str) -> None:
    pass


def _unlabelled(data: Dataset, settings: Settings, notify: Notify) -> Sequence[str]:
    if settings.unlabelled is None:
        return []
    texts, notices = read_unlabelled(settings.unlabelled, settings.unlabelled_column, data.encoding)
    for notice in notices:
        notify(notice)
    return texts


def _taught(
    plain: "SlotObjective",
    texts: Sequence[str],
    held_out: Sequence[Example],
    run: Run,
    report: Notify,
) -> "SlotObjective":
    """The objective with what a teacher, or else a first model, makes of other sentences."""
    settings, corpus = plain.settings, plain.corpus
    phrases = lessons.new_phrases(texts, corpus, held_out, report)
    if settings.teacher is not None:
        taught = lessons.from_teacher(corpus, phrases, settings, run, report)
    elif phrases:
        report("Training a first model, to label the unlabelled lines.")
        minutes = settings.minutes and _FIRST_SHARE * settings.minutes
        options = replace(
            plain.options(), epochs=default_epochs(len(corpus.sentences)), minutes=minutes
        )
        training.train(plain, options, replace(run, stage=STAGE, started=None))
        taught = lessons.from_itself(plain.model(USUAL), plain.network, corpus, phrases, report)
    else:
        if texts:
            report("Every unlabelled line is also an example, so there is none to learn from.")
        return plain
    report("Training the model on the examples and on what was labelled.")
    return plain.taught(taught)


def cross_validate(
    data: Dataset, count: int, settings: Settings, run: Run, notify: Callable[[str], object]
) -> Evaluation:
    """Score each of `count` folds with a model of the others. No model sees its own fold."""
    _check_kinds(data, settings)
    data = data.for_training()
    for notice in data.notices:
        notify(notice)
    parts, texts = folds(data.examples, count), _unlabelled(data, settings, notify)
    quiet = replace(run, progress=False)
    results: list[Outcome] = []
    for number, held in enumerate(parts, 1):
        rest = tuple(example for part in parts if part is not held for example in part)
        objective = SlotObjective(replace(data, examples=rest), (), settings)
        objective = _taught(objective, texts, held, quiet, _ignore)
        training.train(objective, objective.options(), quiet)
        own = outcomes(objective.build_model(), held)
        results += own
        if run.progress:
            scores = (f"{name} {value:.2f}" for name, value in score(own).headline().items())
            notify("  ".join([f"fold {number}/{count}", *scores]))
    return score(results)


def _check_kinds(data: Dataset, settings: Settings) -> None:
    check_kinds(settings.kinds, data.slot_names())
    if both := data.closed & {*data.kinds, *settings.kinds}:
        raise DataError(f"The slot {min(both)!r} is closed and has a kind. Give it only one.")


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
        self._data, self._valid, self.settings = data, valid, settings
        check_lengths(valid)
        corpus = self.corpus = Corpus(data, whole_sentence=settings.whole_sentence)
        self._lessons, self._sentences = Lessons(), corpus.sentences
        self.options()  # A bad setting is refused before the slow work.
        self.vectors = None
        if settings.vectors is not None:
            listed = (w for own in corpus.lookups.values() for phrase in own for w in phrase.words)
            self.vectors = vectors.build(settings.vectors, words=[*corpus.word_counts, *listed])
        self._prepare(SlotNetwork)
        self._synonyms = Synonyms.of(data, corpus.tokenizer)
        if count := self._synonyms.left_out:
            corpus.notices.append(
                "A synonym is left out if it has a long number or an e-mail address that its value "
                f"does not, since a model keeps no trace of those. This data has {count:,}."
            )
        self._lists = Lists.of(data, corpus.tokenizer, self._synonyms)
        self._kinds = dict(sorted({**data.kinds, **settings.kinds}.items()))
        self._matcher = Matcher.of(data, self._kinds, corpus.tokenizer, self._lists)
        corpus.notices += (
            f"The closed slot {slot!r} has no list, so only lookups given with a text resolve it. "
            f"To store a list, give --lookup {slot}=FILE."
            for slot, (entries,) in self._lists.by_slot.items()
            if not entries
        )
        self._negation = Negation.learn(
            [(corpus.tokenizer.simplify(e.text), e) for e in data.examples]
        )

    def taught(self, lessons: Lessons) -> "SlotObjective":
        """A new objective, with a new network, that also has these lessons."""
        twin = copy(self)
        vars(twin).pop("linear_parts", None)
        twin._lessons, twin.corpus = lessons, self.corpus.extended(lessons.logs)
        twin.vectors = lessons.vectors or self.vectors
        examples = self.corpus.sentences
        others = [*lessons.logs, *lessons.made_up]
        repeats = max(round(_EXAMPLES_SHARE * len(others) / len(examples)), 1)
        twin._sentences = [*others, *examples * repeats]
        twin._prepare(SlotNetwork if lessons.intents is None else StudentNetwork)
        return twin

    def _prepare(self, network: type[SlotNetwork]) -> None:
        width = self.vectors.width if self.vectors else 0
        with training.seeded(self.settings.seed):
            self.network = network(self.settings, self.corpus, width)
        self._augmenter = Augmenter(self.corpus)
        self._answers = Answers(
            self.corpus, self._augmenter, {**self._data.kinds, **self.settings.kinds}
        )

    @property
    def _stride(self) -> int:
        return 1 + (len(self._sentences) >= _MANY_EXAMPLES)

    @cached_property
    def linear_parts(self) -> tuple[Svm, ScopeStatistics]:
        """The intents' SVM and the scope, which need no network."""
        sentences, minutes = self.corpus.sentences, self.settings.minutes
        seconds = _SVM_SHARE * 60 * minutes if minutes else math.inf
        svm = intent_svm(sentences, len(self.corpus.intents), seconds=seconds)
        return svm, ScopeStatistics(
            self.corpus.examples,
            svm,
            self._lessons.logs,
            self._lessons.chatter,
            self._lessons.vectors,
        )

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
        settings = self.settings
        usual = default_epochs(len(self.corpus.examples))
        readings = max(_TAUGHT_READINGS, 2 * usual * len(self.corpus.examples))
        usual = (
            min(usual, math.ceil(readings / len(self._sentences)))
            if self._lessons.identity
            else usual
        )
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
        count = len(self._sentences)
        batches = max(
            math.ceil(count / (self._stride * _LARGEST_BATCH)), min(count, _FEWEST_BATCHES)
        )
        order = np.random.default_rng([seed, epoch]).permutation(count)
        return [batch.tolist() for batch in np.array_split(order, batches)]

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        # Python's generator is far quicker than NumPy's at one number a call.
        random = Random(int(step.rng.integers(2**63)))
        sentences = [self._answers.questioned(self._sentences[n], random) for n in batch]
        answers = self._answers.for_batch(len(batch), random)
        varied = [*(self._augmenter.vary(sentence, random) for sentence in sentences), *answers]
        joined = Batch.of(varied, self.corpus.features, self.vectors, step.device)
        if (chances := self._lessons.intents) is not None:
            joined = with_targets(joined, chances, [*batch, *[len(chances)] * len(answers)])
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
        # A teacher's vectors may be rounded otherwise on another device.
        given = None if self._lessons.vectors else self.vectors
        pretrained = given.tensors().values() if given else ()
        encoder = self.network.encoder
        return {
            **self.corpus.identity(),
            **self._lessons.identity,
            "the validation data": digest([(e.text, e.intent, e.slots) for e in self._valid]),
            "layers": self.settings.layers,
            "hidden": self.settings.hidden,
            "one_way": self.settings.one_way,
            "the cell": [to_json(each.graph) for each in encoder.layouts] if encoder else None,
            "the vectors": [zlib.crc32(tensor.tobytes()) for tensor in pretrained],
        }

    def build_model(self) -> SlotModel:
        """The model after training, calibrated on the validation sentences that are new to it."""
        learnt, tokenize = {s.phrase.words for s in self.corpus.sentences}, self.corpus.tokenizer
        new = [e for e in self._valid if tuple(tokenize(e.text).words) not in learnt]
        return self.model(
            calibrate(outcomes(self.model(), new) if new else [], self._lessons.calibration)
        )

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
            "knows_asked": bool(corpus.labels),
            "scope_threshold": self.settings.scope_threshold,
            "negation": self._negation.store(b),
            "synonyms": self._synonyms.store(b),
            "kinds": self._kinds,
            **self._matcher.store(b),
            **self._lists.store(b),
        }
        if with_slots := {sentence.intent for sentence in corpus.examples if sentence.spans}:
            others = (name for n, name in enumerate(corpus.intents) if n not in with_slots)
            settings["slotless_intents"] = list(others)
        if self._data.fallback:
            settings["fallback"] = dict(self._data.fallback)
        return b.file(TASK, settings)


def default_epochs(examples: int) -> int:
    """Thirty for small data, then fewer so that the work levels off. A handful need more."""
    return max(round(30 / (1 + examples / 6500)), math.ceil(240 / examples), 4)

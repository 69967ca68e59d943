"""Scores of predictions against labelled examples. Only whole spans count."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from recurra.tasks.slots.corpus import check_lengths
from recurra.tasks.slots.data import DataError, Example, Span
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.prediction import Prediction, Slot
from recurra.text.files import quote

# What was expected and what was predicted. None is a slot that was missed or made up.
_Pairs = Counter[tuple[str | None, str | None]]


@dataclass(frozen=True)
class Scores:
    """The percentages of one slot or intent, and how often it was `expected` and `predicted`."""

    precision: float
    recall: float
    f1: float
    expected: int
    predicted: int


@dataclass(frozen=True)
class Confusion:
    """A kind of mistake. A slot confused with itself has the right name and the wrong extent."""

    expected: str | None
    predicted: str | None
    count: int


@dataclass(frozen=True)
class Recall:
    """The percentage that was found of the `expected` slots."""

    recall: float | None
    expected: int


@dataclass(frozen=True)
class Mistake:
    """A sentence that was not wholly right."""

    expected: Example
    predicted: Prediction

    def to_json(self) -> dict[str, Any]:
        slots = [{k: v for k, v in asdict(s).items() if v is not None} for s in self.expected.slots]
        return {
            "text": self.expected.text,
            "source": self.expected.source,
            **({"asked": list(self.expected.asked)} if self.expected.asked else {}),
            "expected": {"intent": self.expected.intent, "slots": slots},
            "predicted": self.predicted.to_json(),
        }


@dataclass(frozen=True)
class Comparison:
    """An older model's scores, the sentences that only it got right, and the count of the reverse.

    `slots` and `intents` give the earlier F1 of those whose F1 fell.
    """

    slot_f1: float | None
    intent_accuracy: float | None
    sentence_accuracy: float | None
    slots: dict[str, float]
    intents: dict[str, float]
    worse: list[Mistake]
    better: int


@dataclass(frozen=True)
class Evaluation:
    """Percentages over a set of sentences. One that has nothing to measure is None.

    A slot is right when its name, role, group and both offsets are. A sentence is right when all
    its slots are, and its intent if it is labelled with one. Confusions come commonest first.
    A value is seen if the model met it in training, in a slot or on a list.
    """

    slot_f1: float | None
    intent_accuracy: float | None
    sentence_accuracy: float | None
    sentences: int
    slots: dict[str, Scores]
    intents: dict[str, Scores]
    slot_confusions: list[Confusion]
    intent_confusions: list[Confusion]
    seen_values: Recall
    unseen_values: Recall
    out_of_scope: int
    mistakes: list[Mistake]
    against: Comparison | None = None

    def headline(self) -> dict[str, float]:
        """The three main scores by their names in words, less those that are None."""
        scores = {
            "slot F1": self.slot_f1,
            "intent accuracy": self.intent_accuracy,
            "sentence accuracy": self.sentence_accuracy,
        }
        return {name: score for name, score in scores.items() if score is not None}

    def compared_with(self, old: "Evaluation") -> Comparison:
        """What changed since `old`, which scored the same examples."""

        def fallen(before: dict[str, Scores], now: dict[str, Scores]) -> dict[str, float]:
            return {name: s.f1 for name, s in before.items() if name in now and now[name].f1 < s.f1}

        was_wrong = {mistake.expected for mistake in old.mistakes}
        worse = [mistake for mistake in self.mistakes if mistake.expected not in was_wrong]
        return Comparison(
            old.slot_f1,
            old.intent_accuracy,
            old.sentence_accuracy,
            fallen(old.slots, self.slots),
            fallen(old.intents, self.intents),
            worse,
            better=len(old.mistakes) - len(self.mistakes) + len(worse),
        )

    def to_json(self, *, mistakes: bool = False) -> dict[str, Any]:
        """The object that `recurra eval --json` prints."""
        record = asdict(replace(self, mistakes=[], against=None))
        del record["mistakes"], record["against"]
        if mistakes:
            record["mistakes"] = [mistake.to_json() for mistake in self.mistakes]
        if self.against:
            record["against"] = asdict(replace(self.against, worse=[]))
            record["against"]["worse"] = [mistake.to_json() for mistake in self.against.worse]
        return record


class Outcome(NamedTuple):
    """An example, its prediction, and for each of its slots whether the model knew the value."""

    example: Example
    prediction: Prediction
    seen: Sequence[bool] = ()


def score(outcomes: Sequence[Outcome]) -> Evaluation:
    """Pool the outcomes of one model, or of the several in a cross-validation."""
    right_slots: Counter[str] = Counter()
    right_intents: Counter[str] = Counter()
    wrong_slots: _Pairs = Counter()
    wrong_intents: _Pairs = Counter()
    recalled: dict[bool, list[bool]] = {True: [], False: []}
    mistakes = []
    for example, prediction, seen in outcomes:
        wanted, found = _spans(example.slots), _spans(prediction.slots)
        right_slots.update(name for _, _, name in wanted & found)
        wrong_slots.update(_pair_mistakes(wanted - found, found - wanted))
        if example.intent is not None:
            if example.intent == prediction.intent:
                right_intents[example.intent] += 1
            else:
                wrong_intents[example.intent, prediction.intent] += 1
        for span, known in zip(example.slots, seen, strict=False):
            recalled[known].append(_spans([span]) <= found)
        if wanted != found or example.intent not in (None, prediction.intent):
            mistakes.append(Mistake(example, prediction))

    slots, intents = _by_name(right_slots, wrong_slots), _by_name(right_intents, wrong_intents)
    spans = sum(scores.expected + scores.predicted for scores in slots.values())
    return Evaluation(
        slot_f1=_percent(2 * right_slots.total(), spans),
        intent_accuracy=_percent(right_intents.total(), sum(s.expected for s in intents.values())),
        sentence_accuracy=_percent(len(outcomes) - len(mistakes), len(outcomes)),
        sentences=len(outcomes),
        slots=slots,
        intents=intents,
        slot_confusions=[Confusion(*pair, count) for pair, count in wrong_slots.most_common()],
        intent_confusions=[Confusion(*pair, count) for pair, count in wrong_intents.most_common()],
        seen_values=_recall(recalled[True]),
        unseen_values=_recall(recalled[False]),
        out_of_scope=sum(not outcome.prediction.in_scope for outcome in outcomes),
        mistakes=mistakes,
    )


def _spans(slots: Iterable[Span | Slot]) -> set[tuple[int, int, str]]:
    return {(s.start, s.end, str(Label(s.slot, s.role, s.group))) for s in slots}


def _pair_mistakes(
    missed: set[tuple[int, int, str]], extra: set[tuple[int, int, str]]
) -> list[tuple[str | None, str | None]]:
    """Pair each missed span with the first wrong one that overlaps it. Each is used once."""
    pairs: list[tuple[str | None, str | None]] = []
    waiting = sorted(extra, reverse=True)
    for start, end, name in sorted(missed):
        while waiting and waiting[-1][1] <= start:
            pairs.append((None, waiting.pop()[2]))
        overlaps = waiting and waiting[-1][0] < end
        pairs.append((name, waiting.pop()[2] if overlaps else None))
    return pairs + [(None, name) for _, _, name in waiting]


def _by_name(right: Counter[str], wrong: _Pairs) -> dict[str, Scores]:
    expected, predicted = right.copy(), right.copy()
    for (wanted, found), count in wrong.items():
        if wanted is not None:
            expected[wanted] += count
        if found is not None:
            predicted[found] += count
    return {
        name: Scores(
            precision=_percent(right[name], predicted[name]) or 0.0,
            recall=_percent(right[name], expected[name]) or 0.0,
            f1=_percent(2 * right[name], expected[name] + predicted[name]) or 0.0,
            expected=expected[name],
            predicted=predicted[name],
        )
        for name in sorted(expected | predicted)
    }


def _recall(found: Sequence[bool]) -> Recall:
    return Recall(_percent(sum(found), len(found)), len(found))


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 2) if whole else None


def evaluate(model: SlotModel, examples: Sequence[Example]) -> Evaluation:
    return score(outcomes(model, examples))


def mismatches(model: SlotModel, examples: Sequence[Example]) -> list[str]:
    """Notices of why the scores may say less than they seem to. Unlabelled data is refused."""
    intents = {example.intent for example in examples if example.intent is not None}
    slots = {span.slot for example in examples for span in example.slots}
    if not intents and not slots:
        raise DataError(
            "The data has no intents and no slots, so there is nothing to score against. "
            "To label it, use `recurra predict`."
        )
    unknown = {
        "intents": intents - set(model.intents),
        "slots": slots - set(model.slots),
    }
    notices = [
        f"The model does not know these {kind}, so they count as wrong: "
        + ", ".join(map(quote, sorted(names)[:10]))
        + (f" and {len(names) - 10:,} more." if len(names) > 10 else ".")
        for kind, names in unknown.items()
        if names
    ]
    if model.labels and not slots:
        notices.append("The data marks no slots, so every slot that is found counts as wrong.")
    return notices


def outcomes(model: SlotModel, examples: Sequence[Example]) -> list[Outcome]:
    check_lengths(examples)
    seen = [_seen(model, example) for example in examples]
    by_question: dict[tuple[int, ...], list[int]] = {}
    for number, example in enumerate(examples):
        by_question.setdefault(model.questions.known(example.asked), []).append(number)
    found: dict[int, Prediction] = {}
    for labels, numbers in by_question.items():
        asked = [str(model.labels[label]) for label in labels]
        texts = (examples[number].text for number in numbers)
        found.update(zip(numbers, model.predict(texts, asked=asked), strict=True))
    if model.matcher:  # What only a rule finds is scored if the data marks it anywhere.
        marked = {span.slot for example in examples for span in example.slots}
        scored = marked | {label.slot for label in model.labels}
        for prediction in found.values():
            prediction.slots = [slot for slot in prediction.slots if slot.slot in scored]
    return [Outcome(example, found[n], seen[n]) for n, example in enumerate(examples)]


def _seen(model: SlotModel, example: Example) -> list[bool]:
    """Whether each slot's value is on one of the model's lists."""
    if model.listed is None:  # A one-way or feed-forward model keeps no values.
        return []
    words, starts, ends = model.read(example.text).tokens
    return [
        " ".join(words[bisect_right(ends, span.start) : bisect_left(starts, span.end)])
        in model.listed
        for span in example.slots
    ]

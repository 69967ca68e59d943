"""A slot model's evaluation as lines for people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from recurra.tasks.slots.data import Span
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.metrics import Comparison, Confusion, Evaluation, Mistake, Scores
from recurra.tasks.slots.prediction import Slot
from recurra.text.terminal import plain, table

_MOST_CONFUSIONS = 10


def describe(result: Evaluation, *, mistakes: bool) -> Iterator[str]:
    """The details first, so that the main scores are the last thing on the screen."""
    sections = [
        _by_name("slot", result.slots),
        _by_name("intent", result.intents),
        _confusions("slot", result.slot_confusions),
        _confusions("intent", result.intent_confusions),
        _mistakes("Mistakes", result.mistakes if mistakes else []),
        *(_changes(result, result.against) if result.against else []),
    ]
    for section in filter(None, sections):
        yield from section
        yield ""
    yield from _summary(result)


def _summary(result: Evaluation) -> list[str]:
    old = result.against
    before = [old.slot_f1, old.intent_accuracy, old.sentence_accuracy] if old else [None] * 3
    now = [result.slot_f1, result.intent_accuracy, result.sentence_accuracy]
    names = ["slot F1", "intent accuracy", "sentence accuracy"]
    rows = [
        [name, f"{score:.2f}", "" if was is None else f"was {was:.2f}"]
        for name, score, was in zip(names, now, before, strict=True)
        if score is not None
    ]
    for name, values in (("seen", result.seen_values), ("unseen", result.unseen_values)):
        if values.recall is not None:
            rows.append([f"{name} values found", f"{values.recall:.2f}", f"of {values.expected:,}"])
    rows.append(["marked out of scope", f"{result.out_of_scope:,}", ""])
    return table(["sentences", f"{result.sentences:,}", ""], rows)


def _by_name(kind: str, scores: Mapping[str, Scores]) -> list[str]:
    rows = [
        [name, f"{s.precision:.2f}", f"{s.recall:.2f}", f"{s.f1:.2f}", f"{s.expected:,}"]
        for name, s in scores.items()
    ]
    return table([kind, "precision", "recall", "F1", "count"], rows) if rows else []


def _confusions(kind: str, confusions: Sequence[Confusion]) -> list[str]:
    rows = [
        [
            confusion.expected or "(none)",
            (confusion.predicted or "(none)")
            + (" (other extent)" if confusion.predicted == confusion.expected else ""),
            f"{confusion.count:,}",
        ]
        for confusion in confusions[:_MOST_CONFUSIONS]
    ]
    return table([f"expected {kind}", "taken for", "count"], rows, left=2) if rows else []


def _changes(result: Evaluation, old: Comparison) -> list[list[str]]:
    fallen = [
        [name, f"{was:.2f}", f"{scores[name].f1:.2f}"]
        for before, scores in ((old.slots, result.slots), (old.intents, result.intents))
        for name, was in before.items()
    ]
    return [
        table(["lower F1", "was", "now"], fallen) if fallen else [],
        _mistakes("Right before, wrong now", old.worse),
        [f"Sentences that became wrong: {len(old.worse):,}. That became right: {old.better:,}."],
    ]


def _mistakes(title: str, mistakes: Sequence[Mistake]) -> list[str]:
    lines = [f"{title}:"] if mistakes else []
    for mistake in mistakes:
        wanted, found = mistake.expected, mistake.predicted
        lines += [
            plain(wanted.source),
            f"  expected   {_marked_up(wanted.text, wanted.intent, wanted.slots)}",
            f"  predicted  {_marked_up(found.text, found.intent, found.slots)}",
        ]
    return lines


def _marked_up(text: str, intent: str | None, slots: Iterable[Span | Slot]) -> str:
    parts, done = [f"{intent}: " if intent else ""], 0
    for slot in slots:
        label = Label(slot.slot, slot.role, slot.group)
        parts += [text[done : slot.start], f"[{text[slot.start : slot.end]}]({label})"]
        done = slot.end
    return plain("".join([*parts, text[done:]]))

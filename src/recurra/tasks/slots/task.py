"""Slot filling as a `Task`: its options, and its predictions and scores as lines for people."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source, Task
from recurra.tasks.options import LABELLED_DATA, READING, Option, OptionTable
from recurra.tasks.slots.data.dataset import Format, ReadOptions
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.settings import SCOPE_THRESHOLD, Settings
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Dataset, Span
    from recurra.tasks.slots.data.report import DataReport
    from recurra.tasks.slots.metrics import Comparison, Confusion, Evaluation, Mistake, Scores
    from recurra.tasks.slots.model import SlotModel
    from recurra.tasks.slots.prediction import Prediction, Slot, TokenScores
    from recurra.training import Run

_READERS_OF_VALUES = ("recurra.values.search", "cn2an")
_MOST_COLUMNS = 8
_NOTABLE = 0.005
_MOST_CONFUSIONS = 10


def _lookups(given: list[str]) -> dict[str, list[Path]]:
    """Each is `SLOT=FILE` or `SLOT,SLOT=FILE`."""
    lookups: dict[str, list[Path]] = {}
    for each in given:
        slots, _, file = each.partition("=")
        if not slots or not file:
            raise RecurraError(
                f"Expected --lookup SLOT=FILE, such as --lookup city=cities.txt, but got {each!r}."
            )
        # A shell leaves the ~ after = as it is.
        path = Path.home() / file[2:] if file.startswith("~/") else Path(file)
        for slot in slots.split(","):
            lookups.setdefault(slot.strip(), []).append(path)
    return lookups


def _entries(given: list[str]) -> dict[str, list[tuple[str, str]]]:
    from recurra.tasks.slots.data.lookups import read_entries

    return {
        slot: [entry for path in paths for entry in read_entries(slot, path)]
        for slot, paths in _lookups(given).items()
    }


def _slots_option(help: str) -> Option:
    return Option(help, "SLOT", type=list[str], panel=READING, training_only=True)


class SlotTask(Task["SlotModel"]):
    """An intent for each sentence, and labelled spans within it."""

    noun = "slot"
    summary = "Learn intents and slots from labelled sentences."
    data_help = LABELLED_DATA

    settings = Settings
    reading_options: ClassVar[OptionTable] = {
        **Task.reading_options,
        "sheet": Option("A workbook's sheet, by name or number.", "NAME", panel=READING),
        "text_column": Option("A table's sentences, by header or number.", "NAME", panel=READING),
        "intent_column": Option("A table's intents.", "NAME", panel=READING),
        "slot_columns": Option(
            "A column that holds one slot. Repeat for each.",
            "NAME",
            type=list[str],
            flag="--slot-column",
            panel=READING,
        ),
        "lookups": Option(
            "A slot's known values, one a line, perhaps with ids. SLOT may be several, as in a,b.",
            "SLOT=FILE",
            type=list[str],
            flag="--lookup",
            parse=_lookups,
            panel=READING,
            training_only=True,
        ),
        "closed": _slots_option("The slot's value must be on its list."),
        "match": _slots_option("Find the slot by its regex, list or kind, with no examples."),
    }
    model_options: ClassVar[OptionTable] = {"scope_threshold": SCOPE_THRESHOLD}
    prediction_options: ClassVar[OptionTable] = {
        "tokens": Option("Add each token's probability for every slot.", type=bool, panel="Slots"),
        "asked": Option(
            "The slot that the bot has just asked for. Repeat for several.",
            "SLOT",
            type=list[str],
            panel="Slots",
        ),
        "lookups": Option(
            "More of a slot's known values, as in training.",
            "SLOT=FILE",
            type=list[str],
            flag="--lookup",
            parse=_entries,
            panel="Slots",
        ),
        "now": Option("Count dates from, say, 2027-03-15T09:30.", "TIME", panel="Slots"),
        "timezone": Option("The speaker's zone, such as Asia/Shanghai.", "ZONE", panel="Slots"),
    }
    report_options: ClassVar[OptionTable] = {
        "mistakes": Option("List every sentence that was not right.", type=bool)
    }
    conversion_options: ClassVar[OptionTable] = {
        "to": Option("The format: by default that of -o's name, or jsonl.", type=Format)
    }

    can_convert = True
    can_compare = can_cross_validate = can_explain = can_export = can_serve = has_intents = True
    can_stand_alone = True
    least_characters = 25
    sample_text = "leave Taipei on November 2nd"

    def read(self, source: Source, notify: Notify) -> "Dataset":
        from recurra.tasks.slots import data
        from recurra.tasks.slots.data.lookups import with_lookups

        match source.items:
            case [data.Dataset() as dataset]:
                pass
            case items if len(source.paths) == len(items):
                return data.read(items, encoding=source.encoding, **source.options)
            case items:
                dataset = data.from_dicts(items)
        return (
            with_lookups(dataset, cast(ReadOptions, source.options)) if source.options else dataset
        )

    def train(
        self,
        data: "Dataset",
        valid: "Dataset | None",
        settings: Settings,
        run: "Run",
        notify: Notify,
    ) -> "SlotModel":
        from recurra.tasks.slots import training

        return training.train(data, valid, settings, run, notify)

    def load(self, file: ModelFile) -> "SlotModel":
        from recurra.tasks.slots.model import SlotModel

        return SlotModel(file)

    def adjust(self, model: "SlotModel", **options: Any) -> "SlotModel":
        threshold = options.get("scope_threshold")
        return model if threshold is None else model.with_scope_threshold(threshold)

    def evaluate(self, model: "SlotModel", data: "Dataset", notify: Notify) -> "Evaluation":
        from recurra.tasks.slots import metrics

        scored = data.for_scoring()
        for notice in (*scored.notices, *metrics.mismatches(model, scored.examples)):
            notify(notice)
        return metrics.evaluate(model, scored.examples)

    def compare(
        self, model: "SlotModel", old: "SlotModel", data: "Dataset", notify: Notify
    ) -> "Evaluation":
        now, before = self.evaluate(model, data, notify), self.evaluate(old, data, lambda _: None)
        return replace(now, against=now.compared_with(before))

    def cross_validate(
        self, data: "Dataset", folds: int, settings: Settings, run: "Run", notify: Notify
    ) -> "Evaluation":
        from recurra.tasks.slots import training

        return training.cross_validate(data, folds, settings, run, notify)

    def check(self, source: Source) -> "DataReport":
        from recurra.tasks.slots import data

        return data.check(source.items, encoding=source.encoding, **source.options)

    def format_report(self, report: "DataReport") -> Iterable[str]:
        from recurra.tasks.slots.data.report import format_report

        return format_report(report)

    def convert(self, source: Source, suffix: str, notify: Notify, **options: Any) -> bytes:
        from recurra.tasks.slots.data.conversion import convert, format_for

        to = format_for(suffix, options.get("to"))
        dataset = self.read(source, notify)
        conversion = convert(dataset, to)
        for notice in (*dataset.notices, *conversion.losses):
            notify(notice)
        return conversion.content

    def format_prediction(self, prediction: "Prediction") -> list[str]:
        rows = [[_name(slot), _value(slot), f"{slot.confidence:.2f}"] for slot in prediction.slots]
        if prediction.intent is not None:
            rows.insert(0, ["intent", prediction.intent, f"{prediction.confidence:.2f}"])
        details = table(rows[0], rows[1:], left=2) if rows else []
        if not prediction.in_scope:
            details.append("out of scope")
        elif not rows:
            details.append("no slots")
        if prediction.tokens:
            details += ["", *_token_table(prediction.tokens), ""]
        return [plain(prediction.text), *(f"  {line}".rstrip() for line in details)]

    def format_scores(self, scores: "Evaluation", *, mistakes: bool = False) -> list[str]:
        """The details first, so that the main scores are the last thing on the screen."""
        sections = [
            _by_name("slot", scores.slots),
            _by_name("intent", scores.intents),
            _confusions("slot", scores.slot_confusions),
            _confusions("intent", scores.intent_confusions),
            _mistakes("Mistakes", scores.mistakes if mistakes else []),
            *(_changes(scores, scores.against) if scores.against else []),
        ]
        details = [line for section in sections if section for line in (*section, "")]
        return [*details, *_summary(scores)]

    def explain(self, model: "SlotModel", text: str, **options: Any) -> dict[str, Any]:
        from recurra.tasks.slots.explain import describe

        return {"view": "spans", **describe(model, text, options.get("now"), options.get("asked"))}

    def prediction_type(self) -> type:
        from recurra.tasks.slots.prediction import Prediction

        return Prediction

    def warm_up(self, model: "SlotModel") -> None:
        if model.file.settings.get("kinds"):
            for module in _READERS_OF_VALUES:
                import_module(module)
        if model.lists:
            model.lists.warm_up()
        model.predict(["hello ___", "___"])

    def examples(self, model: "SlotModel") -> list[str]:
        from recurra.tasks.slots.suggestions import suggest

        return suggest(model)

    def is_quick(self, model: "SlotModel") -> bool:
        """A user's regex may take any time."""
        return not (model.regexes or (model.matcher and model.matcher.regexes))


def _name(slot: "Span | Slot") -> str:
    return str(Label(slot.slot, slot.role, slot.group))


def _value(slot: "Slot") -> str:
    if slot.resolved is False:
        return f"{slot.text} (unresolved)"
    value = f"{slot.value} {slot.unit}" if slot.unit else slot.value
    if slot.exact is False:
        return f"{slot.text} = {value} (inexact)"
    return slot.text if value == slot.text else f"{slot.text} = {value}"


def _token_table(tokens: "Sequence[TokenScores]") -> list[str]:
    names = list(tokens[0].slots)
    if len(names) > _MOST_COLUMNS:  # Columns of zeros would hide the rest. The JSON has them all.
        names = [name for name in names if any(t.slots[name] >= _NOTABLE for t in tokens)]
    rows = [
        [
            token.text,
            *(f"{token.slots[name]:.2f}" for name in names),
            f"{max(1 - sum(token.slots.values()), 0):.2f}",
        ]
        for token in tokens
    ]
    return table(["token", *names, "(no slot)"], rows)


def _summary(result: "Evaluation") -> list[str]:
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


def _by_name(kind: str, scores: Mapping[str, "Scores"]) -> list[str]:
    rows = [
        [name, f"{s.precision:.2f}", f"{s.recall:.2f}", f"{s.f1:.2f}", f"{s.expected:,}"]
        for name, s in scores.items()
    ]
    return table([kind, "precision", "recall", "F1", "count"], rows) if rows else []


def _confusions(kind: str, confusions: Sequence["Confusion"]) -> list[str]:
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


def _changes(result: "Evaluation", old: "Comparison") -> list[list[str]]:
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


def _mistakes(title: str, mistakes: Sequence["Mistake"]) -> list[str]:
    lines = [f"{title}:"] if mistakes else []
    for mistake in mistakes:
        wanted, found = mistake.expected, mistake.predicted
        lines += [
            plain(wanted.source),
            *([plain(f"  asked      {', '.join(wanted.asked)}")] if wanted.asked else []),
            f"  expected   {_marked_up(wanted.text, wanted.intent, wanted.slots)}",
            f"  predicted  {_marked_up(found.text, found.intent, found.slots)}",
        ]
    return lines


def _marked_up(text: str, intent: str | None, slots: Iterable["Span | Slot"]) -> str:
    parts, done = [f"{intent}: " if intent else ""], 0
    for slot in slots:
        parts += [text[done : slot.start], f"[{text[slot.start : slot.end]}]({_name(slot)})"]
        done = slot.end
    return plain("".join([*parts, text[done:]]))

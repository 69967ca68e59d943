"""Run a model over labelled examples."""

from collections.abc import Sequence

from recurra.tasks.slots.corpus import tokens_of
from recurra.tasks.slots.data import DataError, Example
from recurra.tasks.slots.metrics import Evaluation, Outcome, score
from recurra.tasks.slots.model import SlotModel
from recurra.text.files import quote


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
        "slots": slots - {label.slot for label in model.labels},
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
    seen = [_seen(model, example) for example in examples]
    predictions = model.predict(example.text for example in examples)
    return list(map(Outcome, examples, predictions, seen))


def _seen(model: SlotModel, example: Example) -> list[bool]:
    tokens = model.features.readable(example.text, tokens_of(example))
    if not model.features.vocabulary.lists:  # A one-way or feed-forward model keeps no values.
        return []
    return [
        model.features.lists_of(t.word for t in tokens if span.start < t.end and t.start < span.end)
        != ()
        for span in example.slots
    ]

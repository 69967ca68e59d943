"""Run a model over labelled examples."""

from collections.abc import Sequence

from recurra.tasks.slots.corpus import tokens_of
from recurra.tasks.slots.data import Example
from recurra.tasks.slots.metrics import Evaluation, Outcome, score
from recurra.tasks.slots.model import SlotModel


def evaluate(model: SlotModel, examples: Sequence[Example]) -> Evaluation:
    return score(outcomes(model, examples))


def outcomes(model: SlotModel, examples: Sequence[Example]) -> list[Outcome]:
    seen = [_seen(model, example) for example in examples]
    predictions = model.predict(example.text for example in examples)
    return list(map(Outcome, examples, predictions, seen))


def _seen(model: SlotModel, example: Example) -> list[bool]:
    tokens = model.features.readable(tokens_of(example))
    if not model.features.vocabulary.lists:  # A one-way or feed-forward model keeps no values.
        return []
    return [
        model.features.is_listed(
            t.word for t in tokens if span.start < t.end and t.start < span.end
        )
        for span in example.slots
    ]

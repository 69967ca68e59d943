"""`recurra train slots`, and a slot model's results as lines for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading, training
from recurra.errors import RecurraError
from recurra.tasks.base import Source
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.slots.prediction import Prediction, Slot, TokenScores

_MOST_COLUMNS = 8
_NOTABLE = 0.005


def train(
    data: reading.Data,
    output: training.Output,
    valid: training.Valid = None,
    resume: training.Resume = False,
    cell: chosen.Cell = None,
    layers: chosen.Layers = None,
    hidden: chosen.Hidden = None,
    one_way: chosen.OneWay = None,
    epochs: chosen.Epochs = None,
    minutes: chosen.Minutes = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    vectors: chosen.Vectors = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SLOT=KIND", help="Resolve a slot's text to a date, time, number or datetime."
        ),
    ] = None,
    scope_threshold: chosen.ScopeThreshold = None,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    text_column: reading.TextColumn = None,
    intent_column: reading.IntentColumn = None,
    slot_column: reading.SlotColumn = None,
    lookup: reading.Lookup = None,
) -> None:
    """Learn intents and slots from labelled sentences."""
    from recurra import api
    from recurra.tasks.slots.data import read

    api._checked_output(output, [Source([*data, *(valid or [])])])
    layout = (encoding, sheet, text_column, intent_column, slot_column)
    training.run(
        "slots",
        read(data, **reading.read_options(*layout, lookup)),
        output,
        valid=read(valid, **reading.read_options(*layout)) if valid else None,
        resume=resume,
        kinds=_kinds(kind or []),
        cell=cell,
        layers=layers,
        hidden=hidden,
        one_way=one_way,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        learning_rate=learning_rate,
        vectors=vectors,
        scope_threshold=scope_threshold,
        device=device,
    )


def _kinds(options: list[str]) -> dict[str, str]:
    """Each option is `SLOT=KIND` or `SLOT,SLOT=KIND`."""
    kinds: dict[str, str] = {}
    for option in options:
        names, _, kind = option.rpartition("=")
        if not names:
            raise RecurraError(f"Expected --kind SLOT=KIND, such as day=date, got {option!r}.")
        for name in map(str.strip, names.split(",")):
            if kinds.setdefault(name, kind) != kind:
                raise RecurraError(f"Expected one kind for {name!r}, got {kinds[name]} and {kind}.")
    return kinds


def describe_prediction(prediction: "Prediction") -> list[str]:
    """A prediction as lines for people."""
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


def _name(slot: "Slot") -> str:
    from recurra.tasks.slots.labels import Label

    return str(Label(slot.slot, slot.role, slot.group))


def _value(slot: "Slot") -> str:
    return slot.text if slot.value == slot.text else f"{slot.text} = {slot.value}"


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

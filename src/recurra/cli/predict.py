"""`recurra predict`"""

import io
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from recurra.cli import lines
from recurra.cli.model_options import ScopeThreshold
from recurra.cli.output import complain, plain, print_json, table
from recurra.errors import RecurraError

if TYPE_CHECKING:
    from recurra.tasks.slots.prediction import Prediction, Slot, TokenScores

    Predict = Callable[[list[str]], list[Prediction]]

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_MOST_COLUMNS = 8
_NOTABLE = 0.005


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `recurra train`.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="Sentences; by default, standard input's lines."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object a line.")] = False,
    tokens: Annotated[
        bool, typer.Option("--tokens", help="Add each token's probability for every slot.")
    ] = False,
    scope_threshold: ScopeThreshold = None,
    encoding: Annotated[str, typer.Option(help="The encoding of standard input.")] = "utf-8",
    now: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Count dates from this time, such as 2027-03-15T09:30."),
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The speaker's time zone, such as Asia/Shanghai."),
    ] = None,
) -> None:
    """Find the intent and the slots of each sentence."""
    from recurra.api import load
    from recurra.text.tokens import MAX_CHARACTERS

    loaded = load(model)
    if scope_threshold is not None:
        loaded = loaded.with_scope_threshold(scope_threshold)

    def run(texts: list[str]) -> "list[Prediction]":
        return loaded.predict(texts, tokens=tokens, now=now, timezone=timezone)

    run([])  # A bad --now or --timezone is one error, not one for each line.
    batches: Iterable[list[str]] = [inputs or []]
    if not inputs:
        if sys.stdin is None:
            raise RecurraError("Expected sentences as arguments or on standard input.")
        if sys.stdin.isatty():
            print("Type a sentence and press Enter. Ctrl-D ends.", file=sys.stderr)
        batches = lines.batches(cast(io.BufferedIOBase, sys.stdin.buffer), encoding, MAX_CHARACTERS)
    number, failed = 0, False
    for texts in batches:
        for answer in _answers(run, texts):
            number += 1
            if isinstance(answer, RecurraError):
                failed = True
                complain(f"{'input' if inputs else 'line'} {number}: {answer}")
                if as_json:
                    print_json([{"line": number, "error": str(answer)}])
            elif as_json:
                print_json([answer.to_json()])
            else:
                print("\n".join(describe(answer)))
        sys.stdout.flush()
    if failed:
        raise typer.Exit(1)


def _answers(run: "Predict", texts: list[str]) -> "Sequence[Prediction | RecurraError]":
    """A prediction or an error for each text. One bad text costs the others nothing."""
    try:
        if any(map(_NOT_TEXT.search, texts)):
            raise RecurraError("Expected text, but got other bytes. Use --encoding, or UTF-8.")
        return run(texts)
    except RecurraError as error:
        if len(texts) == 1:
            return [error]
        return [answer for text in texts for answer in _answers(run, [text])]


def describe(prediction: "Prediction") -> list[str]:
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

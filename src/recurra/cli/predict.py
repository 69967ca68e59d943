"""`recurra predict`"""

import inspect
import io
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from recurra.cli import lines, tree
from recurra.cli.model_options import ScopeThreshold, given, refuse
from recurra.cli.output import complain, print_json, task_module
from recurra.cli.process import collect_rarely
from recurra.errors import RecurraError

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")


def _option(*names: str, task: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=task)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `recurra train`.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Texts, trees, or the paths of images or recordings. By default, standard "
            "input's lines.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object a line.")] = False,
    encoding: Annotated[str, typer.Option(help="The encoding of standard input.")] = "utf-8",
    tokens: Annotated[
        bool | None,
        _option("--tokens", task="Slots", help="Add each token's probability for every slot."),
    ] = None,
    scope_threshold: ScopeThreshold = None,
    now: Annotated[
        str | None,
        _option(task="Slots", metavar="TIME", help="Count dates from, say, 2027-03-15T09:30."),
    ] = None,
    timezone: Annotated[
        str | None,
        _option(task="Slots", metavar="ZONE", help="The speaker's zone, such as Asia/Shanghai."),
    ] = None,
    choices: Annotated[
        str | None,
        _option(task="Language models", metavar="A,B,C", help="Rank these fillers for the ___."),
    ] = None,
    top: Annotated[
        int | None,
        _option(task="Language models", metavar="N", help="How many fillers, or labels of a node."),
    ] = None,
    beam: Annotated[
        int | None, _option(task="Translation", metavar="N", help="The width of the search.")
    ] = None,
) -> None:
    """Give a model's answer for each input: slots, fillers, a text, a translation or labels."""
    from recurra.api import load

    loaded = load(model)
    options = given(tokens=tokens, now=now, timezone=timezone, top=top, beam=beam)
    if choices is not None:
        options["choices"] = re.split("[,，]", choices)
    refuse(options.keys() - inspect.signature(loaded.predict).parameters.keys(), loaded.task)
    if scope_threshold is not None:
        refuse(["scope_threshold"] * (loaded.task != "slots"), loaded.task)
        loaded = loaded.with_scope_threshold(scope_threshold)
    run = partial(loaded.predict, **options)
    describe = task_module(loaded.task).describe_prediction
    run([])  # A bad option is one error, not one for each line.
    batches: Iterable[list[str]] = [inputs or []]
    if not inputs:
        if sys.stdin is None:
            raise RecurraError("Expected inputs as arguments or on standard input.")
        if sys.stdin.isatty():
            print("Type an input and press Enter. Ctrl-D ends.", file=sys.stderr)
        collect_rarely()
        stream = cast(io.BufferedIOBase, sys.stdin.buffer)
        batches = lines.batches(stream, encoding, loaded.max_characters)
        if loaded.task == "tree":
            batches = tree.join_lines(batches, loaded.max_characters)
    number, failed = 1, False
    for texts in batches:
        for text, answer in zip(texts, _answers(run, texts), strict=True):
            if isinstance(answer, RecurraError):
                failed = True
                complain(f"{'input' if inputs else 'line'} {number}: {answer}")
                if as_json:
                    print_json([{"line": number, "error": str(answer)}])
            elif as_json:
                print_json([answer.to_json()])
            else:
                print("\n".join(describe(answer)))
            number += 1 if inputs else 1 + text.count("\n")
        sys.stdout.flush()
    if failed:
        raise typer.Exit(1)


def _answers(run: Callable[[list[str]], Sequence[Any]], texts: list[str]) -> Sequence[Any]:
    """A prediction or an error for each text. One bad text costs the others nothing."""
    try:
        if any(map(_NOT_TEXT.search, texts)):
            raise RecurraError("Expected text, but got other bytes. Use --encoding, or UTF-8.")
        return run(texts)
    except RecurraError as error:
        if len(texts) == 1:
            return [error]
        return [answer for text in texts for answer in _answers(run, [text])]

"""`recurra predict`"""

import inspect
import io
import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from recurra.cli import lines, tree
from recurra.cli.model_options import ScopeThreshold, given, refuse
from recurra.cli.output import complain, print_in_utf8, print_json
from recurra.cli.process import collect_rarely
from recurra.errors import RecurraError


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
    from recurra.cli.answering import Answerer
    from recurra.cli.workers import Workers

    loaded = load(model)
    options = given(tokens=tokens, now=now, timezone=timezone, top=top, beam=beam)
    if choices is not None:
        options["choices"] = re.split("[,，]", choices)
    refuse(options.keys() - inspect.signature(loaded.predict).parameters.keys(), loaded.task)
    if scope_threshold is not None:
        refuse(["scope_threshold"] * (loaded.task != "slots"), loaded.task)
        loaded = loaded.with_scope_threshold(scope_threshold)
    loaded.predict([], **options)  # A bad option is one error, not one for each line.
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
    if as_json:
        print_in_utf8()
    answer = Answerer(loaded, options, as_json)
    with Workers(answer) if loaded.task == "slots" else nullcontext(answer) as run:
        answered = (zip(texts, run(texts), strict=True) for texts in batches)
        if not _print(answered, loaded.task, as_json=as_json, from_lines=not inputs):
            raise typer.Exit(1)


def _print(
    batches: Iterable[Iterable[tuple[str, str | RecurraError]]],
    task: str,
    *,
    as_json: bool,
    from_lines: bool,
) -> bool:
    """Print each batch of inputs' answers as it comes, and say whether all had one."""
    number, complete = 1, True
    for batch in batches:
        for text, answer in batch:
            if isinstance(answer, str):
                sys.stdout.write(answer + "\n")
            else:
                complete = False
                complain(f"{'line' if from_lines else 'input'} {number}: {answer}")
                if as_json:
                    print_json([{"line": number, "error": str(answer)}])
                elif task == "translate":
                    print()  # Later translations stay on their sources' lines.
            number += 1 + from_lines * text.count("\n")
        sys.stdout.flush()
    return complete

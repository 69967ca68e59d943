"""`recurra predict` and `recurra generate`."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from recurra import tasks
from recurra.cli.options import ModelPath, flag, keywords, merged, refuse, without_none
from recurra.cli.output import complain, print_in_utf8, print_json
from recurra.errors import RecurraError
from recurra.tasks.options import OptionTable
from recurra.text.terminal import json_line, plain_lines

if TYPE_CHECKING:
    from recurra.tasks.base import Task

_CHUNK_BYTES = 1 << 16
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_OWN_FLAGS = {"--", "--json", "--encoding"}


def task_options(arguments: Sequence[str]) -> OptionTable:
    """The options of as many tasks as it takes to know each one in `arguments`.

    The model's task is not known until they are parsed, and every task that is imported makes
    the command start later. No task has `--help`, so that gets them all.
    """
    unknown = {word.partition("=")[0] for word in arguments if word.startswith("--")} - _OWN_FLAGS
    groups, remaining = [], tasks.every()
    while unknown and (task := next(remaining, None)):
        groups.append(_options(task))
        unknown -= {flag(name, option) for name, option in groups[-1].items()}
    return merged(groups)


def _options(task: "Task[Any]") -> OptionTable:
    return {**task.model_options, **task.prediction_options}


def predict(
    model: ModelPath,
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
    **given: Any,
) -> None:
    """Give a model's answer for each input: slots, fillers, a text, a translation or labels."""
    from recurra import api

    loaded = api.load(model)
    task = tasks.find(loaded.task)
    refuse(map(flag, given.keys() - _options(task).keys()), task.name)
    loaded = task.adjust(loaded, **keywords(task.model_options, given))
    run = partial(loaded.predict, **keywords(task.prediction_options, given))
    run([])  # A bad option is one error, not one for each line.
    batches = [inputs] if inputs else _standard_input(task, encoding, loaded.max_characters)
    if as_json:
        print_in_utf8()
    answered = (zip(texts, _predictions(run, texts), strict=True) for texts in batches)
    if not _print(answered, task, as_json=as_json, from_lines=not inputs):
        raise typer.Exit(1)


def _standard_input(task: "Task[Any]", encoding: str, longest: int) -> Iterable[list[str]]:
    if sys.stdin is None:
        raise RecurraError("Expected inputs as arguments or on standard input.")
    if sys.stdin.isatty():
        print("Type an input and press Enter. Ctrl-D ends.", file=sys.stderr)
    stream = cast(io.BufferedIOBase, sys.stdin.buffer)
    return task.inputs(line_batches(stream, encoding, longest), longest)


def line_batches(stream: io.BufferedIOBase, encoding: str, longest: int) -> Iterator[list[str]]:
    """The complete lines that have arrived, whenever there are some.

    A line is cut one character past `longest`, so an endless one takes no more memory. Bytes that
    are not in the encoding become lone surrogates.
    """
    try:
        "".encode(encoding)  # Refuses codecs such as zlib, which are not for text.
        decode = codecs.getincrementaldecoder(encoding)("surrogateescape")
    except LookupError:
        raise RecurraError(
            f"Unknown text encoding {encoding!r}. Give a name such as utf-8, gb18030 or utf-16."
        ) from None
    decoder = io.IncrementalNewlineDecoder(decode, translate=True)
    unfinished = ""
    while True:
        chunk = stream.read1(_CHUNK_BYTES)
        try:
            text = unfinished + decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise RecurraError(
                f"Expected input in {encoding}, but {error}. Name its encoding with --encoding."
            ) from None
        *lines, unfinished = text.split("\n")
        unfinished = unfinished[: longest + 2]
        if unfinished and not chunk:
            lines.append(unfinished)
        if lines:
            yield [line.removeprefix("\ufeff")[: longest + 1] for line in lines]
        if not chunk:
            return


def _predictions(run: Callable[[list[str]], list[Any]], texts: list[str]) -> list[Any]:
    """A prediction or a `RecurraError` for each text. One bad text costs the others nothing."""
    try:
        if any(map(_NOT_TEXT.search, texts)):
            raise RecurraError("Expected text, but got other bytes. Use --encoding, or UTF-8.")
        return run(texts)
    except RecurraError as error:
        if len(texts) == 1:
            return [error]
    return [answer for text in texts for answer in _predictions(run, [text])]


def _print(
    batches: Iterable[Iterable[tuple[str, Any]]],
    task: "Task[Any]",
    *,
    as_json: bool,
    from_lines: bool,
) -> bool:
    """Print each batch of inputs' answers as it comes, and say whether all had one."""
    number, complete = 1, True
    for batch in batches:
        for text, answer in batch:
            if isinstance(answer, RecurraError):
                complete = False
                complain(f"{'line' if from_lines else 'input'} {number}: {answer}")
                if as_json:
                    print_json([{"line": number, "error": str(answer)}])
                elif task.aligned_output:
                    print()
            elif as_json:
                sys.stdout.write(json_line(answer.to_json()) + "\n")
            else:
                sys.stdout.write("\n".join(task.format_prediction(answer)) + "\n")
            number += 1 + from_lines * text.count("\n")
        sys.stdout.flush()
    return complete


def generate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `recurra train lm`.")],
    prompt: Annotated[str, typer.Argument(metavar="[PROMPT]", help="The text to continue.")] = "",
    length: Annotated[
        int | None, typer.Option(metavar="N", help="How many tokens to add; 200 by default.")
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(metavar="T", help="1 by default. Lower is tamer, and 0 takes the likeliest."),
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw from the K likeliest tokens only.")
    ] = None,
    top_p: Annotated[
        float | None,
        typer.Option(metavar="P", help="Draw from the fewest tokens whose probability reaches P."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Gives the same text on every run.")
    ] = None,
) -> None:
    """Continue a text with a language model, printing each token as it is drawn."""
    from recurra import api

    loaded = api.load(model)
    if not tasks.find(loaded.task).can_generate:
        raise RecurraError(
            f"Expected a language model, but {model} is for {loaded.task}. "
            "Use `recurra predict`, or train one with `recurra train lm`."
        )
    options = without_none(
        length=length, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
    )
    pieces = loaded.generate(prompt, **options)
    last = plain_lines(prompt)
    print(last, end="", flush=True)
    for last in pieces:
        print(last, end="", flush=True)
    if not last.endswith("\n"):
        print()

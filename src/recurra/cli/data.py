"""`recurra check` and `recurra convert`, for the task whose data has several formats."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recurra import tasks
from recurra.cli.options import Data, keywords, source
from recurra.cli.output import print_json
from recurra.errors import RecurraError
from recurra.tasks.options import OptionTable
from recurra.text.terminal import plain, plain_lines

if TYPE_CHECKING:
    from recurra.tasks.base import Task


def _task() -> "Task[Any]":
    return next(task for task in tasks.every() if task.can_convert)


def task_options(command: str) -> OptionTable:
    """Those that say how files are read, and for `convert` how they are written."""
    task = _task()
    return {**(task.conversion_options if command == "convert" else {}), **task.reading_options}


def check(
    data: Data,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every list in full.")
    ] = False,
    **given: Any,
) -> None:
    """Count what slot data holds, and list what is wrong with it. Exits with 1 on an error."""
    task = _task()
    report = task.check(source(data, task.reading_options, given))
    if as_json:
        print_json([asdict(report)])
    else:
        print("\n".join(map(plain, task.format_report(report))))
    if report.errors:
        raise typer.Exit(1)


def convert(
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new file, in place of standard output.")
    ] = None,
    **given: Any,
) -> None:
    """Write slot data, or the output of `predict --json`, in another format."""
    task = _task()
    content = task.convert(
        source(data, task.reading_options, given),
        output.suffix.lower() if output else "",
        lambda notice: print(plain(notice), file=sys.stderr),
        **keywords(task.conversion_options, given),
    )
    if output:
        _write_new(output, content)
    elif sys.stdout.isatty():
        sys.stdout.write(plain_lines(content.decode("utf-8-sig")))
    else:
        sys.stdout.buffer.write(content)  # as bytes, so that line ends stay as they are


def _write_new(path: Path, content: bytes) -> None:
    """A file that is already there may hold hours of corrections, so it is never replaced."""
    created = False
    try:
        with path.open("xb") as file:
            created = True
            file.write(content)
    except FileExistsError:
        raise RecurraError(f"{path} already exists. Remove it, or choose another name.") from None
    except OSError as error:
        if created:
            path.unlink()
        raise RecurraError(
            f"{path}: cannot be written: {error.strerror}. Check the path."
        ) from None

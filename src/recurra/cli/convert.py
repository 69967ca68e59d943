"""`recurra convert`: slot data, or predictions, in another format."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from recurra.cli import reading
from recurra.errors import RecurraError
from recurra.tasks.slots import data as slot_data
from recurra.text.terminal import plain

_Format = Literal["jsonl", "rasa", "conll", "csv"]

_BY_SUFFIX: dict[str, _Format] = {
    ".jsonl": "jsonl",
    ".yml": "rasa",
    ".yaml": "rasa",
    ".conll": "conll",
    ".csv": "csv",
}


def convert(
    data: reading.Data,
    to: Annotated[
        _Format | None, typer.Option(help="The format: by default that of -o's name, or jsonl.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new file, in place of standard output.")
    ] = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    text_column: reading.TextColumn = None,
    intent_column: reading.IntentColumn = None,
    slot_column: reading.SlotColumn = None,
    lookup: reading.Lookup = None,
) -> None:
    """Write slot data, or the output of `predict --json`, in another format."""
    suffix = output.suffix.lower() if output else ""
    if suffix in (".xlsx", ".xls", ".tsv"):
        raise RecurraError(f"Recurra does not write {suffix}. Name a .csv file, which Excel opens.")
    if to and _BY_SUFFIX.get(suffix, to) != to:
        raise RecurraError(f"A {suffix} file is read as {_BY_SUFFIX[suffix]}, not {to}. Rename it.")
    options = reading.read_options(encoding, sheet, text_column, intent_column, slot_column, lookup)
    dataset = slot_data.read(data, **options)
    conversion = slot_data.convert(dataset, to or _BY_SUFFIX.get(suffix, "jsonl"))
    for notice in (*dataset.notices, *conversion.losses):
        print(plain(notice), file=sys.stderr)
    if output:
        _write_new(output, conversion.content)
    else:
        sys.stdout.buffer.write(conversion.content)  # UTF-8, whatever the console's encoding
        sys.stdout.buffer.flush()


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

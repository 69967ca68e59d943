"""`recurra check` and `recurra convert`, the commands for slot data."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from recurra.cli.options import Data, keywords
from recurra.cli.output import print_json
from recurra.errors import RecurraError
from recurra.tasks.options import Options
from recurra.text.terminal import plain, plain_lines

if TYPE_CHECKING:
    from recurra.tasks.slots.data.report import Occurrence, Report

_SHOWN = 20  # of each list other than the errors

_Format = Literal["jsonl", "rasa", "conll", "csv"]

_BY_SUFFIX: dict[str, _Format] = {
    ".jsonl": "jsonl",
    ".yml": "rasa",
    ".yaml": "rasa",
    ".conll": "conll",
    ".csv": "csv",
}


def reading_options() -> Options:
    """The options of both commands that say how files are read."""
    from recurra.tasks.slots.task import SlotTask

    return SlotTask.reading_options


def check(
    data: Data,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every list in full.")
    ] = False,
    **given: Any,
) -> None:
    """Count what slot data holds, and list what is wrong with it. Exits with 1 on an error."""
    from recurra.tasks.slots import data as slot_data

    report = slot_data.check(data, **keywords(reading_options(), given))
    if as_json:
        print_json([asdict(report)])
    else:
        print("\n".join(map(plain, _lines(report))))
    if report.errors:
        raise typer.Exit(1)


def _lines(report: "Report") -> Iterator[str]:
    slots = {
        f"{slot}  ({_count(report.values[slot], 'value')})": count
        for slot, count in report.slots.items()
    }
    tables = {
        "Examples": report.files,
        "Intents": report.intents,
        "Slots": slots,
        "Lookup lists": report.lookups,
        "Regexes": report.regexes,
        "Rare intents, by different sentences": report.rare_intents,
        "Rare slots, by different sentences": report.rare_slots,
    }
    for title, counts in tables.items():
        rows = [f"{count:>7,}  {name}" for name, count in counts.items()]
        yield from (title, *rows, "") if rows else ()
    overlaps = [
        f"{' and '.join(overlap.files)} share {_count(overlap.sentences, 'sentence')}, first at "
        + " and ".join(overlap.first)
        for overlap in report.overlaps
    ]
    yield from _section("Duplicates", [[_duplicate(group)] for group in report.duplicates])
    yield from _section("Overlap", [[line] for line in overlaps])
    yield from _section("Conflicting labels", list(map(_conflict, report.conflicts)))
    yield from _section("Notices", [[notice] for notice in report.notices])
    yield from _section("Errors", [[error] for error in report.errors], len(report.errors))
    totals = {
        "example": report.examples,
        "intent": len(report.intents),
        "slot": len(report.slots),
        "conflict": len(report.conflicts),
        "error": len(report.errors),
    }
    yield ", ".join(_count(number, noun) for noun, number in totals.items()) + "."


def _section(title: str, entries: list[list[str]], shown: int = _SHOWN) -> Iterator[str]:
    if entries:
        yield f"{title} ({len(entries):,})"
        yield from (f"  {line}" for entry in entries[:shown] for line in entry)
        if len(entries) > shown:
            yield f"  and {len(entries) - shown:,} more, which --json lists"
        yield ""


def _duplicate(group: "list[Occurrence]") -> str:
    more = f" and {len(group) - 3:,} more" if len(group) > 3 else ""
    return f"{group[0].markup}: {', '.join(place.source for place in group[:3])}{more}"


def _conflict(group: "list[Occurrence]") -> list[str]:
    """The first place of each labelling."""
    places: dict[str, str] = {}
    for place in group:
        places.setdefault(f"{place.intent or 'no intent'}: {place.markup}", place.source)
    return [f"{'  ' if n else ''}{at}: {labels}" for n, (labels, at) in enumerate(places.items())]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def convert(
    data: Data,
    to: Annotated[
        _Format | None, typer.Option(help="The format: by default that of -o's name, or jsonl.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new file, in place of standard output.")
    ] = None,
    **given: Any,
) -> None:
    """Write slot data, or the output of `predict --json`, in another format."""
    suffix = output.suffix.lower() if output else ""
    if suffix in (".xlsx", ".xls", ".tsv"):
        raise RecurraError(f"Recurra does not write {suffix}. Name a .csv file, which Excel opens.")
    if to and _BY_SUFFIX.get(suffix, to) != to:
        raise RecurraError(f"A {suffix} file is read as {_BY_SUFFIX[suffix]}, not {to}. Rename it.")
    from recurra.tasks.slots import data as slot_data

    dataset = slot_data.read(data, **keywords(reading_options(), given))
    conversion = slot_data.convert(dataset, to or _BY_SUFFIX.get(suffix, "jsonl"))
    for notice in (*dataset.notices, *conversion.losses):
        print(plain(notice), file=sys.stderr)
    if output:
        _write_new(output, conversion.content)
    elif sys.stdout.isatty():
        sys.stdout.write(plain_lines(conversion.content.decode("utf-8-sig")))
    else:
        sys.stdout.buffer.write(conversion.content)  # as bytes, so that line ends stay as they are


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

"""`recurra check`: what slot data holds, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli import reading
from recurra.cli.output import print_json
from recurra.tasks.slots import data as slot_data
from recurra.text.terminal import plain

if TYPE_CHECKING:
    from recurra.tasks.slots.data.report import Occurrence, Report

_SHOWN = 20  # of each list other than the errors


def check(
    data: reading.Data,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every list in full.")
    ] = False,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    text_column: reading.TextColumn = None,
    intent_column: reading.IntentColumn = None,
    slot_column: reading.SlotColumn = None,
    lookup: reading.Lookup = None,
) -> None:
    """Count what slot data holds, and list what is wrong with it. Exits with 1 on an error."""
    options = reading.read_options(encoding, sheet, text_column, intent_column, slot_column, lookup)
    report = slot_data.check(data, **options)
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

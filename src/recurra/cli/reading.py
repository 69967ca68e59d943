"""The options of every command that reads slot data."""

from pathlib import Path
from typing import Annotated

import typer

from recurra.errors import RecurraError
from recurra.tasks.slots.data import ReadOptions

_PANEL = "Reading data"

Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="Labelled files or folders, in any mix of formats; - is standard input.",
        show_default=False,
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Of text files; detected if not given.", rich_help_panel=_PANEL
    ),
]
Sheet = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A workbook's sheet, by name or number.", rich_help_panel=_PANEL
    ),
]
TextColumn = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A table's sentences, by header or number.", rich_help_panel=_PANEL
    ),
]
IntentColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="A table's intents.", rich_help_panel=_PANEL)
]
SlotColumn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A column that holds one slot. Repeat for each.",
        rich_help_panel=_PANEL,
    ),
]
Lookup = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SLOT=FILE",
        help="A slot's known values, one a line. SLOT may be several, as in origin,destination.",
        rich_help_panel=_PANEL,
    ),
]


def read_options(
    encoding: str | None,
    sheet: str | None,
    text_column: str | None,
    intent_column: str | None,
    slot_column: list[str] | None,
    lookup: list[str] | None = None,
) -> ReadOptions:
    lookups: dict[str, list[Path]] = {}
    for given in lookup or ():
        slots, _, file = given.partition("=")
        if not slots or not file:
            raise RecurraError(
                f"Expected --lookup SLOT=FILE, such as --lookup city=cities.txt, but got {given!r}."
            )
        for slot in slots.split(","):
            # A shell leaves the ~ after = as it is.
            path = Path.home() / file[2:] if file.startswith("~/") else Path(file)
            lookups.setdefault(slot.strip(), []).append(path)
    return ReadOptions(
        encoding=encoding,
        sheet=sheet,
        text_column=text_column,
        intent_column=intent_column,
        slot_columns=slot_column,
        lookups=lookups,
    )

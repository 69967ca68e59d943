"""`recurra cells`: the built-in cells, and any cell's equations."""

from typing import Annotated

import typer

from recurra.cli.output import plain, print_json, table


def cells(
    name: Annotated[
        str | None, typer.Argument(help="A built-in cell, or your own as FILE.py:NAME.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object a cell.")] = False,
) -> None:
    """List the built-in cells, or print one cell's equations."""
    from recurra.cells import BUILT_IN, find
    from recurra.graph.printing import equations

    chosen = [find(name)] if name else list(BUILT_IN.values())
    if as_json:
        print_json(
            {"name": c.name, "description": c.description, "equations": equations(c.outline())}
            for c in chosen
        )
    elif name:
        (cell,) = chosen
        title = f"{cell.name}: {cell.description}" if cell.description else cell.name
        lines = [*title.splitlines(), "", *(f"  {line}" for line in equations(cell.outline()))]
        print(*map(plain, lines), sep="\n")
    else:
        rows = [(cell.name, cell.description) for cell in chosen]
        print(*table(("cell", "what it is"), rows, left=2), sep="\n")

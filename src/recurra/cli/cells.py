"""`recurra cells`: the built-in cells, and any cell's equations."""

from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli.output import print_json
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.graph import Cell


def cells(
    name: Annotated[
        str | None, typer.Argument(help="A built-in cell, or your own as FILE.py:NAME.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object a cell.")] = False,
) -> None:
    """List the built-in cells, or print one cell's equations."""
    from recurra.cells import BUILT_IN, TREE_CELLS, find

    chosen = [find(name)] if name else [*BUILT_IN.values(), *TREE_CELLS.values()]
    if as_json:
        print_json(
            {"name": c.name, "description": c.description, "equations": _equations(c)}
            for c in chosen
        )
    elif name:
        (cell,) = chosen
        title = f"{cell.name}: {cell.description}" if cell.description else cell.name
        lines = [*title.splitlines(), "", *(f"  {line}" for line in _equations(cell))]
        print(*map(plain, lines), sep="\n")
    else:
        rows = [(cell.name, cell.description) for cell in chosen]
        print(*table(("cell", "what it is"), rows, left=2), sep="\n")


def _equations(cell: "Cell") -> list[str]:
    from recurra.cells import is_tree_cell
    from recurra.graph.printing import equations

    lines = equations(cell.outline())
    if is_tree_cell(cell):  # A tree has no time: what came before is the left child.
        return [line.replace("[t-1]", "_left").replace("[t]", "") for line in lines]
    return lines

"""Finding a cell by its name."""

import runpy
import sys
from pathlib import Path

from recurra.cells import builtin
from recurra.graph import Cell, CellError
from recurra.graph.mistakes import reporting_mistakes_in

BUILT_IN = {item.name: item for item in vars(builtin).values() if isinstance(item, Cell)}


def find(name: str | Cell) -> Cell:
    """A built-in cell, or with `FILE.py:NAME` a cell in that file, which is run to find it."""
    if isinstance(name, Cell):
        return name
    if not isinstance(name, str):
        raise CellError(f"expected a cell's name or a function under @cell, got {name!r}")
    file, _, variable = name.rpartition(":")
    if file:
        return _from_file(file, variable)
    if found := BUILT_IN.get(name.lower().replace("_", "-")):
        return found
    raise CellError(
        f"no cell is called {name!r}. Choose one of {', '.join(BUILT_IN)}, "
        "or name your own as FILE.py:NAME"
    )


def _from_file(file: str, variable: str) -> Cell:
    if not Path(file).is_file():
        raise CellError(f"{file}: no such file")
    folder = str(Path(file).resolve().parent)
    sys.path.insert(0, folder)  # so that it can import the files beside it, as a script can
    try:
        with reporting_mistakes_in(file):
            contents = runpy.run_path(file)
    finally:
        sys.path.remove(folder)
    cells = {name: item for name, item in contents.items() if isinstance(item, Cell)}
    if found := cells.get(variable.replace("-", "_")):
        return found
    known = ", ".join(cells) or "none: put @cell(state=...) above the function"
    raise CellError(f"{file} has no cell called {variable!r}. It has {known}")

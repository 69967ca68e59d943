"""Finding a cell by its name."""

import runpy
import sys
from pathlib import Path

from recurra.cells import builtin, trees
from recurra.graph import Cell, CellError
from recurra.graph.tracing import reporting_mistakes_in

BUILT_IN = {item.name: item for item in vars(builtin).values() if isinstance(item, Cell)}
"""The cells for sequences."""
TREE_CELLS = {item.name: item for item in vars(trees).values() if isinstance(item, Cell)}

RIGHT = "_right"
"""After a state's name, it names the input that is the right child's state."""


def find(name: str | Cell) -> Cell:
    """A built-in cell, or with `FILE.py:NAME` a cell in that file, which is run to find it."""
    if isinstance(name, Cell):
        return name
    if not isinstance(name, str):
        raise CellError(f"expected a cell's name or a function under @cell, got {name!r}")
    file, _, variable = name.rpartition(":")
    if file:
        return _from_file(file, variable)
    if found := (BUILT_IN | TREE_CELLS).get(name.lower().replace("_", "-")):
        return found
    raise CellError(
        f"no cell is called {name!r}. Choose one of {', '.join(BUILT_IN)}, "
        f"for trees {' or '.join(TREE_CELLS)}, or name your own as FILE.py:NAME"
    )


def is_tree_cell(cell: Cell) -> bool:
    """Whether the cell takes one input and, beside each of its states, the right child's."""
    return set(cell.inputs[1:]) == {state + RIGHT for state in cell.states}


def find_sequence_cell(name: str | Cell) -> Cell:
    """As `find`, for a network that reads sequences."""
    found = find(name)
    if is_tree_cell(found):
        raise CellError(
            f"expected a cell for sequences, but {found.name!r} joins the two children of a tree's "
            f"node. Choose one of {', '.join(BUILT_IN)}, or use it with `recurra train tree`"
        )
    if further := found.inputs[1:]:
        raise CellError(
            f"the cell {found.name!r} also needs {', '.join(further)} at each step, which this "
            "task does not have. Use it in a model of your own, as recurra.nn.Recurrent"
        )
    return found


def find_tree_cell(name: str | Cell) -> Cell:
    """As `find`, for a network that reads trees."""
    found = find(name)
    if not is_tree_cell(found):
        parameters = ["w", "x", *found.states, *(state + RIGHT for state in found.states)]
        raise CellError(
            f"expected a cell for trees, but {found.name!r} does not join two children. Choose "
            f"{' or '.join(TREE_CELLS)}, or give your own the parameters ({', '.join(parameters)})"
        )
    return found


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

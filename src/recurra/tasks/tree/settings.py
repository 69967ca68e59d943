"""What a user may choose about a tree model."""

import os
from dataclasses import dataclass
from typing import Annotated

from recurra.graph import Cell
from recurra.tasks import base
from recurra.tasks.options import VECTORS, setting


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """What is None is fitted to the data and the time."""

    cell: Annotated[
        str | Cell, setting("tree-lstm (default), recursive, or FILE.py:NAME.", "NAME")
    ] = "tree-lstm"
    vectors: Annotated[str | os.PathLike[str] | None, VECTORS] = None

"""Data as a caller gives it, before a task has read it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

Notify = Callable[[str], object]
"""Tells the user something about the data that does not stop the job."""


@dataclass(frozen=True)
class Source:
    """Files and folders, or examples that were made in Python.

    Attributes:
        items: What was given, as a list.
        encoding: Of the text files, if it is not to be detected.
    """

    items: list[Any]
    encoding: str | None = None

    @classmethod
    def of(cls, data: object, encoding: str | None = None) -> Self:
        """The source for one item, or for several."""
        if isinstance(data, Iterable) and not isinstance(data, str | Mapping):
            return cls(list(data), encoding)
        return cls([data], encoding)

    @property
    def paths(self) -> list[Path]:
        """The items that name a file or a folder."""
        return [Path(item) for item in self.items if isinstance(item, str | os.PathLike)]

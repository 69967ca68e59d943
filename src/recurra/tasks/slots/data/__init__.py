"""Labelled sentences for slot filling, and the files that hold them."""

from importlib import import_module
from typing import TYPE_CHECKING

from recurra.tasks.slots.data.dataset import DataError, Dataset, Example, ReadOptions, Span

if TYPE_CHECKING:
    from recurra.tasks.slots.data.conversion import convert
    from recurra.tasks.slots.data.formats import read
    from recurra.tasks.slots.data.records import from_dicts
    from recurra.tasks.slots.data.report import check

__all__ = [
    "DataError",
    "Dataset",
    "Example",
    "ReadOptions",
    "Span",
    "check",
    "convert",
    "from_dicts",
    "read",
]

_MODULES = {"check": "report", "convert": "conversion", "from_dicts": "records", "read": "formats"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import the readers on first use: predicting needs only the types."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

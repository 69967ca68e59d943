"""Labelled sentences for slot filling, and the files that hold them."""

from recurra.tasks.slots.data.example import DataError, Dataset, Example, Span
from recurra.tasks.slots.data.formats import read
from recurra.tasks.slots.data.records import from_dicts

__all__ = ["DataError", "Dataset", "Example", "Span", "from_dicts", "read"]

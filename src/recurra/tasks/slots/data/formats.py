"""Choosing a reader for each path."""

import os
from collections.abc import Iterable
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import Dataset
from recurra.tasks.slots.data.records import read_json_lines

StrPath = str | os.PathLike[str]


def read(paths: StrPath | Iterable[StrPath], *, encoding: str | None = None) -> Dataset:
    """Read labelled examples from one path or several, each in any format that Recurra knows."""
    collector = Collector(encoding)
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        read_json_lines(collector.open(Path(path)), collector)
    return collector.finish()

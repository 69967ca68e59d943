"""Choosing a reader for each path, by its name and then by its content."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError, Dataset
from recurra.tasks.slots.data.folder import find_parts, part_name, read_folder
from recurra.tasks.slots.data.records import read_json_lines
from recurra.text.files import TextFile

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class _TextFormat:
    name: str
    suffixes: tuple[str, ...]
    mark: str  # a pattern that tells the format when the suffix does not
    read: Callable[[TextFile, Collector], None]


def _read_rasa(file: TextFile, collector: Collector) -> None:
    from recurra.tasks.slots.data.rasa import read_rasa  # Predicting should not import YAML.

    read_rasa(file, collector)


_TEXT_FORMATS = (
    _TextFormat("JSON Lines", (".jsonl", ".ndjson"), r'\A\s*\{[^\n]*"text"', read_json_lines),
    _TextFormat("Rasa YAML", (".yml", ".yaml"), r"(?m)^nlu *:", _read_rasa),
)
_NOT_TEXT = (".xlsx", ".xls", ".docx", ".zip", ".gz", ".recurra")


def read(paths: StrPath | Iterable[StrPath], *, encoding: str | None = None) -> Dataset:
    """Read labelled examples from one path or several, each in any format that Recurra knows.

    Each file's encoding is detected unless one is given. The first mistake raises a `DataError`,
    as does finding no example at all.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    collector = Collector(encoding)
    done: set[str] = set()
    for path in given:
        try:
            # `folder/*` names all three parts of a folder, which is still read once.
            whole = path.parent if part_name(path) and path.is_file() else path
            if (real := os.path.realpath(whole)) not in done:
                done.add(real)
                _read_path(whole, collector)
        except OSError as error:
            raise DataError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if not collector.examples:
        where = ", ".join(map(str, given)) or "an empty list of paths"
        raise DataError(f"Found no examples in {where}. {_formats()}")
    return collector.finish()


def _read_path(path: Path, collector: Collector) -> None:
    before = len(collector.examples)
    if not path.is_dir():
        _read_file(path, collector)
    elif find_parts(path):
        read_folder(path, collector)
    else:
        inside = [str(part.parent) for part in sorted(path.glob("*/seq.in"))[:8]]
        advice = f"Name one of {', '.join(inside)}." if inside else "Name the files inside it."
        raise DataError(f"{path}: the folder has no seq.in. {advice} {_formats()}")
    if len(collector.examples) == before:
        collector.note(str(path), "holds no examples")


def _read_file(path: Path, collector: Collector) -> None:
    suffix = path.suffix.lower()
    if suffix not in _NOT_TEXT:
        file = collector.open(path)
        if not file.text.strip():
            return
        by_name = [known for known in _TEXT_FORMATS if suffix in known.suffixes]
        by_content = (known for known in _TEXT_FORMATS if re.search(known.mark, file.text))
        if chosen := by_name[0] if by_name else next(by_content, None):
            chosen.read(file, collector)
            return
    raise DataError(f"{path}: not in a known format. {_formats()}")


def _formats() -> str:
    files = ", ".join(f"{known.name} ({known.suffixes[0]})" for known in _TEXT_FORMATS)
    return f"Recurra reads {files}, and folders with seq.in, seq.out and label."

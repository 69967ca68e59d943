"""Lists of `left<TAB>right` lines: recordings with their words, sentences with translations."""

import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recurra.errors import DataError
from recurra.tasks.shared.source import Notify, Source
from recurra.text.files import read_text

# A header has one of these over each of its first two columns.
_LEFT_HEADS = {"path", "file", "filename", "file name", "image", "audio", "wav", "source", "src"}
_RIGHT_HEADS = {"text", "label", "sentence", "transcript", "transcription"}
_RIGHT_HEADS |= {"target", "tgt", "trg", "translation"}
_MOST_TITLE_LINES = 5


class Pair(NamedTuple):
    """Two columns without the spaces round them. `place` is the file and line, for messages.

    `right` may be empty. `folder` is what a path in the list is relative to.
    """

    left: str
    right: str
    place: str
    folder: Path


def read_pairs(source: Source, names: tuple[str, str], notify: Notify) -> list[Pair]:
    """The pairs of each list in turn. An item may also be a pair itself.

    Lines are split at tabs only, with no quoting. Further columns, blank lines, a header and a
    title above it are passed over. `names` say in messages what the two columns hold.
    """
    pairs: list[Pair] = []
    for number, item in enumerate(source.items, 1):
        match item:
            case (str() | Path() as left, str(right)):
                pairs.append(Pair(str(left).strip(), right.strip(), f"example {number}", Path()))
            case _ if paths := Source([item]).paths:
                pairs += _read_list(paths[0], names, source.encoding, notify)
            case _:
                raise DataError(
                    f"example {number}: expected a file's path or a pair of ({', '.join(names)}), "
                    f"but got {reprlib.repr(item)}."
                )
    if not pairs:
        files = ", ".join(map(str, source.paths)) or "The data"
        raise DataError(f"{files}: expected lines of {'<TAB>'.join(names)}, but there are none.")
    return pairs


def _read_list(
    path: Path, names: tuple[str, str], encoding: str | None, notify: Notify
) -> Iterator[Pair]:
    file = read_text(path, encoding=encoding)
    for notice in file.notices:
        notify(notice)
    rows = [
        (number, [cell.strip() for cell in line.split("\t", 2)[:2]])
        for number, line in enumerate(file.lines(), 1)
        if line.strip()
    ]
    if header := _header(rows):
        notify(f"{path}:{rows[header - 1][0]}: taken for the header, so the list starts below it.")
    folder = path.parent
    for number, cells in rows[header:]:
        if len(cells) < 2 or not cells[0]:
            found = "has no tab" if len(cells) < 2 else f"has no {names[0]}"
            raise DataError(
                f"{path}:{number}: expected {'<TAB>'.join(names)}, but the line {found}: "
                f"{reprlib.repr(' '.join(cells))}. Only a tab separates the columns."
            )
        yield Pair(cells[0], cells[1], f"{path}:{number}", folder)


def _header(rows: list[tuple[int, list[str]]]) -> int:
    """How many rows stand above the data. Only titles, of one cell each, may precede a header."""
    for count, (_, cells) in enumerate(rows[: _MOST_TITLE_LINES + 1], 1):
        if len(cells) == 2 and cells[1]:
            left, right = (cell.casefold().replace("_", " ") for cell in cells)
            return count if left in _LEFT_HEADS and right in _RIGHT_HEADS else 0
    return 0

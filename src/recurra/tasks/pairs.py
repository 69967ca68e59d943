"""Lists of `left<TAB>right` lines: recordings with their words, sentences with translations."""

import re
import reprlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.text.files import read_text
from recurra.text.tables import header_key, unquoted, were_quoted

# What a header may call each column. Where it has several of these, the earliest here is taken.
_HEADS = {
    "path": "path filepath filename file imagepath imgpath image img audiofilepath audiopath "
    "audio wavfilename wavpath wav",
    "text": "text transcript transcription sentence groundtruth label words target",
    "source": "source src sourcetext input inputtext original question text sentence",
    "target": "target tgt trg targettext translation output outputtext answer label",
}
# No text is translated as another language's name. Codes that are also words, like `it`, could be.
_LANGUAGES = (
    "arabic chinese czech dutch english french german greek hindi italian japanese korean polish "
    "portuguese russian spanish swedish turkish ukrainian vietnamese 中文 英文 日文 "
    "ar cs de en es fr ko nl pl pt ru sv tr zh"
)
_FILLED = re.compile(r"[^\s_-]")  # A rule of dashes is as good as an empty cell.
_PUNCTUATED = re.compile(r"[^\w\s-]")
_MOST_TITLE_LINES = 5

_NUMBERED = re.compile(r'"?[0-9]+"?\t[^\t]*\t\s*\S')
_FEWEST_NUMBERED = 3


class Pair(NamedTuple):
    """Two columns without the spaces round them. `place` is the file and line, for messages.

    `right` may be empty. `folder` is what a path in the list is relative to.
    """

    left: str
    right: str
    place: str
    folder: Path


class _Header(NamedTuple):
    """The number of rows above the data, and the positions of the two columns."""

    rows: int
    left: int
    right: int


def read_pairs(source: Source, names: tuple[str, str], notify: Notify) -> list[Pair]:
    """The pairs of each list in turn. An item may also be a pair itself.

    Lines are split at tabs only, whatever their quotes. Further columns, blank lines, a header
    and a title above it are passed over. `names` say what the two columns hold.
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
    rows = [(number, line) for number, line in enumerate(file.lines(), 1) if line.strip()]
    lines = [line for _, line in rows]
    above, left, right = _find_columns(lines, names)
    if left == 0 and _are_numbered(lines[above:], lines[above - 1] if above else ""):
        raise DataError(
            f"{path}: expected {'<TAB>'.join(names)}, but every line starts with a number and has "
            f"more columns. Name them all in a header, such as {'<TAB>'.join(['id', *names])}."
        )
    if above:
        notify(
            f"{path}:{rows[above - 1][0]}: taken for the header, with the {names[0]} in column "
            f"{left + 1} and the {names[1]} in column {right + 1}."
        )
        del rows[:above]
    cells: list[str] = []
    for number, line in rows:
        found = line.split("\t")
        if len(found) <= max(left, right) or not found[left].strip():
            lacks = "tab" if len(found) < 2 else names[len(found) <= right]
            raise DataError(
                f"{path}:{number}: expected {'<TAB>'.join(names)}, but the line has no {lacks}: "
                f"{reprlib.repr(line.strip())}. Only a tab separates the columns."
            )
        cells += found[left].strip(), found[right].strip()
    if were_quoted(cells):
        notify(f"{path}: has a spreadsheet's quotes round its cells, so those are taken off.")
        cells = list(map(unquoted, cells))
    folder = path.parent
    for (number, _), first, second in zip(rows, cells[::2], cells[1::2], strict=True):
        yield Pair(first, second, f"{path}:{number}", folder)


def _find_columns(lines: Sequence[str], names: tuple[str, str]) -> _Header:
    """Only titles, of one cell each, may precede a header. Without one, `rows` is 0.

    Most lists have no header, so a row is one only if it names both columns.
    """
    for count, line in enumerate(lines[: _MOST_TITLE_LINES + 1], 1):
        cells = line.replace('"', "").split("\t")
        if sum(bool(_FILLED.search(cell)) for cell in cells) < 2:
            continue
        keys = list(map(header_key, cells))
        left, right = (
            [keys.index(key) for key in _HEADS[name].split() if key in keys] for name in names
        )
        if left and right:
            return _Header(count, left[0], right[0])
        first = int(keys[0] in ("", "id"))
        if _are_languages(cells[first : first + 2]):
            return _Header(count, first, first + 1)
        break
    return _Header(0, 0, 1)


def _are_languages(cells: list[str]) -> bool:
    """Only bare names count: `English:` beside `英文：` is a caption with its translation."""
    bare = {header_key(cell) for cell in cells if not _PUNCTUATED.search(cell)}
    return len(bare.intersection(_LANGUAGES.split())) == 2


def _are_numbered(lines: list[str], header: str) -> bool:
    """Row numbers without a name, as Tatoeba and R write them, would be learnt as the sources."""
    return (
        len(lines) >= _FEWEST_NUMBERED
        and header.count("\t") < lines[0].count("\t")
        and all(map(_NUMBERED.match, lines))
    )

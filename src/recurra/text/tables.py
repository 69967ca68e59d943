"""Delimited files and Excel workbooks as rows of cells, and the header among those rows.

A delimited file is read whichever separator it was saved with, and a workbook within limits on
what a small file may unpack to. Both undo what spreadsheets do to the text in a cell.
"""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from recurra.errors import DataError
from recurra.text.cell_formats import converted
from recurra.text.files import TextFile, quote

MAX_UNPACKED = 100 * 2**20  # bytes of XML, and also characters of text, since cells share strings
MAX_CELLS = 5_000_000  # in a sheet, empty ones included

_SEARCHED_ROWS = 30  # for a header
_NOT_IN_KEY = re.compile(r"[\s_:*\ufeff-]")

_SEPARATORS = ",;\t|，"
_DECLARED = re.compile(r'"?sep=([^"\n])"?[^\w\n]*\n', re.IGNORECASE)  # a first line for Excel
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_FEWEST_QUOTED = 3

# A spreadsheet runs what starts like a formula, and rewrites what looks like a number or a date.
_AT_RISK = re.compile(
    r"'*+\s*+(?:[=+\-@＝＋－＠]|(?:true|false|#[a-z/0]+[!?]?)\Z"
    r"|(?=\D*+\d)[\d\s.,:/%$€£()e+-]++(?:[ap]m)?\Z"
    r"|(?=\D*+\d)[\d ./-]*+(?:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+|[年月])"
    r"[\d ,./月日-]*+\Z)",
    re.IGNORECASE,
)
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|SPILL!|N/A|ERROR!)")

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")

#: For each column that a reader seeks, the keys of the names that a header may give it.
HeaderNames = Sequence[Set[str]]


class Row(NamedTuple):
    source: str
    cells: list[str]
    after_gap: bool = False  # whether an empty row comes before it

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class _Trimmed(str):
    padded: str

    def __new__(cls, padded: str) -> Self:
        cell = super().__new__(cls, padded.strip())
        cell.padded = padded
        return cell


class Broken(str):
    """The error that a spreadsheet put in place of text that it took for a formula."""


def untrimmed(cell: str) -> str:
    """A cell with the white space at its ends, which offsets into it have counted."""
    return cell.padded if isinstance(cell, _Trimmed) else str(cell)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would not keep as it is."""
    return "'" + text if _AT_RISK.match(text) else text


def _clean(padded: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(cell := padded.strip()):
        return Broken(cell)
    if cell.startswith("'") and _AT_RISK.match(cell):
        return cell[1:]
    return _Trimmed(padded) if cell and cell != padded else cell


# Headers


def header_key(cell: str) -> str:
    """A column's name without its letter case, width, spacing and decoration, for matching."""
    return _NOT_IN_KEY.sub("", unicodedata.normalize("NFKC", cell).casefold())


def find_header(rows: Sequence[Row], names: HeaderNames) -> int | None:
    """Which of the first rows names the columns. Rows above it are titles."""
    best, best_score, widest = None, 0, 0
    for number, row in enumerate(rows[:_SEARCHED_ROWS]):
        keys = {header_key(cell) for cell in row.cells if cell}
        score = sum(not keys.isdisjoint(column) for column in names)
        # One known word may be data, unless the rows above are narrower.
        if score > best_score and (score > 1 or len(keys) > widest):
            best, best_score = number, score
        widest = max(widest, len(keys))
    return best


# Delimited files


def has_header(file: TextFile, names: HeaderNames) -> bool:
    return any(_fit(file, separator, names)[0] for separator in _SEPARATORS)


def delimited_rows(
    file: TextFile, names: HeaderNames, fail: Callable[[DataError], None]
) -> list[Row]:
    """The rows that are not empty, with white space taken off the ends of each cell.

    `fail` gets the error of each malformed row, which is left out if it returns.
    """
    if declared := _DECLARED.match(file.text):
        file, separator = TextFile(file.name, file.text[declared.end() - 1 :]), declared[1]
    else:
        usual = "\t" if file.name.lower().endswith(".tsv") else ","
        separator = max(usual + _SEPARATORS, key=lambda tried: _fit(file, tried, names))
    parsed = list(_parse(file, separator))
    # Scripts write tabs between cells and leave quotation marks as they are.
    if separator == "\t" and any(
        isinstance(r, DataError) or "\t" in "".join(r.cells) for r in parsed
    ):
        parsed = list(_parse(file, separator, quoted=False))
    rows = [row for row in parsed if isinstance(row, Row)]
    header = find_header(rows, names)
    usual_width = _usual_width(rows[header:])[0]
    width = usual_width if header is None else len(rows[header].cells)
    kept: list[Row] = []
    for row in parsed:
        if isinstance(row, DataError):
            fail(row)
            continue
        too_wide = any(row.cells[width:]) or len(row.cells) > max(width, usual_width)
        if too_wide and len(kept) >= (header or 0):
            message = (
                f"{row.source}: expected {width} cells, but got {len(row.cells)}. Put double "
                f"quotes around text that holds {quote(separator)}."
            )
            fail(DataError(message))
        else:
            kept.append(row)
    return kept


def _fit(file: TextFile, separator: str, names: HeaderNames) -> tuple[int, int]:
    """How well a separator suits the file: the header's width, or how many rows are alike."""
    sample = islice(_parse(file, separator), _SEARCHED_ROWS)
    rows = [row for row in sample if isinstance(row, Row)]
    if (header := find_header(rows, names)) is not None:
        return len(rows[header].cells), 0
    width, count = _usual_width(rows)
    return 0, count if width > 1 else 0


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    return (Counter(len(row.cells) for row in rows).most_common(1) or [(0, 0)])[0]


def _parse(file: TextFile, separator: str, quoted: bool = True) -> Iterator[Row | DataError]:
    # Spaces after a separator are layout if the first line has them, or if a quoted cell follows.
    gap = re.escape(separator + " ")
    spaced = re.match(f".*{gap}", file.text) or re.search(f'(?:{gap}|^ ) *+"(?!")', file.text, re.M)
    reader = csv.reader(
        io.StringIO(file.text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=bool(spaced) and separator != " ",
        strict=True,
    )
    after_gap = False
    while True:
        source = f"{file.name}:{reader.line_num + 1}"
        try:
            cells = [_clean(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield DataError(
                f"{source}: not a valid row: {quote(str(error))}. A cell that opens with a double "
                'quote must close with one, and writes each quote inside it as "".'
            )
        else:
            if any(cells):
                yield Row(source, cells, after_gap)
            after_gap = not any(cells)


def were_quoted(cells: Sequence[str]) -> bool:
    """Whether a program put the quotes round `cells`, so that they are not part of the text.

    This is for cells that were split at tabs alone. A program would have quoted every cell
    that holds a quote, and doubled those inside. It may also quote every cell with a comma, as
    Excel does, or all of them, as R does.
    """
    quoted = [cell for cell in cells if '"' in cell]
    if not all(map(_QUOTED.fullmatch, quoted)):
        return False
    if any('"' in cell[1:-1] for cell in quoted):
        return True
    by_rule = [cell for cell in cells if cell], [cell for cell in cells if "," in cell]
    return len(quoted) >= _FEWEST_QUOTED and quoted in by_rule


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if cell.startswith('"') else cell


# Workbooks


def workbook_rows(
    path: Path, names: HeaderNames, wanted: str | None, tell: Callable[[str, str], None]
) -> list[Row]:
    """The rows that are not empty, from the `wanted` sheet or else the one with a header.

    `wanted` is a title or a number from 1. `tell` gets a notice's place and its message.
    """
    import openpyxl  # Slow to import, and most data is not in workbooks.

    with path.open("rb") as file:
        data = file.read(MAX_UNPACKED + 1)
    _check_size(len(data), MAX_UNPACKED, "bytes", path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and extensions.
            # `zipfile` never unpacks more than a part's stated size.
            unpacked = sum(part.file_size for part in archive.infolist())
            _check_size(unpacked, MAX_UNPACKED, "bytes when unpacked", path)
            book = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, data_only=True, keep_links=False
            )
            sheet = _choose_sheet(book.worksheets, path, names, wanted, tell)
            numbered = list(_sheet_rows(sheet, path))
            # Only a full load reports merged cells, and it makes an object for each one of them.
            _fill_merged(numbered, archive.read(sheet._worksheet_path), path)
    except DataError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in openpyxl, with any type.
        raise DataError(
            f"{path}: expected an Excel workbook, but got {quote(str(error))}. Save it again as "
            ".xlsx with no password, or as CSV."
        ) from None
    characters = sum(len(cell) for _, row in numbered for cell in row.cells)
    _check_size(characters, MAX_UNPACKED, "characters", path)
    return [row for _, row in numbered]


def _choose_sheet(
    sheets: list[Any],
    path: Path,
    names: HeaderNames,
    wanted: str | None,
    tell: Callable[[str, str], None],
) -> Any:
    titles = ", ".join(quote(sheet.title) for sheet in sheets[:20])
    if wanted:
        named = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.casefold()]
        named += [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]
        if not named:
            raise DataError(f"{path}: has no sheet {quote(wanted)}. Give --sheet one of {titles}.")
        return named[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    tops = [(s, [row for _, row in islice(_sheet_rows(s, path), _SEARCHED_ROWS)]) for s in visible]
    filled = [sheet for sheet, top in tops if top]
    headed = [sheet for sheet, top in tops if find_header(top, names) is not None]
    chosen, *others = headed or filled or visible
    if others and filled:
        raise DataError(f"{path}: several sheets may hold examples. Give --sheet one of {titles}.")
    if len(filled) > 1:
        tell(str(path), f"read only the sheet {quote(chosen.title)}, of {titles}")
    return chosen


def _sheet_rows(sheet: Any, path: Path) -> Iterator[tuple[int, Row]]:
    sheet.reset_dimensions()  # The stated size is often wrong, either way.
    title = sheet.title if sheet.title.isprintable() else quote(sheet.title)
    seen = last = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        seen += len(row) or 1
        _check_size(seen, MAX_CELLS, "cells", path)
        cells = ["" if c.value is None else _cell_text(c.value, c.number_format or "") for c in row]
        if any(cells):
            yield number, Row(f"{path}[{title}]:{number}", cells, number > last + 1)
            last = number


def _fill_merged(rows: list[tuple[int, Row]], xml: bytes, path: Path) -> None:
    """A cell merged down several rows, often a label, belongs to each of them."""
    from openpyxl.utils.cell import column_index_from_string

    numbers = [number for number, _ in rows]
    filled = 0
    for letters, top, bottom in _MERGED.findall(xml):
        first, stop = bisect_left(numbers, int(top)), bisect_right(numbers, int(bottom))
        column = column_index_from_string(letters.decode()) - 1
        if first < stop and numbers[first] == int(top):
            filled += (stop - first) * (column + 1)
            _check_size(filled, MAX_CELLS, "cells", path)
            for _, row in rows[first + 1 : stop]:
                row.cells.extend([""] * (column + 1 - len(row.cells)))
                row.cells[column] = rows[first][1].cell(column)


def _cell_text(value: object, style: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return converted(value, style) or _clean(str(value).replace("_x000D_", ""))


def _check_size(size: int, limit: int, unit: str, path: Path) -> None:
    if size > limit:
        raise DataError(
            f"{path}: the workbook is over the limit of {limit:,} {unit}. Save the sheet as CSV."
        )

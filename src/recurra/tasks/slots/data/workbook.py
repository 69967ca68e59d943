"""Excel workbooks as rows of cells, within limits on what a small file may unpack to."""

import datetime
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.cell import column_index_from_string

from recurra.tasks.slots.data.cells import Converted, Row, unguard
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.header import SEARCHED_ROWS, find_header
from recurra.tasks.slots.data.messages import quote

MAX_UNPACKED = 100 * 2**20  # bytes of XML, and also characters of text, since cells share strings
MAX_CELLS = 5_000_000  # in a sheet, empty ones included

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
_MONTHS = "January February March April May June July August September October November December"


def workbook_rows(path: Path, collector: Collector) -> list[Row]:
    """The rows that are not empty, from the sheet that holds the examples."""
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
            sheet = _choose(book.worksheets, path, collector)
            numbered = list(_rows(sheet, path))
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


def _choose(sheets: list[Any], path: Path, collector: Collector) -> Any:
    titles = ", ".join(quote(sheet.title) for sheet in sheets[:20])
    if wanted := collector.options.get("sheet"):
        named = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.casefold()]
        named += [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]
        if not named:
            raise DataError(f"{path}: has no sheet {quote(wanted)}. Give --sheet one of {titles}.")
        return named[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    tops = [(s, [row for _, row in islice(_rows(s, path), SEARCHED_ROWS)]) for s in visible]
    filled = [sheet for sheet, top in tops if top]
    headed = [sheet for sheet, top in tops if find_header(top, collector.options) is not None]
    chosen, *others = headed or filled or visible
    if others and filled:
        raise DataError(f"{path}: several sheets may hold examples. Give --sheet one of {titles}.")
    if len(filled) > 1:
        collector.tell(str(path), f"read only the sheet {quote(chosen.title)}, of {titles}")
    return chosen


def _rows(sheet: Any, path: Path) -> Iterator[tuple[int, Row]]:
    sheet.reset_dimensions()  # The stated size is often wrong, either way.
    title = sheet.title if sheet.title.isprintable() else quote(sheet.title)
    seen = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        seen += len(row) or 1
        _check_size(seen, MAX_CELLS, "cells", path)
        cells = ["" if c.value is None else _text(c.value, c.number_format or "") for c in row]
        if any(cells):
            yield number, Row(f"{path}[{title}]:{number}", cells)


def _fill_merged(rows: list[tuple[int, Row]], xml: bytes, path: Path) -> None:
    """A cell merged down several rows, often an intent, belongs to each of them."""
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


def _text(value: object, style: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return Converted(*_number_spellings(value, style))
    if isinstance(value, datetime.datetime):
        if value.time() == datetime.time():
            return Converted(*_date_spellings(value))
        times = _time_spellings(value.time())
        return Converted(*(f"{day} {time}" for day in _date_spellings(value) for time in times))
    if isinstance(value, datetime.date):
        return Converted(*_date_spellings(value))
    if isinstance(value, datetime.time):
        return Converted(*_time_spellings(value))
    if isinstance(value, datetime.timedelta):
        hours, minutes = divmod(int(value.total_seconds()) // 60, 60)
        return Converted(str(value) if value.seconds % 60 else f"{hours}:{minutes:02}")
    return unguard(str(value).replace("_x000D_", "").strip())


def _number_spellings(number: float, style: str) -> list[str]:
    if "%" in style:
        return [f"{number * 100:.15g}%"]
    shortest = str(number) if isinstance(number, int) else f"{number:.15g}"
    padded = shortest.zfill(len(style)) if re.fullmatch("0{2,30}", style) else shortest
    return [padded, f"{number:,.15g}", f"{number:.2f}", f"{number:,.2f}", f"{number:.1f}"]


def _date_spellings(date: datetime.date) -> list[str]:
    year, month, day = date.year, date.month, date.day
    name = _MONTHS.split()[month - 1]
    words = [f"{n} {day}" for n in (name, name[:3])] + [f"{day} {n}" for n in (name, name[:3])]
    digits = [f"{month}/{day}", f"{day}/{month}", f"{month:02}/{day:02}", f"{day:02}/{month:02}"]
    return [  # with the year first, so that the longest wins
        f"{year}-{month:02}-{day:02}",
        f"{year}/{month}/{day}",
        f"{year}年{month}月{day}日",
        *(f"{start}{gap}{year}" for start in words for gap in (" ", ", ")),
        *(f"{start}/{year}" for start in digits),
        *words,
        *digits,
        f"{month}月{day}日",
    ]


def _time_spellings(time: datetime.time) -> list[str]:
    rest = f":{time.minute:02}" + (f":{time.second:02}" if time.second else "")
    hour, half = time.hour % 12 or 12, "am" if time.hour < 12 else "pm"
    whole = [f"{hour} {half}"] if rest == ":00" else []
    return [f"{time.hour}{rest}", f"{time.hour:02}{rest}", f"{hour}{rest} {half}", *whole]


def _check_size(size: int, limit: int, unit: str, path: Path) -> None:
    if size > limit:
        raise DataError(
            f"{path}: the workbook is over the limit of {limit:,} {unit}. Save the sheet as CSV."
        )

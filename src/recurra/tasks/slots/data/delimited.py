"""CSV and TSV files as rows of cells, whichever separator they were saved with."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from recurra.tasks.slots.data.cells import Row, unguard
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.header import SEARCHED_ROWS, find_header
from recurra.tasks.slots.data.messages import quote
from recurra.text.files import TextFile

_SEPARATORS = ",;\t|，"
_DECLARED = re.compile(r'"?sep=([^"\n])"?[^\w\n]*\n', re.IGNORECASE)  # a first line for Excel


def has_header(file: TextFile, collector: Collector) -> bool:
    return any(_fit(file, separator, collector)[0] for separator in _SEPARATORS)


def delimited_rows(file: TextFile, collector: Collector) -> list[Row]:
    """The rows that are not empty, with white space taken off the ends of each cell."""
    if declared := _DECLARED.match(file.text):
        file, separator = TextFile(file.name, file.text[declared.end() - 1 :]), declared[1]
    else:
        usual = "\t" if file.name.lower().endswith(".tsv") else ","
        separator = max(usual + _SEPARATORS, key=lambda tried: _fit(file, tried, collector))
    parsed = list(_parse(file, separator))
    # Scripts write tabs between cells and leave quotation marks as they are.
    if separator == "\t" and any(
        isinstance(r, DataError) or "\t" in "".join(r.cells) for r in parsed
    ):
        parsed = list(_parse(file, separator, quoted=False))
    rows = [row for row in parsed if isinstance(row, Row)]
    header = find_header(rows, collector.options)
    usual_width = _usual_width(rows[header:])[0]
    width = usual_width if header is None else len(rows[header].cells)
    kept: list[Row] = []
    for row in parsed:
        with collector.recovering():
            if isinstance(row, DataError):
                raise row
            too_wide = any(row.cells[width:]) or len(row.cells) > max(width, usual_width)
            if too_wide and len(kept) >= (header or 0):
                raise DataError(
                    f"{row.source}: expected {width} cells, but got {len(row.cells)}. Put double "
                    f"quotes around text that holds {quote(separator)}."
                )
            kept.append(row)
    return kept


def _fit(file: TextFile, separator: str, collector: Collector) -> tuple[int, int]:
    """How well a separator suits the file: the header's width, or how many rows are alike."""
    sample = islice(_parse(file, separator), SEARCHED_ROWS)
    rows = [row for row in sample if isinstance(row, Row)]
    if (header := find_header(rows, collector.options)) is not None:
        return len(rows[header].cells), 0
    width, count = _usual_width(rows)
    return 0, count if width > 1 else 0


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    return (Counter(len(row.cells) for row in rows).most_common(1) or [(0, 0)])[0]


def _parse(file: TextFile, separator: str, quoted: bool = True) -> Iterator[Row | DataError]:
    reader = csv.reader(
        io.StringIO(file.text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=separator != " ",
        strict=True,
    )
    while True:
        source = f"{file.name}:{reader.line_num + 1}"
        try:
            cells = [unguard(cell.strip()) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield DataError(
                f"{source}: not a valid row: {quote(str(error))}. A cell that opens with a double "
                'quote must close with one, and writes each quote inside it as "".'
            )
        else:
            if any(cells):
                yield Row(source, cells)

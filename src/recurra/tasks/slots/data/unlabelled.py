"""Sentences without labels: plain lines, a table's column, or the texts of labelled data."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from recurra.tasks.base import Source
from recurra.tasks.slots.data import formats, records
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.columns import Table, header_names
from recurra.tasks.slots.data.dataset import DataError, ReadOptions
from recurra.text.files import TextFile, quote
from recurra.text.tables import (
    Broken,
    HeaderNames,
    Row,
    delimited_rows,
    find_header,
    header_key,
    workbook_rows,
)

_OPTION = "--unlabelled-column"
_DOCUMENTS = (".json", ".jsonl", ".ndjson", ".yml", ".yaml", ".conll", ".zip", *formats.NOT_TEXT)
_RECORD = re.compile(r'\s*+\{\s*+"')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FIRST_LINE = re.compile(r"\s*+(.*)")


class Unlabelled(NamedTuple):
    """The distinct texts in the order read, and what the user should be told."""

    texts: list[str]
    notices: tuple[str, ...]


def read_unlabelled(source: object, column: str | None, encoding: str | None) -> Unlabelled:
    """Read a path, several, or records with a `text`. Any labels are ignored."""
    items = Source.of(source).items
    paths = Source(items).paths
    collector = Collector(ReadOptions(encoding=encoding, text_column=column))
    if len(paths) < len(items):
        texts = [example.text for example in records.from_dicts(items).examples]
    else:
        texts = [text for path in paths for text in _texts(path, collector)]
    if not (
        distinct := list(dict.fromkeys(filter(None, (_COLOUR.sub("", t).strip() for t in texts))))
    ):
        where = ", ".join(map(str, paths)) or "an empty list"
        raise DataError(f"Found no unlabelled sentences in {where}. Write one on each line.")
    return Unlabelled(distinct, collector.finish().notices)


def _texts(path: Path, collector: Collector) -> Iterable[str]:
    suffix, names = path.suffix.lower(), header_names(collector.options)
    if suffix in formats.WORKBOOKS:
        try:
            return _column(workbook_rows(path, names, None, collector.tell), collector)
        except OSError as error:
            raise DataError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if suffix in _DOCUMENTS:
        encoding = collector.options.get("encoding")
        return [example.text for example in formats.read(path, encoding=encoding).examples]
    file = collector.open(path)
    if _RECORD.match(file.text):
        found = Collector(ReadOptions())
        records.read_json_lines(file, found)
        return [example.text for example in found.examples]
    first = {header_key(cell.strip('"')) for cell in re.split("[,;\t|，]", _first_line(file))}
    lines = [line for line in file.lines() if line.strip()]
    is_table = (
        suffix in (".csv", ".tsv")
        or collector.options.get("text_column")
        or not first.isdisjoint(names[0])
        or 2 * sum("\t" in line.strip() for line in lines) > len(lines)
    )
    return _delimited(file, names, collector) if is_table else lines


def _first_line(file: TextFile) -> str:
    found = _FIRST_LINE.match(file.text)
    return found[1] if found else ""


def _delimited(file: TextFile, names: HeaderNames, collector: Collector) -> Iterable[str]:
    errors: list[DataError] = []
    rows = delimited_rows(file, names, errors.append)
    header = find_header(rows, names)
    if errors and rows and len(rows[header or 0].cells) == 1:
        # In a single column, a comma or a quote is part of the sentence.
        lines = [line for line in file.lines() if line.strip()]
        return lines[0 if header is None else header + 1 :]
    if errors:
        raise errors[0]
    return _column(rows, collector)


def _column(rows: list[Row], collector: Collector) -> Iterator[str]:
    number = find_header(rows, header_names(collector.options))
    if not (body := rows if number is None else rows[number + 1 :]):
        return
    header = Row(rows[0].source, []) if number is None else rows[number]
    table = Table(header, body)
    names = {*header_names({})[0]}
    if wanted := collector.options.get("text_column"):
        found = table.given(wanted, _OPTION)[:1]
    elif names.isdisjoint(map(header_key, header.cells)):
        found = table.free
    elif not (found := table.named({"text"}) or table.named(names)):
        raise DataError(f"{header.source}: the column that is headed as the sentences is empty.")
    if len(found) != 1:
        first = ", ".join(map(quote, (header.cells or body[0].cells)[:8]))
        raise DataError(
            f"{header.source}: expected one column named text, but the row holds {first}. Name the "
            f"sentences' column with {_OPTION}, by its header or its number."
        )
    for cell in table.cells(found[0]):
        if not isinstance(cell, Broken) and cell != header.cell(found[0]):
            yield str(cell)

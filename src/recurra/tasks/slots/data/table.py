"""Examples from the rows of a table, whether a CSV file's or a workbook's.

Slots are marked in the sentence, have a column each, or share one as tags or spans.
"""

import re
from pathlib import Path

from recurra.tasks.slots.data import label_cells
from recurra.tasks.slots.data.collector import Collector, align
from recurra.tasks.slots.data.columns import Columns, Table, choose_columns, header_names
from recurra.tasks.slots.data.dataset import DataError, ReadOptions, Span
from recurra.tasks.slots.data.huggingface import ClassNames, tagged
from recurra.tasks.slots.data.markup import (
    LINK_MARK,
    has_brackets,
    hide_escaped,
    parse_colon_markup,
    parse_escaped,
    parse_markup,
)
from recurra.tasks.slots.data.row_groups import by_sentence
from recurra.tasks.slots.data.slot_columns import Sentence, is_blank, place_slots
from recurra.text.cell_formats import Converted
from recurra.text.files import TextFile, quote
from recurra.text.tables import (
    Broken,
    Row,
    delimited_rows,
    find_header,
    has_header,
    header_key,
    untrimmed,
    workbook_rows,
)

_SPACED_COLON = re.compile(r"\[[\w./#-]++ : ")


def looks_like_table(file: TextFile, options: ReadOptions) -> bool:
    return bool(options.get("text_column")) or has_header(file, header_names(options))


def read_delimited(file: TextFile, collector: Collector) -> None:
    rows = delimited_rows(file, header_names(collector.options), collector.fail)
    _read_rows(rows, Path(file.name), collector)


def read_workbook(path: Path, collector: Collector) -> None:
    names, sheet = header_names(collector.options), collector.options.get("sheet")
    _read_rows(workbook_rows(path, names, sheet, collector.tell), path, collector)


def _read_rows(rows: list[Row], path: Path, collector: Collector) -> None:
    if not rows:
        return
    header = Row(rows[0].source, [])
    if (number := find_header(rows, header_names(collector.options))) is not None:
        for title in rows[:number]:
            collector.note(title.source, "skipped a row above the header", quote(max(title.cells)))
        header, names = rows[number], list(map(header_key, rows[number].cells))
        # Tables that were joined end to end repeat their header.
        rows = [
            row
            for row in rows[number + 1 :]
            if len(names) == 1
            or any(header_key(a) != b for a, b in zip(row.cells, names, strict=False))
        ]
    if not rows or not (table := by_sentence(Table(header, rows), collector)).rows:
        return
    classes = ClassNames(path, collector)
    reader = _RowReader(table, classes, collector)
    before, errors = len(collector.examples), len(collector.errors)
    for row in table.rows:
        with collector.recovering():
            reader.add(row)
    classes.verify()
    examples = collector.examples[before:]
    if len(collector.errors) == errors and not any(example.slots for example in examples):
        advice = "Mark them as [text](slot), or give each slot a column"
        collector.tell(header.source, f"the table has no slots. {advice}")


class _RowReader:
    def __init__(self, table: Table, names: ClassNames, collector: Collector) -> None:
        self._header, self._names, self._collector = table.header, names, collector
        self._columns: Columns = choose_columns(table, collector)
        cells = (row.cells[self._columns.text] for row in table.marked(self._columns.text))
        self._has_links = any(LINK_MARK.search(hide_escaped(cell)) for cell in cells)

    def add(self, row: Row) -> None:
        columns, source = self._columns, row.source
        self._check_cells(row)
        if columns.tags is not None:
            text, spans = self._tagged(row)
        else:
            text, spans = self._spanned(row) if columns.spans else self._marked(row)
        if cells := [(slot, row.cell(n)) for n, slot in columns.slots.items() if row.cell(n)]:
            spans = place_slots(Sentence(text), spans, cells, source)
        intent = label_cells.intent(str(row.cell(columns.intent)), source)
        partition, confidence = (
            row.cell(columns.partition),
            _confidence(row.cell(columns.confidence)),
        )
        stated = bool(row.cell(columns.tags)) or any(map(row.cell, columns.spans))
        self._collector.add(text, intent, spans, source, partition, confidence, states_slots=stated)

    def _check_cells(self, row: Row) -> None:
        cell, intent = row.cell(self._columns.text), row.cell(self._columns.intent)
        for broken in (str(given) for given in (cell, intent) if isinstance(given, Broken)):
            raise DataError(
                f"{row.source}: expected text, but got the spreadsheet's error {quote(broken)}. "
                "Type it again after an apostrophe, so that it is not taken for a formula."
            )
        if isinstance(cell, Converted):
            what = (
                "a sentence is stored as a number, date or time, and may have been typed otherwise"
            )
            self._collector.note(row.source, what, quote(str(cell)))
        elif "\n" in cell and self._columns.tags is None:
            what = "a cell of several lines is read as one sentence; check its quotation marks"
            self._collector.note(row.source, what, quote(cell))

    def _marked(self, row: Row) -> tuple[str, list[Span]]:
        raw = str(row.cell(self._columns.raw))
        line = str(row.cell(self._columns.text)) or raw
        if not raw and not has_brackets(line):
            return line, []
        visible = hide_escaped(line)
        # Among `[text](slot)`, `[Live: 1975]` is more likely a title than a slot.
        links = LINK_MARK.search(visible) or (self._has_links and not _SPACED_COLON.search(visible))
        parse = parse_markup if links else parse_colon_markup
        text, spans = parse_escaped(parse, line, row.source, self._collector)
        aligned = align(text, spans, raw) if raw else None
        return (text, spans) if aligned is None else (raw, aligned)

    def _tagged(self, row: Row) -> tuple[str, list[Span]]:
        columns = self._columns
        tokens, tags, raw = (str(row.cell(n)) for n in (columns.text, columns.tags, columns.raw))
        if is_blank(tags) and (typed := raw or label_cells.as_typed(tokens)):
            return typed, []  # not labelled yet
        key = self._header.cell(columns.tags).lower() or "tags"
        fields = label_cells.tag_fields(tokens, key, tags, row.source)
        typed = raw or label_cells.as_typed(tokens)
        return tagged(fields, key, typed, self._names, self._collector)

    def _spanned(self, row: Row) -> tuple[str, list[Span]]:
        text = untrimmed(row.cell(self._columns.text))
        cells = ((str(row.cell(n)), self._header.cell(n)) for n in self._columns.spans)
        if isinstance(tokens := label_cells.decode(text), list):
            return label_cells.token_spans(*next(cells), tokens, row.source, self._collector)
        found = (label_cells.spans(*cell, text, row.source, self._collector) for cell in cells)
        return text, list(dict.fromkeys(span for spans in found for span in spans))


def _confidence(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"[01]([.,][0-9]+)?", cell) else None

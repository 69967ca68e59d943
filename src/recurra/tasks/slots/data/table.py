"""Examples from the rows of a table, whether a CSV file's or a workbook's."""

import re

from recurra.tasks.slots.data.alignment import align
from recurra.tasks.slots.data.cells import Broken, Converted, Row
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.columns import Columns, choose_columns
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.header import find_header, plain
from recurra.tasks.slots.data.markup import (
    LINK_MARK,
    hide_escaped,
    parse_colon_markup,
    parse_escaped,
    parse_markup,
)
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.placing import Sentence, place_slots

_SPACED_COLON = re.compile(r"\[[\w./#-]++ : ")


def read_table(rows: list[Row], collector: Collector) -> None:
    if not rows:
        return
    header, number = Row(rows[0].source, []), find_header(rows, collector.options)
    if number is not None:
        for title in rows[:number]:
            collector.note(title.source, "skipped a row above the header", quote(max(title.cells)))
        header, names = rows[number], list(map(plain, rows[number].cells))
        # Tables that were joined end to end repeat their header.
        rows = [
            row
            for row in rows[number + 1 :]
            if len(names) == 1 or any(plain(a) != b for a, b in zip(row.cells, names, strict=False))
        ]
    if not rows:
        return
    columns = choose_columns(header, rows, collector)
    has_links = any(LINK_MARK.search(hide_escaped(row.cell(columns.text))) for row in rows)
    before, errors = len(collector.examples), len(collector.errors)
    for row in rows:
        with collector.recovering():
            _add(row, columns, has_links, collector)
    examples = collector.examples[before:]
    if len(collector.errors) == errors and not any(example.slots for example in examples):
        advice = "Mark them as [text](slot), or give each slot a column"
        collector.tell(header.source, f"the table has no slots. {advice}")


def _add(row: Row, columns: Columns, has_links: bool, collector: Collector) -> None:
    source, cell, intent = row.source, row.cell(columns.text), row.cell(columns.intent)
    for broken in (str(given) for given in (cell, intent) if isinstance(given, Broken)):
        raise DataError(
            f"{source}: expected text, but got the spreadsheet's error {quote(broken)}. Type it "
            "again after an apostrophe, so that it is not taken for a formula."
        )
    if isinstance(cell, Converted):
        what = "a sentence is stored as a number, date or time, and may have been typed otherwise"
        collector.note(source, what, quote(str(cell)))
    elif "\n" in cell:
        what = "a cell of several lines is read as one sentence; check its quotation marks"
        collector.note(source, what, quote(cell))
    line = str(cell) or row.cell(columns.raw)
    visible = hide_escaped(line)
    # Among `[text](slot)`, `[Live: 1975]` is more likely a title than a slot.
    links = LINK_MARK.search(visible) or (has_links and not _SPACED_COLON.search(visible))
    text, spans = parse_escaped(
        parse_markup if links else parse_colon_markup, line, source, collector
    )
    if (aligned := align(text, spans, raw := str(row.cell(columns.raw)))) is not None:
        text, spans = raw, aligned
    if cells := [(slot, row.cell(n)) for n, slot in columns.slots.items() if row.cell(n)]:
        spans = place_slots(Sentence(text), spans, cells, source)
    confidence = _confidence(row.cell(columns.confidence))
    collector.add(text, str(intent), spans, source, row.cell(columns.partition), confidence)


def _confidence(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"[01]([.,][0-9]+)?", cell) else None

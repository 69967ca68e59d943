"""Lists of a slot's known values, given beside the data."""

import os
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.columns import header_names
from recurra.tasks.slots.data.dataset import DataError
from recurra.text.files import quote
from recurra.text.tables import Row, delimited_rows, header_key, workbook_rows


def read_lookups(collector: Collector) -> None:
    """Add each list to its slot's entity. The examples must have been read."""
    slots = collector.slot_names()
    known = slots | set(map(collector.entity_of, slots))
    for slot, paths in (collector.options.get("lookups") or {}).items():
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            with collector.recovering():
                if slot not in known:
                    listed = ", ".join(map(quote, sorted(slots)[:30])) or "none"
                    raise DataError(
                        f"{path}: is a lookup list for {quote(slot)}, which no example marks. "
                        f"Mark it in a few examples, or name one of the data's slots: {listed}."
                    )
                _add(slot, Path(path), collector)


def _add(slot: str, path: Path, collector: Collector) -> None:
    rows = _rows(path, collector)
    headers = (header_key(slot), header_key(slot) + "s", "name", "value")
    if rows and header_key(max(rows[0].cells)) in headers:
        collector.note(rows.pop(0).source, "skipped a lookup list's header")
    if not rows:
        raise DataError(f"{path}: the lookup list is empty. Give one value a line.")
    for row in rows:
        value, *others = filter(None, row.cells)
        if others:
            raise DataError(
                f"{row.source}: expected one value a line, but {quote(others[0])} follows "
                f"{quote(value)}. Keep one column."
            )
        collector.add_lookup(collector.entity_of(slot), value, row.source)


def _rows(path: Path, collector: Collector) -> list[Row]:
    # The options that choose a sheet and columns are about the examples.
    default = Collector()
    names = header_names(default.options)
    if path.suffix.lower() == ".xlsx" and path.is_file():
        return workbook_rows(path, names, None, default.tell)
    file = collector.open(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return delimited_rows(file, names, default.fail)
    lines = ((number, line.strip()) for number, line in enumerate(file.lines(), 1))
    return [Row(f"{file.name}:{n}", line.split("\t")) for n, line in lines if line]

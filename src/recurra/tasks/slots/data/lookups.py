"""Lists of a slot's known values that are given beside the data, and what is asked of them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import RULES, DataError, Dataset, ReadOptions
from recurra.text.files import quote, without_fence
from recurra.text.tables import (
    Broken,
    HeaderNames,
    Row,
    delimited_rows,
    find_header,
    has_header,
    header_key,
    workbook_rows,
)

_NAMES = frozenset({"name", "names", "text", "synonym", "alias", "名称", "名字", "名稱"})
_IDS = frozenset({"id", "ids", "code", "key", "编号", "代码", "编码", "編號", "代碼"})
# Beside a name, this is the id. Beside an id, or alone, it is the name.
_VALUE = "value"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


def read_lookups(collector: Collector) -> None:
    """Follow the options `match`, `lookups` and `closed`. The examples must have been read."""
    options = collector.options
    for slot in _names(options.get("match")):
        collector.match(slot, RULES, "--match")
    slots = collector.slot_names() | collector.matched.keys()
    known = slots | set(map(collector.entity_of, slots))
    listed = ", ".join(map(quote, sorted(slots)[:30])) or "none"
    advice = f"Mark it in a few examples, give --match, or name one of the data's slots: {listed}."
    read: dict[Path, list[tuple[str, str, str]]] = {}
    lookups = options.get("lookups") or {}
    headers = _headers(lookups)
    for slot, given in lookups.items():
        for part in [given] if isinstance(given, str | os.PathLike | Mapping) else given:
            with collector.recovering():
                source = "lookups" if isinstance(part, Mapping) else str(part)
                if slot not in known:
                    what = f"is a lookup list for {quote(slot)}, which no example marks"
                    raise DataError(f"{source}: {what}. {advice}")
                if isinstance(part, Mapping):
                    entries = [(str(name), str(own), source) for name, own in part.items()]
                elif not (entries := read.get(Path(part), [])):
                    entries = read[Path(part)] = _entries(Path(part), headers, collector)
                collector.add_lookups(collector.entity_of(slot), entries)
    for name in _names(options.get("closed")):
        with collector.recovering():
            if name not in known:
                raise DataError(f"--closed names {quote(name)}, which no example marks. {advice}")
            collector.closed |= {s for s in slots if name in (s, collector.entity_of(s))}


def with_lookups(data: Dataset, options: ReadOptions) -> Dataset:
    """The same for data that was read already, or made in Python."""
    if unfit := options.keys() - {"lookups", "closed", "match"}:
        raise DataError(f"{min(unfit)} is for reading files, but the examples are in no file.")
    collector = Collector(options)
    collector.examples, collector.closed = list(data.examples), set(data.closed)
    collector.matched = dict(data.matched)
    for slot, entity in data.entities.items():
        collector.set_entity(slot, entity, None, "the data")
    for entity in data.lookups:
        collector.add_lookups(entity, ((*each, "the data") for each in data.entries(entity)))
    read_lookups(collector)
    new = collector.finish()
    notices = tuple(dict.fromkeys([*data.notices, *new.notices]))
    return replace(
        data,
        lookups=new.lookups,
        ids=new.ids,
        closed=new.closed,
        matched=new.matched,
        notices=notices,
    )


def read_entries(slot: str, path: Path) -> list[tuple[str, str]]:
    """A list's names, each with its id or else an empty one."""
    return [entry[:2] for entry in _entries(path, _headers([slot]), Collector())]


def _headers(slots: Iterable[str]) -> frozenset[str]:
    return frozenset(header_key(slot) + end for slot in slots for end in ("", "s", "name"))


def _names(given: str | Iterable[str] | None) -> list[str]:
    """Each item is a slot, or several with commas between them."""
    items = [given] if isinstance(given, str) else given or ()
    return [name.strip() for item in items for name in item.split(",")]


def _entries(path: Path, slots: frozenset[str], collector: Collector) -> list[tuple[str, str, str]]:
    """Each name with its id, which may be empty, and its place."""
    names = (_NAMES | slots | {_VALUE}, _IDS | {_VALUE})
    rows = _rows(path, names, collector)
    columns = None
    if (number := _header(rows, names)) is not None:
        header, rows = rows[number], rows[number + 1 :]
        columns = _columns(header, slots)
        collector.note(header.source, "skipped a lookup list's header")
    if not rows:
        raise DataError(f"{path}: the lookup list is empty. Give one value a line.")
    name_column, id_column = columns or _unnamed_columns(rows)
    if not columns and id_column is not None:
        rows = _below_titles(rows, id_column, collector)
        if all(row.cell(name_column).isupper() > row.cell(id_column).isupper() for row in rows):
            what = "the first column is read as names, though it looks like ids. A header would say"
            collector.note(rows[0].source, what)
    entries = []
    for row in rows:
        name, own = row.cell(name_column), row.cell(id_column)
        if not name or _CONTROL.search(name) or Broken in (type(name), type(own)):
            got = quote(name or own or max(row.cells))
            raise DataError(f"{row.source}: expected a name and perhaps its id, but got {got}.")
        entries.append((name, own, row.source))
    return entries


def _below_titles(rows: list[Row], id_column: int, collector: Collector) -> list[Row]:
    """Rows with no id are titles if they come first, and all the others have one."""
    first = next(number for number, row in enumerate(rows) if row.cell(id_column))
    if 0 < first < len(rows) - first and all(row.cell(id_column) for row in rows[first:]):
        collector.note(
            rows[0].source, "skipped a list's title, which has no id", quote(max(rows[0].cells))
        )
        return rows[first:]
    return rows


def _header(rows: list[Row], names: HeaderNames) -> int | None:
    """The header's row. In one column only the first row can be it: any other is a name."""
    number = find_header(rows, names)
    if number is None or sum(map(bool, rows[number].cells)) > 1:
        return number
    return 0 if number == 0 and header_key(max(rows[0].cells)) in names[0] else None


def _columns(header: Row, slots: frozenset[str]) -> tuple[int, int | None] | None:
    """The columns of the names and the ids, if the header has several."""
    keys = {n: header_key(cell) for n, cell in enumerate(header.cells) if cell}
    if len(keys) == 1:
        return None
    names = [n for n, key in keys.items() if key in _NAMES | slots]
    ids = [n for n, key in keys.items() if key in _IDS]
    for own in (names, ids):  # A column that is left over must be the other one.
        rest = [n for n in keys if n not in (*names, *ids)]
        own += [n for n in rest if not own and (len(keys) == 2 or keys[n] == _VALUE)]
    if len(names) != 1 or len(ids) != 1:
        got = ", ".join(quote(header.cells[n]) for n in list(keys)[:8])
        raise DataError(
            f"{header.source}: expected one column of names and one of ids, but got {got}. "
            "Head them `name` and `id`."
        )
    return names[0], ids[0]


def _unnamed_columns(rows: list[Row]) -> tuple[int, int | None]:
    filled = sorted({n for row in rows for n, cell in enumerate(row.cells) if cell})
    if len(filled) > 2:
        row = next(row for row in rows if row.cell(filled[2]))
        raise DataError(
            f"{row.source}: expected a name and perhaps its id, but "
            f"{quote(row.cell(filled[2]))} is in a third column. Keep two columns, or head the "
            "two `name` and `id`."
        )
    first, second = (*filled, None)[:2]
    assert first is not None
    numbered = (row.cell(first).isdigit() and not row.cell(second).isdigit() for row in rows)
    if second is not None and all(numbered):
        raise DataError(
            f"{rows[0].source}: expected names and then ids, but the first column has only "
            "numbers. Head the two columns `id` and `name`, in the order that they have."
        )
    return first, second


def _rows(path: Path, names: HeaderNames, collector: Collector) -> list[Row]:
    default = Collector()  # The options that choose a sheet and columns are about the examples.
    if path.suffix.lower() == ".xlsx" and path.is_file():
        return workbook_rows(path, names, None, default.tell)
    file = without_fence(collector.open(path))
    if path.suffix.lower() in (".csv", ".tsv"):
        return delimited_rows(file, names, default.fail)
    if "\t" not in file.text and has_header(file, names):
        rows = delimited_rows(file, names, lambda _: None)
        if sum(map(bool, rows[find_header(rows, names) or 0].cells)) > 1:
            return delimited_rows(file, names, default.fail)
    return [
        Row(f"{file.name}:{number}", [cell.strip() for cell in line.split("\t")])
        for number, line in enumerate(file.lines(), 1)
        if line.strip()
    ]

"""Tables with several rows for a sentence, one a token or one a slot, as tables with one."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from recurra.tasks.slots.data import tags
from recurra.tasks.slots.data.collector import Collector, align
from recurra.tasks.slots.data.columns import (
    INTENT_NAMES,
    TAG_NAMES,
    TEXT_NAMES,
    TOKEN_NAMES,
    Table,
    names,
)
from recurra.tasks.slots.data.dataset import DataError
from recurra.text.files import quote
from recurra.text.tables import Row, header_key, untrimmed

_ID_NAME = re.compile(
    r"(?:sent|doc|utt|query|message|example|text|token|word|句子?|)[a-z]*?"
    r"(?:id|idx|index|no|nr|num|number|#|编号|編號|序号|序號)|sent|doc|document|position"
)
_STARTS = names("start startoffset startchar startindex startpos begin", "")
_ENDS = names("end endoffset endchar endindex endpos", "")
_SLOT_NAMES = names("label slot slotname slottype entitytype type tag", "entity")
_LONGEST_SENTENCE = 200  # tokens, in a table that does not say where sentences end


def by_sentence(table: Table, collector: Collector) -> Table:
    """The table itself if it has a row for each sentence."""
    starts, ends, slots = map(table.named, (_STARTS, _ENDS, _SLOT_NAMES))
    if starts and ends and slots and all(map(_is_offset, table.sample(starts[0]))):
        offsets = (starts[0], ends[0], slots[0])
        return _rebuilt(table, offsets, _from_spans(table, offsets, collector))
    wanted = collector.options.get("text_column")
    named = table.given(wanted, "--text-column") if wanted else []
    named = named or table.named(TOKEN_NAMES) or table.named({"text"}) or table.named(TEXT_NAMES)
    if named and (tag := _tag_column(table, named[0], collector)) is not None:
        used = [*table.named(TEXT_NAMES | TOKEN_NAMES), *_id_columns(table)]
        used += (column for column in table.free if _are_single_tags(table.sample(column)))
        rows = list(_from_tokens(table, named[0], tag, collector))
        if not wanted:
            table.header.cells[named[0]] = "text"
        return _rebuilt(table, {*used, tag} - {named[0]}, rows)
    return table


def _rebuilt(table: Table, used: Iterable[int], sentences: Iterable[tuple[Row, object]]) -> Table:
    """The table with the columns that were used up empty, and one more for the slots."""
    gone, columns = set(used), range(table.width)

    def extended(row: Row, last: str) -> Row:
        return Row(row.source, [*("" if n in gone else row.cell(n) for n in columns), last])

    rows = [extended(row, json.dumps(slots)) for row, slots in sentences]
    return Table(extended(table.header, "spans"), rows)


# A row for each slot, as doccano 1.0 exports it


def _is_offset(cell: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}(\.0)?", cell) is not None


def _from_spans(
    table: Table, columns: tuple[int, int, int], collector: Collector
) -> Iterator[tuple[Row, object]]:
    same = table.named(TEXT_NAMES | {"id", "data"})
    for _, group in groupby(table.rows, lambda row: [untrimmed(row.cell(n)) for n in same]):
        rows = list(group)
        slots: dict[tuple[int, int, str], None] = {}  # Each annotator repeats them.
        with collector.recovering():
            for row in rows:
                start, end, slot = map(row.cell, columns)
                if _is_offset(start) and _is_offset(end):
                    slots[int(float(start)), int(float(end)), slot] = None
                elif start or end or slot:
                    raise DataError(
                        f"{row.source}: expected the offsets of {quote(str(slot))} to be whole "
                        f"numbers, but got {quote(str(start))} and {quote(str(end))}. Correct them."
                    )
            yield rows[0], list(slots)


# A row for each token


def _are_single_tags(cells: list[str]) -> bool:
    marked = [cell for cell in cells if tags.is_tag(cell) and cell[0].isupper()]
    if any(" O" in f"{cell[1:]} " or re.search(r"[ ,;|][BIMELSU]-|^\[", cell) for cell in cells):
        return False
    return 5 * cells.count("O") >= len(cells) > 0 or (
        len(marked) >= 0.8 * len(cells) and any(cell.startswith(("B-", "I-")) for cell in marked)
    )


def _tag_column(table: Table, token: int, collector: Collector) -> int | None:
    words = table.sample(token)
    if 5 * sum(" " in word or (len(word) > 6 and not word.isascii()) for word in words) > len(
        words
    ):
        return None
    others = [n for n in table.free if n not in (token, *table.named(INTENT_NAMES))]
    if found := [n for n in others if _are_single_tags(table.sample(n))]:
        return table.tag_column(found, collector)
    numbered = [n for n in table.named(TAG_NAMES) if all(map(str.isdecimal, table.sample(n)))]
    ids = map(table.sample, table.named({"sentenceid", "sentid", "sentenceidx", "sentence#"}))
    if numbered and any(len(set(cells)) < len(words) for cells in ids):
        raise DataError(
            f"{table.header.source}: the table has a token in each row, but its tags in "
            f"{table.titles(numbered)} are numbers. Replace them by names such as O and B-city."
        )
    return None


def _id_columns(table: Table) -> list[int]:
    return [n for n in table.free if _ID_NAME.fullmatch(header_key(table.header.cell(n)))]


def _changes(rows: list[Row], column: int) -> list[tuple[int, str]]:
    """Empty cells change nothing: often only a sentence's first row is filled."""
    filled = [(n, row.cell(column)) for n, row in enumerate(rows) if row.cell(column)]
    return [(n, cell) for (_, before), (n, cell) in pairwise(filled) if cell != before]


def _sentences(table: Table, token: int) -> list[list[Row]]:
    """A sentence ends where its number, text or intent changes, or else at an empty row."""
    rows, starts = table.rows, set[int]()
    for column in {*_id_columns(table), *table.named(TEXT_NAMES)} - {token}:
        changes = _changes(rows, column)
        # One that changes in every row counts tokens, perhaps anew in each sentence.
        counts_tokens = len(changes) == len(rows) - 1
        starts.update(n for n, cell in changes if not counts_tokens or cell == rows[0].cell(column))
    starts = starts or {n for n, row in enumerate(rows) if row.after_gap and n}
    for column in table.named(INTENT_NAMES):
        starts.update(n for n, _ in _changes(rows, column))
    if not starts and len(rows) > _LONGEST_SENTENCE:
        raise DataError(
            f"{table.header.source}: the table has a token in each row, but nothing tells where a "
            "sentence ends. Add a column sentence_id, or an empty row after each sentence."
        )
    return [rows[a:b] for a, b in pairwise([0, *sorted(starts), len(rows)])]


def _from_tokens(
    table: Table, token: int, tag: int, collector: Collector
) -> Iterator[tuple[Row, object]]:
    sentences = _sentences(table, token)
    plain, by_character = tags.plain_tokens([[r.cell(token) for r in rows] for rows in sentences])
    bare = tags.are_bare([row.cell(tag) for row in table.rows])
    for rows, tokens in zip(sentences, plain, strict=True):
        with collector.recovering():
            source = rows[0].source
            marks = [
                tags.standard_tag(str(row.cell(tag)), str(row.cell(token)), row.source, bare=bare)
                for row in rows
            ]
            text, spans = tags.join_tagged(tokens, marks, source, by_character=by_character)
            for raw in map(rows[0].cell, table.named(TEXT_NAMES)):
                if (aligned := align(text, spans, raw)) is not None:
                    text, spans = str(raw), aligned
            # What all of a sentence's rows agree on, such as its intent, is the sentence's.
            columns = ({row.cell(n) for row in rows} - {""} for n in range(table.width))
            cells = [column.pop() if len(column) == 1 else "" for column in columns]
            cells[token] = text
            yield Row(source, cells), [(span.start, span.end, span.slot) for span in spans]

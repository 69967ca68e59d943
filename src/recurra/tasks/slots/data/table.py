"""Examples from the rows of a table, whether a CSV file's or a workbook's.

The header and then the cells decide what each column holds. Slots are marked in the sentence, or
have a column each, whose values are then found in the sentence.
"""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from recurra.tasks.slots.data.collector import PARTITIONS, Collector, align
from recurra.tasks.slots.data.dataset import DataError, ReadOptions
from recurra.tasks.slots.data.markup import (
    COLON_MARK,
    LINK_MARK,
    hide_escaped,
    parse_colon_markup,
    parse_escaped,
    parse_markup,
)
from recurra.tasks.slots.data.slot_columns import Sentence, place_slots
from recurra.text.cell_formats import Converted
from recurra.text.files import TextFile, quote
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

_MAX_COLUMNS = 1000
_SAMPLE = 200  # filled cells that decide whether a column is a slot

_SPACED_COLON = re.compile(r"\[[\w./#-]++ : ")


def _names(singular: str, others: str) -> frozenset[str]:
    words = singular.split()
    return frozenset((*words, *(word + "s" for word in words), *others.split()))


TEXT_NAMES = _names(
    "text sentence utterance query example phrase question message input request userinput",
    "utt annotutt queries trainingphrase 文本 句子 语句 語句 语料 語料 问题 問題 例句 话术 内容",
)
_INTENT_NAMES = _names("intent intentname intentlabel", "意图 意圖 意图名称 意圖名稱")
# These may as well be slots, so they count only in a column that is nearly full.
_VAGUE_INTENT_NAMES = _names("label category class", "类别 類別 标签 標籤 分类 分類")
_SLOT_NAME_NAMES = _names("slot slotname slottype entity entityname entitytype", "槽位 实体 實體")
_SLOT_VALUE_NAMES = _names("value slotvalue entityvalue", "槽值 槽位值 实体值 實體值")
_PARTITION_NAMES = frozenset(("partition", "split"))
# These hold a slot if their cells stand in the sentences, and are otherwise of no interest.
_BOOKKEEPING_NAMES = _names("id note comment", "# no nr index 序号 序號 编号 編號 备注 備註")
# A topic such as `alarm` often stands in its sentences too, without being a slot.
_TOPIC_NAMES = _names("scenario domain", "")


@dataclass(frozen=True)
class _Columns:
    text: int
    raw: int | None  # the same sentence without markup
    intent: int | None
    partition: int | None
    confidence: int | None
    slots: dict[int, str]


def header_names(options: ReadOptions) -> HeaderNames:
    """The names by which the header row is known, with those that the user gave."""
    given = [options.get("text_column"), options.get("intent_column")]
    named = {header_key(name) for name in given if name and not name.isdecimal()}
    return (TEXT_NAMES, _INTENT_NAMES | _VAGUE_INTENT_NAMES, *({name} for name in named))


def looks_like_table(file: TextFile, options: ReadOptions) -> bool:
    return bool(options.get("text_column")) or has_header(file, header_names(options))


def read_delimited(file: TextFile, collector: Collector) -> None:
    _read_rows(delimited_rows(file, header_names(collector.options), collector.fail), collector)


def read_workbook(path: Path, collector: Collector) -> None:
    names, sheet = header_names(collector.options), collector.options.get("sheet")
    _read_rows(workbook_rows(path, names, sheet, collector.tell), collector)


def _read_rows(rows: list[Row], collector: Collector) -> None:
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
    if not rows:
        return
    columns = _choose_columns(header, rows, collector)
    has_links = any(LINK_MARK.search(hide_escaped(row.cell(columns.text))) for row in rows)
    before, errors = len(collector.examples), len(collector.errors)
    for row in rows:
        with collector.recovering():
            _add_row(row, columns, has_links, collector)
    examples = collector.examples[before:]
    if len(collector.errors) == errors and not any(example.slots for example in examples):
        advice = "Mark them as [text](slot), or give each slot a column"
        collector.tell(header.source, f"the table has no slots. {advice}")


def _add_row(row: Row, columns: _Columns, has_links: bool, collector: Collector) -> None:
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
    partition = row.cell(columns.partition)
    collector.add(text, str(intent), spans, source, partition, confidence, states_slots=False)


def _confidence(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"[01]([.,][0-9]+)?", cell) else None


# What each column holds


def _choose_columns(header: Row, rows: list[Row], collector: Collector) -> _Columns:
    """`header` has no cells if the table has no header."""
    table, options = _Table(header, rows), collector.options
    given = {name: table.given(name, "--slot-column") for name in options.get("slot_columns") or ()}
    slots = {
        column: (header.cell(column) or name) if name.isdecimal() else name
        for name, columns in given.items()
        for column in columns
    }
    wanted_text, wanted_intent = options.get("text_column"), options.get("intent_column")
    intent = table.given(wanted_intent, "--intent-column")[0] if wanted_intent else None
    table.take(intent, *slots)
    text = table.given(wanted_text, "--text-column")[0] if wanted_text else table.text_column()
    table.take(text)
    raw = next(iter(table.named(TEXT_NAMES)), None) if table.marked(text) else None
    if intent is None:
        intent = table.intent_column(collector)
    partition = table.partition_column()
    confidence = next(iter(table.named({"confidence"})), None)
    table.take(intent, partition, confidence)
    candidates, topics = table.slot_columns(text), table.named(_TOPIC_NAMES)
    if not given:
        table.refuse_pairs()
        # Capitals in `Text` are the header's style, so those in `Origin` are too.
        styled = header.cell(text)[:1].isupper()
        for column in (column for column in candidates if column not in topics):
            name = header.cells[column]
            slots[column] = (
                name.lower() if styled and (name.isupper() or name[0].isupper()) else name
            )
    dull = table.named(_BOOKKEEPING_NAMES | _TOPIC_NAMES)
    table.take(raw, *slots, *(column for column in dull if column not in candidates))
    if unused := table.titles(table.free):
        advice = "If one holds intents or a slot, name it with --intent-column or --slot-column"
        collector.tell(header.source, f"ignored the columns {unused}. {advice}")
    return _Columns(text, raw, intent, partition, confidence, slots)


class _Table:
    def __init__(self, header: Row, rows: list[Row]) -> None:
        self._header, self._rows = header, rows
        self._filled: dict[int, list[Row]] = {}
        for row in rows:
            for column, cell in enumerate(row.cells):
                if cell:
                    self._filled.setdefault(column, []).append(row)
        self._width = max(len(header.cells), max(self._filled, default=0) + 1)
        if len(self._filled) > _MAX_COLUMNS:
            raise DataError(
                f"{header.source}: the table is over the limit of {_MAX_COLUMNS:,} columns. "
                "Remove those that hold no labels."
            )
        self.free = sorted(self._filled)

    def take(self, *columns: int | None) -> None:
        self.free = [column for column in self.free if column not in columns]

    def named(self, wanted: frozenset[str] | set[str]) -> list[int]:
        return [column for column in self.free if header_key(self._header.cell(column)) in wanted]

    def titles(self, columns: list[int]) -> str:
        return ", ".join(quote(self._header.cell(column) or column + 1) for column in columns[:20])

    def given(self, name: str, option: str) -> list[int]:
        """The columns that an option names, by header or by number."""
        everything = list(range(self._width))
        found = [n for n in everything if header_key(self._header.cell(n)) == header_key(name)]
        if found := found or [column for column in everything if str(column + 1) == name]:
            return found
        raise DataError(
            f"{self._header.source}: there is no column {quote(name)}. Give {option} one of "
            f"{self.titles(everything)}."
        )

    def marked(self, column: int) -> list[Row]:
        """The rows that have markup in this column."""
        cells = ((row, hide_escaped(row.cells[column])) for row in self._filled.get(column, ()))
        return [row for row, cell in cells if LINK_MARK.search(cell) or COLON_MARK.search(cell)]

    def text_column(self) -> int:
        named = self.named(TEXT_NAMES)
        counts = {column: len(self.marked(column)) for column in self.free}
        # A few stray brackets in another column do not compete.
        marked = [column for column in counts if 3 * counts[column] > max(counts.values())]
        if named:  # Links in a column of answers are not the sentence's markup.
            marked = [c for c in marked if c in named or any(self._echoes(c, n) for n in named[:3])]
        if not self._header.cells and len(self.free) > 1:
            marked = []  # The first row might be a header, and another column the intents.
        exact = [column for column in named if header_key(self._header.cells[column]) == "text"]
        if len(found := marked or exact or named) == 1:
            return found[0]
        if found:
            problem = f"each of the columns {self.titles(found)} could be the sentences"
        elif not TEXT_NAMES.isdisjoint(map(header_key, self._header.cells)):
            problem = "the column that the header gives to the sentences is empty"
        else:
            first = ", ".join(map(quote, (self._header.cells or self._rows[0].cells)[:8]))
            problem = f"expected a header with a column named text, but the row holds {first}"
        raise DataError(
            f"{self._header.source}: {problem}. Name the columns with --text-column and "
            "--intent-column, by their headers or, if there are none, by their numbers."
        )

    def intent_column(self, collector: Collector) -> int | None:
        found = self.named(_INTENT_NAMES)
        if not found:
            vague = self.named(_VAGUE_INTENT_NAMES)
            found = [column for column in vague if self._is_full(column)]
            if len(found) == 1:
                collector.tell(self._header.source, f"read {self.titles(found)} as the intents")
        if len(found) > 1:
            raise DataError(
                f"{self._header.source}: each of the columns {self.titles(found)} could be the "
                "intents. Name one with --intent-column."
            )
        return found[0] if found else None

    def partition_column(self) -> int | None:
        for column in self.named(_PARTITION_NAMES):
            if any(row.cells[column].lower() in PARTITIONS for row in self._filled[column]):
                return column
        return None

    def refuse_pairs(self) -> None:
        """Slots' names in one column and their values in another would all become one slot."""
        kinds, values = self.named(_SLOT_NAME_NAMES), self.named(_SLOT_VALUE_NAMES)
        if kinds and values:
            raise DataError(
                f"{self._header.source}: expected one column for each slot, but got names and "
                f"values in {self.titles(kinds + values)}. Head each slot's column with its name, "
                "or mark the slots in the text as [text](slot)."
            )

    def slot_columns(self, text: int) -> list[int]:
        """The named columns of which at least half the cells are part of their row's sentence."""
        slots = []
        for column in filter(self._header.cell, self.free):
            found = whole = tried = 0
            for row in self._filled[column][:_SAMPLE]:
                sentence = Sentence(row.cell(text))
                if values := sentence.values(row.cells[column]):
                    tried += 1
                    found += bool(sentence.places(values[0]))
                    whole += bool(Sentence(values[0]).places(sentence.text))
            is_copy = self._is_full(column) and 2 * whole > found
            if found and 2 * found >= tried and not is_copy:
                slots.append(column)
        return slots

    def _is_full(self, column: int) -> bool:
        return len(self._filled[column]) >= 0.9 * len(self._rows)

    def _echoes(self, marked: int, other: int) -> bool:
        """Whether one column's marked cells are mostly the other's sentences over again."""
        rows = self.marked(marked)[:10]
        echoes = 0
        for row in rows:
            sentence, cell = row.cell(other)[:200].casefold(), row.cells[marked][:400].casefold()
            blocks = SequenceMatcher(None, sentence, cell, autojunk=False).get_matching_blocks()
            shared = sum(block.size for block in blocks if block.size > 1 or not cell.isascii())
            echoes += shared > 0.8 * len(sentence)
        return 2 * echoes >= len(rows)

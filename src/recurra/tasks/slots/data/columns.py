"""Deciding what each column of a table holds, from its header and then from its cells."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from recurra.tasks.slots.data import header as names
from recurra.tasks.slots.data.cells import Row
from recurra.tasks.slots.data.collector import PARTITIONS, Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.markup import COLON_MARK, LINK_MARK, hide_escaped
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.placing import Sentence

MAX_COLUMNS = 1000

_SAMPLE = 200  # filled cells that decide whether a column is a slot


@dataclass(frozen=True)
class Columns:
    text: int
    raw: int | None  # the same sentence without markup
    intent: int | None
    partition: int | None
    confidence: int | None
    slots: dict[int, str]


def choose_columns(header: Row, rows: list[Row], collector: Collector) -> Columns:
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
    raw = next(iter(table.named(names.TEXT_NAMES)), None) if table.marked(text) else None
    if intent is None:
        intent = table.intent_column(collector)
    partition = table.partition_column()
    confidence = next(iter(table.named({"confidence"})), None)
    table.take(intent, partition, confidence)
    candidates, topics = table.slot_columns(text), table.named(names.TOPIC_NAMES)
    if not given:
        table.refuse_pairs()
        # Capitals in `Text` are the header's style, so those in `Origin` are too.
        styled = header.cell(text)[:1].isupper()
        for column in (column for column in candidates if column not in topics):
            name = header.cells[column]
            slots[column] = (
                name.lower() if styled and (name.isupper() or name[0].isupper()) else name
            )
    dull = table.named(names.BOOKKEEPING_NAMES | names.TOPIC_NAMES)
    table.take(raw, *slots, *(column for column in dull if column not in candidates))
    if unused := table.titles(table.free):
        advice = "If one holds intents or a slot, name it with --intent-column or --slot-column"
        collector.tell(header.source, f"ignored the columns {unused}. {advice}")
    return Columns(text, raw, intent, partition, confidence, slots)


class _Table:
    def __init__(self, header: Row, rows: list[Row]) -> None:
        self._header, self._rows = header, rows
        self._filled: dict[int, list[Row]] = {}
        for row in rows:
            for column, cell in enumerate(row.cells):
                if cell:
                    self._filled.setdefault(column, []).append(row)
        self._width = max(len(header.cells), max(self._filled, default=0) + 1)
        if len(self._filled) > MAX_COLUMNS:
            raise DataError(
                f"{header.source}: the table is over the limit of {MAX_COLUMNS:,} columns. "
                "Remove those that hold no labels."
            )
        self.free = sorted(self._filled)

    def take(self, *columns: int | None) -> None:
        self.free = [column for column in self.free if column not in columns]

    def named(self, wanted: frozenset[str] | set[str]) -> list[int]:
        return [column for column in self.free if names.plain(self._header.cell(column)) in wanted]

    def titles(self, columns: list[int]) -> str:
        return ", ".join(quote(self._header.cell(column) or column + 1) for column in columns[:20])

    def given(self, name: str, option: str) -> list[int]:
        """The columns that an option names, by header or by number."""
        everything = list(range(self._width))
        found = [n for n in everything if names.plain(self._header.cell(n)) == names.plain(name)]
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
        named = self.named(names.TEXT_NAMES)
        counts = {column: len(self.marked(column)) for column in self.free}
        # A few stray brackets in another column do not compete.
        marked = [column for column in counts if 3 * counts[column] > max(counts.values())]
        if named:  # Links in a column of answers are not the sentence's markup.
            marked = [c for c in marked if c in named or any(self._echoes(c, n) for n in named[:3])]
        if not self._header.cells and len(self.free) > 1:
            marked = []  # The first row might be a header, and another column the intents.
        exact = [column for column in named if names.plain(self._header.cells[column]) == "text"]
        if len(found := marked or exact or named) == 1:
            return found[0]
        if found:
            problem = f"each of the columns {self.titles(found)} could be the sentences"
        elif not names.TEXT_NAMES.isdisjoint(map(names.plain, self._header.cells)):
            problem = "the column that the header gives to the sentences is empty"
        else:
            first = ", ".join(map(quote, (self._header.cells or self._rows[0].cells)[:8]))
            problem = f"expected a header with a column named text, but the row holds {first}"
        raise DataError(
            f"{self._header.source}: {problem}. Name the columns with --text-column and "
            "--intent-column, by their headers or, if there are none, by their numbers."
        )

    def intent_column(self, collector: Collector) -> int | None:
        found = self.named(names.INTENT_NAMES)
        if not found:
            vague = self.named(names.VAGUE_INTENT_NAMES)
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
        for column in self.named(names.PARTITION_NAMES):
            if any(row.cells[column].lower() in PARTITIONS for row in self._filled[column]):
                return column
        return None

    def refuse_pairs(self) -> None:
        """Slots' names in one column and their values in another would all become one slot."""
        kinds, values = self.named(names.SLOT_NAME_NAMES), self.named(names.SLOT_VALUE_NAMES)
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

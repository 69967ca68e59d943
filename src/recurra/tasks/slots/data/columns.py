"""What each column of a table holds, as its header and then its cells decide."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

from recurra.tasks.slots.data import label_cells, named_values
from recurra.tasks.slots.data.collector import PARTITIONS, Collector
from recurra.tasks.slots.data.dataset import DataError, ReadOptions
from recurra.tasks.slots.data.markup import has_markup
from recurra.tasks.slots.data.slot_columns import Sentence, is_blank
from recurra.text.files import quote
from recurra.text.tables import HeaderNames, Row, header_key

_ELEMENT = re.compile(r"<([\w.-]{2,50}+)[^<>]*+>[^<>]++</\1>")
_MAX_COLUMNS = 1000
_SAMPLE = 200  # filled cells that decide what a column holds


def names(singular: str, others: str) -> frozenset[str]:
    words = singular.split()
    return frozenset((*words, *(word + "s" for word in words), *others.split()))


TEXT_NAMES = names(
    "text sentence utterance query example phrase question message input request userinput",
    "utt annotutt queries trainingphrase 文本 句子 语句 語句 语料 語料 问题 問題 例句 话术 内容",
)
TOKEN_NAMES = names("token word char character", "seqin 词 詞 字")
INTENT_NAMES = names("intent intentname intentlabel", "意图 意圖 意图名称 意圖名稱")
_VAGUE_TEXT_NAMES = names("content", "data")
# These may as well be slots, so they count only in a column that is nearly full or is no slot.
_VAGUE_INTENT_NAMES = names("label category class choice", "cats 类别 類別 标签 標籤 分类 分類")
_SLOT_NAME_NAMES = names("slot slotname slottype entity entityname entitytype", "槽位 实体 實體")
_SLOT_VALUE_NAMES = names("value slotvalue entityvalue", "槽值 槽位值 实体值 實體值")
# Each of these holds all of a sentence's slots, in one layout or another.
_SLOTS_NAMES = names(
    "nertag slottag slotlabel biotag iobtag", "slots entities spans annotations ner bio iob seqout"
)
TAG_NAMES = _SLOTS_NAMES | names("tag label", "")
# What Label Studio, doccano and pandas add.
_EXPORT_NAMES = names(
    "", "annotationid annotator createdat updatedat leadtime annotationapprover unnamed0"
)
_PARTITION_NAMES = frozenset(("partition", "split"))
# These hold a slot if their cells stand in the sentences, and are otherwise of no interest.
_BOOKKEEPING_NAMES = names(
    "id note comment", "sentenceid # no nr index 序号 序號 编号 編號 备注 備註"
)
# A topic such as `alarm` often stands in its sentences too, without being a slot.
_TOPIC_NAMES = names("scenario domain", "")


@dataclass(frozen=True)
class Columns:
    text: int
    raw: int | None  # the same sentence without markup, or not cut into tokens
    intent: int | None
    partition: int | None
    confidence: int | None
    slots: dict[int, str]  # each holds one slot's values
    tags: int | None
    spans: tuple[int, ...]


def header_names(options: ReadOptions) -> HeaderNames:
    """The names by which the header row is known, with those that the user gave."""
    given = [options.get("text_column"), options.get("intent_column")]
    named = {header_key(name) for name in given if name and not name.isdecimal()}
    texts = TEXT_NAMES | TOKEN_NAMES | _VAGUE_TEXT_NAMES
    return (texts, INTENT_NAMES | _VAGUE_INTENT_NAMES, *({name} for name in named))


class Table:
    """Rows whose columns are taken one by one. `header` has no cells if there is none."""

    def __init__(self, header: Row, rows: list[Row]) -> None:
        self.header, self.rows = header, rows
        self._filled: dict[int, list[Row]] = {}
        self._marked: dict[int, list[Row]] = {}
        for row in rows:
            for column, cell in enumerate(row.cells):
                if cell:
                    self._filled.setdefault(column, []).append(row)
        self.width = max(len(header.cells), max(self._filled, default=0) + 1)
        if len(self._filled) > _MAX_COLUMNS:
            raise DataError(
                f"{header.source}: the table is over the limit of {_MAX_COLUMNS:,} columns. "
                "Remove those that hold no labels."
            )
        self.free = sorted(self._filled)

    def take(self, *columns: int | None) -> None:
        self.free = [column for column in self.free if column not in columns]

    def named(self, wanted: frozenset[str] | set[str]) -> list[int]:
        return [column for column in self.free if header_key(self.header.cell(column)) in wanted]

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self._filled.get(column, ())]

    def sample(self, column: int) -> list[str]:
        return [row.cells[column] for row in self._filled.get(column, [])[:_SAMPLE]]

    def titles(self, columns: list[int]) -> str:
        return ", ".join(quote(self.header.cell(column) or column + 1) for column in columns[:20])

    def given(self, name: str, option: str) -> list[int]:
        """The columns that an option names, by header or by number."""
        everything = list(range(self.width))
        found = [n for n in everything if header_key(self.header.cell(n)) == header_key(name)]
        if found := found or [column for column in everything if str(column + 1) == name]:
            return found
        raise DataError(
            f"{self.header.source}: there is no column {quote(name)}. Give {option} one of "
            f"{self.titles(everything)}."
        )

    def marked(self, column: int) -> list[Row]:
        """The rows that have markup in this column."""
        if column not in self._marked:
            rows = self._filled.get(column, ())
            self._marked[column] = [row for row in rows if has_markup(row.cells[column])]
        return self._marked[column]

    def text_column(self, *, tokens_first: bool) -> int:
        if tokens_first and (tokens := self.named(TOKEN_NAMES)):
            return tokens[0]
        named = self.named(TEXT_NAMES) or self.named(_VAGUE_TEXT_NAMES)
        counts = {column: len(self.marked(column)) for column in self.free}
        # A few stray brackets in another column do not compete.
        marked = [column for column in counts if 3 * counts[column] > max(counts.values())]
        if named:  # Links in a column of answers are not the sentence's markup.
            marked = [c for c in marked if c in named or any(self._echoes(c, n) for n in named[:3])]
        if not self.header.cells and len(self.free) > 1:
            marked = []  # The first row might be a header, and another column the intents.
        exact = [column for column in named if header_key(self.header.cells[column]) == "text"]
        if len(found := marked or exact or named) == 1:
            return found[0]
        if found:
            problem = f"each of the columns {self.titles(found)} could be the sentences"
        elif not TEXT_NAMES.isdisjoint(map(header_key, self.header.cells)):
            problem = "the column that the header gives to the sentences is empty"
        else:
            first = ", ".join(map(quote, (self.header.cells or self.rows[0].cells)[:8]))
            problem = f"expected a header with a column named text, but the row holds {first}"
        raise DataError(
            f"{self.header.source}: {problem}. Name the columns with --text-column and "
            "--intent-column, by their headers or, if there are none, by their numbers."
        )

    def intent_column(self, text: int, collector: Collector) -> int | None:
        found = self.named(INTENT_NAMES)
        if not found:
            vague = self.named(_VAGUE_INTENT_NAMES)
            found = [column for column in vague if self._is_full(column)]
            if vague and not found:  # Only some rows are labelled yet.
                found = sorted(set(vague).difference(self.slot_columns(text)))
            found = found or self._choices()
            if len(found) == 1:
                collector.tell(self.header.source, f"read {self.titles(found)} as the intents")
        if len(found) > 1:
            raise DataError(
                f"{self.header.source}: each of the columns {self.titles(found)} could be the "
                "intents. Name one with --intent-column."
            )
        return found[0] if found else None

    def _choices(self) -> list[int]:
        """In Label Studio, the user names the column of choices."""
        if "annotationid" not in map(header_key, self.header.cells):
            return []
        others = sorted(set(self.free).difference(self.named(_BOOKKEEPING_NAMES)))
        return others if len(others) == 1 else []

    def tag_column(self, found: list[int], collector: Collector) -> int:
        """The one of these to use. Parts of speech and chunks usually come before entities."""
        wanted = collector.options.get("slot_columns") or ()
        named = [n for name in wanted for n in self.given(name, "--slot-column") if n in found]
        chosen = (named or [n for n in found if n in self.named(_SLOTS_NAMES)] or found)[-1]
        if len(found) > 1 and not named:
            what = f"of the columns with tags, {self.titles([chosen])} is used"
            collector.tell(self.header.source, f"{what}. Choose another with --slot-column")
        return chosen

    def holds_values(self, column: int) -> bool:
        cells = self.sample(column)
        return all(cell in ("[]", "{}") for cell in cells) or any(
            map(label_cells.has_values, cells)
        )

    def quotes_text(self, column: int, text: int) -> bool:
        """Whether at least half the cells with names and values take one from their sentence."""
        rows = (row for row in self._filled[column] if label_cells.has_values(row.cells[column]))
        found = [
            named_values.quote_from(label_cells.decode(row.cells[column]), row.cell(text))
            for row in islice(rows, _SAMPLE)
        ]
        # In a column of prose, a few cells have a colon by chance.
        filled = sum(
            cell not in ("[]", "{}") and not is_blank(cell) for cell in self.sample(column)
        )
        return any(found) and 2 * sum(found) >= max(len(found), filled)

    def holds_numbers(self, column: int, text: int) -> bool:
        sentences = [row.cell(text) for row in self._filled[column][:_SAMPLE]]
        return label_cells.are_numbered_tags(self.sample(column), sentences)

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
                f"{self.header.source}: expected one column for each slot, but got names and "
                f"values in {self.titles(kinds + values)}. Head each slot's column with its name, "
                "or mark the slots in the text as [text](slot)."
            )

    def refuse_unread(self, text: int) -> None:
        """To pass over a column such as `slots` would be to train without its labels."""
        for column in self.named(_SLOTS_NAMES):
            for row in self._filled[column]:
                if not is_blank(cell := row.cells[column]):
                    raise label_cells.unreadable(cell, self.header.cells[column], row.source)
        rows = self._filled.get(text, [])[:_SAMPLE]
        tagged = [(row, found) for row in rows if (found := _ELEMENT.search(row.cells[text]))]
        if 3 * len(tagged) > len(rows):
            raise DataError(
                f"{tagged[0][0].source}: Recurra does not read slots marked as XML, such as "
                f"{quote(tagged[0][1][0])}. Write [text](slot), or remove what marks no slot."
            )

    def slot_names(self, columns: list[int], text: int) -> dict[int, str]:
        """Capitals in `Text` are the header's style, so those in `Origin` are too."""
        styled = self.header.cell(text)[:1].isupper()
        titles = {column: self.header.cells[column] for column in columns}
        return {
            column: name.lower() if styled and (name.isupper() or name[0].isupper()) else name
            for column, name in titles.items()
        }

    def slot_columns(self, text: int) -> list[int]:
        """The named columns of which at least half the cells are part of their row's sentence."""
        slots = []
        for column in filter(self.header.cell, self.free):
            found = whole = tried = 0
            for row in self._filled[column][:_SAMPLE]:
                sentence = Sentence(row.cell(text))
                if values := sentence.values(row.cells[column]):
                    tried += 1
                    found += bool(sentence.places(values[0]))
                    whole += bool(Sentence(" ".join(values)).places(sentence.text))
            is_copy = self._is_full(column) and 2 * whole > found
            if found and 2 * found >= tried and not is_copy:
                slots.append(column)
        return slots

    def _is_full(self, column: int) -> bool:
        return len(self._filled[column]) >= 0.9 * len(self.rows)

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


def choose_columns(table: Table, collector: Collector) -> Columns:
    options = collector.options
    wanted_text, wanted_intent = options.get("text_column"), options.get("intent_column")
    text = table.given(wanted_text, "--text-column")[0] if wanted_text else None
    intent = table.given(wanted_intent, "--intent-column")[0] if wanted_intent else None
    table.take(text)
    tags, spans = _label_columns(table, text, intent, collector)
    given = {name: table.given(name, "--slot-column") for name in options.get("slot_columns") or ()}
    slots = {
        column: (table.header.cell(column) or name) if name.isdecimal() else name
        for name, columns in given.items()
        for column in columns
        if column not in (tags, *spans)
    }
    table.take(intent, *slots)
    if text is None:
        only_tokens = bool(spans) and not table.named(TEXT_NAMES)
        text = table.text_column(tokens_first=tags is not None or only_tokens)
    table.take(text)
    if tags is None and all(map(label_cells.paired, table.sample(text) or [""])):
        tags, spans = text, []
    if 3 * len(table.marked(text)) > len(table.rows):
        tags, spans = None, []  # Another column only repeats the markup.
    has_raw = tags is not None or table.marked(text)
    raw = next(iter(table.named(TEXT_NAMES)), None) if has_raw else None
    partition = table.partition_column()
    confidence = next(iter(table.named({"confidence"})), None)
    table.take(raw, partition, confidence, *table.named(_EXPORT_NAMES))
    labelled = tags is not None or bool(spans)
    if intent is None:
        intent = table.intent_column(text, collector)
    table.take(intent)
    candidates = [] if labelled else table.slot_columns(text)
    if not given and not labelled:
        table.refuse_pairs()
        slots = table.slot_names(
            [n for n in candidates if n not in table.named(_TOPIC_NAMES)], text
        )
    table.take(*slots, *set(table.named(_BOOKKEEPING_NAMES | _TOPIC_NAMES)).difference(candidates))
    if not (labelled or slots or table.marked(text)):
        if spans := [column for column in table.free if table.quotes_text(column, text)]:
            collector.tell(table.header.source, f"read {table.titles(spans)} as the slots")
        table.take(*spans)
        table.refuse_unread(text)
    if unused := table.titles(table.free):
        advice = "If one holds intents or a slot, name it with --intent-column or --slot-column"
        collector.tell(table.header.source, f"ignored the columns {unused}. {advice}")
    return Columns(text, raw, intent, partition, confidence, slots, tags, tuple(spans))


def _label_columns(
    table: Table, text: int | None, intent: int | None, collector: Collector
) -> tuple[int | None, list[int]]:
    """The column of tags, or else those of spans. None of them is free afterwards."""
    sentences = table.named(TOKEN_NAMES) + table.named(TEXT_NAMES) if text is None else [text]
    others = [column for column in table.free if column not in sentences]
    offsets = [n for n in others if any(map(label_cells.has_offsets, table.cells(n)))]
    wanted = collector.options.get("slot_columns") or ()
    likely = {n for name in wanted for n in table.given(name, "--slot-column")}
    likely.update(table.named(TAG_NAMES))
    listed = [n for n in table.named(_SLOTS_NAMES) if table.holds_values(n)] or [
        n for n in sorted(likely) if any(map(label_cells.has_nested_slots, table.sample(n)))
    ]
    tagged = [n for n in others if label_cells.are_tags(table.sample(n))]
    if sentences and not (offsets or tagged):
        tagged = [n for n in table.named(TAG_NAMES) if table.holds_numbers(n, sentences[0])]
    if intent is not None and intent in (*offsets, *listed, *tagged):
        raise DataError(
            f"{table.header.source}: expected intents in the column {table.titles([intent])}, but "
            "it holds slots. Leave out --intent-column, or give it another column."
        )
    tags = table.tag_column(tagged, collector) if tagged and not offsets else None
    spans = offsets or ([] if tagged else listed)
    table.take(*tagged, *spans)
    return tags, spans

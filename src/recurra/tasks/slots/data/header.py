"""Finding a table's header row, and what the names in it mean."""

import re
import unicodedata
from collections.abc import Sequence

from recurra.tasks.slots.data.cells import Row
from recurra.tasks.slots.data.options import ReadOptions

SEARCHED_ROWS = 30


def _names(singular: str, others: str) -> frozenset[str]:
    words = singular.split()
    return frozenset((*words, *(word + "s" for word in words), *others.split()))


TEXT_NAMES = _names(
    "text sentence utterance query example phrase question message input request userinput",
    "utt annotutt queries trainingphrase 文本 句子 语句 語句 语料 語料 问题 問題 例句 话术 内容",
)
INTENT_NAMES = _names("intent intentname intentlabel", "意图 意圖 意图名称 意圖名稱")
#: These may as well be slots, so they count only in a column that is nearly full.
VAGUE_INTENT_NAMES = _names("label category class", "类别 類別 标签 標籤 分类 分類")
SLOT_NAME_NAMES = _names("slot slotname slottype entity entityname entitytype", "槽位 实体 實體")
SLOT_VALUE_NAMES = _names("value slotvalue entityvalue", "槽值 槽位值 实体值 實體值")
PARTITION_NAMES = frozenset(("partition", "split"))
#: These hold a slot if their cells stand in the sentences, and are otherwise of no interest.
BOOKKEEPING_NAMES = _names("id note comment", "# no nr index 序号 序號 编号 編號 备注 備註")
#: A topic such as `alarm` often stands in its sentences too, without being a slot.
TOPIC_NAMES = _names("scenario domain", "")


def plain(name: str) -> str:
    """A header without its letter case, width, spacing and decoration."""
    return re.sub(r"[\s_:*\ufeff-]", "", unicodedata.normalize("NFKC", name).casefold())


def find_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Which of the first rows names the columns. Rows above it are titles."""
    given = [options.get("text_column"), options.get("intent_column")]
    named = {plain(name) for name in given if name and not name.isdecimal()}
    groups = (TEXT_NAMES, INTENT_NAMES | VAGUE_INTENT_NAMES, *({name} for name in named))
    best, best_score, widest = None, 0, 0
    for number, row in enumerate(rows[:SEARCHED_ROWS]):
        names = {plain(cell) for cell in row.cells if cell}
        score = sum(not names.isdisjoint(group) for group in groups)
        # One known word may be a sentence or an intent, unless the rows above are narrower.
        if score > best_score and (score > 1 or len(names) > widest):
            best, best_score = number, score
        widest = max(widest, len(names))
    return best

"""Lists of `left<TAB>right` lines: recordings with their words, sentences with translations."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.text.files import quote, read_text
from recurra.text.tables import header_key, unquoted, were_quoted

# What a header may call each column. Where it has several of these, the earliest here is taken.
_HEADS = {
    "path": "path filepath filename file imagepath imgpath image img audiofilepath audiopath "
    "audio wavfilename wavpath wav "
    "路径 路徑 文件路径 文件名 檔名 文件 图片 圖片 图像 音频 音訊 录音",
    "text": "text transcript transcription sentence groundtruth label words target "
    "文本 文字 转写 句子 内容 內容 标注 标签 標籤",
    "source": "source src sourcetext srctext sourcesentence input inputtext inputs original "
    "originaltext document article question prompt msgid from before sentence1 text1 texta "
    "lang1 col1 column1 quelle quelltext ausgangstext textesource textooriginal srclang sourcelang "
    "原文 源文 源文本 源语言 源語言 源句 原句 输入 輸入 问题 問題 원문 "
    "text sentence phrase word 文本 句子",
    "target": "target tgt trg targettext tgttext targetsentence translation translated "
    "translatedtext output outputtext outputs answer response reference msgstr to after "
    "summary highlights sentence2 text2 textb lang2 col2 column2 tgtlang targetlang "
    "ziel zieltext übersetzung traduction textecible traducción tradução traduzione перевод "
    "译文 譯文 翻译 翻譯 目标语言 目標語言 目标文本 目标句 "
    "输出 輸出 答案 回答 訳文 翻訳 번역 번역문 label",
}
# What it may call a column of keys. `id` and `no` are also the codes of languages.
_KEY_HEADS = (
    "",
    "id",
    "no",
    "no.",
    "nr",
    "nr.",
    "#",
    "key",
    "index",
    "序号",
    "编号",
    "序號",
    "編號",
)
# A header may name a language in any of these.
_LOCALES = ("en", "zh", "zh_Hant", "de", "es", "fr", "it", "ja", "ko", "nl", "pt", "ru")
# What may stand beside a language in its column's name, as in `source_text_en` or `英文句子`.
_QUALIFIER = re.compile(
    r"(?<![a-z])(?:source|src|target|tgt|trg|text|sentences?|translation|original|lang|phrases?|words?)"
    r"(?![a-z])|原文|译文|譯文|翻译|翻譯|句子|文本"
)
# A code with its script or region, as in `zho_Hans` or `pt-BR`, or a name with `(Brazil)`.
_LANGUAGE = re.compile(
    r"([a-z]{2,3})((?:[-_](?:[a-z]{4}|[a-z]{2}|\d{3})){1,2})|([\w ]+?) ?(\(.+\))?"
)
_FILLED = re.compile(r"[^\s_-]")  # A rule of dashes is as good as an empty cell.
_MOST_TITLE_LINES = 5
_QUOTED_TAB = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+\t(?:[^"]|"")*+"(?![^\t])')

_NUMBER = re.compile(r"[0-9]+(?:[.,:][0-9]+)*")
# Such as `17`, `s017`, `menu.open`, `menu_open` or `menuOpen`.
_KEY = re.compile(r"(?=.*(?:[0-9]|\w[._/:]\w|[a-z][A-Z]))[!-~]+")
_FEWEST_KEYS, _SAMPLED_ROWS = 3, 200


class Pair(NamedTuple):
    """Two columns without the spaces round them. `place` is the file and line, for messages.

    `right` may be empty. `folder` is what a path in the list is relative to.
    """

    left: str
    right: str
    place: str
    folder: Path


class _Header(NamedTuple):
    """The number of rows above the data, and the positions of the two columns."""

    rows: int
    left: int
    right: int


def read_pairs(source: Source, names: tuple[str, str], notify: Notify) -> list[Pair]:
    """The pairs of each list in turn. An item may also be a pair itself.

    Lines are split at tabs only, whatever their quotes. Further columns, blank lines, a header
    and a title above it are passed over. `names` say what the two columns hold.
    """
    pairs: list[Pair] = []
    for number, item in enumerate(source.items, 1):
        match item:
            case (str() | Path() as left, str(right)):
                pairs.append(Pair(str(left).strip(), right.strip(), f"example {number}", Path()))
            case _ if paths := Source([item]).paths:
                pairs += _read_list(paths[0], names, source.encoding, notify)
            case _:
                raise DataError(
                    f"example {number}: expected a file's path or a pair of ({', '.join(names)}), "
                    f"but got {reprlib.repr(item)}."
                )
    if not pairs:
        files = ", ".join(map(str, source.paths)) or "The data"
        raise DataError(f"{files}: expected lines of {'<TAB>'.join(names)}, but there are none.")
    return pairs


def _read_list(
    path: Path, names: tuple[str, str], encoding: str | None, notify: Notify
) -> Iterator[Pair]:
    file = read_text(path, encoding=encoding)
    for notice in file.notices:
        notify(notice)
    rows = [(number, line) for number, line in enumerate(file.lines(), 1) if line.strip()]
    lines = [line for _, line in rows]
    above, left, right = _find_columns(lines, names)
    header = lines[above - 1] if above else ""
    if column := _misread_column(lines[above:], header, (left, right), names):
        raise DataError(
            f"{path}:{rows[above][0]}: expected {'<TAB>'.join(names)}, but {column}. Name all "
            f"the columns in a header, such as {'<TAB>'.join(['id', *names])}."
        )
    if above:
        notify(
            f"{path}:{rows[above - 1][0]}: taken for the header, with the {names[0]} in column "
            f"{left + 1} and the {names[1]} in column {right + 1}."
        )
        rows = [row for row in rows[above:] if row[1] != header]  # Joined files repeat it.
    cells: list[str] = []
    fewest_tabs = min((line.count("\t") for line in lines if "\t" in line), default=0)
    for number, line in rows:
        found = line.split("\t")
        # Quotes are text, unless only a spreadsheet's would make the line as wide as the others.
        if _QUOTED_TAB.sub("", line).count("\t") == fewest_tabs < line.count("\t"):
            raise DataError(
                f"{path}:{number}: a cell in quotes holds a tab, but every tab separates columns: "
                f"{reprlib.repr(line.strip())}. Put a space in its place."
            )
        if len(found) <= max(left, right) or not found[left].strip():
            lacks = "tab" if len(found) < 2 else names[len(found) <= right]
            raise DataError(
                f"{path}:{number}: expected {'<TAB>'.join(names)}, but the line has no {lacks}: "
                f"{reprlib.repr(line.strip())}. Only a tab separates the columns."
            )
        cells += found[left].strip(), found[right].strip()
    if were_quoted(cells):
        notify(f"{path}: has a spreadsheet's quotes round its cells, so those are taken off.")
        cells = list(map(unquoted, cells))
    folder = path.parent
    for (number, _), first, second in zip(rows, cells[::2], cells[1::2], strict=True):
        yield Pair(first, second, f"{path}:{number}", folder)


def _find_columns(lines: Sequence[str], names: tuple[str, str]) -> _Header:
    """Only titles, of one cell each, may precede a header. Without one, `rows` is 0.

    Most lists have no header, so a row is one only if it names both columns.
    """
    for count, line in enumerate(lines[: _MOST_TITLE_LINES + 1], 1):
        cells = line.replace('"', "").split("\t")
        if sum(bool(_FILLED.search(cell)) for cell in cells) < 2:
            continue
        keys = list(map(header_key, cells))
        left, right = (
            [keys.index(key) for key in _HEADS[name].split() if key in keys] for name in names
        )
        if left and right:
            return _Header(count, left[0], right[0])
        if "source" in names and (columns := _language_columns(cells, left, right)):
            # Some lists give the language before each text, on every line.
            below = next((each for each in lines[count:] if each != line), "")
            repeated = below.replace('"', "").split("\t")
            if any(repeated[at : at + 1] != [cells[at]] for at in columns):
                return _Header(count, *columns)
        break
    return _Header(0, 0, 1)


def _language_columns(
    cells: list[str], sources: list[int], targets: list[int]
) -> tuple[int, int] | None:
    """The first two columns that different languages name, or one and the other side's column."""
    languages = {at: found for at, cell in enumerate(cells) if (found := _language(cell))}
    if len(languages) + bool(sources or targets) > 2 and header_key(cells[0]) in _KEY_HEADS:
        languages.pop(0, None)
    columns = [at for at in languages if at not in (*sources, *targets)]
    if len(columns) == 1 and (sources or targets):
        return (sources[0], columns[0]) if sources else (columns[0], targets[0])
    # `English` beside `Englisch` is a word with its translation.
    if len(columns) < 2 or languages[columns[0]] == languages[columns[1]]:
        return None
    first, second = columns[:2]
    return (
        (second, first)
        if header_key(cells[second]).startswith(("source", "src"))
        else (first, second)
    )


def _language(cell: str) -> tuple[str, str] | None:
    """The language that a column's name gives, and its script or region."""
    name = _QUALIFIER.sub("", unicodedata.normalize("NFKC", cell).casefold()).strip(" _-.*/")
    name = name[1:-1] if name.startswith("(") and name.endswith(")") else name
    if not (match := _LANGUAGE.fullmatch(name)):
        return None
    code = _language_codes().get(match[1] or match[3])
    return (code, match[2] or match[4] or "") if code else None


@cache
def _language_codes() -> dict[str, str]:
    """The code for each of a language's codes and names, from the Unicode CLDR."""
    from babel.core import Locale, get_global  # Only translation has it.

    codes = {"jp": "ja", "cn": "zh", "kr": "ko", "汉语": "zh", "漢語": "zh", "mandarin": "zh"}
    for locale in _LOCALES:
        for code, name in Locale.parse(locale).languages.items():
            codes[name.casefold()] = codes[re.sub("[语語]$", "文", name)] = code
    # Most codes of three letters are also words, so only those of the major languages count.
    major = {code for code in codes.values() if len(code) == 2}
    aliases = {old: new for old, new in get_global("language_aliases").items() if new in major}
    return (
        codes
        | {old: new for old, new in aliases.items() if len(old) == 3}
        | {code: code for code in major}
    )


def _misread_column(
    lines: list[str], header: str, chosen: tuple[int, int], names: tuple[str, str]
) -> str | None:
    """Why a column that would be read does not hold what it should, if it does not.

    Row numbers and keys, as Tatoeba, R and message catalogues have them, would be learnt as text.
    """
    rows = [line.replace('"', "").split("\t") for line in lines[:_SAMPLED_ROWS]]
    heads = header.replace('"', "").split("\t")
    if len(rows) < _FEWEST_KEYS:
        return None
    columns = [[cell.strip() for cell in each] for each in zip_longest(*rows, fillvalue="")]
    # A header that is one short leaves the row numbers without a name.
    unnamed = len(heads) < len(rows[0])
    others = [
        each
        for at, each in enumerate(columns)
        if at not in chosen and _mostly(_FILLED.search, each)
    ]
    if _mostly(_NUMBER.fullmatch, columns[0][not header :]) and chosen[0] == 0:
        has_key_head = header_key(heads[0] if header else rows[0][0]) in _KEY_HEADS
        if has_key_head or (unnamed and others):
            return "every line starts with a number instead"
    if header or not any(_varies(each) and not _mostly(_KEY.fullmatch, each) for each in others):
        return None
    for at, name in zip(chosen, names, strict=True):
        is_key = (_NUMBER if name == "text" else _KEY).fullmatch
        column = columns[at][1:]  # The first row may be a header in words that are not known.
        if name != "path" and (_mostly(is_key, column) or (name != "text" and not _varies(column))):
            return f"column {at + 1} holds keys such as {quote(column[0])}, and a later one text"
    return None


def _mostly(holds: Callable[[str], object], cells: list[str]) -> bool:
    return sum(bool(holds(cell)) for cell in cells) > 0.6 * len(cells)


def _varies(cells: list[str]) -> bool:
    """Unlike a column of languages, domains or credits, or of counters such as `line 7`."""
    return len({_NUMBER.sub("", cell) for cell in cells}) > max(len(cells) / 10, 1)

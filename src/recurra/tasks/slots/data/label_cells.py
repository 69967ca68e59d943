"""Cells that hold a sentence's tags, spans or choices, as JSON or as Python prints them.

Such a cell is the value of a JSON record's key, and the layouts of JSON then read it.
"""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import regex

from recurra.tasks.slots.data import layouts, named_values, token_lists
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields
from recurra.tasks.slots.data.slot_columns import Sentence, is_blank, place_slots
from recurra.tasks.slots.data.tags import is_tag
from recurra.text.files import quote

# NumPy prints a list with no commas, and Python would run its strings together.
_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9]++)"""
_ARRAY = re.compile(rf"\[\s*+{_ITEM}(?:\s++{_ITEM})++\s*+\]")
_NESTED = re.compile(r"""\[\s*+[\[{(]|\{\s*+["']""")
_OFFSET = re.compile(r"""["'](?:start|begin|offset)\w*+["']\s*+:|[\[(]\s*+\d++, *+\d++, *+["']""")
_FRAMED = re.compile("BOS .* EOS")  # as in the usual copies of ATIS
_CUT_UP = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}] [\p{Han}\p{Hiragana}\p{Katakana}]")
_RANGE = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.+)")  # as in Facebook's multilingual corpora


def decode(cell: str) -> Any:
    """The list or object that a cell spells out, or else the cell."""
    if not cell.startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    literal = f"[{','.join(re.findall(_ITEM, cell))}]" if _ARRAY.fullmatch(cell) else cell
    with (
        suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),  # They are about backslashes.
    ):
        return json.loads(json.dumps(ast.literal_eval(literal)))
    return cell


def items(cell: str) -> list[Any]:
    """The tokens or tags in a cell."""
    value = decode(cell)
    return value if isinstance(value, list) else cell.split()


def paired(cell: str) -> tuple[list[str], list[str]] | None:
    """The tokens and tags in a cell that has both."""
    return token_lists.unzip(decode(cell))


def _tags(cell: str) -> list[Any]:
    if both := paired(cell):
        return both[1]
    return items(cell if cell.startswith("[") else re.sub("[,;|]", " ", cell))


def are_tags(cells: Sequence[str]) -> bool:
    """Whether the cells are mostly runs of tags. One word such as `e-mail` proves nothing."""
    runs = [[tag for tag in _tags(cell) if isinstance(tag, str)] for cell in cells]
    tagged = [run for run in runs if "O" in run or (run and all(map(is_tag, run)))]
    marks = ([tag for tag in run if is_tag(tag) or tag in ("B", "I")] for run in runs)
    sure = any(len(run) > 1 and any(tag[0].isupper() or tag == "o" for tag in run) for run in marks)
    return sure and 2 * len(tagged) >= len(runs)


def are_numbered_tags(cells: Sequence[str], sentences: Sequence[str]) -> bool:
    """Whether the cells mostly have a number for each word or character of their sentence."""
    fitting = [
        len(run)
        for run, sentence in zip(map(_tags, cells), sentences, strict=True)
        if len(run) in (len(items(sentence)), len(sentence))
        and all(re.fullmatch("-?[0-9]+", str(tag)) for tag in run)
    ]
    return max(fitting, default=0) > 1 and 2 * len(fitting) >= len(cells)


def has_offsets(cell: str) -> bool:
    return bool(_OFFSET.search(cell) if _NESTED.match(cell) else ":" in cell and _ranges(cell))


def has_values(cell: str) -> bool:
    """Whether a cell under a header such as `slots` gives names with their values."""
    return bool(_NESTED.match(cell) or named_values.PAIR.match(cell))


def has_nested_slots(cell: str) -> bool:
    """The same under `label`, where choices and scores are about the intent."""
    if not _NESTED.match(cell):
        return False
    value = decode(cell)
    if isinstance(value, Mapping):
        return "choices" not in value and not all(type(v) in (int, float) for v in value.values())
    return isinstance(value, list) and isinstance(value[0], list)


def _ranges(cell: str) -> list[list[object]]:
    found = [_RANGE.fullmatch(part.strip()) for part in cell.split(",")]
    named = [[int(m[1]), int(m[2]), m[3]] for m in found if m and m[3][0].isalpha()]
    return named if len(named) == len(found) else []


def tag_fields(tokens: str, key: str, tags: str, source: str) -> Fields:
    """A row's tokens and tags as a record. A plain sentence is cut so as to fit its tags."""
    words, given = items(tokens), _tags(tags)
    if both := paired(tags):
        words = both[0]
    elif _FRAMED.fullmatch(tokens):
        words, given = words[1:-1], given[1 : len(words) - 1]
    elif as_typed(tokens):
        cuts = (words, re.findall(r"\w+|\S", tokens), list("".join(words)), list(tokens))
        words = next((cut for cut in cuts if len(cut) == len(given)), words)
    return Fields({key: given, "tokens": words}, "the row", source)


def as_typed(cell: str) -> str | None:
    """The sentence in a cell, unless that is a list of tokens, or Chinese cut up by spaces."""
    is_cut = isinstance(decode(cell), list) or _FRAMED.fullmatch(cell) or _CUT_UP.search(cell)
    return None if is_cut or paired(cell) else cell


def token_spans(
    cell: str, title: str, tokens: list[Any], source: str, collector: Collector
) -> tuple[str, list[Span]]:
    """The sentence and its slots, from a cell whose spans count the tokens."""
    found = token_lists.ranges(decode(cell), source)
    if not found and not is_blank(cell) and cell != "[]":
        raise unreadable(cell, title, source)
    words = Fields({"tokens": tokens}, "the row", source).strings("tokens")
    return token_lists.spanned(words, title.lower(), found, source, collector)


def spans(cell: str, title: str, text: str, source: str, collector: Collector) -> list[Span]:
    """The slots in a cell of the column `title`, with offsets or as names and values."""
    value = _ranges(cell) or decode(cell)
    if isinstance(value, Mapping) and isinstance(value.get("entities"), list):
        value = value["entities"]
    if is_blank(cell) or value in ([], {}):
        return []
    if not has_offsets(cell) and (pairs := named_values.pairs(value, text)):
        return place_slots(Sentence(text), [], pairs, source)
    key = title.lower() if title.lower() in layouts.SLOT_KEYS else "spans"
    fields = Fields({key: value}, "the row", source)
    if isinstance(value, Mapping) and not all(isinstance(v, Mapping) for v in value.values()):
        read = None
    else:
        read = layouts.slot_layouts(fields).get(key)
    if read is None:
        raise unreadable(cell, title, source)
    return read(fields, key, text, collector)


def unreadable(cell: str, title: str, source: str) -> DataError:
    return DataError(
        f"{source}: expected slots in the column {quote(title)}, but got {quote(cell)}. Write them "
        'as [[3, 7, "city"]], as {"city": "Oslo"}, or as a tag for each word.'
    )


def intent(cell: str, source: str) -> str | None:
    """A name, or a list or Label Studio's choices that hold one."""
    value = decode(cell)
    if isinstance(value, str) and not _NESTED.match(value):
        return value
    if isinstance(value, str) or has_nested_slots(cell):
        raise DataError(
            f"{source}: expected an intent, but got {quote(cell)}. Write only its name."
        )
    return layouts.intent(Fields({"intent": value}, "the row", source), "intent")

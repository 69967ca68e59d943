"""CoNLL columns: one token a line with its tag, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from recurra.tasks.slots.data.alignment import align_or_note
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError, Span
from recurra.tasks.slots.data.header import TEXT_NAMES, plain
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.objects import Fields, parse_json
from recurra.tasks.slots.data.tags import TAG, join_tagged
from recurra.text.files import TextFile

_SETTING = re.compile(
    r"#(?:[ \xa0]++|(?=text|intent))([\w.-]++)[ \xa0]*+[=:](.*)", re.IGNORECASE | re.DOTALL
)
_LETTER_LAST = re.compile(r"(.+)[-_]([BIMELSU])")
_DETAILS_ADVICE = 'Give one object for each slot, such as [{"role": "to"}, {}].'


@dataclass
class _Sentence:
    rows: list[tuple[str, list[str]]] = field(default_factory=list)  # each place, and its cells
    comments: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Layout:
    width: int
    token: int
    tag: int
    intent: int | None
    bare: bool  # whether tags are slots' names, with no B- or I-


def looks_like_conll(text: str) -> bool:
    """Whether most of the first lines have a tag as their first or last cell."""
    lines = (line[0] for line in re.finditer(r"(?m)^[^#\n].*", text) if line[0].strip())
    rows = [cells for line in islice(lines, 200) if len(cells := _cells(line)) > 1]
    if rows and not any(map(_is_tag, rows[0])) and TEXT_NAMES.intersection(map(plain, rows[0])):
        return False  # a table, though its intents may be named like tags
    edges = [(row[0], row[-1]) for row in rows if row[0].count(" ") < 4]
    return 2 * sum(_is_tag(first) or _is_tag(last) for first, last in edges) > len(rows)


def read_conll(file: TextFile, collector: Collector) -> None:
    sentences = list(_sentences(file))
    # Many intent corpora put the intent on a line of its own, after the tokens.
    if all(len(s.rows) > 1 and len(s.rows[-1][1]) == 1 for s in sentences):
        for sentence in sentences:
            sentence.comments["intent"] = sentence.rows.pop()[1][0]
    if sentences:
        layout = _layout(sentences, collector)
        for sentence in sentences:
            with collector.recovering():
                _add(sentence, layout, collector)


def _sentences(file: TextFile) -> Iterator[_Sentence]:
    sentence = _Sentence()
    for number, marked in enumerate(file.lines(), 1):
        line = marked.removeprefix("\ufeff")
        setting = _SETTING.match(line)
        blank = not line.strip() or line.startswith("-DOCSTART-")
        if sentence.rows and (blank or setting):
            yield sentence
            sentence = _Sentence()
        if setting:
            sentence.comments[setting[1].lower()] = setting[2].strip()
        elif not blank:
            cells = _cells(line)
            # Before a sentence, `#garden O` is a token and `# made in 2020` is not.
            comment = line.startswith("#") and not sentence.rows
            if not comment or ("\t" in line.strip() and " " not in cells[0]) or _is_row(cells):
                sentence.rows.append((f"{file.name}:{number}", cells))
    if sentence.rows:
        yield sentence


def _is_row(cells: list[str]) -> bool:
    return 1 < len(cells) <= (2 if cells[0] == "#" else 4) and (
        _is_tag(cells[-1]) or (len(cells) == 2 and cells[0].strip("#") != "")
    )


def _cells(line: str) -> list[str]:
    if "\t" in (line := line.rstrip(" \t")):
        return [cell.strip(" ") for cell in line.split("\t")]
    cells = [cell for cell in line.split(" ") if cell]
    return ["", *cells] if len(cells) == 1 and line.startswith(" ") else cells


def _is_tag(cell: str) -> bool:
    return cell in ("O", "o") or bool(TAG.fullmatch(cell) or _LETTER_LAST.fullmatch(cell))


def _layout(sentences: list[_Sentence], collector: Collector) -> _Layout:
    source = sentences[0].rows[0][0]
    widths = Counter(len(cells) for sentence in sentences for _, cells in sentence.rows)
    width = widths.most_common(1)[0][0]
    whole = [[cells for _, cells in s.rows if len(cells) == width] for s in sentences]
    columns = list(zip(*(cells for rows in whole for cells in rows), strict=True))
    scores = [sum(map(_is_tag, column)) for column in columns]
    if width < 2 or 5 * max(scores) < len(columns[0]):
        raise DataError(
            f"{source}: expected a token and a tag such as O or B-city on each line, but got "
            f"{quote(' '.join(sentences[0].rows[0][1]))}. Part them with a tab or a space."
        )
    tagged = [n for n, score in enumerate(scores) if score >= 0.8 * max(scores)]
    named = [n for n in range(width) if str(n + 1) in (collector.options.get("slot_columns") or ())]
    tag = (named or tagged)[-1]
    if len(tagged) > 1 and width > 2 and not named:
        what = "several columns hold tags, and the last is used"
        collector.note(source, what, "choose another by its number with --slot-column")
    numbered = width > 2 and all(cell.isdecimal() for cell in columns[0])
    token = next(n for n in range(numbered, width) if n != tag)
    # xSID repeats the intent on every line, between the token and its tag.
    steady = (width, token, tag) == (4, 1, 3) and 2 not in tagged
    steady = steady and all(len({cells[2] for cells in rows} - {"_", "-"}) == 1 for rows in whole)
    names = set(columns[tag]) - {"O", "o"}
    bare = not any(_is_tag(name) or len(name) < 2 for name in names)
    return _Layout(width, token, tag, 2 if steady else None, bare)


def _add(sentence: _Sentence, layout: _Layout, collector: Collector) -> None:
    source, comments = sentence.rows[0][0], sentence.comments
    tags = []
    for place, cells in sentence.rows:
        with collector.recovering():
            tags.append(_tag(cells, layout, place))
    if len(tags) < len(sentence.rows):
        return
    text, spans = join_tagged([cells[layout.token] for _, cells in sentence.rows], tags, source)
    if raw := comments.get("text"):
        text, spans = align_or_note(text, spans, raw, source, collector)
    if details := comments.get("details"):
        spans = _with_details(spans, details, source)
    intent = comments.get("intent")
    if not intent and layout.intent:
        intent = sentence.rows[0][1][layout.intent]
    collector.add(text, intent, spans, source, comments.get("partition"))


def _tag(cells: list[str], layout: _Layout, source: str) -> str:
    """The row's tag, with its letter first."""
    if len(cells) != layout.width:
        raise DataError(
            f"{source}: expected {layout.width} columns, as on most lines, but got {len(cells)} in "
            f"{quote(' '.join(cells))}. Give each token a tag, and use tabs if it holds a space."
        )
    tag = cells[layout.tag]
    if tag in ("O", "o") or TAG.fullmatch(tag):
        return tag
    if turned := _LETTER_LAST.fullmatch(tag):
        return f"{turned[2]}-{turned[1]}"
    if layout.bare:
        return f"I-{tag}"
    raise DataError(
        f"{source}: expected a tag such as O, B-city or I-city for {quote(cells[layout.token])}, "
        f"but got {quote(tag)}. A slot's name follows one of B-, I-, M-, E-, L-, S- and U-."
    )


def _with_details(spans: list[Span], comment: str, source: str) -> list[Span]:
    """Add the values, roles and groups, which tags cannot hold."""
    details, _ = parse_json(comment, 0, source, _DETAILS_ADVICE)
    if not isinstance(details, list) or len(details) != len(spans):
        raise DataError(
            f"{source}: the tags mark {len(spans)} slots, but `# details` is {quote(comment)}. "
            + _DETAILS_ADVICE
        )
    fields = (Fields(item, "a slot's details", source) for item in details)
    return [
        replace(span, value=f.label("value"), role=f.label("role"), group=f.label("group"))
        for span, f in zip(spans, fields, strict=True)
    ]

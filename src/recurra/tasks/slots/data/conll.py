"""Tokens with one tag each: CoNLL columns, and folders of parallel files.

CoNLL has one token a line with its tag, and a blank line after each sentence. A folder has one
sentence a line, with the tokens in `seq.in`, the tags in `seq.out` and the intents in `label`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.columns import TEXT_NAMES, TOKEN_NAMES
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, parse_json
from recurra.tasks.slots.data.tags import (
    OUTSIDE,
    are_bare,
    is_tag,
    join_tagged,
    plain_tokens,
    standard_tag,
)
from recurra.text.files import TextFile, quote
from recurra.text.tables import header_key

_SETTING = re.compile(
    r"#(?:[ \xa0]++|(?=text|intent))([\w.-]++)[ \xa0]*+[=:](.*)", re.IGNORECASE | re.DOTALL
)
_DETAILS_ADVICE = 'Give one object for each slot, such as [{"role": "to"}, {}].'

_PARTS = ("seq.in", "seq.out", "label")

# Other white space, such as a no-break space, belongs to its token unless the number of
# tags says otherwise.
_TOKEN = re.compile(r"[^ \t]+")

_Line = tuple[str, str]  # its `file:line`, and its text


@dataclass
class _Sentence:
    rows: list[tuple[str, list[str]]] = field(default_factory=list)  # each place, and its cells
    comments: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Columns:
    width: int
    token: int
    tag: int
    intent: int | None
    bare: bool  # whether tags are slots' names, with no B- or I-
    by_character: bool = False


# CoNLL columns


def looks_like_conll(file: TextFile) -> bool:
    """Whether most of the first lines have a tag as their first or last cell."""
    found = (line[0] for line in re.finditer(r"(?m)^[^#\n].*", file.text) if line[0].strip())
    lines = list(islice(found, 200))
    if lines and _is_header(re.split(r"[\t,;|]", lines[0])):
        return False  # a table, though its last column may hold tags
    rows = [cells for line in lines if len(cells := _cells(line)) > 1]
    # Label Studio's lines are `token -X- _ tag`, and the tag may hold spaces.
    edges = [
        (row[0], " ".join(row[3:]) if row[1] == "-X-" else row[-1])
        for row in rows
        if row[0].count(" ") < 4
    ]
    return 2 * sum(is_tag(first) or is_tag(last) for first, last in edges) > len(rows)


def _is_header(cells: list[str]) -> bool:
    keys = {header_key(cell.strip('"')) for cell in cells}
    return (
        len(cells) > 1 and not any(map(is_tag, cells)) and bool(keys & (TEXT_NAMES | TOKEN_NAMES))
    )


def read_conll(file: TextFile, collector: Collector) -> None:
    sentences = list(_sentences(file))
    if sentences and _is_header(sentences[0].rows[0][1]):
        collector.note(sentences[0].rows.pop(0)[0], "skipped a header")
        sentences = [sentence for sentence in sentences if sentence.rows]
    # Many intent corpora put the intent on a line of its own, after the tokens.
    if all(len(s.rows) > 1 and len(s.rows[-1][1]) == 1 for s in sentences):
        for sentence in sentences:
            sentence.comments["intent"] = sentence.rows.pop()[1][0]
    if sentences:
        columns = _find_columns(sentences, collector)
        given = [["".join(cells[columns.token :][:1]) for _, cells in s.rows] for s in sentences]
        plain, by_character = plain_tokens(given)
        columns = replace(columns, by_character=by_character)
        for sentence, tokens in zip(sentences, plain, strict=True):
            with collector.recovering():
                _add_sentence(sentence, tokens, columns, collector)


def _sentences(file: TextFile) -> Iterator[_Sentence]:
    lines = [line.removeprefix("\ufeff") for line in file.lines()]
    cut = {line: _cells(line) for line in set(lines)}
    rows = [cut[line] for line in lines if not line.startswith(("#", "-DOCSTART-"))]
    width = _tagged_width(rows)
    tag_is_last = width > 1 and any(len(cells) == width or "-X-" in cells for cells in rows)
    sentence = _Sentence()
    for number, line in enumerate(lines, 1):
        setting = _SETTING.match(line)
        blank = not line.strip() or line.startswith("-DOCSTART-")
        if sentence.rows and (blank or setting):
            yield sentence
            sentence = _Sentence()
        if setting:
            sentence.comments[setting[1].lower()] = setting[2].strip()
        elif not blank:
            cells, tabbed = cut[line], "\t" in line.strip()
            # The name in the last column's tag may hold spaces, as in `B-First Name`.
            spaced = tag_is_last and not tabbed and len(cells) > width and not is_tag(cells[-1])
            if spaced and is_tag(cells[width - 1]) and cells[width - 1] not in OUTSIDE:
                cells = [*cells[: width - 1], " ".join(cells[width - 1 :])]
            comment = line.startswith("#") and not sentence.rows
            if not comment or (tabbed and " " not in cells[0]) or _is_row(cells, width):
                sentence.rows.append((f"{file.name}:{number}", cells))
    if sentence.rows:
        yield sentence


def _tagged_width(rows: Iterable[list[str]]) -> int:
    """How many columns there usually are up to the last tag."""
    widths: Counter[int] = Counter()
    for cells, count in Counter(map(tuple, rows)).items():
        if width := next((n for n in range(len(cells), 0, -1) if is_tag(cells[n - 1])), 0):
            widths[width] += count
    return widths.most_common(1)[0][0] if widths else 0


def _is_row(cells: list[str], width: int) -> bool:
    """Before a sentence, `#garden O` is a token and `# made in 2020` is not."""
    if len(cells) >= width > 1 and is_tag(cells[width - 1]):
        return True
    return 1 < len(cells) <= (2 if cells[0] == "#" else 4) and (
        is_tag(cells[-1]) or (len(cells) == 2 and cells[0].strip("#") != "")
    )


def _cells(line: str) -> list[str]:
    if "\t" in (line := line.rstrip(" \t")):
        return [cell.strip(" ") for cell in line.split("\t")]
    cells = [cell for cell in line.split(" ") if cell]
    return ["", *cells] if len(cells) == 1 and line.startswith(" ") else cells


def _find_columns(sentences: list[_Sentence], collector: Collector) -> _Columns:
    source = sentences[0].rows[0][0]
    widths = Counter(len(cells) for sentence in sentences for _, cells in sentence.rows)
    width = widths.most_common(1)[0][0]
    whole = [[cells for _, cells in s.rows if len(cells) == width] for s in sentences]
    by_column = list(zip(*(cells for rows in whole for cells in rows), strict=True))
    scores = [sum(map(is_tag, column)) for column in by_column]
    if width < 2 or 5 * max(scores) < len(by_column[0]):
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
    numbered = width > 2 and all(cell.isdecimal() for cell in by_column[0])
    token = next(n for n in range(numbered, width) if n != tag)
    # xSID repeats the intent on every line, between the token and its tag.
    steady = (width, token, tag) == (4, 1, 3) and 2 not in tagged
    steady = steady and all(len({cells[2] for cells in rows} - {"_", "-"}) == 1 for rows in whole)
    return _Columns(width, token, tag, 2 if steady else None, are_bare(by_column[tag]))


def _add_sentence(
    sentence: _Sentence, tokens: list[str], columns: _Columns, collector: Collector
) -> None:
    source, comments = sentence.rows[0][0], sentence.comments
    tags = []
    for place, cells in sentence.rows:
        try:  # For every token, `recovering` would cost more than the work.
            tags.append(_tag(cells, columns, place))
        except DataError as error:
            collector.fail(error)
    if len(tags) < len(sentence.rows):
        return
    text, spans = join_tagged(tokens, tags, source, by_character=columns.by_character)
    if raw := comments.get("text"):
        text, spans = collector.onto_raw(text, spans, raw, source)
    if details := comments.get("details"):
        spans = _with_details(spans, details, source)
    intent = comments.get("intent")
    if not intent and columns.intent:
        intent = sentence.rows[0][1][columns.intent]
    stated = comments.get("labelled") != "no"
    asked = filter(None, map(str.strip, comments.get("asked", "").split(",")))
    partition = comments.get("partition")
    collector.add(text, intent, spans, source, partition, states_slots=stated, asked=asked)


def _tag(cells: list[str], columns: _Columns, source: str) -> str:
    """The row's tag, with its letter first."""
    if len(cells) != columns.width:
        raise DataError(
            f"{source}: expected {columns.width} columns, as on most lines, but got {len(cells)} "
            f"in {quote(' '.join(cells))}. Give each token a tag, and use tabs if it holds a space."
        )
    return standard_tag(cells[columns.tag], cells[columns.token], source, bare=columns.bare)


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


# Folders of parallel files


def part_name(path: Path) -> str | None:
    """Which of the three files this is, if any. Windows editors add `.txt` unasked."""
    name = path.name.lower().removesuffix(".txt")
    return name if name in _PARTS else None


def find_parts(folder: Path) -> dict[str, Path]:
    parts: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if (name := part_name(path)) and parts.setdefault(name, path) != path:
            raise DataError(f"{folder}: has both {parts[name].name} and {path.name}. Remove one.")
    return parts


def read_folder(folder: Path, collector: Collector) -> None:
    parts = find_parts(folder)
    for name in ("seq.in", "seq.out"):
        if name not in parts:
            raise DataError(
                f"{folder}: expected seq.in and seq.out, but {name} is missing. Add it."
            )
    if "label" not in parts:
        collector.note(str(folder), "no file named label, so the examples have no intents")
    files = [collector.open(parts[name]) for name in _PARTS if name in parts]
    for row in _parallel_lines(files):
        with collector.recovering():
            _add_line(row, collector)


def _add_line(row: tuple[_Line, ...], collector: Collector) -> None:
    (source, sentence), (tags_source, tag_line), *label = row
    tokens, tags = _TOKEN.findall(sentence), tag_line.split()
    intent = label[0][1].strip() if label else None
    if not sentence.strip() and not tags:
        if intent:
            raise DataError(
                f"{source} is empty, but {label[0][0]} holds the intent {quote(intent)}. "
                "Line up the files."
            )
        return
    if len(tokens) != len(tags) == len(sentence.split()):
        tokens = sentence.split()
    if len(tokens) != len(tags):
        raise DataError(
            f"{source} has {len(tokens)} tokens, but {tags_source} has {len(tags)} tags. "
            f"Give one tag to each token of {quote(sentence)}, and part tokens with spaces."
        )
    text, spans = join_tagged(tokens, tags, tags_source)
    collector.add(text, intent, spans, source)


def _parallel_lines(files: list[TextFile]) -> list[tuple[_Line, ...]]:
    """The files' lines side by side. Blank lines count only where all files are equally long."""
    columns = [_numbered_lines(file) for file in files]
    if len(set(map(len, columns))) > 1:
        columns = [[line for line in column if line[1].strip()] for column in columns]
    if len(set(map(len, columns))) > 1:
        counts = ", ".join(f"{f.name} has {len(c)}" for f, c in zip(files, columns, strict=True))
        raise DataError(
            f"Expected the same number of lines in each file, but {counts}. "
            "Give each sentence one line in every file."
        )
    return list(zip(*columns, strict=True))


def _numbered_lines(file: TextFile) -> list[_Line]:
    lines = file.lines()
    while lines and not lines[-1].strip():
        lines.pop()
    return [(f"{file.name}:{n}", line.removeprefix("\ufeff")) for n, line in enumerate(lines, 1)]

"""Tokens with one tag each: CoNLL columns, and folders of parallel files.

CoNLL has one token a line with its tag, and a blank line after each sentence. A folder has one
sentence a line, with the tokens in `seq.in`, the tags in `seq.out` and the intents in `label`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import regex

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, parse_json
from recurra.tasks.slots.data.table import TEXT_NAMES
from recurra.text.files import TextFile, quote
from recurra.text.tables import header_key

# No two schemes give a letter different meanings, so none has to be detected: in BIO, IOB1,
# BIOES, BILOU and BMES alike, a tag carries on the slot before it or it starts a new one.
_TAG = re.compile(r"([BIMELSU])[-_](.+)", re.IGNORECASE)
_CARRIES_ON = "IMEL"
_ENDS = "ELSU"

# Chinese and Japanese, with their punctuation and full-width forms.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\u3000-\u303f\uff00-\uff65]")

_SETTING = re.compile(
    r"#(?:[ \xa0]++|(?=text|intent))([\w.-]++)[ \xa0]*+[=:](.*)", re.IGNORECASE | re.DOTALL
)
_LETTER_LAST = re.compile(r"(.+)[-_]([BIMELSU])")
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


# CoNLL columns


def looks_like_conll(file: TextFile) -> bool:
    """Whether most of the first lines have a tag as their first or last cell."""
    lines = (line[0] for line in re.finditer(r"(?m)^[^#\n].*", file.text) if line[0].strip())
    rows = [cells for line in islice(lines, 200) if len(cells := _cells(line)) > 1]
    if (
        rows
        and not any(map(_is_tag, rows[0]))
        and TEXT_NAMES.intersection(map(header_key, rows[0]))
    ):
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
        columns = _find_columns(sentences, collector)
        for sentence in sentences:
            with collector.recovering():
                _add_sentence(sentence, columns, collector)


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
    return cell in ("O", "o") or bool(_TAG.fullmatch(cell) or _LETTER_LAST.fullmatch(cell))


def _find_columns(sentences: list[_Sentence], collector: Collector) -> _Columns:
    source = sentences[0].rows[0][0]
    widths = Counter(len(cells) for sentence in sentences for _, cells in sentence.rows)
    width = widths.most_common(1)[0][0]
    whole = [[cells for _, cells in s.rows if len(cells) == width] for s in sentences]
    by_column = list(zip(*(cells for rows in whole for cells in rows), strict=True))
    scores = [sum(map(_is_tag, column)) for column in by_column]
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
    names = set(by_column[tag]) - {"O", "o"}
    bare = not any(_is_tag(name) or len(name) < 2 for name in names)
    return _Columns(width, token, tag, 2 if steady else None, bare)


def _add_sentence(sentence: _Sentence, columns: _Columns, collector: Collector) -> None:
    source, comments = sentence.rows[0][0], sentence.comments
    tags = []
    for place, cells in sentence.rows:
        with collector.recovering():
            tags.append(_tag(cells, columns, place))
    if len(tags) < len(sentence.rows):
        return
    text, spans = _join_tagged([cells[columns.token] for _, cells in sentence.rows], tags, source)
    if raw := comments.get("text"):
        text, spans = collector.onto_raw(text, spans, raw, source)
    if details := comments.get("details"):
        spans = _with_details(spans, details, source)
    intent = comments.get("intent")
    if not intent and columns.intent:
        intent = sentence.rows[0][1][columns.intent]
    stated = comments.get("labelled") != "no"
    collector.add(text, intent, spans, source, comments.get("partition"), states_slots=stated)


def _tag(cells: list[str], columns: _Columns, source: str) -> str:
    """The row's tag, with its letter first."""
    if len(cells) != columns.width:
        raise DataError(
            f"{source}: expected {columns.width} columns, as on most lines, but got {len(cells)} "
            f"in {quote(' '.join(cells))}. Give each token a tag, and use tabs if it holds a space."
        )
    tag = cells[columns.tag]
    if tag in ("O", "o") or _TAG.fullmatch(tag):
        return tag
    if turned := _LETTER_LAST.fullmatch(tag):
        return f"{turned[2]}-{turned[1]}"
    if columns.bare:
        return f"I-{tag}"
    raise _not_a_tag(tag, cells[columns.token], source)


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
    text, spans = _join_tagged(tokens, tags, tags_source)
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


# From tags to spans


def _join_tagged(tokens: Sequence[str], tags: Sequence[str], source: str) -> tuple[str, list[Span]]:
    """The sentence that the tokens make, and the spans that the tags mark in it."""
    text, starts = _join(tokens)
    spans: list[Span] = []
    unfinished = None
    for token, start, tag in zip(tokens, starts, tags, strict=True):
        if tag in ("O", "o"):
            unfinished = None
            continue
        if not (match := _TAG.fullmatch(tag)):
            raise _not_a_tag(tag, token, source)
        end = start + len(token) if token.strip() else start
        letter, slot = match[1].upper(), match[2]
        if letter in _CARRIES_ON and slot == unfinished:
            spans[-1] = replace(spans[-1], end=end)
        else:
            spans.append(Span(slot, start, end))
        unfinished = None if letter in _ENDS else slot
    return text, [span for given in spans if (span := _without_blanks(given, text))]


def _not_a_tag(tag: str, token: str, source: str) -> DataError:
    return DataError(
        f"{source}: expected a tag such as O, B-city or I-city for {quote(token)}, but got "
        f"{quote(tag)}. A slot's name follows one of B-, I-, M-, E-, L-, S- and U-."
    )


def _without_blanks(span: Span, text: str) -> Span | None:
    """A blank token carries a slot on, but cannot be either end of it."""
    covered = text[span.start : span.end]
    start = span.end - len(covered.lstrip())
    return Span(span.slot, start, start + len(covered.strip())) if covered.strip() else None


def _join(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """Put one space between tokens, but none beside Chinese. Also give each token's offset."""
    # Chinese cut into single characters has its numbers and Latin words cut up too.
    by_character = all(len(token) <= 1 for token in tokens) and any(map(_UNSPACED.match, tokens))
    pieces: list[str] = []
    starts: list[int] = []
    length = 0
    blank = ""  # what a blank token puts before the next one
    for token in tokens:
        if not token.strip():
            starts.append(length)
            blank = token or " "
            continue
        joined = not pieces or by_character or _UNSPACED.search(pieces[-1][-1] + token[0])
        gap = (pieces and blank) or ("" if joined else " ")
        starts.append(length + len(gap))
        pieces.append(gap + token)
        length, blank = length + len(pieces[-1]), ""
    return "".join(pieces), starts

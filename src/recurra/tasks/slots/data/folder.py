"""A folder of parallel files: tokens in `seq.in`, tags in `seq.out` and intents in `label`."""

import re
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.example import DataError
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.tags import join_tagged
from recurra.text.files import TextFile

_PARTS = ("seq.in", "seq.out", "label")

# Other white space, such as a no-break space, belongs to its token unless the number of
# tags says otherwise.
_TOKEN = re.compile(r"[^ \t]+")

_Line = tuple[str, str]  # its `file:line`, and its text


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
    for row in _rows(files):
        with collector.recovering():
            _add(row, collector)


def _add(row: tuple[_Line, ...], collector: Collector) -> None:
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


def _rows(files: list[TextFile]) -> list[tuple[_Line, ...]]:
    """The files' lines side by side. Blank lines count only where all files are equally long."""
    columns = [_lines(file) for file in files]
    if len(set(map(len, columns))) > 1:
        columns = [[line for line in column if line[1].strip()] for column in columns]
    if len(set(map(len, columns))) > 1:
        counts = ", ".join(f"{f.name} has {len(c)}" for f, c in zip(files, columns, strict=True))
        raise DataError(
            f"Expected the same number of lines in each file, but {counts}. "
            "Give each sentence one line in every file."
        )
    return list(zip(*columns, strict=True))


def _lines(file: TextFile) -> list[_Line]:
    lines = file.lines()
    while lines and not lines[-1].strip():
        lines.pop()
    return [(f"{file.name}:{n}", line.removeprefix("\ufeff")) for n, line in enumerate(lines, 1)]

"""Choosing a reader for each path, by its name and its content.

A reader maps one format onto the `Collector`, which does the checking. To add a format, write its
reader and give it a row in `_TEXT_FORMATS` or `_JSON_FORMATS` below, or, if it has one object for
each example, a layout in `layouts` or a row in `records._SHAPES`.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Unpack

from recurra.tasks.slots.data import (
    archives,
    conll,
    dialogflow,
    luis,
    rasa,
    rasa_project,
    records,
    snips,
    table,
    unread,
)
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Dataset, ReadOptions, StrPath
from recurra.tasks.slots.data.documents import JsonDocument
from recurra.tasks.slots.data.lookups import read_lookups
from recurra.text.files import TextFile, quote, without_fence

Reader = Callable[[TextFile, Collector], None]

_KNOWN = (
    "Recurra reads tables with a header (.csv, .tsv, .xlsx), JSON Lines, CoNLL columns, folders "
    "with seq.in and seq.out, and the data of Rasa, Snips, LUIS, CLU, Dialogflow, doccano, Label "
    "Studio, Hugging Face and spaCy."
)
NOT_TEXT = (".docx", ".pdf", ".gz", ".recurra")
WORKBOOKS = (".xlsx", ".xlsm")

_JSON_START = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[{\]]|\[?\s*+\[?\s*+"))')
# A first line that is a whole record, with more after it, starts JSON Lines.
_JSON_LINES = re.compile(r'\s*+(?:\{.*\}|\[[ \[]*+".*\])[ \t]*+\n\s*+[^\s,\]}]')


def read(paths: StrPath | Iterable[StrPath], **options: Unpack[ReadOptions]) -> Dataset:
    """Read labelled examples from one path or several, each in any format that Recurra knows.

    The path `-` is standard input. The first mistake raises a `DataError`, as does finding no
    example at all.
    """
    return collect(paths, Collector(options))


def collect(paths: StrPath | Iterable[StrPath], collector: Collector) -> Dataset:
    if unknown := collector.options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for path in given:
        _read_path(path, collector)
    if collector.examples:
        read_lookups(collector)
    elif not collector.errors:
        where = ", ".join(map(str, given)) or "an empty list of paths"
        why = collector.first_skip() or _KNOWN
        collector.fail(DataError(f"Found no examples in {where}. {why}"))
    return collector.finish()


def _read_path(path: Path, collector: Collector) -> None:
    with collector.recovering():
        try:
            # `folder/*` names all three parts of a folder, which is still read once.
            whole = path.parent if conll.part_name(path) and path.is_file() else path
            if collector.first_visit(whole):
                before = collector.items
                (_read_folder if whole.is_dir() else _read_file)(whole, collector)
                if collector.items == before:
                    collector.note(str(whole), "holds no examples")
        except OSError as error:
            raise DataError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None


def _read_folder(folder: Path, collector: Collector) -> None:
    if conll.find_parts(folder):
        conll.read_folder(folder, collector)
    elif files := rasa_project.training_files(folder, collector):
        for path in files:
            _read_path(path, collector)
        rasa_project.read_settings(folder, collector)
    elif dialogflow.is_agent(files := dialogflow.files_of(folder)):
        dialogflow.read_agent(filter(collector.first_visit, files), collector.open, collector)
    else:
        unread.refuse_by_members(folder, folder.glob("intents/*/*/*.json"))
        # Reading everything in it would mix test files into the training data.
        inside = [str(part.parent) for part in sorted(folder.glob("*/seq.in"))[:8]]
        advice = f"Name one of {', '.join(inside)}." if inside else "Name the files inside it."
        raise DataError(f"{folder}: the folder has no seq.in and no Rasa data. {advice} {_KNOWN}")


def _read_file(path: Path, collector: Collector) -> None:
    suffix = path.suffix.lower()
    unread.refuse_by_name(path)
    if suffix in NOT_TEXT:
        raise DataError(f"{path}: not in a known format. {_KNOWN}")
    if suffix in WORKBOOKS:
        table.read_workbook(path, collector)
    elif suffix == ".zip" or archives.is_zip(path):
        _read_zip(path, collector)
    else:
        _read_text(collector.open(path), collector)


def _read_zip(path: Path, collector: Collector) -> None:
    members = archives.members(path)

    # doccano puts what nobody has annotated in a file of its own.
    if len(members) > 1 and members.pop(path / "unknown.jsonl", b""):
        collector.note(str(path), "skipped unknown.jsonl, which has doccano's unannotated texts")

    def open_member(member: Path) -> TextFile:
        return collector.open(member, members[member])

    if path / "[Content_Types].xml" in members:
        table.read_workbook(path, collector)
    elif dialogflow.is_agent(members):
        dialogflow.read_agent(members, open_member, collector)
    elif len(filled := [member for member in members if members[member].strip()]) == 1:
        unread.refuse_by_name(filled[0])
        _read_text(open_member(filled[0]), collector)  # doccano zips its exports.
    else:
        unread.refuse_by_members(path, members)
        # Reading everything in it would mix test files into the training data.
        names = ", ".join(quote(member.name) for member in filled[:6]) or "nothing"
        raise DataError(
            f"{path}: expected a Dialogflow agent or one file in the zip, but it holds {names}. "
            "Unpack it, and name the files or the folder."
        )


def _read_text(file: TextFile, collector: Collector) -> None:
    file = without_fence(file)
    if file.text.strip():
        _choose_reader(file, collector.options)(file, collector)


def _choose_reader(file: TextFile, options: ReadOptions) -> Reader:
    for matches, reader in _TEXT_FORMATS:
        if matches(file):
            return reader
    # Last, since almost any text is a table of one column.
    if _suffix(file) == ".tsv" or table.looks_like_table(file, options):
        return table.read_delimited
    raise DataError(f"{file.name}: not in a known format. {_KNOWN}")


def _read_json(file: TextFile, collector: Collector) -> None:
    if _JSON_LINES.match(file.text):
        records.read_json_lines(file, collector)
        return
    document = JsonDocument.parse(file)
    for matches, reader in _JSON_FORMATS:
        if matches(document):
            reader(document, collector)
            return
    keys = ", ".join(map(quote, document.fields.keys()[:8])) or "none"
    raise DataError(f"{document.source}: not in a known format: its keys are {keys}. {_KNOWN}")


def _suffix(file: TextFile) -> str:
    return Path(file.name).suffix.lower()


def _named(*suffixes: str) -> Callable[[TextFile], bool]:
    return lambda file: _suffix(file) in suffixes


def _has_line(start: str) -> Callable[[TextFile], bool]:
    return lambda file: re.search(f"(?m)^{start}", file.text) is not None


def _is_json_lines(file: TextFile) -> bool:
    return _suffix(file) in (".jsonl", ".ndjson") and not re.match(
        r"\s*+\[(?! *\[? *\")", file.text
    )


def _is_json(file: TextFile) -> bool:
    return _suffix(file) == ".json" or _JSON_START.match(file.text) is not None


# In each table, the first row that matches gives the reader.
_TEXT_FORMATS: tuple[tuple[Callable[[TextFile], bool], Reader], ...] = (
    (_is_json_lines, records.read_json_lines),
    (unread.matches, unread.refuse),
    (_has_line(snips.YAML_MARK), snips.read_yaml),
    (_named(".yml", ".yaml"), rasa.read_yaml),
    (_named(".conll", ".bio", ".iob", ".iob2", ".bmes", ".bioes"), conll.read_conll),
    (_is_json, _read_json),
    (_named(".csv"), table.read_delimited),
    (_has_line("nlu *:"), rasa.read_yaml),
    (rasa.is_markdown, rasa.read_markdown),
    (conll.looks_like_conll, conll.read_conll),
)
_JSON_FORMATS = (
    (dialogflow.is_file, dialogflow.read_file),
    (records.is_record_list, records.read_records),
    (rasa.is_json, rasa.read_json),
    (luis.is_app, luis.read_app),
    (luis.is_project, luis.read_project),
    (records.is_one_record, records.read_records),
    (snips.is_dataset, snips.read_dataset),
    (snips.is_benchmark, snips.read_benchmark),
    (records.is_wrapped, records.read_records),
)

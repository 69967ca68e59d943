"""Choosing a reader for each path, by its name and its content.

A reader maps one format onto the `Collector`, which does the checking. To add a format, write its
reader and give it a row in `_TEXT_FORMATS` or `_JSON_FORMATS` below, or, if it has one object for
each example, in `records._SHAPES`.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Unpack

from recurra.tasks.slots.data import conll, rasa, rasa_project, records, snips, table
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Dataset, ReadOptions, StrPath
from recurra.tasks.slots.data.documents import JsonDocument
from recurra.tasks.slots.data.lookups import read_lookups
from recurra.text.files import TextFile, quote

Reader = Callable[[TextFile, Collector], None]

_KNOWN = (
    "Recurra reads JSON Lines, Rasa YAML and JSON, Snips JSON, CoNLL columns, tables with a header "
    "(.csv, .tsv, .xlsx), Rasa projects, and folders with seq.in, seq.out and label."
)
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_NOT_TEXT = (".docx", ".pdf", ".zip", ".gz", ".parquet", ".recurra")

_JSON_START = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+[{\]])')
# A first line that is a whole object starts JSON Lines, unless it has a key of `_JSON_FORMATS`.
_JSON_LINE = re.compile(r'\s*+\{(?![^\n]*"(?:rasa_nlu_data|utterances|data)"\s*+:\s*+[\[{]).*\}')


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
        collector.fail(DataError(f"Found no examples in {where}. {_KNOWN}"))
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
    else:
        # Reading everything in it would mix test files into the training data.
        inside = [str(part.parent) for part in sorted(folder.glob("*/seq.in"))[:8]]
        advice = f"Name one of {', '.join(inside)}." if inside else "Name the files inside it."
        raise DataError(f"{folder}: the folder has no seq.in and no Rasa data. {advice} {_KNOWN}")


def _read_file(path: Path, collector: Collector) -> None:
    suffix = path.suffix.lower()
    if suffix in _NOT_TEXT:
        raise DataError(f"{path}: not in a known format. {_KNOWN}")
    if suffix in _OTHER_SPREADSHEETS:
        raise DataError(f"{path}: Recurra does not read {suffix} files. Save it as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm") or _is_zip(path):
        table.read_workbook(path, collector)
        return
    file = _without_fence(collector.open(path))
    if file.text.strip():
        _choose_reader(file, collector.options)(file, collector)


def _without_fence(file: TextFile) -> TextFile:
    """Data pasted from a chat or a web page often keeps the code fence around it."""
    first, _, rest = file.text.partition("\n")
    inside, _, last = rest.rstrip().rpartition("\n")
    if re.fullmatch(r"```\w* *", first) and last == "```":
        return TextFile(file.name, f"\n{inside}\n")
    return file


def _is_zip(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PK\3\4"


def _choose_reader(file: TextFile, options: ReadOptions) -> Reader:
    for matches, reader in _TEXT_FORMATS:
        if matches(file):
            return reader
    # Last, since almost any text is a table of one column.
    if _suffix(file) == ".tsv" or table.looks_like_table(file, options):
        return table.read_delimited
    raise DataError(f"{file.name}: not in a known format. {_KNOWN}")


def _read_json(file: TextFile, collector: Collector) -> None:
    if _JSON_LINE.match(file.text):
        records.read_json_lines(file, collector)
        return
    document = JsonDocument.parse(file)
    for matches, reader in _JSON_FORMATS:
        if matches(document):
            reader(document, collector)
            return
    keys = ", ".join(map(quote, document.fields.keys()[:8])) or "none"
    raise DataError(
        f'{document.source}: expected Rasa\'s "rasa_nlu_data", Snips\' "intents" or a list of '
        f"examples, but the keys are {keys}. Write the examples as JSON Lines."
    )


def _suffix(file: TextFile) -> str:
    return Path(file.name).suffix.lower()


def _named(*suffixes: str) -> Callable[[TextFile], bool]:
    return lambda file: _suffix(file) in suffixes


def _has_line(start: str) -> Callable[[TextFile], bool]:
    return lambda file: re.search(f"(?m)^{start}", file.text) is not None


def _is_json_lines(file: TextFile) -> bool:
    return _suffix(file) in (".jsonl", ".ndjson") and not file.text.startswith("[\n")


def _is_json(file: TextFile) -> bool:
    return _suffix(file) == ".json" or _JSON_START.match(file.text) is not None


# In each table, the first row that matches gives the reader.
_TEXT_FORMATS: tuple[tuple[Callable[[TextFile], bool], Reader], ...] = (
    (_named(".yml", ".yaml"), rasa.read_yaml),
    (_named(".conll", ".bio", ".iob", ".iob2", ".bmes", ".bioes"), conll.read_conll),
    (_is_json_lines, records.read_json_lines),
    (_is_json, _read_json),
    (_named(".csv"), table.read_delimited),
    (_has_line("nlu *:"), rasa.read_yaml),
    (rasa.is_markdown, rasa.read_markdown),
    (conll.looks_like_conll, conll.read_conll),
)
_JSON_FORMATS = (
    (records.is_record_list, records.read_records),
    (rasa.is_json, rasa.read_json),
    (snips.is_dataset, snips.read_dataset),
    (records.is_one_record, records.read_records),
    (snips.is_benchmark, snips.read_benchmark),
)

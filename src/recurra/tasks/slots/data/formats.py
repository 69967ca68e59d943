"""Choosing a reader for each path, by its name and its content."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Unpack

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.conll import looks_like_conll, read_conll
from recurra.tasks.slots.data.delimited import delimited_rows, has_header
from recurra.tasks.slots.data.documents import read_document
from recurra.tasks.slots.data.example import DataError, Dataset
from recurra.tasks.slots.data.folder import find_parts, part_name, read_folder
from recurra.tasks.slots.data.lookups import read_lookups
from recurra.tasks.slots.data.options import ReadOptions, StrPath
from recurra.tasks.slots.data.records import read_json_lines
from recurra.tasks.slots.data.table import read_table
from recurra.text.files import TextFile

Reader = Callable[[TextFile, Collector], None]

_KNOWN = (
    "Recurra reads JSON Lines, Rasa YAML and JSON, Snips JSON, CoNLL columns, tables with a header "
    "(.csv, .tsv, .xlsx), Rasa projects, and folders with seq.in, seq.out and label."
)
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_NOT_TEXT = (".docx", ".pdf", ".zip", ".gz", ".parquet", ".recurra")
_CONLL = (".conll", ".bio", ".iob", ".iob2", ".bmes", ".bioes")

# A first line that is a whole object. One of the documents' keys makes it a document.
_JSON_LINE = re.compile(r'\s*+\{(?![^\n]*"(?:rasa_nlu_data|utterances|data)"\s*+:\s*+[\[{]).*\}')
_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+[{\]])')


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
            whole = path.parent if part_name(path) and path.is_file() else path
            if collector.first_visit(whole):
                before = collector.items
                (_read_folder if whole.is_dir() else _read_file)(whole, collector)
                if collector.items == before:
                    collector.note(str(whole), "holds no examples")
        except OSError as error:
            raise DataError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None


def _read_folder(folder: Path, collector: Collector) -> None:
    from recurra.tasks.slots.data import project  # YAML is slow to import.

    if find_parts(folder):
        read_folder(folder, collector)
    elif files := project.training_files(folder, collector):
        for path in files:
            _read_path(path, collector)
        project.describe_project(folder, collector)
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
        from recurra.tasks.slots.data.workbook import workbook_rows  # openpyxl is slow to import.

        read_table(workbook_rows(path, collector), collector)
        return
    file = _without_fence(collector.open(path))
    if file.text.strip():
        _choose(file, suffix, collector)(file, collector)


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


def _choose(file: TextFile, suffix: str, collector: Collector) -> Reader:
    text = file.text
    if suffix in (".yml", ".yaml"):
        return read_yaml
    if suffix in _CONLL:
        return read_conll
    if suffix in (".jsonl", ".ndjson") and not text.startswith("[\n"):
        return read_json_lines
    if suffix == ".json" or _JSON.match(text):
        return read_json_lines if _JSON_LINE.match(text) else read_document
    if suffix == ".csv":
        return read_delimited
    if re.search(r"(?m)^nlu *:", text):
        return read_yaml
    if re.search(r"(?m)^## *intent:", text):
        raise DataError(
            f"{file.name}: Recurra does not read Rasa's Markdown. Turn it into YAML with "
            "`rasa data convert nlu -f yaml` in Rasa 2."
        )
    if looks_like_conll(text):
        return read_conll
    if suffix == ".tsv" or collector.options.get("text_column") or has_header(file, collector):
        return read_delimited
    raise DataError(f"{file.name}: not in a known format. {_KNOWN}")


def read_yaml(file: TextFile, collector: Collector) -> None:
    from recurra.tasks.slots.data.rasa import read_rasa  # YAML is slow to import.

    read_rasa(file, collector)


def read_delimited(file: TextFile, collector: Collector) -> None:
    read_table(delimited_rows(file, collector), collector)

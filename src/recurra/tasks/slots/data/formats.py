"""Choosing a reader for each path, by its name and its content."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Unpack

from recurra.tasks.slots.data import rasa
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.conll import (
    find_parts,
    looks_like_conll,
    part_name,
    read_conll,
    read_folder,
)
from recurra.tasks.slots.data.dataset import DataError, Dataset, ReadOptions, StrPath
from recurra.tasks.slots.data.documents import fields_of, parse_document, source_of
from recurra.tasks.slots.data.lookups import read_lookups
from recurra.tasks.slots.data.rasa import read_rasa_json, read_rasa_yaml
from recurra.tasks.slots.data.records import add_record, read_json_lines
from recurra.tasks.slots.data.snips import read_benchmark, read_snips
from recurra.tasks.slots.data.table import header_names, read_delimited, read_workbook
from recurra.text.files import TextFile, quote
from recurra.text.tables import has_header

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
    if find_parts(folder):
        read_folder(folder, collector)
    elif files := rasa.training_files(folder, collector):
        for path in files:
            _read_path(path, collector)
        rasa.describe_project(folder, collector)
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
        read_workbook(path, collector)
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
        return read_rasa_yaml
    if suffix in _CONLL:
        return read_conll
    if suffix in (".jsonl", ".ndjson") and not text.startswith("[\n"):
        return read_json_lines
    if suffix == ".json" or _JSON.match(text):
        return read_json_lines if _JSON_LINE.match(text) else read_document
    if suffix == ".csv":
        return read_delimited
    if re.search(r"(?m)^nlu *:", text):
        return read_rasa_yaml
    if re.search(r"(?m)^## *intent:", text):
        raise DataError(
            f"{file.name}: Recurra does not read Rasa's Markdown. Turn it into YAML with "
            "`rasa data convert nlu -f yaml` in Rasa 2."
        )
    if looks_like_conll(text):
        return read_conll
    if (
        suffix == ".tsv"
        or collector.options.get("text_column")
        or has_header(file, header_names(collector.options))
    ):
        return read_delimited
    raise DataError(f"{file.name}: not in a known format. {_KNOWN}")


def read_document(file: TextFile, collector: Collector) -> None:
    root = parse_document(file)
    top = f"{file.name}:1"
    if isinstance(root, list):
        for record in root:
            with collector.recovering():
                add_record(record, source_of(record, top), collector)
        return
    fields = fields_of(root, "the file", top)
    if (data := fields.get("rasa_nlu_data")) is not None:
        read_rasa_json(fields_of(data, '"rasa_nlu_data"', top), Path(file.name), collector)
    elif isinstance(fields.get("intents"), Mapping):
        read_snips(fields, collector)
    elif isinstance(fields.get("text"), str):
        add_record(root, fields.source, collector)
    elif isinstance(root, Mapping) and _is_benchmark(root):
        read_benchmark(root, top, collector)
    else:
        keys = ", ".join(map(quote, fields.keys()[:8])) or "none"
        raise DataError(
            f'{top}: expected Rasa\'s "rasa_nlu_data", Snips\' "intents" or a list of examples, '
            f"but the keys are {keys}. Write the examples as JSON Lines."
        )


def _is_benchmark(root: Mapping[str, object]) -> bool:
    lists = [value for value in root.values() if isinstance(value, list)]
    utterances = (isinstance(item, Mapping) and "data" in item for items in lists for item in items)
    return len(lists) == len(root) and any(utterances)

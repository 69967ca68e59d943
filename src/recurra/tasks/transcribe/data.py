"""Reading files and their transcripts, and a corpus kept on disk to bound the memory."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np

from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.tasks.pairs import Pair, read_pairs
from recurra.tasks.transcribe.ctc import frames_needed, normalise_text
from recurra.tasks.transcribe.features import HEIGHT, MAX_COLUMNS, FeatureMap, Sample, frames
from recurra.tasks.transcribe.front_end import FrontEnd
from recurra.text.files import read_text, visible_files

T = TypeVar("T")

_TRUTH = ".gt.txt"
_STAGES = (".bin", ".nrm")  # OCRopus and Kraken keep the text of `a.bin.png` in `a.gt.txt`.


class LabelledFile(NamedTuple):
    """`place` is the list and line that named the file, and is empty for a folder's."""

    path: Path
    text: str
    place: str = ""

    def about(self, message: str) -> str:
        return f"{self.place}: {message}" if self.place else message


def read_entries(source: Source, suffixes: Sequence[str], notify: Notify) -> list[LabelledFile]:
    """The entries of lists, of folders, of files with these `suffixes`, and of Python pairs."""

    def kind(item: object) -> str:
        if not isinstance(item, str | os.PathLike):
            return "list"
        path = Path(item)
        return "folder" if path.is_dir() else "file" if path.suffix.lower() in suffixes else "list"

    entries: list[LabelledFile] = []
    for name, items in groupby(source.items, kind):
        part = Source(list(items), source.encoding)
        if name == "list":
            entries += map(_listed, read_pairs(part, ("path", "text"), notify))
        elif name == "file":
            entries += _beside(part.paths, source.encoding, notify)
        else:
            for folder in part.paths:
                entries += _in_folder(folder, suffixes, source.encoding, notify)
    if not entries:
        raise DataError("Expected a list of path<TAB>text or a folder, but got no data.")
    return entries


def _listed(pair: Pair) -> LabelledFile:
    path = pair.folder / pair.left
    if "\\" in pair.left and not os.path.lexists(path):  # A list that was written on Windows.
        path = pair.folder / pair.left.replace("\\", "/")
    return LabelledFile(path, normalise_text(pair.right), pair.place)


def _in_folder(
    folder: Path, suffixes: Sequence[str], encoding: str | None, notify: Notify
) -> list[LabelledFile]:
    files = visible_files(folder)
    truths = _truths(files)
    found = {path: _truth_of(path, truths) for path in files if path.suffix.lower() in suffixes}
    if not any(found.values()):
        raise DataError(
            f"{folder}: expected files such as a{suffixes[0]} with their text in a{_TRUTH} beside "
            "them, but there are none. For a list, give the list's own path."
        )
    unlabelled = [path for path, truth in found.items() if truth is None]
    unused = sorted(set(truths.values()) - set(found.values()))
    for paths, lack in ((unlabelled, f"no {_TRUTH} beside it"), (unused, "no file to go with")):
        if paths:
            more = f", like {len(paths) - 1:,} more" if len(paths) > 1 else ""
            notify(f"{paths[0]}: has {lack}, so it is left out{more}.")
    return [_labelled(path, truth, encoding, notify) for path, truth in found.items() if truth]


def _beside(paths: Sequence[Path], encoding: str | None, notify: Notify) -> Iterator[LabelledFile]:
    folders = {path.parent for path in paths}
    truths = _truths([file for folder in folders for file in folder.glob("*")])
    for path in paths:
        if (truth := _truth_of(path, truths)) is None:
            raise DataError(
                f"{path}: expected its text in {path.stem}{_TRUTH} beside it, but there is no such "
                "file. Write one, or give a list of path<TAB>text."
            )
        yield _labelled(path, truth, encoding, notify)


def _truths(files: Sequence[Path]) -> dict[Path, Path]:
    """The files of text, by their paths less the ending, which may be in either case."""
    found = (file for file in files if file.name.lower().endswith(_TRUTH))
    return {file.parent / file.name[: -len(_TRUTH)]: file for file in found}


def _truth_of(path: Path, truths: dict[Path, Path]) -> Path | None:
    stem = path.with_suffix("")
    names = [path, stem, *([stem.with_suffix("")] if stem.suffix in _STAGES else [])]
    return next((truths[name] for name in names if name in truths), None)


def _labelled(path: Path, truth: Path, encoding: str | None, notify: Notify) -> LabelledFile:
    file = read_text(truth, encoding=encoding)
    for notice in file.notices:
        notify(notice)
    return LabelledFile(path, normalise_text(file.text))


class StoredSample(NamedTuple):
    """A sample whose feature map starts at `offset` in the corpus's file, and has `digest`."""

    text: str
    offset: int
    columns: int
    digest: str


class Corpus:
    """Feature maps end to end in `file`, which is empty at first."""

    def __init__(self, front_end: FrontEnd, file: IO[bytes]) -> None:
        self.front_end, self._file = front_end, file

    def add(self, entries: Iterable[LabelledFile], notify: Notify) -> list[StoredSample]:
        """Read the files, and keep those that can be learnt from."""
        kept = []
        for entry, feature_map in read_features(self.front_end.read, entries):
            if fault := _fault(feature_map, entry.text):
                notify(entry.about(f"{entry.path}: {fault}, so it is left out."))
                continue
            digest = hashlib.blake2b(feature_map.tobytes(), digest_size=8).hexdigest()
            kept.append(StoredSample(entry.text, self._file.seek(0, 2), len(feature_map), digest))
            self._file.write(feature_map.tobytes())
        return kept

    def sample(self, stored: StoredSample) -> Sample:
        self._file.seek(stored.offset)
        pixels = np.frombuffer(self._file.read(stored.columns * HEIGHT), np.uint8)
        return Sample(pixels.reshape(-1, HEIGHT), stored.text)


def read_features(
    read: Callable[[Path], T], entries: Iterable[LabelledFile]
) -> Iterator[tuple[LabelledFile, T]]:
    for entry in entries:
        try:
            yield entry, read(entry.path)
        except DataError as error:
            raise DataError(entry.about(str(error))) from None


def _fault(feature_map: FeatureMap, text: str) -> str | None:
    if not text:
        return "has no text"
    if len(feature_map) > MAX_COLUMNS:
        return "has too many lines to learn from at once"
    has, needs = frames(len(feature_map)), frames_needed(text)
    if has >= needs:
        return None
    detail = f"has {has} frames of the {needs} needed" if has else "is blank"
    return f"is too short for its text (it {detail})"

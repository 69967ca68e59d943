"""Samples for training, decoded once and kept on disk, so that memory does not grow with them."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from recurra.errors import DataError
from recurra.tasks.shared.source import Notify
from recurra.tasks.transcribe.distortion import Sample
from recurra.tasks.transcribe.front_end import FrontEnd
from recurra.tasks.transcribe.listing import Entry
from recurra.tasks.transcribe.picture import HEIGHT, Picture, frames, frames_needed


class Stored(NamedTuple):
    """A sample whose picture starts at `offset` in the corpus's file, and has this `digest`."""

    text: str
    offset: int
    columns: int
    digest: str


class Corpus:
    """Pictures end to end in `file`, which is empty at first."""

    def __init__(self, front: FrontEnd, file: IO[bytes]) -> None:
        self.front, self._file = front, file

    def add(self, entries: Iterable[Entry], notify: Notify) -> list[Stored]:
        """Read the files, and keep those that can be learnt from."""
        kept = []
        for entry, picture in read_pictures(self.front, entries):
            if fault := _fault(picture, entry.text):
                notify(entry.about(f"{entry.path}: {fault}, so it is left out."))
                continue
            digest = hashlib.blake2b(picture.tobytes(), digest_size=8).hexdigest()
            kept.append(Stored(entry.text, self._file.seek(0, 2), len(picture), digest))
            self._file.write(picture.tobytes())
        return kept

    def sample(self, stored: Stored) -> Sample:
        self._file.seek(stored.offset)
        pixels = np.frombuffer(self._file.read(stored.columns * HEIGHT), np.uint8)
        return Sample(pixels.reshape(-1, HEIGHT), stored.text)


def read_pictures(front: FrontEnd, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Picture]]:
    for entry in entries:
        try:
            yield entry, front.read(entry.path)
        except DataError as error:
            raise DataError(entry.about(str(error))) from None


def _fault(picture: Picture, text: str) -> str | None:
    if not text:
        return "has no text"
    has, needs = frames(len(picture)), frames_needed(text)
    if has >= needs:
        return None
    detail = f"has {has} frames of the {needs} needed" if has else "is blank"
    return f"is too short for its text (it {detail})"

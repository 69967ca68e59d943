"""The protocol of a front end, which is all that differs between OCR and speech."""

import io
import os
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Protocol, Self

from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.tasks.transcribe.augmentation import Jitter
from recurra.tasks.transcribe.features import FeatureMap, PackedBatch, Sample

Input = str | os.PathLike[str] | bytes
"""A file's path, or its contents."""


class UnreadableError(DataError):
    """Why a file cannot be read. `opened` puts the file's name before it."""


@contextmanager
def opened(given: Input) -> Iterator[BinaryIO]:
    if not isinstance(given, str | os.PathLike | bytes) or given == "":
        raise DataError(f"Expected a file's path or its bytes, but got {reprlib.repr(given)}.")
    try:
        with io.BytesIO(given) if isinstance(given, bytes) else _open(Path(given)) as file:
            yield file
    except UnreadableError as error:
        name = f"The {len(given):,} bytes given" if isinstance(given, bytes) else os.fspath(given)
        raise DataError(f"{name}: {error}") from None


def _open(path: Path) -> BinaryIO:
    try:
        # The decoders seek, and opening a pipe that nobody writes to would never return.
        if path.exists() and not path.is_file():
            raise UnreadableError("expected a file, but this is a folder, a pipe or a device.")
        return path.open("rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UnreadableError(f"cannot be read: {reason}. Check the path.") from None


class FrontEnd(Protocol):
    suffixes: ClassVar[Sequence[str]]
    """Of the files that a folder is searched for."""

    layers: ClassVar[int]
    """The network's depth by default."""

    @classmethod
    def for_files(cls, paths: Sequence[Path]) -> Self:
        """The front end that suits this training data."""

    @classmethod
    def restore(cls, file: ModelFile) -> Self: ...

    def to_json(self) -> dict[str, Any]:
        """The settings that `restore` reads."""

    def read(self, given: Input) -> FeatureMap:
        """All of a file as one sample to train on."""

    def read_lines(self, given: Input) -> list[FeatureMap]:
        """The parts of a file that are transcribed apart."""

    def vocabulary(self, texts: Sequence[str]) -> list[str]:
        """The words that a model trained on `texts` should prefer, if any."""

    def joins(self, texts: Sequence[str]) -> bool:
        """Whether samples with these texts can be joined as words, without ambiguity."""

    def augment(
        self, samples: Sequence[Sample], jitter: Jitter, join: bool
    ) -> tuple[PackedBatch, list[str]]:
        """A batch, varied at random, and the text of each feature map in it."""

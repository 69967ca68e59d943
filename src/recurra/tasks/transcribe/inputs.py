"""Opening an image or a recording, so that every failure names it."""

import io
import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from recurra.errors import DataError

Input = str | os.PathLike[str] | bytes
"""A file's path, or its contents."""


class UnreadableError(DataError):
    """Why a file gives no picture. `opened` puts the file's name before it."""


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

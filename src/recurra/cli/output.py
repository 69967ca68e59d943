"""What the commands print: errors, JSON, and the files that they wrote."""

import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recurra.text.terminal import best_effort, json_line, plain


def prepare_streams() -> None:
    """Make sure that results are written whole or fail, and that messages never fail."""
    if sys.stdout is None:  # Closed. Writing to its stand-in fails as it would have.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    elif sys.stdout is sys.__stdout__ and isinstance(sys.__stdout__, io.TextIOWrapper):
        raw, encoding = sys.__stdout__.buffer, sys.__stdout__.encoding
        # Under `python -u`, what a nearly full disk does not take is dropped without an error.
        if isinstance(raw, io.RawIOBase):
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), encoding, line_buffering=True)
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Only a terminal needs the locale's encoding, which on Windows holds few characters.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.__stderr__ and sys.stderr is sys.__stderr__:
        sys.stderr = best_effort(sys.__stderr__)


def complain(message: str) -> None:
    """Print an error on standard error."""
    lines = "\n".join(map(plain, message.split("\n")))
    sys.stderr.write(f"Error: {lines}\n")


def print_in_utf8() -> None:
    """JSON is in UTF-8 even on a terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def print_json(records: Iterable[dict[str, Any]]) -> None:
    """Print one object a line."""
    print_in_utf8()
    sys.stdout.writelines(json_line(record) + "\n" for record in records)


def written(path: str | os.PathLike[str]) -> str:
    """The start of the line that ends a command: the file that it wrote, and its size."""
    from rich.filesize import decimal

    return f"Wrote {plain(os.fspath(path))} ({decimal(Path(path).stat().st_size)})"

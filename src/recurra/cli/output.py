"""What the commands print: errors, JSON, and the files that they wrote."""

import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recurra.text.terminal import json_line, plain


def complain(message: str) -> None:
    """Print an error on standard error."""
    lines = "\n".join(map(plain, message.split("\n")))
    sys.stderr.write(f"Error: {lines}\n")


def print_in_utf8() -> None:
    """JSON is in UTF-8 whatever the locale."""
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

"""Printing users' text so that it stays text: no markup, and no terminal escapes."""

import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from recurra.tasks import TASKS

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def task_module(task: str) -> ModuleType:
    """The module that words a task's results: `describe_prediction` and `describe_scores`."""
    return import_module(f"recurra.cli.{TASKS[task].package}")


def plain(text: str) -> str:
    """`text` on one line, with its control characters written as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def complain(message: str) -> None:
    """Print an error on standard error."""
    lines = "\n".join(map(plain, message.split("\n")))
    sys.stderr.write(f"Error: {lines}\n")


def json_line(record: dict[str, Any]) -> str:
    """An object on one line, which no reader of lines would cut and no terminal obey."""
    line = _encode(record)
    return line if line.isprintable() else _CONTROL.sub(lambda m: f"\\u{ord(m[0]):04x}", line)


def print_in_utf8() -> None:
    """JSON is in UTF-8 whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def print_json(records: Iterable[dict[str, Any]]) -> None:
    """Print one object a line."""
    print_in_utf8()
    sys.stdout.writelines(json_line(record) + "\n" for record in records)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> list[str]:
    """The lines of a table whose first `left` columns are names, and the rest numbers.

    Nothing is wrapped or cut to fit a terminal, so that the lines can be searched and compared.
    """
    from rich.cells import cell_len

    cells = [list(map(plain, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def aligned(number: int, cell: str) -> str:
        padding = " " * (widths[number] - cell_len(cell))
        return cell + padding if number < left else padding + cell

    return ["  ".join(aligned(*cell) for cell in enumerate(row)).rstrip() for row in cells]

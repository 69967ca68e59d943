"""Printing users' text so that it stays text: no markup, and no terminal escapes."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TextIO, cast

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def plain(text: str) -> str:
    """`text` on one line, with its control characters written as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def plain_lines(text: str) -> str:
    """As `plain`, but line ends and tabs stay."""
    parts = re.split(r"([\n\t])", text.replace("\r\n", "\n"))
    return "".join(part if number % 2 else plain(part) for number, part in enumerate(parts))


class _BestEffort:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def best_effort(stream: TextIO) -> TextIO:
    """`stream` for messages, whose loss to a closed pipe or a full disk must not stop the work."""
    return stream and cast(TextIO, _BestEffort(stream))


def json_line(record: dict[str, Any]) -> str:
    """An object on one line, which no reader of lines would cut and no terminal obey."""
    line = _encode(record)
    return line if line.isprintable() else _CONTROL.sub(lambda m: f"\\u{ord(m[0]):04x}", line)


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

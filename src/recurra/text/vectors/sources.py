"""The entries of a source of vectors, and those of GloVe, word2vec and fastText text files."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError

# Squares of these still fit in float32, so nothing overflows on the way to the table.
LARGEST_VALUE = 1e15
MAX_SOURCE_WIDTH = 8192

MAX_LINES = 200_000
"""These files list frequent words first, and can run to millions of lines."""

_MAX_LINE_BYTES = 2**18
# word2vec cuts words at about this many bytes, even inside a character.
_CUT_WORD_BYTES = 96
_GZIP = b"\x1f\x8b"
_NOT_TEXT = (
    "expected a word and its numbers as UTF-8 text. Unpack an archive, save other encodings as "
    "UTF-8, and use the text form (.txt or .vec) of a binary model."
)


class VectorsError(RecurraError):
    """A source of vectors that cannot be found, read or used."""


class Entry(NamedTuple):
    """A word as its source spells it, or a piece that `continues` a word, and its vector."""

    text: str
    continues: bool
    row: NDArray[Any]


def read_text_file(path: Path, notices: list[str]) -> Iterator[Entry]:
    """Stream the entries of a file, which may be gzipped and may start with `COUNT WIDTH`."""
    width = 0
    for number, line in _lines(path, notices):
        # Bytes, because some words are made of what Unicode counts as white space.
        fields = line.split()
        try:
            if b"\0" in line:
                raise ValueError(_NOT_TEXT)
            if not width and len(fields) == 2 and all(map(bytes.isdigit, fields)):
                width = _checked(int(fields[1]))
            elif fields:
                width = width or _checked(len(list(takewhile(_is_number, fields[:0:-1]))))
                is_space = len(fields) == width and line[:1].isspace()
                yield _entry([b" ", *fields] if is_space else fields, width)
        except ValueError as error:
            reason = _NOT_TEXT if isinstance(error, UnicodeError) else error
            raise VectorsError(f"{path}:{number}: {reason}") from None
    if not width:
        raise VectorsError(f"{path}: expected words and their numbers, but the file is empty.")


def _lines(path: Path, notices: list[str]) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        try:
            for number, line in enumerate(iter(lambda: stream.readline(_MAX_LINE_BYTES), b""), 1):
                if number > MAX_LINES:
                    notices.append(f"{path}: only the first {MAX_LINES:,} lines were read.")
                    return
                if len(line) == _MAX_LINE_BYTES:
                    raise VectorsError(f"{path}:{number}: the line is too long; {_NOT_TEXT}")
                yield number, line.removeprefix(codecs.BOM_UTF8) if number == 1 else line
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise VectorsError(f"{path}: cannot be unpacked: {error}. Download it again.") from None


def _checked(width: int) -> int:
    if not width:
        raise ValueError(_NOT_TEXT)
    if width > MAX_SOURCE_WIDTH:
        raise ValueError(f"expected at most {MAX_SOURCE_WIDTH:,} numbers a word, got {width:,}.")
    return width


def _entry(fields: list[bytes], width: int) -> Entry:
    words, numbers = fields[:-width], fields[-width:]
    if not words or (len(words) > 1 and _is_surplus(words[-1], numbers)):
        raise ValueError(
            f"expected a word and {width} numbers, got {len(fields) - 1} after the first word. "
            "Repair or remove the line."
        )
    try:
        row = np.array(numbers, np.float64)
        if not (np.abs(row) <= LARGEST_VALUE).all():
            raise ValueError
    except ValueError:
        wrong = next(n for n in numbers if not (_is_number(n) and abs(float(n)) <= LARGEST_VALUE))
        raise ValueError(
            f"expected {width} finite numbers of ordinary size, got {wrong.decode()[:20]!r} among "
            "them. Repair or remove the line."
        ) from None
    word = b" ".join(words)
    text = word.decode(errors="replace" if len(word) >= _CUT_WORD_BYTES else "strict")
    return Entry(text, False, row.astype(np.float32))


def _is_surplus(field: bytes, numbers: list[bytes]) -> bool:
    """Whether `field` is one number too many, and not the end of a phrase such as `route 66`."""
    among_fractions = any(b"." in number for number in numbers)
    return _is_number(field) and not (field.isdigit() and among_fractions)


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True

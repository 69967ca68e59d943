"""Users' text files, in whichever encoding they were saved, and their text in messages."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from recurra.errors import DataError, RecurraError

MAX_BYTES = 256 * 2**20
_BLOCK_BYTES = 2**18
_LONGEST_QUOTE = 60

# Left out, and so to be named: the seven-bit encodings, for which plain ASCII can pass; other
# Latin code pages, which a few accents cannot tell from Windows-1252; and Windows-1256, which
# accepts every byte and so would claim any damaged file.
_DETECTED = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "gb18030", "big5hkscs", "cp932", "cp949"),
    *("cp874", "cp1251", "cp1252", "cp1253", "cp1255"),
)
_SAMPLE = re.compile(r"[^\x00-\x7f].{0,20}")
_LINE_BEYOND_ASCII = re.compile(rb"^[^\n\x80-\xff]*+[\x80-\xff].*\n?", re.MULTILINE)


class TextFileError(RecurraError):
    """A file that cannot be opened, or whose bytes are not text."""


@dataclass(frozen=True)
class TextFile:
    """A file's text, without a byte order mark and with every line end turned into `\\n`."""

    name: str
    text: str
    notices: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        """The lines as an editor numbers them: `str.splitlines` would also cut at U+2028."""
        return self.text.removesuffix("\n").split("\n") if self.text else []


def read_text(path: Path, *, encoding: str | None = None, max_bytes: int = MAX_BYTES) -> TextFile:
    """Read a file or a pipe. Its encoding is detected unless one is given."""
    with _opened(path) as file:
        data = b"" if path.stat().st_size > max_bytes else file.read(max_bytes + 1)
        too_large = max(path.stat().st_size, len(data)) > max_bytes
    if too_large:
        raise TextFileError(
            f"{path}: the file is over the limit of {max_bytes / 2**20:g} MiB. "
            "Split it into several files."
        )
    return decode(data, str(path), encoding=encoding)


def read_blocks(
    path: Path, *, encoding: str | None = None, notify: Callable[[str], object]
) -> Iterator[str]:
    """The text of `read_text` in blocks that are never empty, for a file or pipe of any size.

    The encoding is detected where the bytes stop being ASCII, which reads alike in all of them.
    """
    with _opened(path) as file:
        blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
        lines = io.IncrementalNewlineDecoder(None, translate=True)
        for text in _decode_blocks(blocks, str(path), encoding, notify):
            if text := lines.decode(text):
                yield text
        if text := lines.decode("", final=True):
            yield text


def visible_files(folder: Path) -> list[Path]:
    """The files in a folder and below it, sorted, less those that a leading dot hides."""

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: cannot be read: {error.strerror}.")

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def read_standard_input(*, encoding: str | None = None) -> TextFile:
    if sys.stdin is None:
        raise TextFileError("Standard input is closed. Connect it, or name a file in place of -.")
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TextFileError(
            f"Standard input is over the limit of {MAX_BYTES // 2**20} MiB. Split it into files."
        )
    return decode(data, "<stdin>", encoding=encoding)


def decode(data: bytes, name: str, *, encoding: str | None = None) -> TextFile:
    """Turn bytes into text. `name` says in messages where they came from."""
    used = encoding or _detect(data)
    with _decoding(name, used):
        text = data.decode(used)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return TextFile(name, text, () if encoding else _notices(name, used, text))


def without_fence(file: TextFile) -> TextFile:
    """Data pasted from a chat or a web page often keeps the code fence around it."""
    first, _, rest = file.text.partition("\n")
    inside, _, last = rest.rstrip().rpartition("\n")
    if re.fullmatch(r"```\w* *", first) and last == "```":
        return TextFile(file.name, f"\n{inside}\n")
    return file


def quote(value: object) -> str:
    """Show a value in a message: short, on one line, and with control characters escaped."""
    if isinstance(value, str):
        return repr(value if len(value) <= _LONGEST_QUOTE else value[:_LONGEST_QUOTE] + "…")
    if value is None:
        return "nothing"
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 10**18):
        return repr(value)
    names = {dict: "an object", list: "a list", int: "a huge number"}
    known = (name for kind, name in names.items() if isinstance(value, kind))
    return next(known, f"a {type(value).__name__}")


def printable(text: str) -> str:
    """The text with whatever a terminal might obey, or not show, written as an escape."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _decode_blocks(
    blocks: Iterator[bytes], name: str, encoding: str | None, notify: Callable[[str], object]
) -> Iterable[str]:
    for block in blocks:
        if encoding or not block.isascii() or b"\0" in block:
            break
        yield block.decode("ascii")
    else:
        return
    block += next(blocks, b"")
    used = encoding or _detect(block)
    with _decoding(name, used):
        b"    ".decode(used, "ignore")  # Unlike a decoder, this refuses codecs such as zlib.
        decoder = codecs.getincrementaldecoder(used)()
        text = decoder.decode(block).removeprefix("\ufeff")
        for notice in () if encoding else _notices(name, used, text):
            notify(notice)
        yield from chain([text], map(decoder.decode, blocks))
        yield decoder.decode(b"", final=True)


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise TextFileError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None


@contextmanager
def _decoding(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise TextFileError(
            f"Unknown text encoding {encoding!r}. Give a name such as utf-8, gb18030 or cp1252."
        ) from None
    except UnicodeError as error:
        raise TextFileError(
            f"{name}: expected text in {encoding}, but {error}. "
            "Save it as plain text in UTF-8, or name its encoding with --encoding."
        ) from None


def _notices(name: str, detected: str, text: str) -> tuple[str, ...]:
    if detected.lower() in ("ascii", "utf-8", "utf-8-sig"):
        return ()
    # Detection is a guess, which a glance at the result confirms or refutes.
    sample = f", which gives {found[0]!r}" if (found := _SAMPLE.search(text)) else ""
    return (f"{name}: not UTF-8, so read as {detected}{sample}. If that is wrong, use --encoding.",)


def _detect(data: bytes) -> str:
    if b"\0" not in data:
        with suppress(UnicodeError):
            data.decode("utf-8")
            return "utf-8"
    import chardet  # Slow to import.

    # ASCII reads alike in all but UTF-16 and UTF-32, yet many such lines make Latin look likeliest.
    if b"\0" not in data:
        data = b"".join(_LINE_BEYOND_ASCII.findall(data)) or data
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_DETECTED, no_match_encoding=None
    )
    return found["encoding"] or "utf-8"

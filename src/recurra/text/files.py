"""Users' text files, in whichever encoding they were saved."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from recurra.errors import RecurraError

MAX_BYTES = 256 * 2**20

# In these, plain ASCII such as `+AGE-` or `~{` stands for other characters, so a UTF-8 file
# could pass for them.
_SEVEN_BIT = ("utf-7", "hz")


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
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > max_bytes else file.read(max_bytes + 1)
            too_large = max(path.stat().st_size, len(data)) > max_bytes
    except OSError as error:
        raise TextFileError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if too_large:
        raise TextFileError(
            f"{path}: the file is over the limit of {max_bytes / 2**20:g} MiB. "
            "Split it into several files."
        )
    return decode(data, str(path), encoding=encoding)


def decode(data: bytes, name: str, *, encoding: str | None = None) -> TextFile:
    """Turn bytes into text. `name` says in messages where they came from."""
    used = encoding or _detect(data)
    try:
        text = data.decode(used)
    except LookupError:
        raise TextFileError(
            f"Unknown text encoding {used!r}. Give a name such as utf-8, gb18030 or cp1252."
        ) from None
    except UnicodeError as error:
        raise TextFileError(
            f"{name}: expected text in {used}, but {error}. "
            "Save it as plain text in UTF-8, or name its encoding with --encoding."
        ) from None
    notices: tuple[str, ...] = ()
    if not encoding and codecs.lookup(used).name not in ("ascii", "utf-8", "utf-8-sig"):
        notices = (f"{name}: not UTF-8, so read as {used}. If that is wrong, use --encoding.",)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return TextFile(name, text, notices)


def _detect(data: bytes) -> str:
    import chardet  # Slow to import, and predicting seldom needs it.

    found = chardet.detect(data, max_bytes=len(data) + 1, exclude_encodings=_SEVEN_BIT)
    return found["encoding"] or "utf-8"

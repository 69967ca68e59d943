"""Zip files, read in memory within a workbook's limits."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recurra.tasks.slots.data.dataset import DataError
from recurra.text.files import printable, quote
from recurra.text.tables import MAX_UNPACKED

# With bzip2 and LZMA, `zipfile` unpacks a whole block before it looks at the stated size.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def is_zip(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def members(path: Path) -> dict[Path, bytes]:
    """Each file's bytes, by a path for messages, less the hidden files that macOS adds."""
    _check_size(path.stat().st_size, "bytes", path)
    found = {}
    with _readable(path), zipfile.ZipFile(path) as archive:
        _check_size(sum(info.file_size for info in archive.infolist()), "bytes when unpacked", path)
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            name = Path(f"{path}/" + printable(info.filename.replace("\\", "/")))
            if info.is_dir() or name.name.startswith(".") or "__MACOSX" in name.parts:
                continue
            if info.compress_type not in _METHODS:
                raise NotImplementedError("a compression other than Deflate")
            with archive.open(info) as member:
                found[name] = member.read(info.file_size)
    return found


def _check_size(size: int, unit: str, path: Path) -> None:
    if size > MAX_UNPACKED:
        raise DataError(
            f"{path}: the zip is over the limit of {MAX_UNPACKED:,} {unit}. Unpack it, and name "
            "the folder or its files."
        )


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in `zipfile`, with any type.
        reason = "a password" if "encrypted" in str(error) else quote(str(error))
        raise DataError(
            f"{path}: expected a zip that can be read, but got {reason}. Export it again, or "
            "unpack it and name the folder or its files."
        ) from None

"""Which files may be replaced, and replacing one in a single step that no failure can halve."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from recurra.modelfile.contents import ModelFileError

StrPath = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Raise `ModelFileError` now if `replacing(path)` would refuse later. Changes nothing."""
    # Permission bits say nothing of read-only mounts or quotas. Only creating a file does.
    with _explained(path), _scratch_beside(_target(path)) as scratch:
        scratch.open("xb").close()


def check_replaceable(
    path: StrPath, *, sources: Iterable[StrPath] = (), is_own: Callable[[Path], bool], kind: str
) -> None:
    """Refuse an output that cannot be written, or whose writing would destroy something.

    A command replaces only an empty file or an earlier result of its own, which `is_own`
    recognises and `kind` names, such as "a model". It never replaces one of its `sources`.
    """
    check_writable(path)
    target = Path(path)
    if not target.exists():
        return
    for source in filter(os.path.exists, sources):
        if target.samefile(source):
            raise ModelFileError(
                f"The output would replace {os.fspath(source)}, its source. Choose another name."
            )
    if target.stat().st_size and not is_own(target):
        raise ModelFileError(
            f"{target} exists and is not {kind}, so it is not replaced. "
            "Remove it, or choose another name."
        )


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Give a stream whose bytes become the file at `path` when the block ends without error.

    Readers see the whole old file or the whole new one. An existing file keeps its permissions,
    a new one follows the umask, and a symbolic link keeps pointing where it did.
    """
    with _explained(path):
        target = _target(path)
        with _scratch_beside(target) as scratch:
            with scratch.open("xb") as stream:
                _copy_permissions(target, scratch)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            scratch.replace(target)
        _sync_folder(target.parent)


def _target(path: StrPath) -> Path:
    """The regular file, present or to come, that `path` leads to."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        example = Path(path) / f"model{Path(path).suffix or '.recurra'}"
        raise _refusal(path, f"that names a folder. Name a file, such as {example}.")
    if not target.parent.is_dir():
        raise _refusal(path, f"there is no folder {target.parent}. Create it first.")
    try:
        mode = Path(path).stat().st_mode
    except FileNotFoundError:
        return target
    if not stat.S_ISREG(mode):
        raise _refusal(path, "it is a device, pipe or socket. Name an ordinary file.")
    # A rename needs no permission on the file itself, so it would override this protection.
    if not os.access(target, os.W_OK):
        raise _refusal(path, "the file is read-only. Make it writable or choose another name.")
    return target


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    """An unused name in the target's folder, since only a rename within one disk is atomic."""
    # The target's own name is left out because it may already be as long as a name can be.
    scratch = target.with_name(f".recurra-{os.urandom(8).hex()}.tmp")
    try:
        yield scratch
    finally:
        with suppress(OSError):
            scratch.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    try:
        old = source.stat()
    except FileNotFoundError:
        return
    # Only root may give a file away, and some file systems have no owners or modes at all.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(destination, old.st_uid, old.st_gid)
    with suppress(OSError):
        destination.chmod(stat.S_IMODE(old.st_mode))


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _explained(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = "Free some space or choose another disk." if full else "Choose another place."
        raise _refusal(path, f"{error.strerror or error}. {advice}") from error


def _refusal(path: StrPath, reason: str) -> ModelFileError:
    return ModelFileError(f"Cannot write {os.fspath(path)}: {reason}")

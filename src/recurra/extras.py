"""Naming the command that installs a missing optional library."""

from collections.abc import Iterator
from contextlib import contextmanager

from recurra.errors import RecurraError

_KNOWN_AS = {"torch": "PyTorch", "PIL": "Pillow"}


@contextmanager
def needing(extra: str | None, job: str) -> Iterator[None]:
    """Within the block, a library that is missing is one that `extra` installs for `job`."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "recurra").partition(".")[0]
        if extra is None or library == "recurra":
            raise
        raise RecurraError(
            f"{job} needs {_KNOWN_AS.get(library, library)}, which is not installed. "
            f'In Recurra\'s folder, run: pip install ".[{extra}]"'
        ) from None

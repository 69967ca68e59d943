"""The errors that are a user's to fix, a missing optional library among them."""

from collections.abc import Iterator
from contextlib import contextmanager

_KNOWN_AS = {"torch": "PyTorch", "PIL": "Pillow"}


class RecurraError(Exception):
    """A mistake in a user's data, settings, cell or model file.

    The command prints its message alone, so the message says what was expected, what arrived
    and what to do.
    """


class ShapeError(RecurraError, ValueError):
    """A layer was given inputs, states or lengths that do not fit it or each other."""


class ExportWarning(UserWarning):
    """An export leaves out a part of what its model does."""


class ExportError(RecurraError):
    """A model cannot be exported in this way, or its export failed the check."""


class UnknownSlotError(RecurraError):
    """A caller names a slot that the model does not have."""


class DataError(RecurraError):
    """A mistake in a user's data. The message starts with its file and line."""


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

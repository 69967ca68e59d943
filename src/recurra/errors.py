"""The base of every error that is a user's to fix."""


class RecurraError(Exception):
    """A mistake in a user's data, settings, cell or model file.

    The command prints its message alone, so the message says what was expected, what arrived
    and what to do.
    """


class ShapeError(RecurraError, ValueError):
    """A layer was given inputs, states or lengths that do not fit it or each other."""


class ExportError(RecurraError):
    """A model cannot be exported in this way, or its export failed the check."""


class DataError(RecurraError):
    """A mistake in a user's data. The message starts with its file and line."""

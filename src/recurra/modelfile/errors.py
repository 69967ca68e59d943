"""The error of reading and writing model files."""

from recurra.errors import RecurraError


class ModelFileError(RecurraError):
    """A model file cannot be read, cannot be written, or does not hold what its task needs."""

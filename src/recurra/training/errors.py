"""The errors of training."""

from recurra.errors import RecurraError


class TrainingError(RecurraError):
    """Training cannot start or go on: a bad option, a missing device, divergence, a lost worker."""


class CheckpointError(TrainingError):
    """A checkpoint is damaged or belongs to another run."""

"""The errors of exporting."""

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile


class ExportError(RecurraError):
    """A model cannot be exported in this way or to this place, or its export failed the check."""


def only_slots(file: ModelFile) -> ExportError:
    """The refusal of another task's model."""
    return ExportError(
        f"Only slot models export to ONNX, but {file.source} is for {file.task[:40]}. Run it with "
        "recurra.load or `recurra predict`, or make it smaller with -o SMALL.recurra --int8."
    )

"""Where an export may be written."""

from collections.abc import Callable
from pathlib import Path

from recurra import modelfile
from recurra.export.errors import ExportError
from recurra.modelfile.atomic import StrPath


def check_destination(path: StrPath, is_export: Callable[[Path], bool]) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier export.

    An export can be made again. What else lies there, above all a trained model, may not be.
    """
    modelfile.check_writable(path)
    target = Path(path)
    if target.exists() and target.stat().st_size and not is_export(target):
        raise ExportError(
            f"{target} exists and is not an earlier export of this kind, so it is not replaced. "
            "Remove it, or choose another name."
        )

"""Models for other runtimes, and smaller ones. Nothing here needs PyTorch."""

import os
from typing import Any

from recurra.errors import ExportError, needing
from recurra.export.int8 import to_int8

__all__ = ["ExportError", "to_int8", "to_onnx"]


def to_onnx(
    source: Any, path: str | os.PathLike[str], *, lengths: bool = False, state: bool = False
) -> None:
    """Write a slot or language model, a `recurra.nn` layer or a `NumpyLayer` to an ONNX file.

    Batch and length are dynamic. A recurrent layer's export takes the cell's inputs, with
    `lengths` also `lengths [batch]`, and with `state` also `initial_h` and so on for each state.
    It gives `output`, `final_h` and so on. A language model's initial states are optional,
    unless `state` is set. docs/export.md has the shapes.

    The file is written only once ONNX Runtime has repeated the source's results on several shapes.
    """
    with needing("onnx", "Exporting to ONNX"):
        from recurra.export import onnx

    onnx.write(source, path, lengths=lengths, state=state)

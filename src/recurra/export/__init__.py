"""Models for other runtimes, and smaller ones. Nothing here needs PyTorch."""

import os
import warnings
from typing import Any

from recurra.errors import ExportError, ExportWarning, needing
from recurra.export.int8 import to_int8
from recurra.export.native import Written

__all__ = ["ExportError", "to_int8", "to_native", "to_onnx"]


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


def to_native(
    source: Any, path: str | os.PathLike[str], *, target: str | None = None, int8: bool = False
) -> Written:
    """Write a slot model, or a layer as a stream, to a WebAssembly module or a C library.

    bot.wasm gets its loader bot.mjs and the types bot.d.mts beside it. libbot.so, .a, .dylib or
    .dll gets the header bot.h. `target` is a triple such as `aarch64-linux-gnu`, or `native` for
    this very processor. By default a library runs on any common processor of this architecture.

    Wherever the export can be run, it must repeat the source's results before any file is written.
    """
    from recurra.export.native import writing

    written = writing.write(source, path, target=target, int8=int8)
    for difference in written.warnings:
        warnings.warn(difference, ExportWarning, stacklevel=2)
    return written

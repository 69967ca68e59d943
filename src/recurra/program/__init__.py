"""A whole model's inference, as a short list of operations over named tensors.

A network emits its program once it is trained. `interpreter` defines what a program means, and the
CPU kernels and the ONNX export each compile it.
"""

from recurra.program.operations import (
    Add,
    Concat,
    Crf,
    Embed,
    Gazetteer,
    Input,
    KeyTable,
    Linear,
    Lookup,
    Operation,
    Pointwise,
    Pool,
    Recurrent,
    Scope,
    Slice,
    Softmax,
    ValueType,
)
from recurra.program.storage import Program, ProgramBuilder
from recurra.program.words import Template, WordKind, Words

__all__ = [
    "Add",
    "Concat",
    "Crf",
    "Embed",
    "Gazetteer",
    "Input",
    "KeyTable",
    "Linear",
    "Lookup",
    "Operation",
    "Pointwise",
    "Pool",
    "Program",
    "ProgramBuilder",
    "Recurrent",
    "Scope",
    "Slice",
    "Softmax",
    "Template",
    "ValueType",
    "WordKind",
    "Words",
]

"""The one file format of every model: safetensors, with settings and a checksum in its header."""

from recurra.modelfile.atomic import check_replaceable, check_writable, replacing
from recurra.modelfile.contents import ModelFile, ModelFileError
from recurra.modelfile.format import FORMAT, is_model, read, write

__all__ = [
    "FORMAT",
    "ModelFile",
    "ModelFileError",
    "check_replaceable",
    "check_writable",
    "is_model",
    "read",
    "replacing",
    "write",
]

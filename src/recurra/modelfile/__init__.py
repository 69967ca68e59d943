"""The one file format of every model: safetensors, with settings and a checksum in its header."""

from recurra.modelfile.atomic import check_writable, replacing
from recurra.modelfile.contents import ModelFile
from recurra.modelfile.errors import ModelFileError
from recurra.modelfile.storage import FORMAT, read, stored_size, write

__all__ = [
    "FORMAT",
    "ModelFile",
    "ModelFileError",
    "check_writable",
    "read",
    "replacing",
    "stored_size",
    "write",
]

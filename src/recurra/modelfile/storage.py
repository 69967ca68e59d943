"""A model's bytes on disk. docs/model-file.md describes the layout."""

import hashlib
import json
import os
import stat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from recurra.modelfile import compact
from recurra.modelfile.atomic import StrPath, replacing
from recurra.modelfile.contents import ModelFile
from recurra.modelfile.errors import ModelFileError

FORMAT = 2
"""The newest version of the layout. It changes apart from the package's version."""

# Only int8 models need format 2. The others stay readable by every release.
_PLAIN, _COMPACT = 1, 2

# One metadata key, because safetensors writes several in a random order.
_KEY = "recurra"
# safetensors says that a file is bad, but not whose it is. Its first bytes do, even when cut short.
_SIGNATURE = f'{{"__metadata__":{{"{_KEY}":'.encode()
_LENGTH_BYTES = 8
_LARGEST_HEADER = 100_000_000  # The limit of safetensors itself.
_BLANK_CHECKSUM = "0" * 64


def write(path: StrPath, model: ModelFile) -> None:
    """Save `model` atomically. The same model always gives the same bytes."""
    try:
        data = _serialise(model)
    except (SafetensorError, TypeError, ValueError) as error:
        raise ModelFileError(f"The model was not saved to {os.fspath(path)}: {error}.") from error
    start = data.index(_BLANK_CHECKSUM.encode())
    with replacing(path) as stream:
        stream.write(data[:start])
        stream.write(hashlib.sha256(data).hexdigest().encode())
        stream.write(memoryview(data)[start + len(_BLANK_CHECKSUM) :])


def stored_size(model: ModelFile) -> int:
    """How many bytes `write` would write."""
    return len(_serialise(model))


def read(path: StrPath) -> ModelFile:
    """Load a model file, or raise a `ModelFileError` that says what is wrong with it."""
    name = os.fspath(path)
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
            raise _foreign(name, f"it is {kind}")
        with Path(path).open("rb") as stream:
            return _parse(stream, name)
    except FileNotFoundError as error:
        raise ModelFileError(
            f"There is no model file {name}. Check the path, or make one with `recurra train`."
        ) from error
    except OSError as error:
        raise ModelFileError(f"Cannot read {name}: {error.strerror or error}.") from error


def _serialise(model: ModelFile) -> bytes:
    record: dict[str, Any] = {"format": _PLAIN, "checksum": _BLANK_CHECKSUM, "task": model.task}
    tensors = {name: _storable(name, tensor) for name, tensor in model.tensors.items()}
    if model.int8:
        record["format"] = _COMPACT
        record["deflated"], tensors = compact.pack(_json(model.settings), tensors)
    else:
        record["settings"] = model.settings
    return safetensors.numpy.save(tensors, {_KEY: _json(record)})


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def _storable(name: str, tensor: NDArray[Any]) -> NDArray[Any]:
    if tensor.dtype.kind not in "biuf":
        raise TypeError(f"the tensor {name!r} should hold real numbers, but holds {tensor.dtype}")
    if not np.isfinite(tensor).all():
        raise ValueError(
            f"the tensor {name!r} holds NaN or infinity. If training diverged, lower the "
            "learning rate"
        )
    # safetensors ignores strides, so it would scramble a transposed array.
    return np.asarray(tensor, order="C")


def _parse(stream: BinaryIO, name: str) -> ModelFile:
    size = os.fstat(stream.fileno()).st_size
    header = _read_header(stream, size, name)
    try:
        record = json.loads(header.pop("__metadata__")[_KEY])
        # A later format may differ in everything else, so its number is looked at first.
        if record["format"] > FORMAT:
            raise ModelFileError(
                f"{name} has model format {record['format']}, and this version of Recurra reads "
                f"up to format {FORMAT}. Upgrade it with `pip install --upgrade recurra`."
            )
        ends = [entry["data_offsets"][1] for entry in header.values()]
        expected = stream.tell() + max(ends, default=0)
        if size < expected:
            raise _truncated(name, f"it should have {expected:,} bytes, but has {size:,}")
        if size > expected:
            raise _damaged(name, f"it should have {expected:,} bytes, but has {size:,}")
        stream.seek(0)
        data = stream.read()
        if not _has_checksum(data, record["checksum"]):
            raise _damaged(name, "its contents do not match its checksum")
        version, task, tensors = record["format"], record["task"], safetensors.numpy.load(data)
        if version == _COMPACT:
            settings, tensors = compact.unpack(record["deflated"], tensors)
        else:
            settings = record["settings"]
        if version not in (_PLAIN, _COMPACT) or type(task) is not str or type(settings) is not dict:
            raise _damaged(name, "its header cannot be understood")
    except (LookupError, RecursionError, SafetensorError, TypeError, ValueError) as error:
        raise _damaged(name, "its header cannot be understood") from error
    return ModelFile(task, settings, dict(sorted(tensors.items())), name, version == _COMPACT)


def _read_header(stream: BinaryIO, size: int, name: str) -> dict[str, Any]:
    """The safetensors header of a Recurra model. Nothing past the header is read."""
    if not size:
        raise _truncated(name, "it is empty")
    length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    ours = _SIGNATURE.startswith(stream.read(len(_SIGNATURE)))
    header = None
    if length <= min(size - _LENGTH_BYTES, _LARGEST_HEADER):
        stream.seek(_LENGTH_BYTES)
        header = _json_object(stream.read(length))
    elif ours and length <= _LARGEST_HEADER:
        raise _truncated(name, f"it ends at byte {size:,}, inside its header")
    if header is None:
        if ours and size > _LENGTH_BYTES:
            raise _damaged(name, "its header cannot be understood")
        raise _foreign(name, "it is some other kind of file")
    metadata = header.get("__metadata__")
    if not isinstance(metadata, dict) or _KEY not in metadata:
        raise _foreign(name, "it is a safetensors file from another program")
    return header


def _json_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (RecursionError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def _has_checksum(data: bytes, checksum: object) -> bool:
    """Whether `checksum` is the SHA-256 of `data` with the checksum's own digits set to zero."""
    digits = str(checksum).encode()
    start = data.find(digits)
    if start < 0:
        return False
    digest = hashlib.sha256(data[:start] + _BLANK_CHECKSUM.encode())
    digest.update(memoryview(data)[start + len(digits) :])
    return digest.hexdigest() == checksum


def _truncated(name: str, detail: str) -> ModelFileError:
    return ModelFileError(f"{name} is cut short: {detail}. Copy or download it again.")


def _damaged(name: str, detail: str) -> ModelFileError:
    return ModelFileError(f"{name} is damaged: {detail}. Restore it from a copy, or train again.")


def _foreign(name: str, detail: str) -> ModelFileError:
    return ModelFileError(
        f"{name} is not a Recurra model: {detail}. Give a file that `recurra train` wrote."
    )

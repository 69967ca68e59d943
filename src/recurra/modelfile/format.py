"""A model's bytes on disk. docs/model-file.md describes the layout."""

import hashlib
import json
import math
import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from recurra.modelfile.atomic import StrPath, replacing
from recurra.modelfile.contents import ModelFile, ModelFileError
from recurra.modelfile.migrations import migrated
from recurra.modelfile.quantisation import dequantise, is_matrix, quantise

Tensors = dict[str, NDArray[Any]]

MAX_EXPANSION = 16
"""A deflated tensor is at most this many times its stored size, which bounds a reader's memory."""

_SETTINGS, _SCALES = ":settings", ":scales"
# A tensor that other programs can read as it is, is worth a few more bytes.
_LEAST_SAVING = 0.1
_ENTRY_BYTES = 64
_DTYPES = {np.dtype(code).name: np.dtype(code).newbyteorder("<") for code in "?bBhHiIqQefd"}

FORMAT = 3
"""The newest version of the layout. It changes apart from the package's version."""

# One metadata key, because safetensors writes several in a random order.
_KEY = "recurra"
# safetensors says that a file is bad, but not whose it is. Its first bytes do, even when cut short.
_SIGNATURE = f'{{"__metadata__":{{"{_KEY}":'.encode()
_LENGTH_BYTES = 8
_LARGEST_HEADER = 100_000_000  # The limit of safetensors itself.
_BLANK_CHECKSUM = "0" * 64


def pack(settings: str, tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """The dtype and shape of each tensor that was deflated, and the tensors to store."""
    stored: Tensors = {_SETTINGS: np.frombuffer(settings.encode(), np.uint8)}
    for name, tensor in sorted(tensors.items()):
        if name.endswith((_SETTINGS, _SCALES)):
            raise ValueError(f"the name of the tensor {name!r} is reserved")
        if is_matrix(tensor):
            stored[name], stored[name + _SCALES] = quantise(tensor)
        else:
            stored[name] = tensor
    deflated = {}
    for name, tensor in stored.items():
        stream = _deflate(tensor)
        if len(stream) + _ENTRY_BYTES <= (1 - _LEAST_SAVING) * tensor.nbytes:
            deflated[name] = [tensor.dtype.name, list(tensor.shape)]
            stored[name] = np.frombuffer(stream, np.uint8)
    return deflated, stored


def unpack(deflated: Any, stored: Tensors) -> tuple[Any, Tensors]:
    """The settings and tensors. A flaw is a `LookupError`, `TypeError` or `ValueError`."""
    tensors = dict(stored)
    for name, (dtype, shape) in dict(deflated).items():
        tensors[name] = _inflate(stored[name].tobytes(), _DTYPES[dtype], shape)
    settings = json.loads(tensors.pop(_SETTINGS).tobytes())
    for name in [name for name in tensors if name.endswith(_SCALES)]:
        matrix = name.removesuffix(_SCALES)
        tensors[matrix] = dequantise(tensors[matrix], tensors.pop(name))
    return settings, tensors


def _deflate(tensor: NDArray[Any]) -> bytes:
    numbers = np.ascontiguousarray(tensor, _DTYPES[tensor.dtype.name]).reshape(-1, 1)
    # The first bytes of all numbers, then the second bytes, and so on: high bytes are much alike.
    planes = numbers.view(np.uint8).T.tobytes()
    # Huffman codes alone suit noise best, and never shrink anything more than eight times.
    coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    streams = [coder.compress(planes) + coder.flush()]
    if tensor.dtype != np.int8:
        streams.append(zlib.compress(planes))
    return min((s for s in streams if len(planes) <= MAX_EXPANSION * len(s)), key=len)


def _inflate(stream: bytes, dtype: np.dtype[Any], shape: Any) -> NDArray[Any]:
    most = MAX_EXPANSION * len(stream)
    if len(shape) > 32 or not all(type(n) is int and 0 < n <= most for n in shape):
        raise ValueError("a deflated tensor has no proper shape")
    size = math.prod(shape) * dtype.itemsize
    if size > most:
        raise ValueError("a deflated tensor expands too much")
    decoder = zlib.decompressobj()
    try:
        planes = decoder.decompress(stream, size + 1)
    except zlib.error as error:
        raise ValueError(error) from error
    if len(planes) != size or not decoder.eof:
        raise ValueError("a deflated tensor does not have its stated size")
    numbers = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1).T.copy()
    return numbers.view(dtype).reshape(shape)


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


def is_model(path: Path) -> bool:
    """Whether a file starts as a model does, though it may be damaged or from a later release."""
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(_LENGTH_BYTES + len(_SIGNATURE))[_LENGTH_BYTES:] == _SIGNATURE
    return False


def _serialise(model: ModelFile) -> bytes:
    record: dict[str, Any] = {"format": FORMAT, "checksum": _BLANK_CHECKSUM, "task": model.task}
    tensors = {name: _storable(name, tensor) for name, tensor in model.tensors.items()}
    if model.int8:
        record["deflated"], tensors = pack(_json(model.settings), tensors)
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
        int8 = "deflated" in record
        if int8:
            settings, tensors = unpack(record["deflated"], tensors)
        else:
            settings = record["settings"]
        if (
            version not in range(1, FORMAT + 1)
            or type(task) is not str
            or type(settings) is not dict
        ):
            raise _damaged(name, "its header cannot be understood")
    except (LookupError, RecursionError, SafetensorError, TypeError, ValueError) as error:
        raise _damaged(name, "its header cannot be understood") from error
    file = ModelFile(task, settings, dict(sorted(tensors.items())), name, int8)
    return file if version == FORMAT else migrated(file)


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

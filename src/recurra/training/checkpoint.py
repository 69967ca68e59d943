"""The file beside the output from which an interrupted run goes on.

It is an uncompressed zip of one JSON record and the raw bytes of each tensor. Unlike a model file
it is written straight from the tensors' memory, which halves the pause and needs no second copy,
and zip's CRC-32 shows damage.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import torch
from torch import Tensor

from recurra import modelfile
from recurra.training.errors import CheckpointError
from recurra.training.identity import differences
from recurra.training.state import State

_FORMAT = 1
_RECORD = "run.json"


class Checkpoint:
    """`OUTPUT.checkpoint`, for the run that `identity` describes."""

    def __init__(self, output: Path, identity: Mapping[str, str]) -> None:
        self.path = Path(f"{output}.checkpoint")
        self._identity = {**identity, "the checkpoint format": str(_FORMAT)}
        modelfile.check_writable(output)
        modelfile.check_writable(self.path)

    def save(self, state: State, tensors: Sequence[Tensor]) -> None:
        """Replace the file in one step. On `ModelFileError` the earlier checkpoint is intact."""
        record = json.dumps({"identity": self._identity, "state": asdict(state)})
        with modelfile.replacing(self.path) as stream, ZipFile(stream, "w") as archive:
            archive.writestr(ZipInfo(_RECORD), record)
            for number, tensor in enumerate(tensors):
                raw = tensor.cpu().reshape(-1).view(torch.uint8).numpy()
                archive.writestr(ZipInfo(str(number)), raw.data)

    def load(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        """Fill `tensors` from the file, and return the fields of the `State`."""
        try:
            with ZipFile(self.path) as archive:
                record = json.loads(archive.read(_RECORD))
                self._check_identity(record["identity"])
                for number, tensor in enumerate(tensors):
                    if raw := bytearray(archive.read(str(number))):
                        tensor.copy_(torch.frombuffer(raw, dtype=tensor.dtype).view(tensor.shape))
                return dict(record["state"])
        except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
            raise CheckpointError(
                f"Cannot resume: {self.path} is damaged or unreadable ({error}). "
                "Restore it from a copy, or leave out --resume to start afresh."
            ) from error

    def set_aside(self) -> Path:
        """Rename the file to the first free name of `OUTPUT.checkpoint.1`, `.2` and so on."""
        names = (Path(f"{self.path}.{number}") for number in count(1))
        aside = next(name for name in names if not name.exists())
        try:
            return self.path.rename(aside)
        except OSError as error:
            raise CheckpointError(
                f"{self.path} holds an unfinished run and cannot be moved aside: "
                f"{error.strerror}. Add --resume, delete it, or choose another output."
            ) from error

    def remove(self) -> None:
        """Delete the file. One that stays behind does no harm."""
        with suppress(OSError):
            self.path.unlink()

    def _check_identity(self, saved: Mapping[str, str]) -> None:
        if found := differences(saved, self._identity):
            raise CheckpointError(
                f"Cannot resume: {self.path} is from another run ({found}). "
                "Give the same data and settings as then, or leave out --resume to start afresh."
            )

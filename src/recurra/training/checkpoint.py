"""The file beside the output from which an interrupted run goes on."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra import modelfile
from recurra.training.errors import CheckpointError
from recurra.training.state import State

_KIND = "checkpoint"
# Longer values, such as the data, are known by their hash.
_LONGEST_SHOWN = 60
_HASH = "sha256:"


class Checkpoint:
    """`OUTPUT.checkpoint`, for the run that `identity` describes with JSON values by name."""

    def __init__(self, output: Path, identity: Mapping[str, object]) -> None:
        self.path = Path(f"{output}.checkpoint")
        self._identity = {name: _summary(value) for name, value in identity.items()}
        modelfile.check_writable(output)
        modelfile.check_writable(self.path)

    def save(self, state: State, tensors: Sequence[Tensor]) -> None:
        """Replace the file in one step. On `ModelFileError` the earlier checkpoint is intact."""
        # Raw bytes and JSON text, since a mask or a score may be infinite, as no model's may.
        settings = {"identity": self._identity, "state": json.dumps(asdict(state))}
        arrays = {str(number): _bytes(tensor).numpy() for number, tensor in enumerate(tensors)}
        modelfile.write(self.path, modelfile.ModelFile(_KIND, settings, arrays))

    def load(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        """Fill `tensors` from the file, and return the fields of the `State`."""
        try:
            file = modelfile.read(self.path)
            if file.task != _KIND:
                raise file.invalid("it is a model, not a checkpoint")
            self._check_identity(file.setting("identity", dict[str, str]))
            for number, tensor in enumerate(tensors):
                stored = file.tensor(str(number), (tensor.nbytes,), np.uint8)
                if tensor.nbytes:
                    tensor.copy_(torch.from_numpy(stored).view(tensor.dtype).view(tensor.shape))
            fields: dict[str, Any] = json.loads(file.setting("state", str))
        except modelfile.ModelFileError as error:
            raise CheckpointError(
                f"Cannot resume: {error} Without --resume, training starts afresh."
            ) from error
        return fields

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
        changes = []
        for name in {**saved, **self._identity}:
            was, now = saved.get(name, "null"), self._identity.get(name, "null")
            if was != now:
                hashed = was.startswith(_HASH) or now.startswith(_HASH)
                change = "has changed" if hashed else f"was {was} and is now {now}"
                changes.append(f"{name} {change.replace('null', 'not set')}")
        if changes:
            raise CheckpointError(
                f"Cannot resume: {self.path} is from another run ({'; '.join(changes)}). "
                "Give the same data and settings as then, or leave out --resume to start afresh."
            )


def _summary(value: object) -> str:
    text = json.dumps(value, sort_keys=True)
    if len(text) <= _LONGEST_SHOWN:
        return text
    return _HASH + hashlib.sha256(text.encode()).hexdigest()


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().reshape(-1).view(torch.uint8)

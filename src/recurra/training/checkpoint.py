"""Stopping and resuming a run: the checkpoint, the run that it belongs to, and signals.

A checkpoint is an uncompressed zip of one JSON record and the raw bytes of each tensor. Unlike a
model file it is written straight from the tensors' memory, which halves the pause and needs no
second copy, and zip's CRC-32 shows damage.
"""

import hashlib
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from recurra import modelfile
from recurra.training.objective import Item, Objective
from recurra.training.options import CheckpointError, Options
from recurra.training.progress import State

_FORMAT = 1
_RECORD = "run.json"
# Longer values, such as the data, are known by their hash.
_LONGEST_SHOWN = 60
_HASH = "sha256:"
_UNSET = "not set"


class Checkpoint:
    """`OUTPUT.checkpoint` or `OUTPUT.STAGE.checkpoint`, for the run that `identity` describes."""

    def __init__(self, output: Path, identity: Mapping[str, str], stage: str | None = None) -> None:
        self.path = Path(f"{output}.{stage}.checkpoint" if stage else f"{output}.checkpoint")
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

    def load(self, tensors: Callable[[float], Sequence[Tensor]]) -> dict[str, Any]:
        """Fill the `tensors` for the file's progress, and return the fields of the `State`."""
        try:
            with ZipFile(self.path) as archive:
                record = json.loads(archive.read(_RECORD))
                self._check_identity(record["identity"])
                for number, tensor in enumerate(tensors(record["state"]["progress"])):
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


@contextmanager
def locking(output: Path) -> Iterator[None]:
    """Refuse a second run for `output`, which would take the first's checkpoint and model."""
    target = Path(os.path.realpath(output))
    path = target.with_name(f".{target.name}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=0))
        except Timeout:
            raise CheckpointError(
                f"Another run is training {output}. Wait for it, stop it, or choose another output."
            ) from None
        except OSError:
            pass  # Some network disks have no locks, and can still take the model.
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def identify(objective: Objective[Item], options: Options) -> dict[str, str]:
    """What makes two runs the same run: their data and settings, as short texts by name."""
    shapes = {name: list(tensor.shape) for name, tensor in objective.network.state_dict().items()}
    values = {**asdict(options), **objective.identity(), "the network": shapes}
    del values["large_products"]  # the precision may change, as the device may
    return {name: _summary(value) for name, value in values.items()}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """What differs between two identities, in words. Empty if nothing does."""
    found = []
    for name in {**before, **after}:
        old, new = before.get(name, _UNSET), after.get(name, _UNSET)
        if old != new:
            hashed = old.startswith(_HASH) or new.startswith(_HASH)
            found.append(f"{name} differs" if hashed else f"{name} is {old} there and {new} here")
    return "; ".join(found)


def _summary(value: object) -> str:
    if value is None:
        return _UNSET
    text = json.dumps(value, sort_keys=True, default=lambda array: array.tolist())
    if len(text) <= _LONGEST_SHOWN:
        return text
    return _HASH + hashlib.sha256(text.encode()).hexdigest()


@contextmanager
def deferring_signals() -> Iterator[Callable[[], bool]]:
    """Hold Ctrl-C and SIGTERM back, so that a step can end and a checkpoint be written.

    Yields a function that tells whether a signal has come. After the block, the caller's handlers
    do what they would have done at once: by default, Ctrl-C raises KeyboardInterrupt and SIGTERM
    ends the process. A third Ctrl-C is not held back.
    """
    received: list[int] = []

    def hold(number: int, frame: object) -> None:
        # Not the second: a wrapper such as `timeout` passes on what the whole group already got.
        if number == signal.SIGINT and len(received) >= 2:
            raise KeyboardInterrupt
        received.append(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, hold)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])

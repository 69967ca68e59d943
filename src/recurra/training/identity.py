"""What makes two runs the same run: their data and settings, as short texts by name."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict

from recurra.training.options import Options
from recurra.training.task import Item, Task

# Longer values, such as the data, are known by their hash.
_LONGEST_SHOWN = 60
_HASH = "sha256:"
_UNSET = "not set"


def identify(task: Task[Item], options: Options) -> dict[str, str]:
    """The identity of training `task` with `options`."""
    shapes = {name: list(tensor.shape) for name, tensor in task.network.state_dict().items()}
    values = {**asdict(options), **task.identity(), "the network": shapes}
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

"""A model made ready to answer, with what is known of its file."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from recurra import api, modelfile
from recurra.errors import RecurraError
from recurra.tasks.slots.model import SlotModel

_TASKS = ("slots", "lm")
_READERS_OF_VALUES = ("recurra.tasks.slots.values.phrases", "cn2an")


@dataclass(frozen=True, eq=False)
class Loaded:
    """A request keeps to one of these from start to end, whatever happens to the file."""

    model: Any
    sha256: str
    time: datetime

    @property
    def is_quick(self) -> bool:
        """Whether a short text is sure to take very little time. A user's regex may take any."""
        return isinstance(self.model, SlotModel) and not self.model.features.patterns


def load(path: Path, scope_threshold: float | None, task: str | None = None) -> Loaded:
    """Open a model that can be served. If `task` is given, it must be for that."""
    file = modelfile.read(path)
    # Before the task's code is imported, since the other tasks would bring in PyTorch.
    if task is not None and file.task != task:
        raise RecurraError(
            f"Expected another model for {task}, but {path} is for {file.task[:40]!r}, whose "
            "answers have another shape. Restart the server to change its task."
        )
    if file.task not in _TASKS:
        raise RecurraError(
            f"Expected a slot or language model to serve, but {path} is for {file.task[:40]!r}. "
            "Use `recurra predict`, or `recurra.load` in a server of your own."
        )
    with path.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    model = api.from_file(file)
    if scope_threshold is not None:
        if not isinstance(model, SlotModel):
            raise RecurraError(f"--scope-threshold is for slot models, but {path} is not one.")
        model = model.with_scope_threshold(scope_threshold)
    # What is imported or compiled on first use would otherwise hold up the first requests.
    if file.settings.get("kinds"):
        for module in _READERS_OF_VALUES:
            import_module(module)
    model.predict(["hello ___", "___"])
    return Loaded(model, sha256, datetime.now(UTC))

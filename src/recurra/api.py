"""Train, load and evaluate models from Python. The commands are thin layers over these."""

import os
import sys
import time
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from recurra import modelfile
from recurra.errors import RecurraError
from recurra.extras import needing
from recurra.modelfile import ModelFile
from recurra.tasks import TASKS
from recurra.tasks.base import Model, Notify, Source

StrPath = str | os.PathLike[str]
Data = object
"""A path, several paths, or a list of examples in the shape that the task's page gives."""


class DataWarning(UserWarning):
    """A notice about the data, from a call that shows no progress."""


def load(path: StrPath) -> Any:
    """Open a model file, and give the `Model` of its task. Nothing in the file is run as code.

    Slot and language models need no PyTorch.
    """
    return from_file(modelfile.read(path))


def from_file(file: ModelFile) -> Any:
    """The model for a file's contents."""
    if file.task not in TASKS:
        raise modelfile.ModelFileError(
            f"Expected a model for one of {', '.join(TASKS)}, but {file.source} is for "
            f"{file.task[:40]!r}. Give a file that `recurra train` wrote, or upgrade Recurra."
        )
    with needing(TASKS[file.task].predicting_extra, f"A model for {file.task}"):
        return _entry(file.task).load(file)


def train(
    task: str,
    data: Data,
    output: StrPath | None = None,
    *,
    valid: Data | None = None,
    encoding: str | None = None,
    device: str = "cpu",
    resume: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Any:
    """Train a `Model` for `task`, and write it to `output` if that is given.

    `settings` are the options of `recurra train TASK`, such as `cell`, `epochs` and `seed`. With
    `progress`, scores and notices go to standard error as from the command.
    """
    started = time.monotonic() if settings.get("minutes") else None
    if task not in TASKS:
        raise RecurraError(f"Expected one of the tasks {', '.join(TASKS)}, but got {task!r}.")
    learnt = Source.of(data, encoding)
    held = None if valid is None else Source.of(valid, encoding)
    if output is not None:
        check_output(output, [*learnt.paths, *(held.paths if held else ())])
        output = Path(output)
    with needing(TASKS[task].training_extra, "Training"):
        from recurra.training import Run, resolve_device

        resolve_device(device)
        run = Run(device=device, output=output, resume=resume, progress=progress, started=started)
        return _entry(task).train(task, learnt, held, settings, run, _leader_notifier(progress))


def evaluate(
    model: Model | StrPath,
    data: Data,
    *,
    against: Model | StrPath | None = None,
    encoding: str | None = None,
    progress: bool = False,
) -> Any:
    """Score a model, and give a dataclass with the fields of `recurra eval --json`.

    `against` is an older slot model to compare a slot model with.
    """
    given = [model] if against is None else [model, against]
    new, *old = models = [each if isinstance(each, Model) else load(each) for each in given]
    if old and (others := {each.task for each in models} - {"slots"}):
        raise RecurraError(f"Only slot models can be compared, but one is for {min(others)}.")
    with needing(TASKS[new.task].predicting_extra, "Scoring"):
        return _entry(new.task).evaluate(new, Source.of(data, encoding), _notifier(progress), *old)


def cross_validate(
    task: str,
    data: Data,
    folds: int = 5,
    *,
    encoding: str | None = None,
    device: str = "cpu",
    progress: bool = False,
    **settings: Any,
) -> Any:
    """Score every example with a slot model trained on the other folds, and pool the results."""
    if task != "slots":
        raise RecurraError(f"Expected the task 'slots' to cross-validate, but got {task!r}.")
    with needing("train", "Training"):
        from recurra.training import Run

    run, notify = Run(device=device, progress=progress), _leader_notifier(progress)
    return _entry(task).cross_validate(Source.of(data, encoding), folds, settings, run, notify)


def check_output(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    modelfile.check_writable(output)
    target = Path(output)
    if not target.exists():
        return
    for source in filter(os.path.exists, inputs):
        if target.samefile(source):
            raise RecurraError(
                f"The model would replace {source}, which it is trained from. "
                "Choose another name, such as model.recurra."
            )
    # Data may also lie in a folder that was named, or have been taken for the output by a glob.
    if target.stat().st_size and not _may_replace(target):
        raise RecurraError(
            f"{target} exists and is not a model, so it is not replaced. "
            "Remove it, or choose another name, such as model.recurra."
        )


def _may_replace(path: Path) -> bool:
    if path.suffix == ".recurra":
        return True
    try:
        modelfile.read(path)
    except modelfile.ModelFileError:
        return False
    return True


def _entry(task: str) -> ModuleType:
    return import_module(f"recurra.tasks.{TASKS[task].package}.entry")


def _leader_notifier(progress: bool) -> Notify:
    """Under torchrun, only one process speaks."""
    from recurra.training import is_leader

    return _notifier(progress) if is_leader() else lambda notice: None


def _notifier(progress: bool) -> Notify:
    if progress:
        return lambda notice: print(notice, file=sys.stderr)
    return lambda notice: warnings.warn(notice, DataWarning, stacklevel=2)

"""Train, load and evaluate models from Python. The commands are thin layers over these."""

import os
import sys
import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from recurra import modelfile, tasks
from recurra.errors import RecurraError, needing
from recurra.modelfile import ModelFile
from recurra.tasks import TASKS
from recurra.tasks.base import Model, Notify, Source, Task
from recurra.text.terminal import best_effort, plain_lines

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


def task_of(file: ModelFile) -> Task[Any]:
    """The task that a file is for, which can be asked about it before the model is loaded."""
    if file.task not in TASKS:
        raise modelfile.ModelFileError(
            f"Expected a model for one of {', '.join(TASKS)}, but {file.source} is for "
            f"{file.task[:40]!r}. Give a file that `recurra train` wrote, or upgrade Recurra."
        )
    return tasks.find(file.task)


def from_file(file: ModelFile) -> Any:
    """The model for a file's contents."""
    task = task_of(file)
    with needing(task.predicting_extra, f"A model for {task.name}"):
        return task.load(file)


def train(
    task: str,
    data: Data,
    output: StrPath | None = None,
    *,
    valid: Data | None = None,
    encoding: str | None = None,
    device: str = "cpu",
    precision: str = "auto",
    resume: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Any:
    """Train a `Model` for `task`, and write it to `output` if that is given.

    `settings` are the options of `recurra train TASK`, such as `cell`, `epochs` and `seed`. With
    `progress`, scores and notices go to standard error as from the command.
    """
    started = time.monotonic() if settings.get("minutes") else None
    found, notify = tasks.find(task), _leader_notifier(progress)
    sources = [_source(found, data, encoding, settings)]
    sources += [] if valid is None else [Source.of(valid, encoding)]
    if output is not None:
        output = _checked_output(output, sources)
    with needing(found.training_extra, "Training"):
        chosen = found.settings.of(settings)
        _check_device(device)
        learnt, *held = (found.read(source, notify) for source in sources)
        from recurra.training import Run

        run = Run(
            device=device,
            precision=precision,
            output=output,
            resume=resume,
            progress=progress,
            started=started,
        )
        return found.train(learnt, held[0] if held else None, chosen, run, notify)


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
    task, notify = tasks.find(new.task), _notifier(progress)
    if old:
        _check_comparable(*(tasks.find(each.task) for each in models))
    with needing(task.predicting_extra, "Scoring"):
        examples = task.read(Source.of(data, encoding), notify)
        if old:
            return task.compare(new, old[0], examples, notify)
        return task.evaluate(new, examples, notify)


def cross_validate(
    task: str,
    data: Data,
    folds: int = 5,
    *,
    encoding: str | None = None,
    device: str = "cpu",
    precision: str = "auto",
    progress: bool = False,
    **settings: Any,
) -> Any:
    """Score every example with a model trained on the other folds, and pool the results."""
    able = [each.name for each in tasks.every() if each.can_cross_validate]
    if task not in able:
        raise RecurraError(
            f"Expected the task {' or '.join(map(repr, able))} to cross-validate, but got {task!r}."
        )
    found, notify = tasks.find(task), _leader_notifier(progress)
    with needing(found.training_extra, "Training"):
        source = _source(found, data, encoding, settings)
        chosen = found.settings.of(settings)
        examples = found.read(source, notify)
        from recurra.training import Run

        run = Run(device=device, precision=precision, progress=progress)
        return found.cross_validate(examples, folds, chosen, run, notify)


def _source(task: Task[Any], data: Data, encoding: str | None, settings: dict[str, Any]) -> Source:
    """The data to learn from, with those of `settings` that are for its reader, which it loses."""
    source = Source.of(data, encoding)
    own = (name for name, option in task.reading_options.items() if option.training_only)
    given = {name: settings.pop(name) for name in own if name in settings}
    return replace(source, options={**source.options, **given})


def _checked_output(output: StrPath, sources: Iterable[Source]) -> Path:
    # Data may also lie in a folder that was named, or have been taken for the output by a glob.
    paths = [path for source in sources for path in source.paths]
    modelfile.check_replaceable(output, sources=paths, is_own=modelfile.is_model, kind="a model")
    return Path(output)


def _check_device(device: str) -> None:
    """Refuse a missing GPU before the data is read. Bad data need not wait for PyTorch's import."""
    if device != "cpu":
        from recurra.training import resolve_device

        resolve_device(device)


def _check_comparable(new: Task[Any], old: Task[Any]) -> None:
    if unable := [task.name for task in (new, old) if not task.can_compare]:
        able = " and ".join(task.noun for task in tasks.every() if task.can_compare)
        raise RecurraError(f"Only {able} models can be compared, but one is for {min(unable)}.")
    if new.name != old.name:
        raise RecurraError(f"Expected two models for {new.name}, but one is for {old.name}.")


def _leader_notifier(progress: bool) -> Notify:
    """Under torchrun, only one process speaks."""

    def notify(notice: str) -> None:
        from recurra.training import is_leader

        if is_leader():
            _notifier(progress)(notice)

    return notify


def _notifier(progress: bool) -> Notify:
    if progress:
        return lambda notice: print(plain_lines(notice), file=best_effort(sys.stderr))
    return lambda notice: warnings.warn(notice, DataWarning, stacklevel=2)

"""Train, load and evaluate models from Python. The commands are thin layers over these."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recurra import modelfile
from recurra.errors import RecurraError
from recurra.tasks.slots import evaluation
from recurra.tasks.slots.data import Dataset, Example, from_dicts, read
from recurra.tasks.slots.metrics import Evaluation
from recurra.tasks.slots.model import TASK, SlotModel
from recurra.tasks.slots.settings import Settings

StrPath = str | os.PathLike[str]
Data = StrPath | Iterable[StrPath] | Iterable[Mapping[str, object] | Example] | Dataset
"""A path, several paths, dicts in the shape of a JSON line, or data that has been read."""


class DataWarning(UserWarning):
    """A notice about the data, from a call that shows no progress."""


def load(path: StrPath) -> SlotModel:
    """Open a model file. It needs no PyTorch, and runs nothing that the file holds as code."""
    file = modelfile.read(path)
    if file.task != TASK:
        raise modelfile.ModelFileError(
            f"Expected a model of the task {TASK!r}, but {file.source} is for {file.task[:40]!r}. "
            "Give a file that `recurra train` wrote, or upgrade Recurra."
        )
    return SlotModel(file)


def train(
    task: str,
    data: Data,
    output: StrPath | None = None,
    *,
    valid: Data | None = None,
    device: str = "cpu",
    resume: bool = False,
    progress: bool = False,
    **settings: Any,
) -> SlotModel:
    """Train a model for `task`, which is "slots", and write it to `output` if that is given.

    `settings` are the fields of `recurra.tasks.slots.settings.Settings`, such as `cell`, `epochs`
    and `seed`. With `progress`, scores and notices go to standard error as from the command.
    """
    _check_can_train(task)
    from recurra.tasks.slots import training
    from recurra.training import Run, resolve_device

    chosen = Settings(**settings)
    resolve_device(device)
    sources = [_listed(source) for source in (data, valid) if source is not None]
    if output is not None:
        check_output(output, [p for source in sources for p in _paths(source)])
        output = Path(output)
    run = Run(device=device, output=output, resume=resume, progress=progress)
    learnt, *held = map(_dataset, sources)
    return training.train(
        learnt, held[0] if held else None, chosen, run, _leader_notifier(progress)
    )


def evaluate(
    model: SlotModel | StrPath,
    data: Data,
    *,
    against: SlotModel | StrPath | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score a model on labelled data. `against` is an older model to compare it with."""
    given = [model] if against is None else [model, against]
    new, *old = (each if isinstance(each, SlotModel) else load(each) for each in given)
    scored = _dataset(_listed(data)).for_scoring()
    for notice in (*scored.notices, *evaluation.mismatches(new, scored.examples)):
        _notifier(progress)(notice)
    result = evaluation.evaluate(new, scored.examples)
    if old:
        before = evaluation.evaluate(old[0], scored.examples)
        return replace(result, against=result.compared_with(before))
    return result


def cross_validate(
    task: str,
    data: Data,
    folds: int = 5,
    *,
    device: str = "cpu",
    progress: bool = False,
    **settings: Any,
) -> Evaluation:
    """Score every example with a model trained on the other folds, and pool the results."""
    _check_can_train(task)
    from recurra.tasks.slots import training
    from recurra.training import Run

    run = Run(device=device, progress=progress)
    dataset = _dataset(_listed(data))
    notify = _leader_notifier(progress)
    return training.cross_validate(dataset, folds, Settings(**settings), run, notify)


def check_output(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    modelfile.check_writable(output)
    target = Path(output)
    if not target.exists():
        return
    for source in filter(Path.exists, map(Path, inputs)):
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


def _check_can_train(task: str) -> None:
    if task != TASK:
        raise RecurraError(f"Expected the task {TASK!r}, but got {task!r}.")
    if importlib.util.find_spec("torch") is None:
        raise RecurraError(
            "Training needs PyTorch, which is not installed. "
            'In Recurra\'s folder, run: pip install ".[train]"'
        )


def _listed(data: Data) -> Dataset | list[Any]:
    if isinstance(data, Dataset):
        return data
    return [data] if isinstance(data, str | os.PathLike | Mapping) else list(data)


def _paths(data: Dataset | list[Any]) -> list[StrPath]:
    items = [] if isinstance(data, Dataset) else data
    return [item for item in items if isinstance(item, str | os.PathLike)]


def _dataset(data: Dataset | list[Any]) -> Dataset:
    if isinstance(data, Dataset):
        return data
    return read(data) if len(_paths(data)) == len(data) else from_dicts(data)


def _leader_notifier(progress: bool) -> Callable[[str], None]:
    """Under torchrun, only one process speaks."""
    from recurra.training import is_leader

    return _notifier(progress) if is_leader() else lambda notice: None


def _notifier(progress: bool) -> Callable[[str], None]:
    if progress:
        return lambda notice: print(notice, file=sys.stderr)
    return lambda notice: warnings.warn(notice, DataWarning, stacklevel=2)

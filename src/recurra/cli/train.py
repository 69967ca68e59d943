"""`recurra train TASK` and `recurra eval`, whose options are those of the tasks."""

import ctypes
import gc
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recurra import tasks
from recurra.cli.options import Data, flag, keywords, merged, refuse, source, with_options
from recurra.cli.output import print_json, written
from recurra.errors import RecurraError
from recurra.tasks.options import OptionTable, setting

if TYPE_CHECKING:
    from recurra.tasks.base import Task

_DEVICE = setting("cpu (default), cuda or cuda:N.", "D")
_PRECISION = setting("auto (default) may multiply in bfloat16; float32 declines.", "P")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's buffers to the system, only to fault them in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def _prepare_to_train() -> None:
    keep_freed_memory()
    gc.set_threshold(2000)  # Often again, since a step's garbage may hold large tensors.


def add_commands(app: typer.Typer, name: str | None) -> None:
    """Add the command of the task `name`, or those of all tasks if there is no such task."""
    for task in [tasks.find(name)] if name in tasks.TASKS else tasks.every():
        options = {**_training_options(task), **task.reading_options}
        data = Annotated[list[Path], typer.Argument(metavar="DATA...", help=task.data_help)]
        command = with_options(_trainer(task), options, data=data)
        app.command(task.name, help=task.summary)(command)


def _training_options(task: "Task[Any]") -> OptionTable:
    return {**task.settings.options(), "device": _DEVICE, "precision": _PRECISION}


def _held_out_options(task: "Task[Any]") -> OptionTable:
    """The reading options of data that is not learnt from."""
    return {name: each for name, each in task.reading_options.items() if not each.training_only}


def _trainer(task: "Task[Any]") -> Callable[..., None]:
    def train(
        data: list[Path],
        output: Annotated[
            str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
        ],
        valid: Annotated[
            list[Path] | None,
            typer.Option(
                metavar="DATA", help="Data that chooses the best epoch. Repeat for each file."
            ),
        ] = None,
        resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
        **given: Any,
    ) -> None:
        started = time.perf_counter()
        from recurra import api

        _prepare_to_train()
        api.train(
            task.name,
            source(data, task.reading_options, given),
            output,
            valid=source(valid, _held_out_options(task), given) if valid else None,
            resume=resume,
            progress=True,
            **keywords(_training_options(task), given),
        )
        from recurra.training import is_leader

        if is_leader():
            print(f"{written(output)} in {time.perf_counter() - started:.0f} s.", file=sys.stderr)

    return train


def evaluation_options() -> OptionTable:
    """What `eval` takes for a model of any task, or to cross-validate."""
    every = list(tasks.every())
    return merged(
        [
            *(task.report_options for task in every),
            *(task.model_options for task in every),
            *(_training_options(task) for task in every if task.can_cross_validate),
            *(task.reading_options for task in every),
        ]
    )


def _scoring_options(task: "Task[Any]") -> OptionTable:
    return merged([task.report_options, task.model_options, _held_out_options(task)])


def evaluate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model file, or with --folds the task: slots.")
    ],
    data: Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object.")] = False,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD_MODEL", help="Show what became worse.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Cross-validate: train N models, each on all but a fold."),
    ] = None,
    **given: Any,
) -> None:
    """Score a model on data of its task, or cross-validate: `eval slots DATA --folds 5`."""
    if folds is None:
        task, scores = _score(model, data, against, given)
    else:
        task, scores = _cross_validate(model, data, against, folds, given)
    report = keywords(task.report_options, given)
    if as_json:
        print_json([scores.to_json(**report)])
    else:
        print("\n".join(task.format_scores(scores, **report)))


def _score(
    model: str, data: list[Path], against: Path | None, given: Mapping[str, Any]
) -> tuple["Task[Any]", Any]:
    from recurra import api

    if for_training := _flags_outside(merged(map(_scoring_options, tasks.every())), given):
        raise RecurraError(f"{min(for_training)} is for training, so here it needs --folds.")
    if model in _cross_validated() and not Path(model).exists():
        raise RecurraError(
            f"Give a model file, or cross-validate: recurra eval {model} DATA --folds 5"
        )
    loaded = api.load(model)
    task = tasks.find(loaded.task)
    unfit = _flags_outside(_scoring_options(task), given)
    refuse([*unfit, "--against"] if against and not task.can_compare else unfit, task.name)
    loaded = task.adjust(loaded, **keywords(task.model_options, given))
    examples = source(data, task.reading_options, given)
    return task, api.evaluate(loaded, examples, against=against, progress=True)


def _cross_validate(
    name: str, data: list[Path], against: Path | None, folds: int, given: Mapping[str, Any]
) -> tuple["Task[Any]", Any]:
    from recurra import api

    able = _cross_validated()
    if name not in able or against:
        raise RecurraError(
            "Cross-validation trains its own models, so it takes the task and no model file: "
            f"recurra eval {'|'.join(able)} DATA --folds {folds}"
        )
    task = tasks.find(name)
    training = _training_options(task)
    refuse(
        _flags_outside(merged([training, task.reading_options, task.report_options]), given), name
    )
    examples = source(data, task.reading_options, given)
    _prepare_to_train()
    return task, api.cross_validate(
        name, examples, folds, progress=True, **keywords(training, given)
    )


def _cross_validated() -> list[str]:
    return [task.name for task in tasks.every() if task.can_cross_validate]


def _flags_outside(options: OptionTable, given: Mapping[str, Any]) -> list[str]:
    offered = evaluation_options()
    return [flag(name, offered[name]) for name in given if name not in options]

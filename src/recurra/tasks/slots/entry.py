"""Slot filling, as `recurra.load`, `train`, `evaluate` and `cross_validate` call it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source
from recurra.tasks.slots import data as files
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.settings import Settings

if TYPE_CHECKING:
    from recurra.tasks.slots.metrics import Evaluation
    from recurra.training import Run


def load(file: ModelFile) -> SlotModel:
    return SlotModel(file)


def train(
    task: str,
    data: Source,
    valid: Source | None,
    settings: Mapping[str, Any],
    run: "Run",
    notify: Notify,
) -> SlotModel:
    from recurra.tasks.slots import training

    chosen = Settings.of(settings)
    return training.train(_read(data), _read(valid) if valid else None, chosen, run, notify)


def evaluate(
    model: SlotModel, data: Source, notify: Notify, against: SlotModel | None = None
) -> "Evaluation":
    from recurra.tasks.slots import evaluation

    scored = _read(data).for_scoring()
    for notice in (*scored.notices, *evaluation.mismatches(model, scored.examples)):
        notify(notice)
    result = evaluation.evaluate(model, scored.examples)
    if against is None:
        return result
    before = evaluation.evaluate(against, scored.examples)
    return replace(result, against=result.compared_with(before))


def cross_validate(
    data: Source, folds: int, settings: Mapping[str, Any], run: "Run", notify: Notify
) -> "Evaluation":
    from recurra.tasks.slots import training

    return training.cross_validate(_read(data), folds, Settings.of(settings), run, notify)


def _read(source: Source) -> files.Dataset:
    match source.items:
        case [files.Dataset() as dataset]:
            return dataset
        case items if len(source.paths) == len(items):
            return files.read(items, encoding=source.encoding)
        case items:
            return files.from_dicts(items)

"""Trees, as `recurra.load`, `train` and `evaluate` call them."""

from collections.abc import Mapping
from typing import Any

from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source
from recurra.tasks.tree import metrics, training
from recurra.tasks.tree.data import read
from recurra.tasks.tree.model import TreeModel
from recurra.training import Run


def load(file: ModelFile) -> TreeModel:
    return TreeModel(file)


def train(
    task: str,
    data: Source,
    valid: Source | None,
    settings: Mapping[str, Any],
    run: Run,
    notify: Notify,
) -> TreeModel:
    chosen = training.Settings.of(settings)
    trees = read(data, notify)
    return training.train(trees, read(valid, notify) if valid else None, chosen, run, notify)


def evaluate(model: TreeModel, data: Source, notify: Notify) -> metrics.Evaluation:
    result = metrics.evaluate(model.network, model.labels, read(data, notify))
    if unknown := sorted(result.labels.keys() - set(model.labels)):
        count = sum(result.labels[label].count for label in unknown)
        notify(
            f"{count:,} of {result.nodes:,} nodes have a label that the model never learnt, such "
            f"as {unknown[0][:40]!r}. They count as wrong."
        )
    return result

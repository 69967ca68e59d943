"""From labelled trees to a model."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from recurra import training
from recurra.cells import find_tree_cell
from recurra.tasks.base import Notify
from recurra.tasks.batching import ragged_batches
from recurra.tasks.holdout import hold_out
from recurra.tasks.networks import KeptCell
from recurra.tasks.tree.data import Tree, labels_of
from recurra.tasks.tree.metrics import evaluate
from recurra.tasks.tree.model import TreeModel, model_file
from recurra.tasks.tree.network import UNKNOWN, Network, Shape, Vocabulary, tokens_of
from recurra.tasks.tree.task import Settings
from recurra.text import vectors
from recurra.training import Group, Options, Run, Step, Validation

_EMBEDDING, _HIDDEN = 64, 128
# About 30 sentences a batch, or fewer where an epoch would have too few batches.
_BATCH_NODES, _FEWEST_BATCHES = 1_200, 16
# By default a run takes about this many steps, whatever the size of the data.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 2_500, 5, 60
_UNLABELLED = -1
_ROOT_WEIGHT = 2.0
_RATE, _DECAY = 4e-3, 0.2
_TABLE_RATE, _TABLE_DECAY = 2.0, 0.1
# A word seen n times is dropped with the chance 1 / (1 + n / this), to teach the unknown word.
_RARE = 1.0


def train(
    trees: Sequence[Tree],
    valid: Sequence[Tree] | None,
    settings: Settings,
    run: Run,
    notify: Notify,
) -> TreeModel:
    """Without `valid`, a few of the trees are set aside to choose the best epoch."""
    cell = KeptCell.of(settings.cell, find_tree_cell)
    if valid is None:
        trees, valid = hold_out(trees, lambda tree: " ".join(tree.words).casefold())
    labels = labels_of(trees)
    options = _options(settings, trees)
    held = f", and validating on {len(valid):,}" if valid else ""
    if run.progress:
        notify(f"Learning {len(labels):,} labels from {len(trees):,} trees{held}.")
    vocabulary = _vocabulary(trees, settings, notify)
    shape = Shape(_EMBEDDING, settings.hidden or _HIDDEN, settings.layers or 1)
    with training.seeded(settings.seed):
        network = Network(cell, shape, vocabulary, len(labels))
    objective = TreeObjective(network, cell, labels, trees, valid)
    return training.train_model(
        objective, options, run, lambda: TreeModel(model_file(network, cell, shape, labels))
    )


class TreeObjective:
    """The cross-entropy of every labelled node."""

    def __init__(
        self,
        network: Network,
        cell: KeptCell,
        labels: Sequence[str],
        trees: Sequence[Tree],
        valid: Sequence[Tree],
    ) -> None:
        self.network, self._cell, self._labels = network, cell, labels
        self._trees, self._valid = trees, valid
        numbers = {None: _UNLABELLED} | {label: n for n, label in enumerate(labels)}
        self._targets = [np.array([numbers[label] for label in tree.labels]) for tree in trees]
        self._word_dropout = _RARE / (_RARE + np.bincount(network.features(trees).numbers))

    def batches(self, seed: int, epoch: int) -> list[list[int]]:
        order = np.random.default_rng([seed, epoch]).permutation(len(self._trees))
        return _batches(self._trees, order.tolist())

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        trees = [self._trees[number] for number in batch]
        features = self.network.features(trees)
        dropped = step.rng.random(len(features.numbers)) < self._word_dropout[features.numbers]
        features.numbers[dropped] = UNKNOWN
        targets = np.concatenate([self._targets[number] for number in batch])
        weights = np.ones(len(targets), np.float32)
        weights[np.cumsum([0, *(tree.size for tree in trees[:-1])])] = _ROOT_WEIGHT
        weights[targets == _UNLABELLED] = 0
        losses = nn.functional.cross_entropy(
            self.network(trees, features).float(),
            torch.as_tensor(targets, device=step.device),
            ignore_index=_UNLABELLED,
            reduction="none",
        )
        return (losses * torch.as_tensor(weights, device=step.device)).sum(), float(weights.sum())

    def validate(self) -> Validation | None:
        if not self._valid:
            return None
        found = evaluate(self.network, self._labels, self._valid)
        scores = {"root": found.root_accuracy, "nodes": found.node_accuracy}
        shown = {name: score for name, score in scores.items() if score is not None}
        # Roots are few, so at full weight their noise would choose the epoch.
        return Validation(found.node_accuracy + (found.root_accuracy or 0) / 4, shown)

    def groups(self) -> list[Group]:
        network = self.network
        tables = [*network.words.parameters(), *network.pieces.parameters()]
        rest = [*network.encoder.parameters(), *network.classifier.parameters()]
        return [Group(tables, _TABLE_RATE, _TABLE_DECAY), Group(rest, weight_decay=_DECAY)]

    def identity(self) -> Mapping[str, object]:
        table = self.network.vocabulary.vectors
        return {
            "the data": self._trees,
            "the validation data": self._valid,
            "the cell": self._cell.to_json(),
            "the vectors": table.tensors()["vectors.scales"] if table else None,
        }


def _vocabulary(trees: Sequence[Tree], settings: Settings, notify: Notify) -> Vocabulary:
    words = [word for tree in trees for word in tree.words]
    if settings.vectors is None:
        return Vocabulary.learn(words, None)
    table = vectors.build(settings.vectors, {t for word in set(words) for t in tokens_of(word)})
    for notice in table.notices:
        notify(notice)
    return Vocabulary.learn(words, table)


def _batches(trees: Sequence[Tree], order: Iterable[int]) -> list[list[int]]:
    sizes = [tree.size for tree in trees]
    return ragged_batches(order, sizes, min(_BATCH_NODES, sum(sizes) // _FEWEST_BATCHES))


def _options(settings: Settings, trees: Sequence[Tree]) -> Options:
    epochs = settings.epochs
    if epochs is None and settings.minutes is None:
        batches = len(_batches(trees, range(len(trees))))
        epochs = min(max(math.ceil(_STEPS / batches), _FEWEST_EPOCHS), _MOST_EPOCHS)
    return Options(
        epochs=epochs,
        minutes=settings.minutes,
        seed=settings.seed,
        learning_rate=_RATE if settings.learning_rate is None else settings.learning_rate,
        warmup=0.05,
        average=0.1,
    )

"""How often the best label is the right one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from recurra.tasks.tree.data import Tree
from recurra.tasks.tree.network import Network


@dataclass(frozen=True)
class LabelScores:
    """Percentages over all nodes, of which `count` have this label."""

    precision: float
    recall: float
    count: int


@dataclass(frozen=True)
class Evaluation:
    """Percentages of the labelled roots, if there are any, and of the labelled `nodes`."""

    root_accuracy: float | None
    node_accuracy: float
    trees: int
    nodes: int
    labels: dict[str, LabelScores]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def evaluate(network: Network, labels: Sequence[str], trees: Sequence[Tree]) -> Evaluation:
    """Score trees that each have a label somewhere. One that is not in `labels` is a miss."""
    pairs: Counter[tuple[str, str]] = Counter()
    roots: list[bool] = []
    for tree, ranking in zip(trees, network.ranked(trees), strict=True):
        guesses = [labels[number] for number in ranking.labels[:, 0].tolist()]
        pairs.update((a, b) for a, b in zip(tree.labels, guesses, strict=True) if a)
        if tree.labels[0]:
            roots.append(tree.labels[0] == guesses[0])
    given: Counter[str] = Counter()
    guessed: Counter[str] = Counter()
    for (label, guess), count in pairs.items():
        given[label] += count
        guessed[guess] += count
    right = {label: pairs[label, label] for label in sorted(given)}
    return Evaluation(
        _percent(sum(roots), len(roots)) if roots else None,
        _percent(sum(right.values()), given.total()),
        len(trees),
        given.total(),
        {
            label: LabelScores(_percent(n, guessed[label]), _percent(n, given[label]), given[label])
            for label, n in right.items()
        },
    )


def _percent(part: int, whole: int) -> float:
    return 100 * part / max(whole, 1)

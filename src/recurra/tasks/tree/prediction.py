"""A tree with a label on every node. It is flat, so that any depth prints and pickles."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Node:
    """A bracket or a word of the input.

    Attributes:
        parent: Its parent's position among the nodes, or None for the root.
        start: The position of its first word.
        end: The position after its last word.
        label: The best label.
        confidence: That label's probability.
        given: The label that the input had, which the model does not read.
        ranking: With `top`, the best labels and their probabilities.
    """

    parent: int | None
    start: int
    end: int
    label: str
    confidence: float
    given: str | None = None
    ranking: tuple[tuple[str, float], ...] = ()

    def to_json(self) -> dict[str, Any]:
        ranking = [{"label": label, "confidence": chance} for label, chance in self.ranking]
        fields = vars(self) | {"ranking": ranking}
        return {name: value for name, value in fields.items() if name != "ranking" or ranking}


@dataclass(frozen=True)
class Prediction:
    """`label` and `confidence` are the root's. Empty text has no label and no nodes.

    `nodes` are in reading order: the root first, and each before its children. One without
    children is the word `words[start]`.
    """

    text: str
    words: tuple[str, ...]
    label: str | None
    confidence: float
    nodes: tuple[Node, ...]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"words": list(self.words), "nodes": [n.to_json() for n in self.nodes]}

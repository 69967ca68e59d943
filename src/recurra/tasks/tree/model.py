"""A trained tree model, and its file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks import networks
from recurra.tasks.base import Model, check_whole
from recurra.tasks.tree.data import MAX_LABELS, Tree, flat_tree, is_sentence, one_tree
from recurra.tasks.tree.network import Network, Ranking, Shape, Vocabulary
from recurra.text.vectors import Vectors

TASK = "tree"


@dataclass(frozen=True)
class LabelledNode:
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
    nodes: tuple[LabelledNode, ...]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"words": list(self.words), "nodes": [n.to_json() for n in self.nodes]}


class TreeModel(Model):
    """Gives every node of a tree one of `labels`. Threads may share it."""

    max_characters = 2_000_000

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.labels = tuple(file.setting("labels", list[str]))
        if not 1 <= len(set(self.labels)) == len(self.labels) <= MAX_LABELS:
            raise file.invalid(f"it should have 1 to {MAX_LABELS:,} labels, all different")
        layers, hidden = networks.stored_size(file)
        shape = Shape(file.setting("embedding", int, minimum=1), hidden, layers)
        words, ngrams = (file.setting(name, list[str]) for name in ("words", "pieces"))
        vocabulary = Vocabulary(words, ngrams, Vectors.restore(file))
        self.network = networks.restore(
            file, lambda cell: Network(cell, shape, vocabulary, len(self.labels))
        )

    @overload
    def predict(self, text: str, *, top: int | None = None) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, text: Iterable[str], *, top: int | None = None) -> list[Prediction]: ...

    def predict(
        self, text: str | Iterable[str], *, top: int | None = None
    ) -> Prediction | list[Prediction]:
        """Label a tree in brackets, with or without labels of its own, or a plain sentence.

        A list gives a list. With `top`, each node also ranks so many labels.
        """
        check_whole("top", top, 1, MAX_LABELS)
        texts = list(text) if isinstance(text, Iterable) and not isinstance(text, str) else [text]
        trees = list(map(self.read, texts))
        count = min(top or 1, len(self.labels))
        rankings = iter(self.network.ranked([tree for tree in trees if tree.words], count))
        predictions = []
        for given, tree in zip(texts, trees, strict=True):
            nodes = self._nodes(tree, next(rankings), bool(top)) if tree.words else ()
            label, confidence = (nodes[0].label, nodes[0].confidence) if nodes else (None, 0.0)
            predictions.append(Prediction(given, tree.words, label, confidence, nodes))
        return predictions[0] if isinstance(text, str) else predictions

    def read(self, text: str) -> Tree:
        """The tree that `predict` takes `text` for."""
        if not isinstance(text, str):
            raise RecurraError(f"Expected a tree as a string, but got a {type(text).__name__}.")
        if len(text) > self.max_characters:
            raise RecurraError(
                f"Expected a tree of at most {self.max_characters:,} characters, but this one has "
                "more. Split it."
            )
        return flat_tree(text) if is_sentence(text) else one_tree(text, set(self.labels))

    def _nodes(self, tree: Tree, ranking: Ranking, ranked: bool) -> tuple[LabelledNode, ...]:
        nodes = []
        rows = ranking.labels.tolist(), ranking.probabilities.astype(float).round(6).tolist()
        for parent, span, given, numbers, chances in zip(
            tree.parents, tree.spans(), tree.labels, *rows, strict=True
        ):
            best = tuple(zip((self.labels[n] for n in numbers), chances, strict=True))
            above = None if parent < 0 else parent
            nodes.append(LabelledNode(above, *span, *best[0], given, best if ranked else ()))
        return tuple(nodes)


def model_file(
    network: Network, cell: networks.KeptCell, shape: Shape, labels: Sequence[str]
) -> ModelFile:
    """What a `TreeModel` is made from."""
    vocabulary = network.vocabulary
    lists = {"labels": list(labels), "words": vocabulary.words, "pieces": vocabulary.ngrams}
    vectors = vocabulary.vectors.tensors() if vocabulary.vectors else {}
    settings = {"cell": cell.to_json(), **shape._asdict(), **lists}
    return ModelFile(TASK, settings, networks.tensors(network) | vectors)

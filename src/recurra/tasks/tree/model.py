"""A trained tree model, and its file."""

from collections.abc import Iterable, Sequence
from typing import overload

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks.shared import networks
from recurra.tasks.shared.model import Model
from recurra.tasks.shared.settings import MAX_LAYERS, check_whole
from recurra.tasks.tree.brackets import Tree, one_tree
from recurra.tasks.tree.lexicon import Lexicon
from recurra.tasks.tree.network import Network, Ranking, Sizes
from recurra.tasks.tree.prediction import Node, Prediction
from recurra.tasks.tree.sentences import flat_tree, is_sentence
from recurra.tasks.tree.treebank import MAX_LABELS
from recurra.text.vectors import Vectors

TASK = "tree"


class TreeModel(Model):
    """Gives every node of a tree one of `labels`. Threads may share it."""

    max_characters = 2_000_000

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.labels = tuple(file.setting("labels", list[str]))
        if not 1 <= len(set(self.labels)) == len(self.labels) <= MAX_LABELS:
            raise file.invalid(f"it should have 1 to {MAX_LABELS:,} labels, all different")
        sizes = Sizes(*(file.setting(name, int, minimum=1) for name in Sizes._fields))
        if sizes.layers > MAX_LAYERS:
            raise file.invalid(f"it has {sizes.layers:,} layers, and the limit is {MAX_LAYERS}")
        words, pieces = (file.setting(name, list[str]) for name in ("words", "pieces"))
        lexicon = Lexicon(words, pieces, Vectors.restore(file))
        self.network = networks.restore(
            file, lambda cell: Network(cell, sizes, lexicon, len(self.labels))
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

    def _nodes(self, tree: Tree, ranking: Ranking, ranked: bool) -> tuple[Node, ...]:
        nodes = []
        rows = ranking.labels.tolist(), ranking.probabilities.astype(float).round(6).tolist()
        for parent, span, given, numbers, chances in zip(
            tree.parents, tree.spans(), tree.labels, *rows, strict=True
        ):
            best = tuple(zip((self.labels[n] for n in numbers), chances, strict=True))
            above = None if parent < 0 else parent
            nodes.append(Node(above, *span, *best[0], given, best if ranked else ()))
        return tuple(nodes)


def contents(
    network: Network, cell: networks.KeptCell, sizes: Sizes, labels: Sequence[str]
) -> ModelFile:
    """What a `TreeModel` is made from."""
    lexicon = network.lexicon
    lists = {"labels": list(labels), "words": lexicon.words, "pieces": lexicon.pieces}
    vectors = lexicon.vectors.tensors() if lexicon.vectors else {}
    settings = {"cell": cell.to_json(), **sizes._asdict(), **lists}
    return ModelFile(TASK, settings, networks.tensors(network) | vectors)

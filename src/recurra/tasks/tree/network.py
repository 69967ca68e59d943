"""Words' embeddings, a recursive layer, and a classifier on every node."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recurra.graph import Cell
from recurra.nn import Recursive
from recurra.tasks.tree.brackets import Tree
from recurra.tasks.tree.lexicon import Features, Lexicon

_INPUT_DROPOUT = 0.4
_OUTPUT_DROPOUT = 0.3
# Pretrained vectors have a mean square of 1, which would drown the learnt embeddings.
_VECTOR_SCALE = 0.5
_SCORED_NODES = 4_000


class Sizes(NamedTuple):
    embedding: int
    hidden: int
    layers: int


class Network(nn.Module):
    """A word is its own embedding plus the mean of its pieces', beside its pretrained vector."""

    def __init__(self, cell: Cell, sizes: Sizes, lexicon: Lexicon, labels: int) -> None:
        super().__init__()
        self.lexicon = lexicon
        self.words = nn.Embedding(len(lexicon.words) + 1, sizes.embedding, sparse=True)
        rows = max(len(lexicon.pieces), 1)
        self.pieces = nn.EmbeddingBag(rows, sizes.embedding, sparse=True)
        width = sizes.embedding + lexicon.vector_width
        self.encoder = Recursive(cell, width, sizes.hidden, sizes.layers, dropout=_OUTPUT_DROPOUT)
        self.classifier = nn.Linear(self.encoder.output_size, labels)
        for table in (self.words, self.pieces):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, trees: Sequence[Tree], features: Features | None = None) -> Tensor:
        """The scores [nodes, labels] of the trees' nodes in turn. `features` are of their words."""
        features = features or self.features(trees)
        device = self.classifier.weight.device
        numbers, pieces, offsets, vectors, distinct = (
            torch.as_tensor(array, device=device) for array in features
        )
        learnt = self.words(numbers) + self.pieces(pieces, offsets).index_select(0, distinct)
        x = torch.cat([learnt, _VECTOR_SCALE * vectors.index_select(0, distinct)], dim=1)
        x = nn.functional.dropout(x, _INPUT_DROPOUT, self.training)
        outputs, _ = self.encoder(x, joined_parents(trees))
        scores: Tensor = self.classifier(
            nn.functional.dropout(outputs, _OUTPUT_DROPOUT, self.training)
        )
        return scores

    def features(self, trees: Sequence[Tree]) -> Features:
        return self.lexicon.features(word for tree in trees for word in tree.words)

    def ranked(self, trees: Sequence[Tree], top: int = 1) -> list["Ranking"]:
        """The `top` labels of each node of each tree."""
        found: list[Ranking] = []
        for batch in by_nodes(range(len(trees)), trees, _SCORED_NODES):
            chosen = [trees[number] for number in batch]
            with torch.no_grad():
                best = self(chosen).float().softmax(dim=1).topk(top)
            ends = np.cumsum([len(tree.parents) for tree in chosen[:-1]], dtype=np.int64)
            labels, chances = (np.split(t.numpy(force=True), ends) for t in best[::-1])
            found += map(Ranking, labels, chances)
        return found


class Ranking(NamedTuple):
    """Of one tree, best first."""

    labels: NDArray[np.int64]  # [nodes, top]
    probabilities: NDArray[np.float32]  # [nodes, top]


def joined_parents(trees: Sequence[Tree]) -> NDArray[np.int64]:
    """The parents of all the trees' nodes, numbered in turn."""
    sizes = [len(tree.parents) for tree in trees]
    parents = np.fromiter(chain.from_iterable(tree.parents for tree in trees), np.int64)
    return np.where(parents < 0, -1, parents + np.repeat(np.cumsum([0, *sizes[:-1]]), sizes))


def by_nodes(order: Iterable[int], trees: Sequence[Tree], nodes: int) -> list[list[int]]:
    """Trees' numbers in `order`, cut into batches of at most `nodes` nodes, or of one tree.

    Trees are not padded, so there is no reason to sort them by size.
    """
    batches: list[list[int]] = []
    room = 0
    for number in order:
        if len(trees[number].parents) > room:
            batches.append([])
            room = nodes
        batches[-1].append(number)
        room -= len(trees[number].parents)
    return batches

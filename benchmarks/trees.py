"""Train the tree model with `Recursive`, and with a PyTorch loop over the nodes in its place.

    python benchmarks/trees.py TREEBANK [--trees N] [--rounds N]

Both are whole epochs of the same loop, with the same embeddings, batches, loss and optimiser.
"""

import argparse
import statistics
import time

import torch
from torch import nn

from recurra import training
from recurra.cells import find_tree_cell
from recurra.cli.train import keep_freed_memory
from recurra.tasks.base import Source
from recurra.tasks.networks import KeptCell
from recurra.tasks.tree import data
from recurra.tasks.tree.network import Network, Shape, Vocabulary
from recurra.tasks.tree.training import TreeObjective

SHAPE = Shape(embedding=64, hidden=128, layers=1)


class NodeByNode(nn.Module):
    """A Tree-LSTM for binary trees, with one product a node and none of zeros."""

    def __init__(self, layer):
        super().__init__()
        weights = {name.removesuffix("_l0"): w.detach() for name, w in layer.named_parameters()}

        def linear(gates, letters):
            rows = [torch.cat([weights[f"{m}_{gate}"] for m in letters], 1) for gate in gates]
            made = nn.Linear(rows[0].shape[1], len(gates) * layer.hidden_size)
            made.weight = nn.Parameter(torch.cat(rows))
            made.bias = nn.Parameter(torch.cat([weights[f"b_{gate}"] for gate in gates]))
            return made

        self.leaf = linear(["i", "o", "g"], "W")
        self.join = linear(["i", "o", "g", "f_left", "f_right"], "UV")

    def forward(self, x, parents):
        words, waiting, outputs = list(x.unbind()), {}, []
        for node, parent in reversed(list(enumerate(parents.tolist()))):
            if node in waiting:
                (h_right, c_right), (h, c) = waiting.pop(node)
                i, o, g, f_left, f_right = self.join(torch.cat([h, h_right])).chunk(5)
                c = f_left.sigmoid() * c + f_right.sigmoid() * c_right + i.sigmoid() * g.tanh()
            else:
                i, o, g = self.leaf(words.pop()).chunk(3)
                c = i.sigmoid() * g.tanh()
            outputs.append(o.sigmoid() * c.tanh())
            waiting.setdefault(parent, []).append((outputs[-1], c))
        return torch.stack(outputs[::-1]), None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("treebank", help="a file of binary trees")
    parser.add_argument("--trees", type=int, default=520, help="how many of them to train on")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    keep_freed_memory()
    trees = data.read(Source([arguments.treebank]), print)[: arguments.trees]
    labels, nodes = data.labels_of(trees), sum(len(tree.parents) for tree in trees)
    vocabulary = Vocabulary.learn((word for tree in trees for word in tree.words), None)
    cell = KeptCell.of("tree-lstm", find_tree_cell)
    networks = {}
    for name in ("Recursive", "node by node"):
        with training.seeded(0):
            networks[name] = Network(cell, SHAPE, vocabulary, len(labels)).eval()
    ours, loop = networks.values()
    loop.encoder = NodeByNode(loop.encoder)
    # This also compiles the kernels.
    torch.testing.assert_close(ours(trees[:8]), loop(trees[:8]))

    seconds = {name: [] for name in networks}
    for _ in range(arguments.rounds):
        for name, network in networks.items():
            task = TreeObjective(network, cell, labels, trees, [])
            started = time.perf_counter()
            training.train(task, training.Options(epochs=1))
            seconds[name].append(time.perf_counter() - started)
    print(f"{len(trees):,} trees, {nodes:,} nodes, {torch.get_num_threads()} thread(s)")
    for name, taken in seconds.items():
        print(f"{name:14}{len(trees) / statistics.median(taken):8,.0f} trees a second")
    ratios = sorted(slow / fast for fast, slow in zip(*seconds.values(), strict=True))
    print(f"{statistics.median(ratios):.1f} times as fast ({ratios[0]:.1f} to {ratios[-1]:.1f})")


if __name__ == "__main__":
    main()

from dataclasses import replace

import pytest
import torch

from recurra.modelfile import ModelFile, ModelFileError
from recurra.nn import Recurrent
from recurra.tasks import networks


class Tied(torch.nn.Module):
    def __init__(self, cell, words=7):
        super().__init__()
        self.table = torch.nn.Embedding(words, 6)
        self.layer = Recurrent(cell, 6, 3, 2, bidirectional=True, recurrent_dropout=0.5)
        self.norm = torch.nn.BatchNorm1d(6)
        self.scores = torch.nn.Linear(6, words)
        self.scores.weight = self.table.weight

    def forward(self, words):
        return self.scores(self.norm(self.layer.ragged(self.table(words))[0]))


@pytest.fixture
def stored():
    cell = networks.KeptCell.of("peephole")
    network = Tied(cell)
    network(torch.arange(7))  # Moves the running statistics.
    return network.eval(), ModelFile("toy", {"cell": cell.to_json()}, networks.tensors(network))


def test_a_restored_network_gives_the_same_scores_and_shares_the_same_weights(stored):
    network, file = stored
    restored = networks.restore(file, Tied)
    assert torch.equal(restored(torch.arange(5)), network(torch.arange(5)))
    assert restored.scores.weight is restored.table.weight
    assert "scores.weight" not in file.tensors


def test_a_size_that_the_file_does_not_hold_is_refused_before_it_is_allocated(stored):
    with pytest.raises(ModelFileError, match=r"should be float32 \[1000000000000"):
        networks.restore(stored[1], lambda cell: Tied(cell, 10**12))


@pytest.mark.parametrize("cell", [{}, {"input=6 hidden=3": []}])
def test_a_missing_or_damaged_cell_is_refused(stored, cell):
    with pytest.raises(ModelFileError, match="its network cannot be built"):
        networks.restore(replace(stored[1], settings={"cell": cell}), Tied)

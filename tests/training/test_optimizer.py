import copy
import math

import pytest
import torch
from torch import nn

from recurra.training import Group, Options, seeded
from recurra.training.optimizer import Optimizer


class Network(nn.Module):
    def __init__(self, *, tied=False):
        super().__init__()
        self.words = nn.Embedding(200, 6, sparse=True, padding_idx=0)
        self.pieces = nn.EmbeddingBag(50, 6, sparse=True)
        self.out = nn.Linear(6, 4)
        self.sometimes = nn.Parameter(torch.randn(4))
        self.tied = tied

    def forward(self, words, step):
        x = self.words(words).sum(1)
        if step % 3:
            x = x + self.pieces(words % 50)
        loss = (self.out(x) + (self.sometimes if step % 2 else 0)).square().sum()
        return loss + (x @ self.words.weight.T).square().mean() if self.tied else loss

    def tables(self):
        return [self.words.weight, self.pieces.weight]

    def dense(self):
        return [*self.out.parameters(), self.sometimes]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("clip", [math.inf, 8.0, 0.01])
def test_steps_equal_pytorchs_dense_adamw_in_float64(clip, tied):
    with seeded(0):
        ours = Network(tied=tied)
        batches = torch.randint(200, (60, 5, 3))
    theirs = copy.deepcopy(ours).double()
    groups = [Group(ours.tables(), rate=3.0), Group(ours.dense(), weight_decay=0.1)]
    optimizer = Optimizer(ours, groups, Options(epochs=1, clip=clip, betas=(0.8, 0.95)))
    reference = torch.optim.AdamW(
        [
            {"params": theirs.tables(), "lr": 0.03, "betas": (0.0, 0.95), "weight_decay": 0.0},
            {"params": theirs.dense(), "lr": 0.01, "betas": (0.8, 0.95), "weight_decay": 0.1},
        ]
    )
    for step, words in enumerate(batches):
        ours.zero_grad()
        ours(words, step).backward()
        assert optimizer.step(0.01, len(words))

        theirs.zero_grad()
        (theirs(words, step) / len(words)).backward()
        for table in theirs.tables():
            table.grad = torch.zeros_like(table) if table.grad is None else table.grad.to_dense()
        nn.utils.clip_grad_norm_(theirs.parameters(), clip)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.float().state_dict(), rtol=0, atol=2e-5)


def test_rows_that_are_never_read_decay_as_in_dense_adamw():
    table = nn.Embedding(5, 3, sparse=True)
    expected = table.weight.detach()[1:] * (1 - 0.01 * 0.1) ** 64
    optimizer = Optimizer(table, [Group([table.weight], weight_decay=0.1)], Options(epochs=1))
    for _ in range(64):
        table.zero_grad()
        table(torch.tensor([0])).sum().backward()
        optimizer.step(0.01, 1)
    torch.testing.assert_close(table.weight.detach()[1:], expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("where", ["words.weight", "out.bias"])
def test_a_gradient_that_is_not_finite_changes_nothing(bad, where):
    network = Network()
    optimizer = Optimizer(network, [Group(list(network.parameters()))], Options(epochs=1))
    network(torch.tensor([[1, 2]]), 1).backward()
    network.get_parameter(where).grad *= bad
    before = copy.deepcopy([network.state_dict(), optimizer.tensors()])
    assert not optimizer.step(0.01, 1)
    torch.testing.assert_close([network.state_dict(), optimizer.tensors()], before, rtol=0, atol=0)


def test_every_trainable_parameter_needs_exactly_one_group():
    network = Network()
    with pytest.raises(ValueError, match="sometimes must be in one group, but is in 0"):
        Optimizer(network, [Group(network.tables())], Options(epochs=1))
    with pytest.raises(ValueError, match="sometimes must be in one group, but is in 2"):
        Optimizer(network, [Group(network.dense())] * 2, Options(epochs=1))

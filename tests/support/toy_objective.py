"""A tiny objective that uses every part of the training loop."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from recurra.training import Group, Validation, seeded

WORDS, CLASSES, LENGTH = 60, 3, 4


class ToyNetwork(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.words = nn.Embedding(WORDS, 8, sparse=True)
        self.frozen = nn.Embedding(WORDS, 8).requires_grad_(False)
        self.hidden = nn.Linear(8, 16)
        self.dropout = nn.Dropout(dropout)
        self.out = nn.Linear(16, CLASSES)
        self.unused = nn.Parameter(torch.ones(2))
        self.register_buffer("mask", torch.tensor([0.0, -torch.inf]))

    def forward(self, words):
        x = (self.words(words) + 0.1 * self.frozen(words)).mean(1)
        return self.out(self.dropout(self.hidden(x).tanh()))


@dataclass
class ToyObjective:
    """Each word belongs to a class, and a sentence has the class of its words."""

    examples: int = 50
    batch_size: int = 8
    noise: float = 0.2
    validated: bool = True
    data_seed: int = 0
    weight_decay: float = 0.01
    before_step: object = None
    network: nn.Module = field(init=False)

    def __post_init__(self):
        with seeded(0):
            self.network = ToyNetwork(self.noise)
        rng = np.random.default_rng(self.data_seed)
        self.labels = rng.integers(CLASSES, size=self.examples + 30)
        picks = rng.integers(WORDS // CLASSES, size=(len(self.labels), LENGTH))
        self.words = picks * CLASSES + self.labels[:, None]

    def batches(self, seed, epoch):
        order = np.random.default_rng([seed, epoch]).permutation(self.examples)
        return [order[i : i + self.batch_size] for i in range(0, len(order), self.batch_size)]

    def loss(self, batch, step):
        assert len(batch)
        assert self.network.training
        if self.before_step:
            self.before_step(step)
        words = self.words[batch]
        words = np.where(step.rng.random(words.shape) < self.noise, 0, words)
        return self.summed_loss(words, self.labels[batch]), len(batch)

    def summed_loss(self, words, labels):
        device = self.network.unused.device
        scores = self.network(torch.tensor(words, device=device))
        targets = torch.tensor(labels, device=device)
        return nn.functional.cross_entropy(scores, targets, reduction="sum")

    def validate(self):
        assert not self.network.training
        if not self.validated:
            return None
        loss = self.summed_loss(self.words[-30:], self.labels[-30:]).item() / 30
        return Validation(-loss, {"validation loss": loss})

    def groups(self):
        net = self.network
        dense = [*net.hidden.parameters(), *net.out.parameters(), net.unused]
        return [
            Group([net.words.weight], rate=2.0, weight_decay=self.weight_decay),
            Group(dense, weight_decay=self.weight_decay),
        ]

    def identity(self):
        return {"data": self.words.tolist(), "batch size": self.batch_size}


def assert_same_weights(network, other):
    torch.testing.assert_close(network.state_dict(), other.state_dict(), rtol=0, atol=0)

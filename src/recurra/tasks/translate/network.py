"""The encoder, the decoder and their loss. Batches are ragged, so no weight meets padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from recurra.graph import Cell
from recurra.nn import Attentive, Recurrent
from recurra.nn.attention import pad
from recurra.tasks.translate.subwords import END
from recurra.training import dropout

# Tokens whose scores are held at once: enough for fast products, and few enough for the cache.
_CHUNK = 512

Sentences = Sequence[Sequence[int]]
"""The units of several sentences, each with its end mark."""


@dataclass(frozen=True)
class Shape:
    """What decides the network's tensors, beside the cell and the numbers of units."""

    hidden: int
    layers: int
    one_way: bool
    attention: bool


@dataclass(frozen=True)
class Encoding:
    """What the decoder knows of the sources."""

    memory: Tensor  # [rows, hidden]: a row for each unit, or without attention for each sentence
    lengths: list[int]
    summary: Tensor  # [sentences, hidden], added to each of the decoder's inputs


class Network(nn.Module):
    """Each layer reads the normalised sum of the embedding and the layers below it.

    Without attention, the memory is one row for a sentence: the mean of the encoder's outputs.
    `rate` is the dropout of calls that are given an `rng`.
    """

    def __init__(
        self, cell: Cell, shape: Shape, sources: int, targets: int, rate: float = 0.0
    ) -> None:
        super().__init__()
        self.shape, self._rate = shape, rate
        width, layers = shape.hidden, range(shape.layers)
        self.source = nn.Embedding(sources, width)
        self.target = nn.Embedding(targets, width)  # also the output's weights
        for table in (self.source, self.target):
            nn.init.normal_(table.weight, std=0.5 * width**-0.5)
        self.bias = nn.Parameter(torch.zeros(targets))
        self.encoder = nn.ModuleList(_EncoderLayer(cell, width, shape.one_way) for _ in layers)
        self.encoder_norm = nn.LayerNorm(width)
        self.bridge = nn.Linear(width, width)
        self.decoder = nn.ModuleList(Attentive(cell, width, width, width) for _ in layers)
        self.decoder_norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.output_norm = nn.LayerNorm(width)

    def joined(self, sentences: Sentences) -> Tensor:
        """The sentences' units end to end, [tokens], on the network's device."""
        return torch.tensor(list(chain.from_iterable(sentences)), device=self.bias.device)

    def encode(self, units: Tensor, lengths: list[int], rng: Generator | None = None) -> Encoding:
        x = dropout(self._embedded(self.source, units), self._rate, rng)
        for layer in self.encoder:
            x = x + dropout(layer(x, lengths), self._rate, rng)
        memory = self.encoder_norm(x)
        padded, present = pad(memory, lengths)
        mean = padded.sum(1) / present.sum(1, keepdim=True)
        if self.shape.attention:
            return Encoding(memory, lengths, self.bridge(mean))
        return Encoding(mean, [1] * len(lengths), self.bridge(mean))

    def decode(
        self, encoding: Encoding, targets: Sentences, rng: Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs [tokens, hidden] that predict known targets, and the last attention."""
        lengths = list(map(len, targets))
        before = self.joined([(END, *target[:-1]) for target in targets])
        owners = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
        summaries = encoding.summary.index_select(0, owners.to(before.device))
        x = dropout(self._embedded(self.target, before), self._rate, rng) + summaries
        for norm, layer in zip(self.decoder_norms, self.decoder, strict=True):
            assert isinstance(layer, Attentive)
            output, _, weights = layer.ragged(norm(x), lengths, encoding.memory, encoding.lengths)
            x = x + dropout(output, self._rate, rng)
        return self.output_norm(x), weights

    def step(
        self,
        units: Tensor,
        summary: Tensor,
        memory: Tensor,
        lengths: Tensor | None,
        states: list[Any],
    ) -> Tensor:
        """One step of `decode` on `memory` [length, rows, hidden]. It replaces `states`' items."""
        x = (self._embedded(self.target, units) + summary)[None]
        for number, (norm, layer) in enumerate(zip(self.decoder_norms, self.decoder, strict=True)):
            found = layer(norm(x), memory, states[number], memory_lengths=lengths)
            x, states[number] = x + found.output, found.state
        output: Tensor = self.output_norm(x[0])
        return output

    def logits(self, outputs: Tensor) -> Tensor:
        return nn.functional.linear(outputs, self.target.weight, self.bias)

    def _embedded(self, table: nn.Embedding, units: Tensor) -> Tensor:
        embedded: Tensor = table(units) * self.shape.hidden**0.5
        return embedded


class _EncoderLayer(nn.Module):
    """Two directions of half the width, which cost three quarters of one direction of all of it."""

    def __init__(self, cell: Cell, width: int, one_way: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        units = width if one_way else (width + 1) // 2
        self.recurrent = Recurrent(cell, width, units, bidirectional=not one_way)
        given = self.recurrent.output_size
        self.fit = nn.Identity() if given == width else nn.Linear(given, width)

    def forward(self, x: Tensor, lengths: list[int]) -> Tensor:
        output: Tensor = self.fit(self.recurrent.ragged(self.norm(x), lengths)[0])
        return output


def smoothed_loss(
    outputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
) -> Tensor:
    """PyTorch's summed `cross_entropy` of the scores `linear(outputs, weight, bias)`."""
    if outputs.is_cpu and not torch.is_autocast_enabled("cpu"):
        loss: Tensor = _FusedCrossEntropy.apply(outputs, weight, bias, targets, smoothing)  # type: ignore[no-untyped-call]
        return loss
    scores = linear(outputs, weight, bias)
    return cross_entropy(scores, targets, reduction="sum", label_smoothing=smoothing)


class _FusedCrossEntropy(torch.autograd.Function):
    """Autograd writes five arrays of [tokens, vocabulary], which takes a tenth of a training step.

    The scores' gradient is just the probabilities less the smoothed targets, so here one array
    becomes each in turn, and the forward pass finishes the gradients.
    """

    @staticmethod
    def forward(
        ctx: Any, outputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> Tensor:
        loss = outputs.new_zeros(())
        d_outputs = outputs.new_empty(outputs.shape)
        d_weight, d_bias = torch.zeros_like(weight), torch.zeros_like(bias)
        parts = -(-len(outputs) // _CHUNK)
        chunks = (each.chunk(parts) for each in (outputs, d_outputs, targets[:, None]))
        for x, d_x, wanted in zip(*chunks, strict=True):
            scores = linear(x, weight, bias)
            scores -= scores.amax(1, keepdim=True)
            loss -= (1 - smoothing) * scores.gather(1, wanted).sum()
            loss -= smoothing * scores.mean(1).sum()
            totals = scores.exp_().sum(1, keepdim=True)
            loss += totals.log().sum()
            d_scores = scores.div_(totals).sub_(smoothing / len(bias))
            d_scores.scatter_add_(1, wanted, torch.full_like(totals, smoothing - 1))
            torch.mm(d_scores, weight, out=d_x)
            d_weight.addmm_(d_scores.T, x)
            d_bias += d_scores.sum(0)
        ctx.save_for_backward(d_outputs, d_weight, d_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), None, None

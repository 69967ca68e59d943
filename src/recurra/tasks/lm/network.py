"""The recurrent language model in PyTorch, and its sampled softmax."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recurra import program as op
from recurra.graph import Cell
from recurra.graph.rewrites import with_recurrent_dropout
from recurra.graph.stacks import bare
from recurra.nn import Recurrent
from recurra.program import ProgramBuilder
from recurra.tasks.lm.recipe import Recipe
from recurra.tasks.networks import emit_recurrent
from recurra.training import dropout


class Network(nn.Module):
    """An embedding, recurrent layers, and a softmax over the same embedding.

    Where the layers are wider than the embedding, a projection leads back to it. `frequencies`
    [vocabulary] start the softmax's bias, so that the first steps need not learn them.
    """

    def __init__(self, cell: Cell, recipe: Recipe, frequencies: NDArray[np.float64]) -> None:
        super().__init__()
        graph = cell.trace(recipe.embedding, recipe.hidden)
        self._dropout, self._narrowness = 0.0, recipe.embedding / recipe.hidden
        self.scale = recipe.scale
        self.state_widths = [width for _, width in graph.states]
        self.embedding = nn.Embedding(len(frequencies), recipe.embedding, sparse=recipe.samples > 0)
        nn.init.normal_(self.embedding.weight, std=recipe.spread)
        self._feeds_back = bool(with_recurrent_dropout(graph).masks)
        self.recurrent = Recurrent(cell, recipe.embedding, recipe.hidden, recipe.layers)
        width = self.recurrent.output_size
        self.projection = (
            nn.Linear(width, recipe.embedding, bias=False)
            if width != recipe.embedding
            else nn.Identity()
        )
        self.bias = nn.Parameter(torch.tensor(np.log(frequencies), dtype=torch.float32))

    def set_dropout(self, rate: float) -> None:
        """Drop `rate` of the inputs and outputs, and half that between layers and between steps."""
        self._dropout = rate
        self.recurrent.dropout = rate / 2
        self.recurrent.recurrent_dropout = rate / 2 if self._feeds_back else 0.0

    def forward(
        self, ids: Tensor, states: Sequence[Tensor] = (), rng: np.random.Generator | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The logits [time, batch, vocabulary] after each of `ids`, and the last states."""
        outputs, states = self.outputs(self.embedding(ids), states, rng)
        return nn.functional.linear(outputs, self.embedding.weight, self.bias), states

    def outputs(
        self, embedded: Tensor, states: Sequence[Tensor], rng: np.random.Generator | None
    ) -> tuple[Tensor, list[Tensor]]:
        """What the softmax reads, [time, batch, embedding], and the last states."""
        # A narrow embedding has nothing to spare, so it loses less.
        inputs = dropout(embedded, self._dropout * self._narrowness, rng)
        outputs, last = self.recurrent(inputs, bare(states) if states else None)
        outputs = self.projection(dropout(outputs, self._dropout, rng)) * self.scale
        return outputs, [last] if isinstance(last, Tensor) else list(last)

    def emit(self, b: ProgramBuilder) -> None:
        """Add `forward` to a program, with a log-softmax."""
        own = {"embedding": self.embedding.weight, "bias": self.bias}
        embedding, bias = (b.tensor(name, weight.numpy(force=True)) for name, weight in own.items())
        ids = b(op.Input("ids", "id", len(self.bias)))
        state = b(op.Input("initial", "state", self.recurrent.num_layers * sum(self.state_widths)))
        x = b(op.Embed("embedded", ids, embedding))
        x = emit_recurrent(b, x, self.recurrent, initial=state, final="final")
        if isinstance(self.projection, nn.Linear):
            projection = b.tensor("projection", self.projection.weight.numpy(force=True))
            x = b(op.Linear("projected", x, projection, transposed=True))
        x = b(op.Linear("logits", x, embedding, bias, transposed=True, scale=self.scale))
        b(op.Softmax("log_probabilities", x, log=True))


class Candidates(NamedTuple):
    """The tokens that a step's targets compete with, and every token's log chance to be one."""

    tokens: NDArray[np.int64]
    log_chances: Tensor


class Sampler:
    """Draws about `size` distinct tokens: the common ones always, the rest by their frequency."""

    def __init__(self, frequencies: NDArray[np.float64], size: int) -> None:
        # Flatter than the frequencies, since in its own context a rare word is not rare.
        weights = frequencies**0.6
        chances = np.zeros_like(weights)
        for _ in range(20):  # What is cut off at 1 is shared among the others.
            open_ = chances < 1
            if open_.any():
                spare = size - np.count_nonzero(~open_)
                chances[open_] = np.minimum(weights[open_] * spare / weights[open_].sum(), 1)
        self._chances = chances
        self._log_chances = torch.tensor(np.log(chances), dtype=torch.float32)

    def draw(self, rng: np.random.Generator) -> Candidates:
        """Each token is drawn independently of the others, and of the text."""
        drawn = rng.random(len(self._chances)) < self._chances
        return Candidates(np.flatnonzero(drawn), self._log_chances)


def sampled_loss(
    outputs: Tensor, own: Tensor, rivals: Tensor, bias: Tensor, targets: Tensor, drawn: Tensor
) -> Tensor:
    """The summed cross-entropy of each target among itself and the `drawn` tokens.

    `outputs` and `own`, the targets' embeddings, are [tokens, width]; `rivals` are the embeddings
    of `drawn`, which ascend. `bias` must have each token's log chance subtracted. This is then the
    exact likelihood of the target given its rivals, so the full softmax's optimum is its optimum.
    """
    logits = torch.addmm(bias[drawn], outputs, rivals.T).float()
    own_logits = ((outputs * own).sum(1) + bias[targets]).float()
    # A target that was drawn is among the logits already, and must not count twice.
    extra = own_logits.masked_fill(torch.isin(targets, drawn), -torch.inf)
    # The first column's logit less its log-softmax is logsumexp, by a faster kernel.
    total = logits[:, 0] - nn.functional.log_softmax(logits, 1)[:, 0]
    return (torch.logaddexp(total, extra) - own_logits).sum()

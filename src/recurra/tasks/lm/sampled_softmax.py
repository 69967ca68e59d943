"""A loss whose cost does not grow with the vocabulary."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Sample(NamedTuple):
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

    def draw(self, rng: np.random.Generator) -> Sample:
        """Each token is drawn independently of the others, and of the text."""
        drawn = rng.random(len(self._chances)) < self._chances
        return Sample(np.flatnonzero(drawn), self._log_chances)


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

"""Fit the linear scorer of intents: a support vector machine for each intent against the rest."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recurra.tasks.slots.bag import Bag, terms
from recurra.tasks.slots.corpus import Sentence

_FEWEST_SENTENCES = 2
_COST = 2.0
_ROUNDS = 150
# Margins are about 1, where the network's scores differ by several.
_WEIGHT = 2.0


def fit_bag(examples: Sequence[Sentence], intent_count: int) -> Bag:
    """Fit a `Bag` to those of the examples that have an intent."""
    sentences = [example.piece.words for example in examples if example.intent is not None]
    intents = [example.intent for example in examples if example.intent is not None]
    counts = Counter(term for words in sentences for term in terms(words))
    known = [term for term, count in counts.items() if count >= _FEWEST_SENTENCES]
    if intent_count < 2 or not known:
        nothing = np.zeros((1, intent_count), np.float32)
        return Bag([], nothing[:0, :0].ravel(), nothing[:0], nothing[0])
    frequency = np.array([counts[term] for term in known])
    rarity = (np.log((1 + len(sentences)) / (1 + frequency)) + 1).astype(np.float32)

    # The bias is one more term, which every sentence has.
    numbers = {term: number for number, term in enumerate(known)}
    columns, values = [], []
    for words in sentences:
        own = [numbers[term] for term in terms(words) if term in numbers]
        columns.append([*own, len(known)])
        values.append(np.append(rarity[own] / (np.linalg.norm(rarity[own]) or 1), np.float32(1)))
    inputs = _Sparse(
        torch.repeat_interleave(torch.tensor([len(own) for own in columns])),
        torch.tensor([column for own in columns for column in own]),
        torch.from_numpy(np.concatenate(values)),
    )
    weights = _WEIGHT * _minimise(inputs, torch.tensor(intents), intent_count).numpy()
    return Bag(known, rarity, weights[:-1], weights[-1])


class _Sparse:
    """A matrix given by its entries, with at least one in its last row."""

    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor) -> None:
        order = rows.argsort(stable=True)
        self._rows, self._columns, self._values = rows[order], columns[order], values[order]
        sizes = rows.bincount()
        self._offsets = sizes.cumsum(0) - sizes

    def __len__(self) -> int:
        return len(self._offsets)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return torch.nn.functional.embedding_bag(
            self._columns, dense, self._offsets, mode="sum", per_sample_weights=self._values
        )

    def transposed(self) -> "_Sparse":
        return _Sparse(self._columns, self._rows, self._values)


def _minimise(inputs: _Sparse, intents: Tensor, intent_count: int) -> Tensor:
    """The weights `[terms, intents]` of least squared hinge loss, by Nesterov's method."""
    signs = 2 * torch.nn.functional.one_hot(intents, intent_count).float() - 1
    # The examples of a small intent count for more, halfway to making all intents equal.
    balance = (len(intents) / intent_count / intents.bincount(minlength=intent_count)).sqrt()
    costs = 2 * _COST * torch.where(signs > 0, balance, 1)
    transposed = inputs.transposed()
    # No input is negative, so the Hessian's row sums bound its curvature and make every step safe.
    steps = 1 / (1 + transposed @ (costs * (inputs @ torch.ones(len(transposed), 1))))
    weights = ahead = torch.zeros(len(transposed), intent_count)
    for number in range(_ROUNDS):
        shortfall = (1 - signs * (inputs @ ahead)).clamp_(min=0)
        gradient = ahead - transposed @ (costs * signs * shortfall)
        previous, weights = weights, ahead.addcmul(steps, gradient, value=-1)
        ahead = previous.lerp(weights, 1 + number / (number + 3))
    return weights

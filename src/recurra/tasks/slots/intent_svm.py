"""A linear support vector machine for each intent against the rest, over TF-IDF terms.

Its margins are added to the network's scores. It errs in other places, and needs fewer examples.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recurra.modelfile.hashing import sorted_keys
from recurra.program import Embed, KeyTable, Lookup, ProgramBuilder
from recurra.tasks.slots.corpus import Sentence
from recurra.tasks.slots.features import TERMS

_FEWEST_SENTENCES = 2
_COST = 2.0
_ROUNDS = 150
# Margins are about 1, where the network's scores differ by several.
_WEIGHT = 2.0


class IntentSvm:
    """Fitted to those of the sentences that have an intent.

    Attributes:
        weights: `[terms + 1, intents]`. The bias is one more term, which every sentence has.
    """

    def __init__(self, sentences: Sequence[Sentence], intent_count: int) -> None:
        labelled = [s for s in sentences if s.intent is not None and intent_count > 1]
        counts = Counter(term for sentence in labelled for term in sentence.terms)
        self.terms = [term for term, count in counts.items() if count >= _FEWEST_SENTENCES]
        self._numbers = {term: number for number, term in enumerate(self.terms)}
        frequency = np.array([counts[term] for term in self.terms])
        self.idf = (np.log((1 + len(labelled)) / (1 + frequency)) + 1).astype(np.float32)
        self.weights = torch.zeros(len(self.terms) + 1, intent_count)
        if self.terms:
            intents = torch.tensor([sentence.intent for sentence in labelled])
            self.weights = _WEIGHT * _minimise(self._inputs(labelled), intents, intent_count)

    def margins(self, sentences: Sequence[Sentence]) -> list[list[float]]:
        """`[sentences, intents]`"""
        if not self.weights.shape[1]:
            return [[] for _ in sentences]
        return (self._inputs(sentences) @ self.weights).tolist()

    def emit(self, b: ProgramBuilder, words: str) -> str:
        """Add the operations from a sentence's words to its margins."""
        keys, order = sorted_keys(self.terms)
        table = KeyTable(b.tensor("terms.keys", keys, np.uint64), TERMS)
        terms, weights = (
            b(Lookup("terms", words, (table,), per_sentence=True)),
            self.weights.numpy(),
        )
        idf, bias = b.tensor("svm.idf", self.idf[order]), b.tensor("svm.bias", weights[-1])
        return b(Embed("margins", terms, b.tensor("svm.weight", weights[order]), idf, "l2", bias))

    def _inputs(self, sentences: Sequence[Sentence]) -> "_Sparse":
        """Each sentence's terms by their inverse document frequency, scaled to length 1."""
        numbers, columns, values = self._numbers, [], []
        for sentence in sentences:
            own = [numbers[term] for term in sentence.terms if term in numbers]
            columns.append([*own, len(numbers)])
            idf = self.idf[own]
            values.append(np.append(idf / (np.linalg.norm(idf) or 1), np.float32(1)))
        return _Sparse(
            torch.repeat_interleave(torch.tensor([len(own) for own in columns])),
            torch.tensor([column for own in columns for column in own]),
            torch.from_numpy(np.concatenate(values)),
        )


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

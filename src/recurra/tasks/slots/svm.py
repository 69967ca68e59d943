"""A linear support vector machine for each class against the rest, over sentences' TF-IDF terms.

The intents' margins are added to the network's scores: it errs in other places, and needs fewer
examples. Another tells the data from everyday sentences.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor

from recurra.modelfile.hashing import sorted_keys
from recurra.program import Embed, KeyTable, Lookup, ProgramBuilder
from recurra.tasks.slots.features import TERMS

Terms = Sequence[str]

_ROUNDS, _FEWEST_ROUNDS = 150, 5
# Margins are about 1, where the network's scores differ by several.
_WEIGHT = 2.0
# With more classes, a term keeps only its largest weights, or the table would grow as the square
# of the data.
_MOST_DENSE, _KEPT = 256, 48


class Svm:
    """Fitted to sentences with their classes, over the terms that `keeps` takes with their count.

    Attributes:
        weights: `[terms + 1, classes]`. The bias is one more term, which every sentence has.
        rounds: How many fitting took. It stops early after `seconds`.
    """

    def __init__(
        self,
        labelled: Sequence[tuple[Terms, int]],
        class_count: int,
        keeps: Callable[[str, int], bool],
        rounds: int | None = None,
        seconds: float = math.inf,
        cost: float = 2.0,
    ) -> None:
        deadline, sentences = time.monotonic() + seconds, [own for own, _ in labelled]
        counts = Counter(chain.from_iterable(sentences))
        self.terms = [term for term in counts if keeps(term, counts[term])]
        self._numbers = {term: number for number, term in enumerate(self.terms)}
        frequency = np.array([counts[term] for term in self.terms])
        self.idf = (np.log((1 + len(sentences)) / (1 + frequency)) + 1).astype(np.float32)
        self.weights, self.rounds = torch.zeros(len(self.terms) + 1, class_count), 0
        if self.terms:
            classes = torch.tensor([own for _, own in labelled])
            for weights in _approach(self._inputs(sentences), classes, class_count, cost):
                self.weights, self.rounds = weights, self.rounds + 1
                late = self.rounds >= _FEWEST_ROUNDS and time.monotonic() > deadline
                if late or self.rounds == (rounds or _ROUNDS):
                    break
            self.weights *= _WEIGHT
        self._columns = None
        if class_count > _MOST_DENSE:
            own = self.weights[:-1]
            self._columns = own.abs().topk(_KEPT, sorted=False).indices
            largest = own.gather(1, self._columns)
            own.zero_().scatter_(1, self._columns, largest)

    def margins(self, sentences: Sequence[Terms]) -> Tensor:
        """`[sentences, classes]`"""
        if not (sentences and self.weights.shape[1]):
            return torch.zeros(len(sentences), self.weights.shape[1])
        return self._inputs(sentences) @ self.weights

    def emit(self, b: ProgramBuilder, words: str, ids: str, name: str) -> str:
        """Add the operations from a sentence's words, through its terms `ids`, to its margins."""
        keys, order = sorted_keys(self.terms)
        table = KeyTable(b.tensor(f"{ids}.keys", keys, np.uint64), TERMS)
        b(Lookup(ids, words, (table,), per_sentence=True))
        weights, columns = self.weights[:-1], None
        if self._columns is not None:
            weights = weights.gather(1, self._columns)
            columns = b.tensor(f"{name}.columns", self._columns.numpy()[order], np.int32)
        weight = b.tensor(f"{name}.weight", weights.numpy()[order])
        idf, bias = (
            b.tensor(f"{name}.idf", self.idf[order]),
            b.tensor(f"{name}.bias", self.weights[-1].numpy()),
        )
        return b(Embed(name, ids, weight, idf, "l2", bias, columns=columns))

    def _inputs(self, sentences: Sequence[Terms]) -> "_Sparse":
        """Each sentence's terms by their inverse document frequency, scaled to length 1."""
        numbers, bias = self._numbers, len(self._numbers)
        each = [[*(numbers[term] for term in own if term in numbers), bias] for own in sentences]
        rows = np.arange(len(each)).repeat(list(map(len, each)))
        columns = np.fromiter(chain.from_iterable(each), np.int64)
        idf = np.append(self.idf, np.float32(0))[columns]
        lengths = np.sqrt(np.bincount(rows, idf * idf)).clip(min=1e-15)
        values = np.where(columns == bias, 1, idf / lengths[rows]).astype(np.float32)
        return _Sparse(*map(torch.from_numpy, (rows, columns, values)))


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


def _approach(inputs: _Sparse, classes: Tensor, class_count: int, cost: float) -> Iterator[Tensor]:
    """Weights `[terms, classes]` ever nearer the least squared hinge loss, by Nesterov's method."""
    # The examples of a small class count for more, halfway to making all classes equal.
    balance = (len(classes) / class_count / classes.bincount(minlength=class_count)).sqrt()
    own, own_costs = classes[:, None], balance[classes, None]
    transposed = inputs.transposed()

    def costs_of(others: Tensor, of_own: Tensor) -> Tensor:
        """Each term's sum over the sentences. `others` has all columns, and is overwritten."""
        return transposed @ others.scatter_(1, own, own_costs * of_own).mul_(2 * cost)

    # No input is negative, so the Hessian's row sums bound its curvature and make every step safe.
    sums = inputs @ torch.ones(len(transposed), 1)
    steps = costs_of(sums.repeat(1, class_count), sums).add_(1).reciprocal_()
    weights = ahead = torch.zeros(len(transposed), class_count)
    for number in count():
        margins = inputs @ ahead
        shortfall = (margins.gather(1, own) - 1).clamp_(max=0)
        gradient = costs_of(margins.add_(1).clamp_(min=0), shortfall).add_(ahead)
        previous, weights = weights, torch.addcmul(ahead, steps, gradient, value=-1, out=gradient)
        ahead = previous.lerp_(weights, 1 + number / (number + 3))
        yield weights

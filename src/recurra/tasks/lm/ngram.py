"""The n-gram baseline: interpolated modified Kneser-Ney (Chen and Goodman 1998).

The n-grams of each length are one sorted array of keys, and an n-gram's *rank* is its place there.
Its key is `rank of its first n - 1 tokens * size + its last token`; a single token is its own key
and rank. So an n-gram is found by bisection, and all that follow one context lie side by side.

By the usual convention, an n-gram may start at a line end but never reaches back past one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks.lm.scorer import LogProbabilities
from recurra.tasks.lm.vocabulary import END, Ids

MAX_ORDER = 16
MAX_NGRAMS = 250_000_000

Keys = NDArray[np.int64]
Ranks = NDArray[np.signedinteger[Any]]
Counts = NDArray[np.uint32]
State = tuple[int, ...]
"""The ranks of the text's last token, last two tokens and so on."""

# The rank of what was never seen. It makes any key negative, so nothing longer is found either.
_UNSEEN = -1
_CHUNK = 2**20
_FIXED_DISCOUNTS = (0.5, 1.0, 1.5)
_LEAST_DISCOUNT = 0.05


def fit(ids: Ids, size: int, order: int) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The setting `ngram` and the tensors of a model of `ids` [tokens], which are below `size`."""
    _check_limits(len(ids), size, order)
    tensors: dict[str, NDArray[Any]] = {}
    discounts = []
    for n, (keys, counts) in enumerate(_count(ids, size, order), 1):
        tensors[f"ngram.{n}.counts"] = counts
        if n > 1:
            tensors[f"ngram.{n}.keys"] = keys
        discounts.append(_estimate_discounts(counts))
    return {"order": len(discounts), "discounts": discounts}, tensors


def _check_limits(tokens: int, size: int, order: int) -> None:
    if type(order) is not int or not 1 <= order <= MAX_ORDER:
        raise RecurraError(f"ngram must be a whole number from 1 to {MAX_ORDER}, but is {order!r}.")
    most = max(tokens, sum(min(tokens, size**n) for n in range(1, order + 1)))
    if most > MAX_NGRAMS:
        raise RecurraError(
            f"An n-gram model is counted in memory and may hold {MAX_NGRAMS:,} n-grams, but "
            f"{tokens:,} tokens may give {most:,} with --ngram {order}. Use a lower --ngram or "
            "less text, or leave --ngram out to train a recurrent model."
        )


def _count(ids: Ids, size: int, order: int) -> Iterator[tuple[Keys, Counts]]:
    """The keys and counts of each length, up to `order` or to that of the longest line.

    An n-gram counts once for each distinct token that precedes it. Where none can, at the start
    of a line and at the full order, it counts every occurrence.
    """
    keys = np.arange(size, dtype=np.int64)
    ranks = ids.astype(np.int32)  # [tokens], of the n-gram that ends at each token
    for n in range(1, order + 1):
        contexts = np.full_like(ranks, _UNSEEN)
        if n < order:
            contexts[1:] = ranks[:-1]
            contexts[0] = contexts[1:][ids[:-1] == END] = END if n == 1 else _UNSEEN
        longer_keys, longer_ranks = _extend(contexts, ids, size)
        extended = longer_ranks != _UNSEEN
        suffixes = np.empty(len(longer_keys), np.int32)
        suffixes[longer_ranks[extended]] = ranks[extended]
        counts = np.zeros(len(keys), np.uint32)
        for counted in (suffixes, ranks[~extended & (ranks != _UNSEEN)]):
            np.add.at(counts, counted, np.uint32(1))
        yield keys, counts
        if not len(longer_keys):
            return
        keys, ranks = longer_keys, longer_ranks


def _extend(contexts: Ranks, ids: Ids, size: int) -> tuple[Keys, NDArray[np.int32]]:
    """The distinct keys of each context with its token, and the rank of each among them."""
    # In chunks, so that only the distinct keys are ever held at 64 bits.
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(ids), _CHUNK)]
    keys = _distinct(np.concatenate([_distinct(_keys(contexts[c], ids[c], size)) for c in chunks]))
    ranks = np.full(len(ids), _UNSEEN, np.int32)
    for chunk in chunks if len(keys) else ():
        wanted = _keys(contexts[chunk], ids[chunk], size)
        by_key = wanted.argsort()  # Bisecting in order stays in the cache.
        ranks[chunk][by_key] = _find(keys, wanted[by_key])
    return keys, ranks


def _keys(contexts: Ranks, ids: Ids, size: int) -> Keys:
    return contexts.astype(np.int64) * size + ids.astype(np.int64)


def _distinct(keys: Keys) -> Keys:
    """Sort `keys` in place, and give each once that has a context. `np.unique` would hash them."""
    keys.sort()
    keys = keys[keys.searchsorted(0) :]
    return keys[np.diff(keys, prepend=-1) > 0]


def _find(keys: Keys, wanted: Keys) -> Ranks:
    places = keys.searchsorted(wanted)
    return np.where(keys.take(places, mode="clip") == wanted, places, _UNSEEN)


def _estimate_discounts(counts: Counts) -> list[float]:
    """What is taken from a count of one, of two, and of three or more.

    The estimate assumes that rare n-grams thin out as in a large natural text. In a small or
    repetitive one it is undefined or leaves nothing for the unseen, so fixed discounts stand in.
    """
    seen = [int(np.count_nonzero(counts == times)) for times in range(5)]
    if all(seen[1:]):
        ratio = seen[1] / (seen[1] + 2 * seen[2])
        discounts = [k - (k + 1) * ratio * seen[k + 1] / seen[k] for k in (1, 2, 3)]
        if min(discounts) >= _LEAST_DISCOUNT:
            return discounts
    return list(_FIXED_DISCOUNTS)


@dataclass(frozen=True)
class _Level:
    """The n-grams of one length. A probability is `share + rest * that of the shorter n-gram`.

    `shares` [n-grams] and `rests` [contexts] each end in one more entry, which `_UNSEEN` indexes.
    """

    keys: Keys
    shares: NDArray[np.float32]
    rests: NDArray[np.float32]

    @classmethod
    def from_file(
        cls, file: ModelFile, n: int, size: int, contexts: int, discounts: list[float]
    ) -> Self:
        """A file holds counts rather than probabilities, so none can fail to add up to one."""
        name = f"ngram.{n}"
        keys = file.tensor(f"{name}.keys", [None], np.int64) if n > 1 else np.arange(size)
        counts = file.tensor(f"{name}.counts", keys.shape, np.uint32)
        if not (len(keys) and keys[0] >= 0 and keys[-1] < contexts * size):
            raise file.invalid(f"'{name}.keys' should hold keys from 0 to {contexts * size - 1}")
        if not (keys[1:] > keys[:-1]).all():
            raise file.invalid(f"'{name}.keys' should rise, but does not")
        if len(discounts) != 3 or not all(
            _LEAST_DISCOUNT <= discount <= k for k, discount in enumerate(discounts, 1)
        ):
            raise file.invalid(
                f"the {n}-grams should have three discounts, from {_LEAST_DISCOUNT} to 1, 2 and 3"
            )
        owners = keys // size
        taken = np.array([0.0, *discounts])[np.minimum(counts, 3)]
        totals = np.bincount(owners, counts, contexts + 1)
        shares, rests = np.zeros(len(keys) + 1, np.float32), np.ones(contexts + 1, np.float32)
        np.divide(np.bincount(owners, taken, contexts + 1), totals, out=rests, where=totals > 0)
        np.divide(counts - taken, totals[owners], out=shares[:-1], where=counts > 0)
        return cls(keys, shares, rests)


class NgramScorer:
    """The `Scorer` of a file that holds what `fit` gave, for a vocabulary of `size` tokens."""

    def __init__(self, file: ModelFile, size: int) -> None:
        self.order = file.setting("ngram.order", int, minimum=1)
        discounts = file.setting("ngram.discounts", list[list[float]])
        if self.order > MAX_ORDER or len(discounts) != self.order:
            raise file.invalid(
                f"the order should be at most {MAX_ORDER} and have as many rows of discounts, but "
                f"is {self.order} and has {len(discounts)}"
            )
        levels: list[_Level] = []
        for n, own in enumerate(discounts, 1):
            contexts = len(levels[-1].keys) if levels else 1
            levels.append(_Level.from_file(file, n, size, contexts, own))
        first, *self._levels = levels
        self._size = size
        self._unigrams = first.shares[:-1].astype(np.float64) + float(first.rests[0]) / size

    def start(self) -> State:
        return tuple(_UNSEEN if n else END for n in range(self.order - 1))

    def advance(self, state: State, ids: Ids) -> State:
        return self.read(state, ids[-self.order :])[1]

    def next(self, state: State) -> LogProbabilities:
        probabilities = self._unigrams.copy()
        for level, context in zip(self._levels, state, strict=True):
            first = context * self._size
            followers = slice(*level.keys.searchsorted([first, first + self._size]))
            probabilities *= level.rests[context]
            probabilities[level.keys[followers] - first] += level.shares[followers]
        return np.log(probabilities).astype(np.float32)

    def follow(self, state: State) -> Callable[[int], LogProbabilities]:
        def step(token: int) -> LogProbabilities:
            nonlocal state
            state = self.advance(state, np.array([token]))
            return self.next(state)

        return step

    def read(self, state: State, ids: Ids) -> tuple[LogProbabilities, State]:
        scores, after = self._score(state, ids[None])
        return scores[0], after

    def compare(self, state: State, rows: Ids) -> LogProbabilities:
        return self._score(state, rows)[0]

    def _score(self, state: State, rows: Ids) -> tuple[LogProbabilities, State]:
        """The scores of `rows` [continuations, time], and the state after the last row."""
        probabilities = self._unigrams[rows]
        ranks: Ranks = rows.astype(np.int64)
        after = []
        for level, context in zip(self._levels, state, strict=True):
            after.append(int(ranks[-1, -1]))
            contexts = np.empty_like(ranks)
            contexts[:, 0], contexts[:, 1:] = context, ranks[:, :-1]
            ranks = _find(level.keys, _keys(contexts, rows, self._size))
            probabilities = level.shares[ranks] + level.rests[contexts] * probabilities
        return np.log(probabilities).astype(np.float32), tuple(after)

"""Decoding a linear-chain CRF without PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Decoding:
    tags: NDArray[np.int32]
    marginals: NDArray[np.float32]
    following: NDArray[np.float32]

    def span_probability(self, first: int, stop: int, not_followed_by: int | None = None) -> float:
        """The probability that tokens `first` to `stop` all have their decoded tags."""
        p = float(self.marginals[first, self.tags[first]])
        for t in range(first, stop - 1):
            p *= float(self.following[t, self.tags[t + 1]])
        if not_followed_by is not None:
            p *= 1 - float(self.following[stop - 1, not_followed_by])
        return p


def _lse(x: Any, axis: int) -> Any:
    top = np.maximum(x.max(axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return (np.log(np.exp(x - top).sum(axis, keepdims=True)) + top).squeeze(axis)


class Decoder:
    def __init__(self, transitions: ArrayLike, start: ArrayLike, end: ArrayLike) -> None:
        self._t, self._s, self._e = (np.array(x, np.float64) for x in (transitions, start, end))

    def _spans(self, emissions: Any, lengths: Any) -> list[tuple[int, int]]:
        ends = np.cumsum([len(emissions)] if lengths is None else lengths).tolist()
        return [(a, b) for a, b in zip([0, *ends], ends, strict=False) if b > a]

    def viterbi(self, emissions: Any, lengths: Any = None) -> NDArray[np.int32]:
        tags = np.zeros(len(emissions), np.int32)
        for a, b in self._spans(emissions, lengths):
            best = [self._s + emissions[a]]
            for t in range(a + 1, b):
                best.append((best[-1][:, None] + self._t).max(0) + emissions[t])
            after = self._e
            for t in reversed(range(a, b)):
                tags[t] = (best[t - a] + after).argmax()
                after = self._t[:, tags[t]]
        return tags

    def _alpha(self, emissions: Any, lengths: Any) -> Any:
        alpha = emissions.astype(np.float64)
        for a, b in self._spans(emissions, lengths):
            alpha[a] += self._s
            for t in range(a + 1, b):
                alpha[t] += _lse(alpha[t - 1][:, None] + self._t, 0)
        return alpha

    def filtered(self, emissions: Any, lengths: Any = None) -> NDArray[np.float32]:
        alpha = self._alpha(emissions, lengths)
        return np.asarray(np.exp(alpha - _lse(alpha, 1)[:, None]), np.float32)

    def decode(self, emissions: Any, lengths: Any = None) -> Decoding:
        tags = self.viterbi(emissions, lengths)
        joint = self._alpha(emissions, lengths)
        following = np.zeros(emissions.shape, np.float32)
        for a, b in self._spans(emissions, lengths):
            beta = self._e
            joint[b - 1] += beta
            for t in reversed(range(a, b - 1)):
                pairs = self._t + emissions[t + 1] + beta
                beta = _lse(pairs, 1)
                following[t] = np.exp(pairs[tags[t]] - beta[tags[t]])
                joint[t] += beta
        return Decoding(tags, np.exp(joint - _lse(joint, 1)[:, None]).astype(np.float32), following)

"""Beam search over a batch of sentences, and the network's steps that feed it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recurra.graph.stacks import bare
from recurra.nn.attention import pad
from recurra.tasks.batching import sorted_batches
from recurra.tasks.translate.data import MAX_CHARACTERS
from recurra.tasks.translate.network import Network, Sentences
from recurra.tasks.translate.subwords import END, UNKNOWN

# The most source units that one search attends to, over all of its beams.
_BATCH = 4096
_SPARE_UNITS = 10

DecoderStep = Callable[[Tensor, Tensor], Tensor]
"""`step(parents, units)` gives the log-probabilities [rows, vocabulary] of the next unit.

Row `i` continues row `parents[i]` of the previous call with `units[i]`. In the first call, the
parents are the sentences and every unit is the end mark.
"""


@dataclass(frozen=True)
class Hypothesis:
    """A translation without its end mark. `score` is its units' mean log-probability, with it."""

    units: tuple[int, ...]
    score: float


_NOTHING = Hypothesis((), -math.inf)


def beam_search(
    step: DecoderStep, limits: Sequence[int], beam: int, end: int
) -> list[list[Hypothesis]]:
    """Up to `beam` translations of each sentence, best first, of 1 to `limits[i]` units.

    A translation that ends keeps its place, so the beam narrows, and the likeliest goes on until
    it ends too. Nothing about one sentence depends on another.
    """
    count = len(limits)
    found: list[list[Hypothesis]] = [[] for _ in limits]
    longest = torch.tensor(limits, dtype=torch.int64)
    room = torch.full((count,), beam)  # the places that no finished translation holds
    # One row for each unfinished translation.
    parents, sentences = torch.arange(count), torch.arange(count)
    places = torch.zeros(count, dtype=torch.int64)
    totals = torch.zeros(count)
    written = torch.full((count, 1), end)
    while len(sentences):
        length = written.shape[1] - 1
        scores = step(parents, written[:, -1]) + totals[:, None]
        _constrain(scores, end, may_end=length > 0, must_end=longest[sentences] <= length)

        # No row can win more than all the places, so its other units need not be compared.
        scores, units = scores.topk(min(beam, scores.shape[1]))
        width = scores.shape[1]
        candidates = scores.new_full((count, beam, width), -math.inf)
        candidates[sentences, places] = scores
        rows = torch.zeros(count, beam, dtype=torch.int64)
        rows[sentences, places] = torch.arange(len(scores))
        best, picks = candidates.flatten(1).topk(beam)
        taken = (torch.arange(beam) < room[:, None]) & best.isfinite()

        sentences, places = taken.nonzero(as_tuple=True)
        totals, picks = best[sentences, places], picks[sentences, places]
        parents = rows[sentences, picks // width]
        written = torch.cat([written[parents], units[parents, picks % width, None]], dim=1)

        ended = written[:, -1] == end
        if not ended.any():
            continue
        finished = (each[ended].tolist() for each in (sentences, written, totals))
        for sentence, row, total in zip(*finished, strict=True):
            found[sentence].append(Hypothesis(tuple(row[1:-1]), total / (length + 1)))
        room -= sentences[ended].bincount(minlength=count)
        going = (~ended).nonzero()[:, 0]
        parents, sentences, places, totals, written = (
            each[going] for each in (parents, sentences, places, totals, written)
        )
    return [sorted(each, key=lambda hypothesis: -hypothesis.score) for each in found]


def _constrain(scores: Tensor, end: int, *, may_end: bool, must_end: Tensor) -> None:
    if may_end and not must_end.any():
        return
    ending = scores[:, end].clone()
    scores[must_end.nonzero()[:, 0]] = -math.inf
    scores[:, end] = ending if may_end else -math.inf


@torch.no_grad()
def translate(network: Network, sources: Sentences, beam: int, growth: float) -> list[Hypothesis]:
    """The best translation of each source, of at most `growth` times its units and a few more."""
    best: dict[int, Hypothesis] = {}
    for batch in sorted_batches(list(map(len, sources)), _BATCH // beam):
        own = [sources[number] for number in batch]
        limits = [min(int(growth * len(each)), MAX_CHARACTERS) + _SPARE_UNITS for each in own]
        found = beam_search(_IncrementalDecoder(network, own), limits, beam, END)
        # Only a network whose numbers overflow finds nothing.
        best |= zip(batch, (each[0] if each else _NOTHING for each in found), strict=True)
    return [best[number] for number in range(len(sources))]


class _IncrementalDecoder:
    """The network as a `DecoderStep`, with the state of each unfinished translation."""

    def __init__(self, network: Network, sources: Sentences) -> None:
        encoding = network.encode(network.joined(sources), list(map(len, sources)))
        self._network = network
        self._summary = encoding.summary
        self._memory, present = pad(encoding.memory, encoding.lengths)
        self._lengths = None if present.all() else present.sum(1)
        self._sentences = torch.arange(len(sources), device=present.device)
        self._sources = self._sources_of_rows()
        self._states: list[Any] = [None] * len(network.decoder)

    def __call__(self, parents: Tensor, units: Tensor) -> Tensor:
        parents, units = (each.to(self._sentences.device) for each in (parents, units))
        before, self._sentences = self._sentences, self._sentences[parents]
        if not self._sentences.equal(before):  # as the beams widen, and when one ends
            self._sources = self._sources_of_rows()
        self._states = [_of_rows(state, parents) for state in self._states]
        outputs = self._network.step(units, *self._sources, self._states)
        scores = self._network.logits(outputs).log_softmax(-1)
        scores[:, UNKNOWN] = -math.inf
        return scores.cpu()

    def _sources_of_rows(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each row's summary, its memory, and that memory's length if any is padded."""
        rows = self._sentences
        lengths = None if self._lengths is None else self._lengths[rows]
        return self._summary[rows], self._memory.index_select(0, rows).transpose(0, 1), lengths


def _of_rows(state: Any, rows: Tensor) -> Any:
    if state is None:
        return None
    parts = state if isinstance(state, tuple) else (state,)
    return bare([part.index_select(1, rows) for part in parts])

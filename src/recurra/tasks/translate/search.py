"""Beam search over a batch of sentences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], Tensor]
"""`step(parents, units)` gives the log-probabilities [rows, vocabulary] of the next unit.

Row `i` continues row `parents[i]` of the previous call with `units[i]`. In the first call, the
parents are the sentences and every unit is the end mark.
"""


@dataclass(frozen=True)
class Hypothesis:
    """A translation without its end mark. `score` is its units' mean log-probability, with it."""

    units: tuple[int, ...]
    score: float


def beam_search(step: Step, limits: Sequence[int], beam: int, end: int) -> list[list[Hypothesis]]:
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
        totals, picks = best[taken], picks[taken]
        parents = rows[sentences, picks // width]
        written = torch.cat([written[parents], units[parents, picks % width, None]], dim=1)

        ended = written[:, -1] == end
        finished = (each[ended].tolist() for each in (sentences, written, totals))
        for sentence, row, total in zip(*finished, strict=True):
            found[sentence].append(Hypothesis(tuple(row[1:-1]), total / (length + 1)))
        room -= sentences[ended].bincount(minlength=count)
        parents, sentences, places, totals, written = (
            each[~ended] for each in (parents, sentences, places, totals, written)
        )
    return [sorted(each, key=lambda hypothesis: -hypothesis.score) for each in found]


def _constrain(scores: Tensor, end: int, *, may_end: bool, must_end: Tensor) -> None:
    ending = scores[:, end].clone()
    scores[must_end.nonzero()[:, 0]] = -math.inf
    scores[:, end] = ending if may_end else -math.inf

"""Translating sentences of units with a network: the batches and steps of the search."""

import math
from typing import Any

import torch
from torch import Tensor

from recurra.graph.stacks import bare
from recurra.nn.attention import pad
from recurra.tasks.shared.batching import sorted_batches
from recurra.tasks.translate.corpus import MAX_CHARACTERS
from recurra.tasks.translate.network import Network, Sentences
from recurra.tasks.translate.search import Hypothesis, beam_search
from recurra.tasks.translate.units import END, UNKNOWN

# The most source units that one search attends to, over all of its beams.
_BATCH = 4096
_SPARE_UNITS = 10


@torch.no_grad()
def translate(network: Network, sources: Sentences, beam: int, growth: float) -> list[Hypothesis]:
    """The best translation of each source, of at most `growth` times its units and a few more."""
    best: dict[int, Hypothesis] = {}
    for batch in sorted_batches(list(map(len, sources)), _BATCH // beam):
        own = [sources[number] for number in batch]
        limits = [min(int(growth * len(each)), MAX_CHARACTERS) + _SPARE_UNITS for each in own]
        found = beam_search(Steps(network, own), limits, beam, END)
        # Only a network whose numbers overflow finds nothing.
        best |= zip(batch, (each[0] if each else _NOTHING for each in found), strict=True)
    return [best[number] for number in range(len(sources))]


_NOTHING = Hypothesis((), -math.inf)


class Steps:
    """The network as a `search.Step`, with the state of each unfinished translation."""

    def __init__(self, network: Network, sources: Sentences) -> None:
        encoding = network.encode(network.joined(sources), list(map(len, sources)))
        self._network = network
        self._summary = encoding.summary
        self._memory, present = pad(encoding.memory, encoding.lengths)
        self._lengths = present.sum(1)
        self._sentences = torch.arange(len(sources), device=present.device)
        self._states: list[Any] = [None] * len(network.decoder)

    def __call__(self, parents: Tensor, units: Tensor) -> Tensor:
        parents, units = (each.to(self._sentences.device) for each in (parents, units))
        rows = self._sentences = self._sentences[parents]
        self._states = [_of_rows(state, parents) for state in self._states]
        memory = self._memory.index_select(0, rows).transpose(0, 1)
        outputs = self._network.step(
            units, self._summary[rows], memory, self._lengths[rows], self._states
        )
        scores = self._network.logits(outputs).log_softmax(-1)
        scores[:, UNKNOWN] = -math.inf
        return scores.cpu()


def _of_rows(state: Any, rows: Tensor) -> Any:
    if state is None:
        return None
    parts = state if isinstance(state, tuple) else (state,)
    return bare([part.index_select(1, rows) for part in parts])

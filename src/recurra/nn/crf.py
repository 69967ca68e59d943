"""A linear-chain conditional random field."""

from typing import Any

import torch
from torch import Tensor, nn

from recurra.kernels.cpu.crf_decoder import Decoder


class CRF(nn.Module):
    allowed_transitions: Tensor
    allowed_start: Tensor
    allowed_end: Tensor

    def __init__(
        self,
        num_tags: int,
        allowed_transitions: Any = None,
        allowed_start: Any = None,
        allowed_end: Any = None,
    ) -> None:
        super().__init__()
        self.num_tags = num_tags
        self.transitions = nn.Parameter(torch.zeros(num_tags, num_tags))
        self.start = nn.Parameter(torch.zeros(num_tags))
        self.end = nn.Parameter(torch.zeros(num_tags))
        masks = {"transitions": allowed_transitions, "start": allowed_start, "end": allowed_end}
        for name, mask in masks.items():
            given = torch.ones_like(getattr(self, name)) if mask is None else torch.as_tensor(mask)
            self.register_buffer(f"allowed_{name}", given.bool())

    def _scores(self) -> tuple[Tensor, Tensor, Tensor]:
        return (
            self.transitions.masked_fill(~self.allowed_transitions, -torch.inf),
            self.start.masked_fill(~self.allowed_start, -torch.inf),
            self.end.masked_fill(~self.allowed_end, -torch.inf),
        )

    def forward(self, emissions: Tensor, tags: Tensor, lengths: Any) -> Tensor:
        sizes = torch.as_tensor(lengths)
        transitions, start, end = (s.double() for s in self._scores())
        e = nn.utils.rnn.pad_sequence(list(emissions.double().split(sizes.tolist())))
        y = nn.utils.rnn.pad_sequence(list(tags.split(sizes.tolist())))
        gold = start[y[0]] + e[0].gather(1, y[0, :, None])[:, 0]
        alpha, last, moves = start + e[0], y[0], transitions.exp()
        for t in range(1, len(e)):
            live = t < sizes
            top = alpha.max(1, keepdim=True).values.detach()
            step = ((alpha - top).exp() @ moves).clamp_min(1e-300).log() + top + e[t]
            alpha = torch.where(live[:, None], step, alpha)
            gain = transitions[last, y[t]] + e[t].gather(1, y[t, :, None])[:, 0]
            gold, last = torch.where(live, gold + gain, gold), torch.where(live, y[t], last)
        return torch.where(sizes > 0, (alpha + end).logsumexp(1) - gold - end[last], 0).float()

    def decoder(self) -> Decoder:
        return Decoder(*(s.detach().cpu().numpy() for s in self._scores()))

    def decode(self, emissions: Tensor, lengths: Any) -> Tensor:
        tags = self.decoder().viterbi(emissions.detach().cpu().numpy(), torch.as_tensor(lengths))
        return torch.from_numpy(tags).long()

"""Convolutions, recurrent layers, and a score for each character and the blank at each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recurra.graph import Cell
from recurra.nn import Recurrent
from recurra.tasks.transcribe.picture import HEIGHT, STRIDE, Strip
from recurra.training import dropout

_CHANNELS = 16, 32, 64
_FEATURES = 128
_DROPOUT = 0.15


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    bidirectional: bool


class Network(nn.Module):
    def __init__(self, cell: Cell, shape: Shape, characters: int) -> None:
        super().__init__()
        first, second, third = _CHANNELS
        self.convolutions = nn.ModuleList(
            [
                _block(nn.Conv2d(1, first, 5, stride=2, padding=2, bias=False)),
                _block(nn.Conv2d(first, second, 3, padding=1, bias=False), nn.MaxPool2d(2)),
                _block(nn.Conv2d(second, third, 3, padding=1, bias=False), nn.MaxPool2d((1, 2))),
            ]
        )
        self.features = nn.Sequential(
            nn.Linear(third * HEIGHT // 8, _FEATURES), nn.LayerNorm(_FEATURES)
        )
        self.context = Recurrent(
            cell,
            _FEATURES,
            shape.hidden,
            shape.layers,
            bidirectional=shape.bidirectional,
            dropout=_DROPOUT,
        )
        # The features also go round the recurrent layers, which ends CTC's first phase of nothing
        # but blanks much sooner.
        self.scores = nn.Linear(_FEATURES + self.context.output_size, 1 + characters)

    def forward(self, strip: Strip, rng: np.random.Generator | None = None) -> Tensor:
        """Log-probabilities [frames, 1 + characters] of all the pictures. 0 is the blank."""
        device = next(self.parameters()).device
        x = strip.pixels.to(device)[None, None]
        for block in self.convolutions:
            # Pooling is several times as fast with the channels innermost.
            x = block(x).contiguous(memory_format=torch.channels_last)
        used = strip.inside[::STRIDE].nonzero()[:, 0].to(device)
        x = x[0].permute(1, 2, 0).flatten(1).index_select(0, used)
        x = self.features(dropout(x, _DROPOUT, rng))
        context, _ = self.context.ragged(x, strip.lengths)
        scores: Tensor = self.scores(dropout(torch.cat([x, context], dim=1), _DROPOUT, rng))
        return scores.float().log_softmax(dim=1)


def ctc_losses(scores: Tensor, lengths: Sequence[int], texts: Sequence[Sequence[int]]) -> Tensor:
    """Each text's negative log-probability, summed over all the ways of aligning it."""
    steps = torch.tensor(lengths)
    # [time, batch]. Past its end a picture repeats its last frame, which the loss never reads.
    rows = steps.cumsum(0) - steps + torch.arange(max(lengths))[:, None].minimum(steps - 1)
    padded = scores.index_select(0, rows.flatten().to(scores.device)).unflatten(0, rows.shape)
    labels = torch.tensor([label for text in texts for label in text], dtype=torch.int64)
    sizes = torch.tensor([len(text) for text in texts])
    return nn.functional.ctc_loss(padded, labels.to(scores.device), steps, sizes, reduction="none")


def _block(convolution: nn.Conv2d, *pooling: nn.Module) -> nn.Module:
    return nn.Sequential(
        convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)
    )

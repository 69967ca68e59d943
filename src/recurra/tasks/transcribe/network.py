"""Convolutions, recurrent layers, and a score for each character and the blank at each frame."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recurra.graph import Cell
from recurra.nn import Recurrent
from recurra.tasks.transcribe.features import HEIGHT, STRIDE, PackedBatch
from recurra.training import dropout

_CHANNELS = 16, 32, 64
_FEATURES = 128
_DROPOUT = 0.15


@dataclass(frozen=True)
class Shape:
    """Of the recurrent layers."""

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

    def forward(self, packed: PackedBatch, rng: np.random.Generator | None = None) -> Tensor:
        """Log-probabilities [frames, 1 + characters] of all the feature maps. 0 is the blank."""
        device = next(self.parameters()).device
        x = packed.pixels.to(device)[None, None]
        for block in self.convolutions:
            # Pooling is several times as fast with the channels innermost.
            x = block(x).contiguous(memory_format=torch.channels_last)
        used = packed.inside[::STRIDE].nonzero()[:, 0].to(device)
        x = x[0].permute(1, 2, 0).flatten(1).index_select(0, used)
        x = self.features(dropout(x, _DROPOUT, rng))
        context, _ = self.context.ragged(x, packed.lengths)
        scores: Tensor = self.scores(dropout(torch.cat([x, context], dim=1), _DROPOUT, rng))
        return scores.float().log_softmax(dim=1)


def _block(convolution: nn.Conv2d, *pooling: nn.Module) -> nn.Module:
    return nn.Sequential(
        convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)
    )

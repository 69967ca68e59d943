"""The network's input: a line image or a spectrogram as a feature map, and a batch of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

HEIGHT = 32
MAX_COLUMNS = 16_000
STRIDE = 4  # The columns of one frame, which is a step of the recurrent layers.

# A frame sees 8 columns past its own. With that much blank round them, feature maps cannot
# affect each other.
_GAP = 8
# PyTorch prepares and keeps convolution code for each shape that it meets.
_ROUND = 128

FeatureMap = NDArray[np.uint8]
"""[columns, HEIGHT]. Paper and silence are 0, and a blank input has no columns."""

BLANK: FeatureMap = np.zeros((0, HEIGHT), np.uint8)


class Sample(NamedTuple):
    feature_map: FeatureMap
    text: str


def from_levels(levels: NDArray[np.floating]) -> FeatureMap:
    """The feature map of levels from 0 to 1, without empty columns at its ends."""
    feature_map = np.rint(255 * levels.clip(0, 1)).astype(np.uint8)
    used = np.flatnonzero(feature_map.any(axis=1))
    return np.ascontiguousarray(feature_map[used[0] : used[-1] + 1]) if len(used) else BLANK


def near(active: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    """Which columns have an active one within `reach`. Keeping them shortens every long gap."""
    counts = np.cumsum(np.pad(active, (reach + 1, reach)))
    return counts[2 * reach + 1 :] > counts[: len(active)]


def frames(columns: int) -> int:
    """The frames of a feature map. One more on each side leaves room for the shortest words."""
    return -(-columns // STRIDE) + 2 if columns else 0


class PackedBatch:
    """Feature maps of `widths`, packed end to end. None of them may be blank.

    Attributes:
        pixels: [columns, HEIGHT], from 0 to 1.
        starts: Each feature map's first column.
        lengths: Each feature map's number of frames.
        inside: [columns], true in the feature maps' frames, which include their margins.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        self.widths = np.array(widths)
        self.lengths = [frames(width) for width in widths]
        spans = STRIDE * np.array(self.lengths) + _GAP
        self.starts = np.cumsum(spans) - spans + _GAP + STRIDE
        columns = -(-(int(spans.sum()) + _GAP) // _ROUND) * _ROUND
        self.pixels = torch.zeros(columns, HEIGHT)
        self.inside = torch.zeros(columns, dtype=torch.bool)
        for start, length in zip(self.starts - STRIDE, self.lengths, strict=True):
            self.inside.numpy()[start : start + STRIDE * length] = True
        spans[-1] += columns - spans.sum()
        self._spans = spans

    @classmethod
    def of(cls, feature_maps: Sequence[FeatureMap]) -> Self:
        packed = cls([len(feature_map) for feature_map in feature_maps])
        for start, feature_map in zip(packed.starts, feature_maps, strict=True):
            packed.pixels.numpy()[start : start + len(feature_map)] = feature_map
        packed.pixels /= 255
        return packed

    def __len__(self) -> int:
        return len(self.lengths)

    def broadcast(self, values: ArrayLike) -> Tensor:
        """A value for each feature map as [columns, 1], or a row for each as [columns, HEIGHT]."""
        rows = np.asarray(values, np.float32).reshape(len(self), -1)
        return torch.from_numpy(np.repeat(rows, self._spans, axis=0))

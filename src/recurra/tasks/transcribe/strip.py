"""A batch as one long picture, so that neither convolutions nor recurrence work on padding."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from recurra.tasks.transcribe.picture import HEIGHT, STRIDE, Picture, frames

# A frame sees 8 columns past its own. With that much blank round them, pictures cannot affect
# each other.
_GAP = 8
# PyTorch prepares and keeps convolution code for each shape that it meets.
_ROUND = 128


class Strip:
    """Pictures of `widths` end to end. None of them may be blank.

    Attributes:
        pixels: [columns, HEIGHT], from 0 to 1.
        starts: Each picture's first column.
        lengths: Each picture's number of frames.
        inside: [columns], true in the pictures' frames, which include their margins.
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
    def of(cls, pictures: Sequence[Picture]) -> Self:
        strip = cls([len(picture) for picture in pictures])
        for start, picture in zip(strip.starts, pictures, strict=True):
            strip.pixels.numpy()[start : start + len(picture)] = picture
        strip.pixels /= 255
        return strip

    def __len__(self) -> int:
        return len(self.lengths)

    def spread(self, values: ArrayLike) -> Tensor:
        """A value for each picture as [columns, 1], or a row for each as [columns, HEIGHT]."""
        rows = np.asarray(values, np.float32).reshape(len(self), -1)
        return torch.from_numpy(np.repeat(rows, self._spans, axis=0))

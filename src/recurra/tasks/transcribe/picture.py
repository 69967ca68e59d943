"""What the network reads: a line of text or a spectrogram as columns, and a batch as one strip."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

HEIGHT = 32
MAX_COLUMNS = 16_000
STRIDE = 4  # The columns of one frame, which is a step of the recurrent layers.

Picture = NDArray[np.uint8]
"""[columns, HEIGHT]. Paper and silence are 0, and a blank input has no columns."""

BLANK: Picture = np.zeros((0, HEIGHT), np.uint8)


def from_levels(levels: NDArray[np.floating]) -> Picture:
    """The picture of levels from 0 to 1, without empty columns at its ends."""
    picture = np.rint(255 * levels.clip(0, 1)).astype(np.uint8)
    used = np.flatnonzero(picture.any(axis=1))
    return np.ascontiguousarray(picture[used[0] : used[-1] + 1]) if len(used) else BLANK


def near(active: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    """Which columns have an active one within `reach`. Keeping them shortens every long gap."""
    counts = np.cumsum(np.pad(active, (reach + 1, reach)))
    return counts[2 * reach + 1 :] > counts[: len(active)]


def frames(columns: int) -> int:
    """The frames of a picture. One more on each side lets the shortest words be spelt out."""
    return -(-columns // STRIDE) + 2 if columns else 0


def frames_needed(text: str) -> int:
    """CTC takes a frame for each character, and a blank one between two that are the same."""
    return len(text) + sum(map(str.__eq__, text, text[1:]))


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

"""What the network reads: a line of text or a spectrogram, as columns of one height."""

import numpy as np
from numpy.typing import NDArray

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

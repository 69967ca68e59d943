"""Finding the lines of text in an image, by its projection profiles at the text's slope."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

_STEEPEST = 0.27  # 15 degrees
_SLOPES = 25  # Tried in each of three rounds, ever closer together.
_MOST_STROKES = 50_000  # That the slope is judged by.
_FEWEST_CROSSINGS = 4  # A row, on average. With fewer, the slope would be that of a letter's shape.
_MARGIN = 2  # Rows, for the faint edges of the first and last lines.
_MOST_ROWS = 4_000

# A valley's height over the lower of the peaks on its two sides. Between long lines, ascenders and
# descenders fill it. Within a few letters, such a dip is chance.
_VALLEY, _LONG_VALLEY, _LONG = 0.2, 0.4, 12
_CORE = 0.3  # Of a band's peak.
_LOWEST_LETTERS = 4  # In rows.


class _Band(NamedTuple):
    """Rows between two valleys. Its core, `top` to `bottom`, is without ascenders and accents."""

    top: int
    bottom: int
    crossings: int  # The most strokes that one row crosses.
    stroke: float  # Their median width.
    length: int  # The columns that have ink.

    @property
    def height(self) -> int:
        return self.bottom - self.top


class Line(NamedTuple):
    """What lies from `top + slope * column` to below `bottom + slope * column`."""

    top: int
    bottom: int
    slope: float


def find_lines(marked: Mask) -> list[Line]:
    """The lines of an image [rows, columns] from the top, or none if it has fewer than two."""
    step = -(-len(marked) // _MOST_ROWS)
    marked = marked[::step, ::step]
    # A stroke is a run of ink within a row.
    y, edges = np.nonzero(np.diff(marked, axis=1, prepend=False, append=False))
    y, x, widths = y[::2], edges[::2], edges[1::2] - edges[::2]
    if not len(y):
        return []
    slope = _slope(y, x + widths // 2)
    rows = y - np.rint(slope * (x + widths // 2)).astype(np.int64)
    first, order = int(rows.min()), rows.argsort(kind="stable")
    rows, x, widths = rows[order] - first, x[order], widths[order]
    crossings, ink = np.bincount(rows), np.bincount(rows, widths)
    bands = []
    for top, bottom in sorted(_between_valleys(np.stack([crossings, ink]))):
        own = slice(*rows.searchsorted([top, bottom]))
        peak = int(crossings[top:bottom].max())
        core = top + np.flatnonzero(crossings[top:bottom] >= _CORE * peak)
        stroke, length = float(np.median(widths[own])), _covered(x[own], widths[own])
        bands.append(_Band(int(core[0]), int(core[-1]) + 1, peak, stroke, length))
    pairs = [pair for pair in pairwise(_text_bands(bands)) if _are_apart(*pair)]
    if not pairs or _is_on_its_side(bands):
        return []
    cuts = [
        -_MARGIN,
        *(_cut(ink, above.bottom, below.top) for above, below in pairs),
        len(ink) + _MARGIN,
    ]
    return [
        Line(step * (first + top), step * (first + bottom), slope) for top, bottom in pairwise(cuts)
    ]


def _slope(y: Numbers, x: Numbers) -> float:
    """The slope at which the strokes gather in the fewest rows."""
    if len(y) < _FEWEST_CROSSINGS * len(np.unique(y)):
        return 0.0
    every = len(y) // _MOST_STROKES + 1
    y, x = y[::every], x[::every]

    def sharpness(slope: float) -> int:
        rows = y - np.rint(slope * x).astype(np.int64)
        return int((np.bincount(rows - rows.min()) ** 2).sum())

    best, reach = 0.0, _STEEPEST
    for _ in range(3):
        best = max(sorted(best + np.linspace(-reach, reach, _SLOPES), key=abs), key=sharpness)
        reach /= _SLOPES // 2
    return float(best)


def _between_valleys(profiles: NDArray[np.float64]) -> Iterator[tuple[int, int]]:
    """The runs of rows that no valley divides. One is low in both `profiles` [2, rows].

    The stems of `EEE` have little ink, and a line that is struck through has few crossings.
    """
    blanks = np.diff(profiles[0] > 0, prepend=False, append=False)
    spans = [(top, bottom) for top, bottom in np.flatnonzero(blanks).reshape(-1, 2).tolist()]
    while spans:
        top, bottom = spans.pop()
        part = profiles[:, top:bottom]
        above, below = (np.maximum.accumulate(each, axis=1) for each in (part, part[:, ::-1]))
        peaks = np.minimum(above, below[:, ::-1])
        depths = (part / peaks).max(axis=0) / np.where(peaks[0] < _LONG, _VALLEY, _LONG_VALLEY)
        if depths.min() > 1:
            yield top, bottom
        else:
            valley = top + int(depths.argmin())
            spans += (top, valley), (valley, bottom)


def _covered(starts: Numbers, widths: Numbers) -> int:
    """The number of columns that some stroke covers."""
    order = starts.argsort()
    starts, ends = starts[order], np.maximum.accumulate((starts + widths)[order])
    return int(ends[-1] - starts[0] - (starts[1:] - ends[:-1]).clip(0).sum())


def _text_bands(bands: list[_Band]) -> list[_Band]:
    """Those that are no rules, specks, accents or tips of a line outside the image."""
    tall = [band for band in bands if band.height >= max(_LOWEST_LETTERS, 1.8 * band.stroke)]
    if len(tall) < 2:
        return tall
    usual = max(tall, key=lambda band: band.crossings).height

    def clings(band: _Band, other: _Band) -> bool:
        gap = max(band.top - other.bottom, other.top - band.bottom)
        is_slight = band.height < 0.6 * other.height and band.crossings < 1.5 * other.crossings
        return (
            is_slight
            and gap < other.height
            and (gap < band.height or band.height < 3 * band.stroke)
        )

    return [
        band
        for at, band in enumerate(tall)
        if (band.crossings > 3 or 0.6 < band.height / usual < 1.7)
        and not any(clings(band, other) for other in tall[max(at - 1, 0) : at + 2])
    ]


def _are_apart(above: _Band, below: _Band) -> bool:
    """Unlike `å` and its ring, or the halves of 吕, whose strokes are few for their length."""
    lower, higher = sorted((above.height, below.height))
    gap, length = (below.top - above.bottom) / higher, max(above.length, below.length) / higher
    if length < 1.5 and lower < 0.75 * higher:
        return False
    if length < 1.1:
        return gap >= 0.5 and lower > 0.9 * higher
    # The crossings in a stretch as long as the band is high: about 2 for letters, 3 for Chinese.
    density = min(band.crossings * band.height / band.length for band in (above, below))
    return gap >= 0.9 or density >= (1.0 if length >= 12 else 1.4 if gap >= 0.35 else 2.0)


def _is_on_its_side(bands: list[_Band]) -> bool:
    """Whether the bands are the letters of one line: many, short and close together."""
    height = max(band.height for band in bands)
    gap = median(below.top - above.bottom for above, below in pairwise(bands))
    return len(bands) > 6 and max(band.length for band in bands) < 3 * height and gap < 0.3 * height


def _cut(ink: Numbers, top: int, bottom: int) -> int:
    """The middle of the widest stretch with the least ink, so that accents stay with their line."""
    if top >= bottom:
        return top
    emptiest = ink[top:bottom] == ink[top:bottom].min()
    runs = np.flatnonzero(np.diff(emptiest, prepend=False, append=False)).reshape(-1, 2)
    return top + int(runs[np.diff(runs).argmax()].sum()) // 2

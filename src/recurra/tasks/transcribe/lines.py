"""Find a line of text in grey pixels, and bring it to one contrast, slope and size."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recurra.tasks.transcribe.inputs import UnreadableError
from recurra.tasks.transcribe.picture import BLANK, HEIGHT, MAX_COLUMNS, Picture, from_levels, near

Grey = NDArray[np.uint8]

_FAINTEST_INK = 20  # In grey levels from the paper.
_GRAIN = 0.15  # Of the ink's contrast. What is fainter is the paper's texture.
# The ink's standard deviation in height, in rows of the picture. Ascenders and descenders reach
# about 2.8 of them. Unlike the ink's bounding box, it hardly depends on which letters occur.
_SPREAD = 5.2
_MARKED = 64  # Of 255. Fainter ink does not count towards where the line is.
_SHORT = 100  # The ratio of the ink's variances, along and across, of about five letters.
_MOST_POINTS = 200_000
_RULE = 4  # A rule is so many times as long as the text is high, and as many times thinner.


def line_picture(grey: Grey) -> Picture:
    ink = _ink(grey)
    if ink is None:
        return BLANK
    _erase_rules(ink)
    left, right, middle, slope, spread = _measure(ink)
    scale = _SPREAD / spread
    columns = max(round((right - left) * scale), 1)
    if columns > MAX_COLUMNS:
        raise UnreadableError(
            f"the line is over {MAX_COLUMNS // HEIGHT} times as long as it is high. "
            "Cut it into shorter ones."
        )
    # An affine transform does not average, so `reduce` does that before it and after it.
    coarse = max(int(0.5 / scale), 1)
    fine = int(np.ceil(1.5 / (scale * coarse)))
    step = 1 / (scale * coarse * fine)
    top = middle + slope * left - HEIGHT / 2 / scale
    source = Image.fromarray(ink).reduce(coarse)
    line = source.transform(
        (columns * fine, HEIGHT * fine),
        Image.Transform.AFFINE,
        (step, 0, left / coarse, slope * step, step, top / coarse),
        Image.Resampling.BILINEAR,
    )
    levels = np.asarray(line.reduce(fine)).T / np.float32(255)
    return from_levels(levels[near(levels.max(axis=1) > levels.max() / 4, HEIGHT // 2)])


def _ink(grey: Grey) -> Grey | None:
    """How far each pixel is from the paper's shade, 255 for full ink. None if there is no ink."""
    distance = _distance(grey, _median(_rim(grey)))
    if (contrast := _contrast(distance)) is None:
        return None
    marked = distance > contrast / 2
    rows, columns = (np.flatnonzero(marked.any(axis=axis)) for axis in (1, 0))
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    # The rim was not the paper if the line lies on a panel or in a frame, or touches the edges.
    other = distance[box] > _GRAIN * contrast
    enclosed = _rim(other).mean() > 0.9 or other.shape == grey.shape
    if enclosed and _median(distance[box]) > _GRAIN * contrast:
        inner = _distance(grey[box], _median(grey[box]))
        if (inner_contrast := _contrast(inner)) is not None:
            distance, contrast = inner, inner_contrast
    levels = (np.arange(256) / contrast - _GRAIN) / (1 - 1.5 * _GRAIN)
    ink: Grey = np.rint(255 * levels.clip(0, 1)).astype(np.uint8)[distance]
    return np.pad(ink, 1)


def _contrast(distance: Grey) -> float | None:
    """The distance of solid ink from the paper, if anything stands out from the paper's noise."""
    counts = _histogram(distance)
    # Half of all pixels are paper at least, so the lower quartile is 0.3 to 0.7 of its deviation.
    noise = np.searchsorted(counts.cumsum(), distance.size / 4)
    faintest = max(_FAINTEST_INK, distance.max() // 3)
    if distance.max() <= _FAINTEST_INK or (distance.max() < 100 and distance.max() < 12 * noise):
        return None
    marks = counts[faintest:].cumsum()
    return float(faintest + np.searchsorted(marks, 0.9 * marks[-1]))


def _erase_rules(ink: Grey) -> None:
    """Remove a form's lines above and below the text, which would count towards its size.

    A rule stands clear of the text and runs its whole length, unlike a stroke of 三 or a dash.
    """
    marked = ink > _MARKED
    rows = marked.any(axis=1)
    bands = np.flatnonzero(np.diff(rows)).reshape(-1, 2) + 1  # The padding closes each one.
    height = (bands[:, 1] - bands[:, 0]).max()
    first, last = np.flatnonzero(marked.any(axis=0))[[0, -1]]
    if last - first < _RULE * height:
        return
    for top, bottom in bands[[0, -1]]:
        if _RULE * (bottom - top) <= height and marked[top:bottom, first:last].any(axis=0).all():
            ink[top - 1 : bottom + 1] = 0


def _measure(ink: Grey) -> tuple[float, float, float, float, float]:
    """The line's ends, its middle at column 0, its slope, and the ink's spread about it."""
    marked = np.flatnonzero(ink > _MARKED)
    marked = marked[:: len(marked) // _MOST_POINTS + 1]
    weights = ink.ravel()[marked].astype(np.float64)
    y, x = np.array(np.divmod(marked, ink.shape[1])) + 0.5
    # Specks above and below the line would count for much in a variance.
    low, median, high = np.percentile(y, [10, 50, 90])
    close = abs(y - median) <= 1.5 * (high - low) + 1
    y, x, weights = y[close], x[close], weights[close]
    (xx, xy), (_, yy) = np.cov(x, y, aweights=weights, ddof=0)
    # The slope of a few letters is mostly that of their shapes, as in "Ty", so it is held back.
    slope = xy * xx / (xx**2 + (_SHORT * yy) ** 2 + 1)
    level = y - slope * x
    middle = np.average(level, weights=weights)
    spread = max(np.sqrt(np.average((level - middle) ** 2, weights=weights)), 1.0)
    return x.min() - spread / 2, x.max() + spread / 2, middle, slope, spread


def _distance(grey: Grey, paper: int) -> Grey:
    distance: Grey = abs(np.arange(256) - paper).astype(np.uint8)[grey]
    return distance


def _rim(pixels: NDArray[np.uint8 | np.bool_]) -> Grey:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).astype(np.uint8)


def _histogram(pixels: Grey) -> NDArray[np.int64]:
    return np.array(Image.fromarray(np.atleast_2d(pixels)).histogram())


def _median(pixels: Grey) -> int:
    return int(np.searchsorted(_histogram(pixels).cumsum(), pixels.size / 2))

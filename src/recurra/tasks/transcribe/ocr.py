"""The OCR front end: decoding an image, normalising its lines of text, and augmentation."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError
from torch.nn import functional

from recurra.modelfile import ModelFile
from recurra.tasks.transcribe.augmentation import Jitter, Warp, joined, random_runs
from recurra.tasks.transcribe.features import (
    BLANK,
    HEIGHT,
    MAX_COLUMNS,
    FeatureMap,
    PackedBatch,
    Sample,
    from_levels,
    near,
)
from recurra.tasks.transcribe.front_end import Input, UnreadableError, opened
from recurra.tasks.transcribe.segmentation import Line, find_lines

MAX_PIXELS = 40_000_000

# Named, because some of Pillow's other decoders start programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_FILTERS = threading.Lock()  # Python's warning filters belong to the whole process.
_HUE_ONLY = 4  # How many times the brightness's range a colour's must be, to be read instead.
_FAINTEST_HUE = 64  # Below this range, it may be the grain of blank paper.

Grey = NDArray[np.uint8]

_FAINTEST_INK = 20  # In grey levels from the paper.
_GRAIN = 0.15  # Of the ink's contrast. What is fainter is the paper's texture.
# The ink's standard deviation in height, in rows of the feature map. Ascenders and descenders
# reach about 2.8 of them. Unlike a bounding box, it hardly depends on which letters occur.
_SPREAD = 5.2
_MARKED = 64  # Of 255. Fainter ink does not count towards where the line is.
_SHORT = 100  # The ratio of the ink's variances, along and across, of about five letters.
_MOST_POINTS = 200_000
_RULE = 4  # A rule is so many times as long as the text is high, and as many times thinner.

_WARP = Warp(stretch=0.25, zoom=0.2, shift=1.8, slant=0.3, elastic=(0.7, 0.6))
_LONGEST_WORD = 12


class Ocr:
    """The `FrontEnd` for images of text."""

    suffixes: ClassVar[Sequence[str]] = (
        ".png",
        ".jpg",
        ".jpeg",
        ".tif",
        ".tiff",
        ".bmp",
        ".gif",
        ".webp",
        ".pbm",
        ".pgm",
        ".ppm",
    )
    layers: ClassVar[int] = 1

    @classmethod
    def for_files(cls, paths: Sequence[Path]) -> Self:
        return cls()

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        return cls()

    def to_json(self) -> dict[str, Any]:
        return {}

    def read(self, given: Input) -> FeatureMap:
        """The lines end to end, a wide space apart."""
        space = np.zeros((HEIGHT // 2, HEIGHT), np.uint8)
        parts = [part for line in self.read_lines(given) for part in (space, line)]
        return np.concatenate([BLANK, *parts[1:]])

    def read_lines(self, given: Input) -> list[FeatureMap]:
        with opened(given) as file:
            if (ink := _ink(_read_grey(file))) is None:
                return []
            page = _without_frame(ink)
            lines = find_lines(page > _MARKED)
            return list(map(_line_features, _cut_out(page, lines) if lines else [ink]))

    def vocabulary(self, texts: Sequence[str]) -> list[str]:
        """None: print shows its spelling, and a misprint is to be read as it stands."""
        return []

    def joins(self, texts: Sequence[str]) -> bool:
        return not any(" " in text for text in texts) and median(map(len, texts)) <= _LONGEST_WORD

    def augment(
        self, samples: Sequence[Sample], jitter: Jitter, join: bool
    ) -> tuple[PackedBatch, list[str]]:
        if join:
            # A space must be wider than the gaps that stand for nothing.
            space = 3 + max(_widest_gap(sample.feature_map) for sample in samples)
            samples = [
                joined(run, [0, *(space + jitter.rng.integers(HEIGHT // 2, size=len(run) - 1)), 0])
                for run in random_runs(samples, jitter)
            ]
        packed = _WARP(samples, jitter)
        _degrade(packed, jitter)
        return packed, [sample.text for sample in samples]


def _read_grey(file: BinaryIO) -> Grey:
    """The image as [rows, columns], turned as its EXIF data says."""
    try:
        with _open(file) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(_grey(image))
    except (UnreadableError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise UnreadableError(
            "expected a PNG, JPEG, TIFF, BMP, GIF, WebP or PNM image, but this is none of them. "
            "Save it as PNG."
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise UnreadableError(f"the image is damaged ({error}). Save it again.") from None


def _open(file: BinaryIO) -> Image.Image:
    """Check the header, before any pixel is decoded."""
    too_large = f"the image has over {MAX_PIXELS:,} pixels. Crop it, or scale it down."
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise UnreadableError(too_large) from None
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(too_large)
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        raise UnreadableError("expected one image, but there are several pages. Save each alone.")
    return image


def _grey(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255. Scanners often fill only 12 of the 16 bits.
        values = np.nan_to_num(np.asarray(image, np.float32))
        values -= min(values.min(), 0)
        return Image.fromarray(np.rint(values * (255 / (values.max() or 1))).astype(np.uint8))
    if image.mode == "LAB":
        return image.getchannel("L")
    if not image.has_transparency_data:
        return _shades(image)
    image = image.convert("RGBA")
    grey, alpha = _shades(image), image.getchannel("A")
    return Image.composite(grey, Image.new("L", image.size, _backdrop(grey, alpha)), alpha)


def _shades(image: Image.Image) -> Image.Image:
    """The brightness, unless ink and paper differ mostly in hue, as red on green does."""
    grey = image.convert("L")
    if image.mode in ("1", "L"):
        return grey
    colours = image.convert("RGB")
    (darkest, lightest), *_ = ImageStat.Stat(grey).extrema
    spans = [high - low for low, high in ImageStat.Stat(colours).extrema]
    if max(spans) > max(_HUE_ONLY * (lightest - darkest), _FAINTEST_HUE):
        return colours.getchannel(spans.index(max(spans)))
    return grey


def _backdrop(grey: Image.Image, alpha: Image.Image) -> int:
    """The shade to show through. It continues an opaque sheet, and contrasts with bare letters."""
    half = ImageStat.Stat(alpha).extrema[0][1] / 2
    opaque = alpha.point(lambda value: 255 * (value > half))
    if (box := opaque.getbbox()) is None:
        return 255
    shades = ImageStat.Stat(grey, opaque)
    covered = shades.count[0] / ((box[2] - box[0]) * (box[3] - box[1]))
    if covered > 0.55 and shades.stddev[0] > 2:
        return shades.median[0]
    return 255 if shades.mean[0] < 128 else 0


def _without_frame(ink: Grey) -> Grey:
    """What lies inside a frame, whose sides would bridge the gaps between lines."""
    inside = ink[_box(ink > _MARKED)]
    if (_rim(inside) > _MARKED).mean() > 0.9:
        for width in range(1, min(inside.shape) // 8):
            if _rim(inner := inside[width:-width, width:-width]).max() <= _MARKED:
                return inner
    return ink


def _cut_out(ink: Grey, lines: Sequence[Line]) -> Iterator[Grey]:
    """Each line's ink, levelled, and padded as the page's is."""
    source = Image.fromarray(ink)
    for top, bottom, slope in lines:
        size, shear = (source.width, bottom - top), (1, 0, 0, slope, 1, top)
        part = np.asarray(
            source.transform(size, Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR)
        )
        if part.max(initial=0) > _MARKED:
            yield np.pad(part, 1)


def _line_features(ink: Grey) -> FeatureMap:
    """Crop, deskew and scale a line."""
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
    box = _box(distance > contrast / 2)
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


def _box(marked: NDArray[np.bool_]) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(marked.any(axis=axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _rim(pixels: NDArray[np.uint8 | np.bool_]) -> Grey:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).astype(np.uint8)


def _histogram(pixels: Grey) -> NDArray[np.int64]:
    return np.array(Image.fromarray(np.atleast_2d(pixels)).histogram())


def _median(pixels: Grey) -> int:
    return int(np.searchsorted(_histogram(pixels).cumsum(), pixels.size / 2))


def _degrade(packed: PackedBatch, jitter: Jitter) -> None:
    """Blur or sharpen, make strokes bolder or thinner, and add blots and breaks."""
    x, count = packed.pixels, len(packed)
    padded = functional.pad(x, (1, 1, 1, 1))
    blurred = (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]) / 4
    x = x.lerp(blurred, packed.broadcast(jitter.uniform(-0.8, 0.8, count)))
    blots = jitter.smooth_noise(len(x), 2, 2) * packed.broadcast(
        jitter.rng.uniform(0, 0.6, count) ** 2
    )
    x += blots * (0.3 + blurred)
    boldness = jitter.uniform(-0.45, 0.7, count)
    x = x * packed.broadcast(1 + abs(boldness)) + packed.broadcast(boldness.clip(max=0) * 1.2)
    packed.pixels = x.clamp_(0, 1) * packed.inside[:, None]


def _widest_gap(feature_map: FeatureMap) -> int:
    return int(np.diff(np.flatnonzero(feature_map.any(axis=1))).max(initial=1)) - 1

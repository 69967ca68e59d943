"""Image files of every kind, as upright grey pixels."""

import threading
import warnings
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from recurra.tasks.transcribe.inputs import UnreadableError

MAX_PIXELS = 40_000_000

# Named, because some of Pillow's other decoders start programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_FILTERS = threading.Lock()  # Python's warning filters belong to the whole process.
_HUE_ONLY = 4  # How many times the brightness's range a colour's must be, to be read instead.
_FAINTEST_HUE = 64  # Below this range, it may be the grain of blank paper.


def read_grey(file: BinaryIO) -> NDArray[np.uint8]:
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
    too_large = f"the image has over {MAX_PIXELS:,} pixels. Crop it to one line of text."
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

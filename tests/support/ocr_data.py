"""Generated images of text."""

import functools
import random
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

import recurra

# Pillow's own font has only Latin letters, so two of them stand in for other characters.
_GLYPHS = str.maketrans({"é": "e", "北": "K"})
ALPHABET = "2347é北"


def render(text, size=32, margin=6):
    """Black on white."""
    font, glyphs = ImageFont.load_default(size), text.translate(_GLYPHS).replace(" ", "   ")
    image = Image.new("L", (size * (len(glyphs) + 1), 2 * size))
    ImageDraw.Draw(image).text((size // 2, 0), glyphs, 255, font)
    return ImageOps.invert(ImageOps.expand(image.crop(image.getbbox()), margin))


def write_data(folder, count=24, seed=0):
    """Single words, and their list."""
    rng, lines = random.Random(seed), []
    for number in range(count):
        text = "".join(rng.choices(ALPHABET, k=rng.randint(3, 5)))
        render(text, rng.randint(20, 40)).save(folder / f"{number}.png")
        lines.append(f"{number}.png\t{text}\n")
    (folder / "lines.tsv").write_text("".join(lines), "utf-8")
    return [folder / "lines.tsv"]


@functools.cache
def trained():
    with tempfile.TemporaryDirectory() as folder:
        return recurra.train("ocr", write_data(Path(folder), 96), hidden=32, epochs=30)

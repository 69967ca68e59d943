"""The front end for images of text."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, ClassVar, Self

import numpy as np
from torch.nn import functional

from recurra.modelfile import ModelFile
from recurra.tasks.transcribe.distortion import Dice, Sample, Warp, joined, runs
from recurra.tasks.transcribe.images import read_grey
from recurra.tasks.transcribe.inputs import Input, opened
from recurra.tasks.transcribe.lines import line_picture
from recurra.tasks.transcribe.picture import HEIGHT, Picture
from recurra.tasks.transcribe.strip import Strip

_WARP = Warp(stretch=0.25, zoom=0.2, shift=1.8, slant=0.3, wobble=(0.7, 0.6))
_LONGEST_WORD = 12


class Ocr:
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

    def read(self, given: Input) -> Picture:
        with opened(given) as file:
            return line_picture(read_grey(file))

    def vocabulary(self, texts: Sequence[str]) -> list[str]:
        """None: print shows its spelling, and a misprint is to be read as it stands."""
        return []

    def joins(self, texts: Sequence[str]) -> bool:
        return not any(" " in text for text in texts) and median(map(len, texts)) <= _LONGEST_WORD

    def augment(self, samples: Sequence[Sample], dice: Dice, join: bool) -> tuple[Strip, list[str]]:
        if join:
            # A space must be wider than the gaps that stand for nothing.
            space = 3 + max(_widest_gap(sample.picture) for sample in samples)
            samples = [
                joined(run, [0, *(space + dice.rng.integers(HEIGHT // 2, size=len(run) - 1)), 0])
                for run in runs(samples, dice)
            ]
        strip = _WARP(samples, dice)
        _print_badly(strip, dice)
        return strip, [sample.text for sample in samples]


def _print_badly(strip: Strip, dice: Dice) -> None:
    """Blur or sharpen, make strokes bolder or thinner, and add blots and breaks."""
    x, count = strip.pixels, len(strip)
    padded = functional.pad(x, (1, 1, 1, 1))
    blurred = (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]) / 4
    x = x.lerp(blurred, strip.spread(dice.between(-0.8, 0.8, count)))
    blots = dice.field(len(x), 2, 2) * strip.spread(dice.rng.uniform(0, 0.6, count) ** 2)
    x += blots * (0.3 + blurred)
    boldness = dice.between(-0.45, 0.7, count)
    x = x * strip.spread(1 + abs(boldness)) + strip.spread(boldness.clip(max=0) * 1.2)
    strip.pixels = x.clamp_(0, 1) * strip.inside[:, None]


def _widest_gap(picture: Picture) -> int:
    return int(np.diff(np.flatnonzero(picture.any(axis=1))).max(initial=1)) - 1

"""Random changes to all the pictures of a strip at once, from which both tasks' are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recurra.tasks.transcribe.picture import HEIGHT, STRIDE, Picture, Strip, frames_needed

_MOST_JOINED = 5


class Sample(NamedTuple):
    picture: Picture
    text: str


@dataclass(frozen=True)
class Dice:
    """Random amounts, which `strength` scales from none at 0 to their full size at 1."""

    rng: np.random.Generator
    strength: float

    def between(self, low: float, high: float, *shape: int) -> NDArray[np.float64]:
        return self.strength * self.rng.uniform(low, high, shape)

    def chance(self, share: float, *shape: int) -> NDArray[np.bool_]:
        return self.rng.random(shape) < self.strength * share

    def field(self, columns: int, across: int, down: int) -> Tensor:
        """Normal noise [columns, HEIGHT] that is smooth over `across` columns and `down` rows."""
        knots = self.rng.standard_normal((columns // across + 2, HEIGHT // down + 1), np.float32)
        coarse = self.strength * torch.from_numpy(knots)[None, None]
        return functional.interpolate(coarse, (columns, HEIGHT), mode="bilinear")[0, 0]


def runs(samples: Sequence[Sample], dice: Dice) -> list[Sequence[Sample]]:
    """The samples in order, about half of them in runs of several."""
    found, start = [], 0
    while start < len(samples):
        size = int(dice.rng.integers(2, _MOST_JOINED + 1)) if dice.chance(0.3) else 1
        found.append(samples[start : start + size])
        start += size
    return found


def joined(samples: Sequence[Sample], gaps: Sequence[int]) -> Sample:
    """The samples as the words of one, with `gaps` of blank columns before, between and after."""
    parts = [np.zeros((gaps[0], HEIGHT), np.uint8)]
    for sample, gap in zip(samples, gaps[1:], strict=True):
        parts += [sample.picture, np.zeros((gap, HEIGHT), np.uint8)]
    return Sample(np.concatenate(parts), " ".join(sample.text for sample in samples))


@dataclass(frozen=True)
class Warp:
    """The largest changes of geometry.

    Attributes:
        stretch: Of the width, as a logarithm.
        zoom: Of the height, as a logarithm.
        shift: Up or down, in rows.
        slant: In columns for each row.
        wobble: The deviations of smooth local movements, in columns and in rows.
    """

    stretch: float
    zoom: float
    shift: float
    slant: float
    wobble: tuple[float, float]

    def __call__(self, samples: Sequence[Sample], dice: Dice) -> Strip:
        source = Strip.of([sample.picture for sample in samples])

        def drawn(limit: float) -> NDArray[np.float64]:
            return dice.between(-limit, limit, len(source))

        narrowest = [max(STRIDE * (frames_needed(sample.text) - 2), 1) for sample in samples]
        widths = np.maximum(source.widths * np.exp(drawn(self.stretch)), narrowest).astype(int)
        strip = Strip(widths.tolist())
        columns = len(strip.pixels)
        along = torch.arange(columns)[:, None] + 0.5 - strip.spread(strip.starts)
        down = torch.arange(HEIGHT) + 0.5 - HEIGHT / 2
        x = strip.spread(source.starts) + along * strip.spread(source.widths / widths)
        x = x + down * strip.spread(drawn(self.slant) * dice.chance(0.4, len(source)))
        y = down * strip.spread(np.exp(drawn(self.zoom))) + strip.spread(drawn(self.shift))
        x += self.wobble[0] * dice.field(columns, 12, 16 if self.slant else 2 * HEIGHT)
        y += self.wobble[1] * dice.field(columns, 24, 8)
        grid = torch.stack([y * (2 / HEIGHT), x * (2 / len(source.pixels)) - 1], dim=-1)
        pixels = functional.grid_sample(
            source.pixels[None, None], grid[None], padding_mode="border", align_corners=False
        )
        strip.pixels = pixels[0, 0] * strip.inside[:, None]
        return strip

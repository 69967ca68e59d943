"""The augmentation that OCR and speech share, applied to a whole packed batch at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recurra.tasks.transcribe.ctc import frames_needed
from recurra.tasks.transcribe.features import HEIGHT, STRIDE, PackedBatch, Sample

_MOST_JOINED = 5


@dataclass(frozen=True)
class Jitter:
    """Random amounts, which `strength` scales from none at 0 to their full size at 1."""

    rng: np.random.Generator
    strength: float

    def uniform(self, low: float, high: float, *shape: int) -> NDArray[np.float64]:
        return self.strength * self.rng.uniform(low, high, shape)

    def bernoulli(self, share: float, *shape: int) -> NDArray[np.bool_]:
        return self.rng.random(shape) < self.strength * share

    def smooth_noise(self, columns: int, across: int, down: int) -> Tensor:
        """Normal noise [columns, HEIGHT] that is smooth over `across` columns and `down` rows."""
        knots = self.rng.standard_normal((columns // across + 2, HEIGHT // down + 1), np.float32)
        coarse = self.strength * torch.from_numpy(knots)[None, None]
        return functional.interpolate(coarse, (columns, HEIGHT), mode="bilinear")[0, 0]


def random_runs(samples: Sequence[Sample], jitter: Jitter) -> list[Sequence[Sample]]:
    """The samples in order, about half of them in runs of several."""
    found, start = [], 0
    while start < len(samples):
        size = int(jitter.rng.integers(2, _MOST_JOINED + 1)) if jitter.bernoulli(0.3) else 1
        found.append(samples[start : start + size])
        start += size
    return found


def joined(samples: Sequence[Sample], gaps: Sequence[int]) -> Sample:
    """The samples as the words of one, with `gaps` of blank columns before, between and after."""
    parts = [np.zeros((gaps[0], HEIGHT), np.uint8)]
    for sample, gap in zip(samples, gaps[1:], strict=True):
        parts += [sample.feature_map, np.zeros((gap, HEIGHT), np.uint8)]
    return Sample(np.concatenate(parts), " ".join(sample.text for sample in samples))


@dataclass(frozen=True)
class Warp:
    """The largest changes of geometry.

    Attributes:
        stretch: Of the width, as a logarithm.
        zoom: Of the height, as a logarithm.
        shift: Up or down, in rows.
        slant: In columns for each row.
        elastic: The elastic distortion's standard deviations, in columns and in rows.
    """

    stretch: float
    zoom: float
    shift: float
    slant: float
    elastic: tuple[float, float]

    def __call__(self, samples: Sequence[Sample], jitter: Jitter) -> PackedBatch:
        source = PackedBatch.of([sample.feature_map for sample in samples])

        def drawn(limit: float) -> NDArray[np.float64]:
            return jitter.uniform(-limit, limit, len(source))

        narrowest = [max(STRIDE * (frames_needed(sample.text) - 2), 1) for sample in samples]
        widths = np.maximum(source.widths * np.exp(drawn(self.stretch)), narrowest).astype(int)
        packed = PackedBatch(widths.tolist())
        columns = len(packed.pixels)
        along = torch.arange(columns)[:, None] + 0.5 - packed.broadcast(packed.starts)
        down = torch.arange(HEIGHT) + 0.5 - HEIGHT / 2
        x = packed.broadcast(source.starts) + along * packed.broadcast(source.widths / widths)
        x = x + down * packed.broadcast(drawn(self.slant) * jitter.bernoulli(0.4, len(source)))
        y = down * packed.broadcast(np.exp(drawn(self.zoom))) + packed.broadcast(drawn(self.shift))
        x += self.elastic[0] * jitter.smooth_noise(columns, 12, 16 if self.slant else 2 * HEIGHT)
        y += self.elastic[1] * jitter.smooth_noise(columns, 24, 8)
        grid = torch.stack([y * (2 / HEIGHT), x * (2 / len(source.pixels)) - 1], dim=-1)
        pixels = functional.grid_sample(
            source.pixels[None, None], grid[None], padding_mode="border", align_corners=False
        )
        packed.pixels = pixels[0, 0] * packed.inside[:, None]
        return packed

"""The front end for recordings."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.tasks.transcribe import audio, spectrogram
from recurra.tasks.transcribe.distortion import Dice, Sample, Warp, joined, runs
from recurra.tasks.transcribe.inputs import Input, opened
from recurra.tasks.transcribe.picture import HEIGHT, Picture
from recurra.tasks.transcribe.spectrogram import DECIBELS, PAUSE
from recurra.tasks.transcribe.spelling import closed_vocabulary
from recurra.tasks.transcribe.strip import Strip

NARROW, WIDE = 8000, 16000

# Moving the bands is another length of vocal tract.
_WARP = Warp(stretch=0.25, zoom=0.05, shift=1.2, slant=0, wobble=(1.5, 0.3))
_BANDS = np.linspace(0, 1, HEIGHT)
_TELEPHONE_BANDS = 23  # Those of a wide picture that a narrow recording fills.


@dataclass(frozen=True)
class Speech:
    """Every recording is resampled to `rate`."""

    rate: int

    suffixes: ClassVar[Sequence[str]] = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3")
    layers: ClassVar[int] = 2

    @classmethod
    def for_files(cls, paths: Sequence[Path]) -> Self:
        """A model must not be given frequencies that were always empty when it was trained."""
        rates = []
        for path in paths[:: len(paths) // 200 + 1]:
            # Reading the file for training will refuse it, and knows which line of a list named it.
            with suppress(DataError), opened(path) as file:
                rates.append(audio.read_rate(file))
        return cls(WIDE if median_low(rates or [WIDE]) >= WIDE else NARROW)

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        if (rate := file.setting("rate", int)) not in (NARROW, WIDE):
            raise file.invalid(f"the setting 'rate' should be {NARROW} or {WIDE}, but is {rate}")
        return cls(rate)

    def to_json(self) -> dict[str, Any]:
        return {"rate": self.rate}

    def read(self, given: Input) -> Picture:
        with opened(given) as file:
            return spectrogram.sound_picture(audio.read_channels(file, self.rate), self.rate)

    def vocabulary(self, texts: Sequence[str]) -> list[str]:
        return closed_vocabulary(texts)

    def joins(self, texts: Sequence[str]) -> bool:
        """A pause does not show where a word ends, so the words themselves must."""
        return bool(closed_vocabulary(texts))

    def augment(self, samples: Sequence[Sample], dice: Dice, join: bool) -> tuple[Strip, list[str]]:
        groups = runs(samples, dice) if join else [[sample] for sample in samples]
        samples = [_utterance(group, dice) for group in groups]
        if dice.chance(0.5):  # Noise alone, which says nothing.
            samples.append(Sample(np.zeros((dice.rng.integers(8, 128), HEIGHT), np.uint8), ""))
        strip, texts = _WARP(samples, dice), [sample.text for sample in samples]
        x = strip.pixels
        x += strip.spread(_colours(dice, len(strip), 6)) * (10 * x).clamp_(max=1)
        x = self._with_noise(x, strip, dice, texts)
        strip.pixels = x.clamp_(0, 1.1) * self._masks(strip, dice) * strip.inside[:, None]
        return strip, texts

    def _with_noise(self, x: Tensor, strip: Strip, dice: Dice, texts: Sequence[str]) -> Tensor:
        count, alone = len(strip), [not text for text in texts]
        # Among several words there may be a quiet one, which must stay above the noise.
        least = [32 if " " in text else 18 for text in texts]
        below = dice.rng.uniform(least, DECIBELS) + 2 * DECIBELS * ~dice.chance(0.5, count)
        colours = _colours(dice, count, 8) - dice.between(0, 0.5, count, 1) * _BANDS
        noise = _white_noise(self.rate)
        # A recording of noise alone is as loud as any other, once its level has been set.
        loudest = (noise.numpy().max(axis=0) + colours).max(axis=1) - 1
        colours -= (loudest + np.where(alone, 0, below / DECIBELS))[:, None]
        rows = (torch.arange(len(x)) + int(dice.rng.integers(len(noise)))) % len(noise)
        nats = DECIBELS * math.log(10) / 10
        return torch.logaddexp(nats * x, nats * (noise[rows] + strip.spread(colours))) / nats

    def _masks(self, strip: Strip, dice: Dice) -> Tensor:
        """SpecAugment (Park et al. 2019): hide a few bands of each picture, and some moments."""
        count, bands = len(strip), np.arange(HEIGHT)
        lowest = dice.rng.integers(HEIGHT, size=(count, 1))
        hidden = (bands >= lowest) & (bands < lowest + dice.between(-2, 5, count, 1))
        if self.rate == WIDE:
            hidden |= dice.chance(0.15, count, 1) & (bands >= _TELEPHONE_BANDS)
        moments = np.convolve(dice.chance(0.012, len(strip.pixels)), np.ones(4), "same") > 0
        return strip.spread(~hidden) * torch.from_numpy(~moments)[:, None]


def _utterance(words: Sequence[Sample], dice: Dice) -> Sample:
    """The samples with pauses round them, some quieter than others."""
    drops = dice.between(0, 1, len(words)) ** 2 * (26 if len(words) > 1 else 12) * 255 / DECIBELS
    quieter = [
        Sample(np.maximum(picture, drop) - drop, text)
        for (picture, text), drop in zip(words, drops.astype(np.uint8), strict=True)
    ]
    gaps = dice.between(-PAUSE, 2 * PAUSE, len(words) + 1).clip(0)
    gaps[[0, -1]] *= 0.6 * dice.chance(0.4)
    return joined(quieter, gaps.astype(int).tolist())


def _colours(dice: Dice, count: int, decibels: float) -> NDArray[np.float64]:
    """Smooth curves [count, HEIGHT], as microphones and rooms give."""
    waves = np.cos(np.pi * np.arange(1, 4)[:, None] * _BANDS) / np.arange(1, 4)[:, None]
    return dice.between(-decibels, decibels, count, 3) @ waves / DECIBELS


@cache
def _white_noise(rate: int) -> Tensor:
    samples = np.random.default_rng(0).standard_normal(16 * rate, np.float32)
    return torch.from_numpy(spectrogram.levels(spectrogram.mel_power(samples, rate))[2:-2])

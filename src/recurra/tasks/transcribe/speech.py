"""The speech front end: decoding a recording, its log-mel spectrogram, and augmentation."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
import soundfile
import soxr
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.tasks.transcribe.augmentation import Jitter, Warp, joined, random_runs
from recurra.tasks.transcribe.ctc import closed_vocabulary
from recurra.tasks.transcribe.features import (
    BLANK,
    HEIGHT,
    FeatureMap,
    PackedBatch,
    Sample,
    from_levels,
    near,
)
from recurra.tasks.transcribe.front_end import Input, UnreadableError, opened

MAX_SECONDS = 120
MAX_SAMPLES = 2**26  # Of all channels together.

_UNKNOWN_LENGTH = 2**62
_DITHER = 2.5 / 2**15  # Editors fill 16-bit silence with noise of a step or two.
_MOST_TAG_BYTES = 2048

Floats = NDArray[np.float32]

_COLUMNS_A_SECOND = 125  # A frame is then 32 ms, and fast speech has 50 ms for each letter.
_DECIBELS = 64  # From a feature map's 0 to its 1.
PAUSE = 24  # The quiet columns that are kept on each side of a sound, for its weak consonants.

_WINDOW = 3  # In columns.
_LOWEST = 80  # Hertz.
_HIGHEST = 0.45  # Of the rate. Above it, resamplers and codecs all cut off differently.

NARROW, WIDE = 8000, 16000

# Moving the bands perturbs the vocal tract's length.
_WARP = Warp(stretch=0.25, zoom=0.05, shift=1.2, slant=0, elastic=(1.5, 0.3))
_BANDS = np.linspace(0, 1, HEIGHT)
_TELEPHONE_BANDS = 23  # Those of a wide feature map that a narrow recording fills.


@dataclass(frozen=True)
class Speech:
    """The `FrontEnd` for recordings. Every one is resampled to `rate`."""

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
                rates.append(_read_rate(file))
        return cls(WIDE if median_low(rates or [WIDE]) >= WIDE else NARROW)

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        if (rate := file.setting("rate", int)) not in (NARROW, WIDE):
            raise file.invalid(f"the setting 'rate' should be {NARROW} or {WIDE}, but is {rate}")
        return cls(rate)

    def to_json(self) -> dict[str, Any]:
        return {"rate": self.rate}

    def read(self, given: Input) -> FeatureMap:
        with opened(given) as file:
            return _log_mel_features(_read_channels(file, self.rate), self.rate)

    def read_lines(self, given: Input) -> list[FeatureMap]:
        return [self.read(given)]

    def vocabulary(self, texts: Sequence[str]) -> list[str]:
        return closed_vocabulary(texts)

    def joins(self, texts: Sequence[str]) -> bool:
        """A pause does not show where a word ends, so the words themselves must."""
        return bool(closed_vocabulary(texts))

    def augment(
        self, samples: Sequence[Sample], jitter: Jitter, join: bool
    ) -> tuple[PackedBatch, list[str]]:
        groups = random_runs(samples, jitter) if join else [[sample] for sample in samples]
        samples = [_utterance(group, jitter) for group in groups]
        if jitter.bernoulli(0.5):  # Noise alone, which says nothing.
            samples.append(Sample(np.zeros((jitter.rng.integers(8, 128), HEIGHT), np.uint8), ""))
        packed, texts = _WARP(samples, jitter), [sample.text for sample in samples]
        x = packed.pixels
        x += packed.broadcast(_equalisers(jitter, len(packed), 6)) * (10 * x).clamp_(max=1)
        x = self._with_noise(x, packed, jitter, texts)
        masks = self._spec_augment(packed, jitter)
        packed.pixels = x.clamp_(0, 1.1) * masks * packed.inside[:, None]
        return packed, texts

    def _with_noise(
        self, x: Tensor, packed: PackedBatch, jitter: Jitter, texts: Sequence[str]
    ) -> Tensor:
        count, alone = len(packed), [not text for text in texts]
        # Among several words there may be a quiet one, which must stay above the noise.
        least = [32 if " " in text else 18 for text in texts]
        below = jitter.rng.uniform(least, _DECIBELS) + 2 * _DECIBELS * ~jitter.bernoulli(0.5, count)
        curves = _equalisers(jitter, count, 8) - jitter.uniform(0, 0.5, count, 1) * _BANDS
        noise = _white_noise(self.rate)
        # A recording of noise alone is as loud as any other, once its level has been set.
        loudest = (noise.numpy().max(axis=0) + curves).max(axis=1) - 1
        curves -= (loudest + np.where(alone, 0, below / _DECIBELS))[:, None]
        rows = (torch.arange(len(x)) + int(jitter.rng.integers(len(noise)))) % len(noise)
        nats = _DECIBELS * math.log(10) / 10
        return torch.logaddexp(nats * x, nats * (noise[rows] + packed.broadcast(curves))) / nats

    def _spec_augment(self, packed: PackedBatch, jitter: Jitter) -> Tensor:
        """SpecAugment (Park et al. 2019): mask a few bands of each sample, and some times."""
        count, bands = len(packed), np.arange(HEIGHT)
        lowest = jitter.rng.integers(HEIGHT, size=(count, 1))
        hidden = (bands >= lowest) & (bands < lowest + jitter.uniform(-2, 5, count, 1))
        if self.rate == WIDE:
            hidden |= jitter.bernoulli(0.15, count, 1) & (bands >= _TELEPHONE_BANDS)
        moments = np.convolve(jitter.bernoulli(0.012, len(packed.pixels)), np.ones(4), "same") > 0
        return packed.broadcast(~hidden) * torch.from_numpy(~moments)[:, None]


def _read_rate(file: BinaryIO) -> int:
    with _open(file) as sound:
        return int(sound.samplerate)


def _read_channels(file: BinaryIO, rate: int) -> list[Floats]:
    """Each channel at `rate`, with the loudest sample near 1. Silence has no channels."""
    with _open(file) as sound:
        _check_length(sound, rate)
        samples = sound.read(sound.frames, "float32", always_2d=True)
        _check_whole(sound, file)
        given, is_float = sound.samplerate, sound.subtype in ("FLOAT", "DOUBLE")
    if not np.isfinite(samples).all():
        raise UnreadableError("the recording holds NaN or infinity. Save it again.")
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if peak <= (0 if is_float else _DITHER):
        return []
    channels = (channel / peak for channel in samples.T)
    # An offset would start and end with a click.
    return [soxr.resample(channel - channel.mean(), given, rate) for channel in channels]


@contextmanager
def _open(file: BinaryIO) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(file) as sound:
            yield sound
    except (soundfile.SoundFileError, TypeError) as error:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        raise UnreadableError(
            f"expected a WAV, FLAC, OGG or MP3 recording, but it cannot be decoded ({reason}). "
            "Save it as WAV."
        ) from None


def _check_length(sound: soundfile.SoundFile, rate: int) -> None:
    """By the header, before any sample is decoded."""
    if sound.frames >= _UNKNOWN_LENGTH:
        raise UnreadableError("the recording does not state its length. Save it again.")
    seconds = sound.frames / sound.samplerate
    if seconds > MAX_SECONDS:
        raise UnreadableError(
            f"the recording lasts {seconds:,.1f} s, and the limit is {MAX_SECONDS} s. "
            "Cut it into shorter ones."
        )
    if seconds * max(sound.samplerate, rate) * sound.channels > MAX_SAMPLES:
        raise UnreadableError(
            f"{sound.channels} channels of {seconds:.1f} s are over the limit of {MAX_SAMPLES:,} "
            "samples. Save it with one channel, at 16 kHz."
        )


def _check_whole(sound: soundfile.SoundFile, file: BinaryIO) -> None:
    """Decoding stops at the stated length, and what follows would be lost without a word.

    A recorder that is cut off leaves a WAV of length 0. An MP3's length may be a guess from its
    first frame, or that of the first of several that were joined.
    """
    if sound.frames and sound.format != "MP3":
        return
    read, size = file.tell(), file.seek(0, os.SEEK_END)
    if size - read > _MOST_TAG_BYTES:
        file.seek(-_MOST_TAG_BYTES, os.SEEK_END)
        if b"APETAGEX" not in file.read():  # This tag comes last, and may hold an image.
            raise UnreadableError(
                f"the recording's header gives {sound.frames / sound.samplerate:.1f} s, but "
                f"{size - read:,} more bytes follow. Save it again, as WAV."
            )


def _log_mel_features(channels: Sequence[Floats], rate: int) -> FeatureMap:
    if not channels or not len(channels[0]):
        return BLANK
    # Powers are added and not samples, which would cancel between channels out of phase.
    power = _mel_power(channels[0], rate)
    for channel in channels[1:]:
        power += _mel_power(channel, rate)
    if not power.any():
        return BLANK
    return from_levels(_levels(power)[near(_voice_activity(power), PAUSE)])


def _mel_power(samples: Floats, rate: int) -> Floats:
    """[columns, HEIGHT] of the samples' first difference, which lifts the weak high bands."""
    hop = rate // _COLUMNS_A_SECOND
    padded = np.diff(np.pad(samples, (hop + 1, 2 * hop)))
    windows = sliding_window_view(padded, _WINDOW * hop)[::hop]
    spectra = np.fft.rfft(windows * np.hanning(_WINDOW * hop).astype(np.float32), 4 * hop)
    return np.asarray(abs(spectra) ** 2 @ _mel_filters(rate, 4 * hop), np.float32)


def _levels(power: Floats) -> Floats:
    """1 for the highest power, and 0 for `_DECIBELS` below it."""
    scaled: Floats = 1 + 10 / _DECIBELS * np.log10(power / power.max() + 1e-12)
    return scaled


def _voice_activity(power: Floats) -> NDArray[np.bool_]:
    """The columns that stand 6 dB above the room's noise, or are near the loudest."""
    loudness = np.convolve(power.sum(axis=1), np.ones(5))[2:-2]
    room = np.percentile(loudness, 10)
    return loudness >= np.clip(4 * room, 1e-5 * loudness.max(), 0.03 * loudness.max())


@cache
def _mel_filters(rate: int, size: int) -> Floats:
    """Triangles [frequencies, HEIGHT], evenly spaced in the logarithm of 700 + hertz."""
    corners = np.geomspace(700 + _LOWEST, 700 + _HIGHEST * rate, HEIGHT + 2) - 700
    hertz = np.fft.rfftfreq(size, 1 / rate)
    triangles = [np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(HEIGHT)]
    return np.stack(triangles, axis=1).astype(np.float32)


def _utterance(words: Sequence[Sample], jitter: Jitter) -> Sample:
    """The samples with pauses round them, some quieter than others."""
    drops = jitter.uniform(0, 1, len(words)) ** 2 * (26 if len(words) > 1 else 12) * 255 / _DECIBELS
    quieter = [
        Sample(np.maximum(feature_map, drop) - drop, text)
        for (feature_map, text), drop in zip(words, drops.astype(np.uint8), strict=True)
    ]
    gaps = jitter.uniform(-PAUSE, 2 * PAUSE, len(words) + 1).clip(0)
    gaps[[0, -1]] *= 0.6 * jitter.bernoulli(0.4)
    return joined(quieter, gaps.astype(int).tolist())


def _equalisers(jitter: Jitter, count: int, decibels: float) -> NDArray[np.float64]:
    """Smooth frequency responses [count, HEIGHT], as microphones and rooms give."""
    waves = np.cos(np.pi * np.arange(1, 4)[:, None] * _BANDS) / np.arange(1, 4)[:, None]
    return jitter.uniform(-decibels, decibels, count, 3) @ waves / _DECIBELS


@cache
def _white_noise(rate: int) -> Tensor:
    samples = np.random.default_rng(0).standard_normal(16 * rate, np.float32)
    return torch.from_numpy(_levels(_mel_power(samples, rate))[2:-2])

"""Sound as a picture: mel bands in decibels below the loudest, without long pauses."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from recurra.tasks.transcribe.picture import BLANK, HEIGHT, Picture, from_levels, near

Floats = NDArray[np.float32]

COLUMNS_A_SECOND = 125  # A frame is then 32 ms, and fast speech has 50 ms for each letter.
DECIBELS = 64  # From a picture's 0 to its 1.
PAUSE = 24  # The quiet columns that are kept on each side of a sound, for its weak consonants.

_WINDOW = 3  # In columns.
_LOWEST = 80  # Hertz.
_HIGHEST = 0.45  # Of the rate. Above it, resamplers and codecs all cut off differently.


def sound_picture(channels: Sequence[Floats], rate: int) -> Picture:
    if not channels or not len(channels[0]):
        return BLANK
    # Powers are added and not samples, which would cancel between channels out of phase.
    power = mel_power(channels[0], rate)
    for channel in channels[1:]:
        power += mel_power(channel, rate)
    if not power.any():
        return BLANK
    return from_levels(levels(power)[near(_sounding(power), PAUSE)])


def mel_power(samples: Floats, rate: int) -> Floats:
    """[columns, HEIGHT] of the samples' first difference, which lifts the weak high bands."""
    hop = rate // COLUMNS_A_SECOND
    padded = np.diff(np.pad(samples, (hop + 1, 2 * hop)))
    windows = sliding_window_view(padded, _WINDOW * hop)[::hop]
    spectra = np.fft.rfft(windows * np.hanning(_WINDOW * hop).astype(np.float32), 4 * hop)
    return np.asarray(abs(spectra) ** 2 @ _mel_filters(rate, 4 * hop), np.float32)


def levels(power: Floats) -> Floats:
    """1 for the highest power, and 0 for `DECIBELS` below it."""
    scaled: Floats = 1 + 10 / DECIBELS * np.log10(power / power.max() + 1e-12)
    return scaled


def _sounding(power: Floats) -> NDArray[np.bool_]:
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

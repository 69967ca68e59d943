"""Sound files of every kind, as channels at one rate."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from recurra.tasks.transcribe.inputs import UnreadableError

MAX_SECONDS = 120
MAX_SAMPLES = 2**26  # Of all channels together.

_UNKNOWN_LENGTH = 2**62
_DITHER = 2.5 / 2**15  # Editors fill 16-bit silence with noise of a step or two.
_MOST_TAG_BYTES = 2048


def read_rate(file: BinaryIO) -> int:
    with _open(file) as sound:
        return int(sound.samplerate)


def read_channels(file: BinaryIO, rate: int) -> list[NDArray[np.float32]]:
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
        if b"APETAGEX" not in file.read():  # This tag comes last, and may hold a picture.
            raise UnreadableError(
                f"the recording's header gives {sound.frames / sound.samplerate:.1f} s, but "
                f"{size - read:,} more bytes follow. Save it again, as WAV."
            )

"""Generated recordings, in a language of gliding tones."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import recurra

# Each word's first and last pitch, in hertz.
WORDS = {"up": (400, 1500), "off": (2400, 900), "北京": (1800, 3000)}


def say(text, rate=8000, seconds=0.2, pitch=1.0):
    """The samples of the words of `text`, with short pauses between them."""
    parts = []
    for word in text.split():
        hertz = pitch * np.geomspace(*WORDS[word], int(seconds * rate))
        tone = np.sin(2 * np.pi * np.cumsum(hertz) / rate) * np.hanning(len(hertz)) ** 0.5
        parts += [0.5 * tone, np.zeros(rate // 10)]
    return np.concatenate(parts[:-1])


def write_data(folder, count=36, seed=0, rate=8000):
    """Single words, and their list."""
    rng, lines = np.random.default_rng(seed), []
    for number in range(count):
        word = list(WORDS)[number % len(WORDS)]
        samples = say(word, rate, rng.uniform(0.15, 0.25), rng.uniform(0.9, 1.1))
        soundfile.write(folder / f"{number}.wav", samples, rate)
        lines.append(f"{number}.wav\t{word}\n")
    (folder / "words.tsv").write_text("".join(lines), "utf-8")
    return [folder / "words.tsv"]


@functools.cache
def trained():
    with tempfile.TemporaryDirectory() as folder:
        return recurra.train("speech", write_data(Path(folder), 90), hidden=32, layers=1, epochs=60)

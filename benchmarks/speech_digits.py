"""Spoken digits beyond the official split: strings of them, noise, and a speaker never heard.

    python benchmarks/speech_digits.py FOLDER --model digits.recurra
    python benchmarks/speech_digits.py FOLDER --without george

FOLDER holds `fsdd.train.tsv`, `fsdd.test.tsv` and the Free Spoken Digit Dataset's recordings,
which are named DIGIT_SPEAKER_NUMBER.wav. `--model` is scored on the test recordings. `--without`
trains on the other speakers' training recordings, and scores all of that speaker's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import recurra
from recurra.cli import limit_spinning
from recurra.cli.train import keep_freed_memory
from recurra.text.terminal import table

STRINGS = 300


def read(path):
    rows = (line.split("\t") for line in path.read_text("utf-8").splitlines())
    return [(path.parent / name, text) for name, text in rows]


def speaker(pair):
    return pair[0].stem.split("_")[1]


def strings(pairs, rng, pause, mixed=False):
    """Three to seven digits, each followed by up to `pause` seconds of silence."""
    for _ in range(STRINGS):
        voice = speaker(pairs[rng.integers(len(pairs))])
        pool = [pair for pair in pairs if mixed or speaker(pair) == voice]
        chosen = [pool[number] for number in rng.integers(len(pool), size=rng.integers(3, 8))]
        parts = []
        for path, _ in chosen:
            samples, rate = soundfile.read(path)
            parts += [samples, np.zeros(int(rng.uniform(0, pause) * rate))]
        yield np.concatenate(parts), rate, " ".join(text for _, text in chosen)


def in_noise(pairs, rng, decibels):
    """Each digit in the middle of two more seconds, with white noise all through."""
    for path, text in pairs:
        samples, rate = soundfile.read(path)
        noise = rng.normal(0, samples.std() / 10 ** (decibels / 20), len(samples) + 2 * rate)
        yield np.pad(samples, rate) + noise, rate, text


def score(model, recordings):
    with tempfile.TemporaryDirectory() as folder:
        pairs = []
        for number, (samples, rate, text) in enumerate(recordings):
            pairs.append((Path(folder, f"{number}.wav"), text))
            soundfile.write(pairs[-1][0], samples, rate, "FLOAT")
        return recurra.evaluate(model, pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--model", type=Path)
    choice.add_argument("--without", metavar="SPEAKER")
    options = parser.parse_args()
    limit_spinning()
    keep_freed_memory()
    train, test = (read(options.folder / f"fsdd.{part}.tsv") for part in ("train", "test"))
    if options.model:
        model = recurra.load(options.model)
    else:
        test = [pair for pair in train + test if speaker(pair) == options.without]
        if not test:
            parser.error(f"the speakers are {', '.join(sorted(set(map(speaker, train))))}")
        others = [pair for pair in train if speaker(pair) != options.without]
        model = recurra.train("speech", others, progress=True)

    rng = np.random.default_rng(0)
    results = {
        "single digits": recurra.evaluate(model, test),
        "single digits, noise 20 dB down": score(model, in_noise(test, rng, 20)),
        "strings, pauses up to 0.3 s": score(model, strings(test, rng, 0.3)),
        "strings, no pauses": score(model, strings(test, rng, 0)),
    }
    if options.model:
        results["strings, speakers mixed"] = score(model, strings(test, rng, 0.3, mixed=True))
    rows = [
        [name, f"{found.words:,}", f"{found.wer:.2f}%", f"{found.sentence_accuracy:.1f}%"]
        for name, found in results.items()
    ]
    print(*table(["recordings", "words", "word error", "wholly right"], rows), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except recurra.RecurraError as error:
        sys.exit(f"Error: {error}")

"""Read handwritten letters alone, after their neighbours, and between them.

    python examples/letters.py letter.data.gz

The data is Rob Kassel's 52,152 letters of 16 by 8 pixels, in 6,877 words, as prepared by Ben
Taskar. Fold 0 is held out. The three networks differ only in their middle layer.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import recurra.nn
from recurra.text.terminal import table

PIXELS, ALPHABET, HIDDEN, BATCH = 16 * 8, 26, 128, 64


class Reader(nn.Module):
    """Scores for each letter, from `directions` recurrent passes over its word: 0, 1 or 2."""

    def __init__(self, cell, directions):
        super().__init__()
        self.shapes = nn.Sequential(nn.Dropout(0.1), nn.Linear(PIXELS, HIDDEN), nn.ReLU())
        if directions:
            self.context = recurra.nn.Recurrent(cell, HIDDEN, HIDDEN, bidirectional=directions == 2)
            width = self.context.output_size
        else:
            width = 4 * HIDDEN
            self.context = nn.Sequential(nn.Linear(HIDDEN, width), nn.ReLU())
        self.letters = nn.Sequential(nn.Dropout(0.2), nn.Linear(width, ALPHABET))

    def forward(self, pixels, lengths):
        """`pixels` [letters, 128] holds words of `lengths` end to end, so nothing is padded."""
        x = self.shapes(pixels)
        if isinstance(self.context, recurra.nn.Recurrent):
            x, _ = self.context.ragged(x, lengths)
        else:
            x = self.context(x)
        return self.letters(x)


def read_words(path):
    """The words outside fold 0 and those in it, each as its pixels and its letters."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="ascii") as file:
        # A row is: id, letter, the next letter's id or -1, word, position, fold, pixels.
        rows = np.loadtxt(file, np.int32, converters={1: lambda letter: ord(letter) - ord("a")})
    train, test = [], []
    for word in np.split(rows, np.flatnonzero(rows[:-1, 2] == -1) + 1):
        example = torch.tensor(word[:, 6:]).float(), torch.tensor(word[:, 1]).long()
        (train if word[0, 5] else test).append(example)
    return train, test


def join(words):
    pixels, letters = zip(*words, strict=True)
    return torch.cat(pixels), [len(word) for word in letters], torch.cat(letters)


def fit(reader, words, epochs):
    optimizer = torch.optim.AdamW(reader.parameters(), weight_decay=0.05, fused=True)
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(words)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, len(batches), pct_start=0.1)
    for batch in batches:
        pixels, lengths, letters = join(words[number] for number in batch.tolist())
        optimizer.zero_grad()
        nn.functional.cross_entropy(reader(pixels, lengths), letters).backward()
        nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
        optimizer.step()
        schedule.step()


@torch.no_grad()
def accuracies(reader, words):
    """The percentages of letters, and of whole words, that are read correctly."""
    pixels, lengths, letters = join(words)
    right = reader.eval()(pixels, lengths).argmax(1) == letters
    whole = torch.stack([word.all() for word in right.split(lengths)])
    return [100 * each.float().mean().item() for each in (right, whole)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="letter.data or letter.data.gz")
    parser.add_argument("--cell", default="lstm")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    try:
        train, test = read_words(options.data)
    except (OSError, ValueError, TypeError, IndexError) as error:
        parser.error(f"expected Taskar's letter.data, but {options.data} gives: {error}")

    rows = []
    names = ["none", f"{options.cell}, one-way", f"{options.cell}, bidirectional"]
    for directions, name in enumerate(names):
        torch.manual_seed(0)
        started = time.perf_counter()
        reader = Reader(options.cell, directions)
        fit(reader, train, options.epochs)
        seconds = time.perf_counter() - started
        rows.append([name, *(f"{a:.1f}%" for a in accuracies(reader, test)), f"{seconds:.0f} s"])
    print(*table(["context", "letters", "whole words", "training"], rows, left=1), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except recurra.RecurraError as error:
        raise SystemExit(f"Error: {error}") from None

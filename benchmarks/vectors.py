"""Compare sources of vectors by what a linear classifier can read from them alone.

    python benchmarks/vectors.py TRAIN VALID SOURCE...

"Slot" is the accuracy of the slot's name for validation tokens that lie in a slot and were never
seen in training. "Intent" is the accuracy from the normalised mean of a sentence's vectors.
"""

import argparse

import numpy as np

from recurra.tasks.slots.data import read
from recurra.text.tokens import tokenize
from recurra.text.vectors import build


def words_of(text):
    return [token.word for token in tokenize(text)]


def slot_words(examples):
    return [
        (word, span.slot)
        for example in examples
        for span in example.slots
        for word in words_of(example.text[span.start : span.end])
    ]


def accuracy(train, valid, features, penalty):
    """Ridge regression on one-hot labels. Both sets are pairs of an item and its label."""
    x, z = (np.array([features(item) for item, _ in pairs]) for pairs in (train, valid))
    names, numbers = np.unique([label for _, label in train], return_inverse=True)
    y = np.eye(len(names))[numbers]
    x, z = x - x.mean(axis=0), z - x.mean(axis=0)
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    guesses = names[(z @ weights + y.mean(axis=0)).argmax(axis=1)]
    return 100 * np.mean(guesses == [label for _, label in valid])


def score(source, train, valid):
    seen = {word for example in train for word in words_of(example.text)}
    vectors = build(source, seen)

    def of_word(word):
        return vectors.lookup([word])[0] / np.sqrt(vectors.width)

    def of_sentence(text):
        total = vectors.lookup(words_of(text)).sum(axis=0)
        return total / max(np.linalg.norm(total), 1e-9)

    unseen = [pair for pair in slot_words(valid) if pair[0] not in seen]
    intents = ([(example.text, example.intent) for example in part] for part in (train, valid))
    slot = accuracy(sorted(set(slot_words(train))), unseen, of_word, penalty=1)
    intent = accuracy(*intents, of_sentence, penalty=0.5)
    size = sum(tensor.nbytes for tensor in vectors.tensors().values()) / 1e6
    return f"| `{source}` | {slot:.1f} | {intent:.1f} | {size:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("valid")
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--examples", type=int, default=500, help="a seeded sample of TRAIN")
    arguments = parser.parse_args()
    train, valid = read(arguments.train).examples, read(arguments.valid).examples
    sample = np.random.default_rng(0).permutation(len(train))[: arguments.examples]
    print("| Source | Slot | Intent | MB |\n|---|--:|--:|--:|")
    for source in arguments.sources:
        print(score(source, [train[number] for number in sample], valid), flush=True)


if __name__ == "__main__":
    main()

"""Generated trees whose labels follow from their structure, and a model that has learnt them."""

import random
from functools import cache
from pathlib import Path

import recurra

GOOD, BAD = ["good", "fine", "great", "好"], ["bad", "poor", "awful", "差"]
NEUTRAL = ["film", "plot", "the"]


def random_tree(draw, depth=3):
    """A label and its tree. `not` on the left reverses an opinion, and other words leave it."""
    if depth == 0 or draw.random() < 0.2:
        label = draw.choice(["pos", "neg"])
        return label, f"({label} {draw.choice(GOOD if label == 'pos' else BAD)})"
    label, below = random_tree(draw, depth - 1)
    if draw.random() < 0.4:
        label = "neg" if label == "pos" else "pos"
        return label, f"({label} (none not) {below})"
    parts = [f"(none {draw.choice(NEUTRAL)})", below]
    draw.shuffle(parts)
    return label, f"({label} {' '.join(parts)})"


def trees(count, seed=0):
    draw = random.Random(seed)
    return [random_tree(draw)[1] for _ in range(count)]


def deep_tree(depth):
    return "(pos (none the) " * depth + "(pos good)" + ")" * depth


def write_data(folder):
    path = Path(folder) / "trees.txt"
    path.write_text("\n".join(trees(60)) + "\n", "utf-8")
    return [path]


@cache
def trained():
    return recurra.train("tree", trees(300), hidden=16, epochs=12, learning_rate=0.02)

"""A tiny generated language, in which a line's last word depends on one far before it."""

from functools import cache
from pathlib import Path
from random import Random

import recurra

SPOKEN = {"France": "French", "Spain": "Spanish", "Italy": "Italian"}
_NAMES = ("Ann", "Bob", "Eve", "Max")
_GAPS = ("and so now", "and for that reason now", "long ago and so now")


def text(lines=400, seed=0):
    """Lines such as `Ann grew up in Spain and so now speaks fluent Spanish`."""
    random = Random(seed)
    return "".join(
        f"{random.choice(_NAMES)} grew up in {country} {random.choice(_GAPS)} "
        f"speaks fluent {SPOKEN[country]}\n"
        for country in random.choices(list(SPOKEN), k=lines)
    )


def write_data(folder: Path) -> list[Path]:
    path = folder / "text.txt"
    path.write_text(text(), encoding="utf-8")
    return [path]


@cache
def trained(ngram=None):
    """A word model of `text`: an LSTM that has learnt the languages, or an n-gram model."""
    network = {"hidden": 48, "epochs": 16, "window": 16, "batch": 8, "dropout": 0.1}
    settings = {"ngram": ngram} if ngram else network | {"learning_rate": 0.012}
    return recurra.train("lm", text(), unit="word", **settings)

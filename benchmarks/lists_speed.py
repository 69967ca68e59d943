"""What a closed list costs to train with, to load and to predict with, by its size.

    python benchmarks/lists_speed.py [--language zh] [--sizes 0 1000 500000]

The names are made up of random syllables. Times are of the processor, so set
OMP_NUM_THREADS=1. Training and predicting each have a new process.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from random import Random

BOOKING = Path(__file__).parents[1] / "examples" / "booking"
SENTENCES = {"en": "I want to fly from {} to {} on Friday", "zh": "我要订周五从{}到{}的票"}
CITIES = ["origin", "destination"]


def names(language: str, count: int) -> list[str]:
    random, made = Random(0), dict[str, None]()
    syllables = [a + b + c for a in "bcdfghklmnprstvw" for b in "aeiou" for c in ["", *"lnrs"]]
    parts = syllables if language == "en" else [chr(0x4E00 + 7 * n) for n in range(2500)]
    while len(made) < count:
        name = "".join(random.choices(parts, k=random.randint(3, 4))).title()
        made[random.choice(["", "", "", "North ", "San "]) * (language == "en") + name] = None
    return list(made)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def train(language: str, folder: Path) -> None:
    import recurra

    given = folder / "list.csv"
    options = {"lookups": dict.fromkeys(CITIES, given), "closed": CITIES} if given.exists() else {}
    data, output = BOOKING / f"{language}.yml", folder / "model.recurra"
    taken = seconds(lambda: recurra.train("slots", data, output, **options))
    print(f"  training {taken:.0f} s, file {output.stat().st_size / 1e6:.1f} MB")


def predict(language: str, folder: Path) -> None:
    import recurra

    models, some = [], names(language, 1000)
    print(
        f"  loading {seconds(lambda: models.append(recurra.load(folder / 'model.recurra'))):.2f} s"
    )
    (model,), sentence = models, SENTENCES[language]
    listed = [sentence.format(*some[n : n + 2]) for n in range(300)]
    misspelt = [sentence.format(a, b[0] + b[2] + b[1] + b[3:]) for a, b in pairwise(some[:301])]
    print(f"  the first misspelt name {1e3 * seconds(lambda: model.predict(misspelt[0])):.0f} ms")
    for title, texts, options in [
        ("listed names", listed, {}),
        ("a misspelt name", misspelt, {}),
        ("100 names in lookups", listed, {"lookups": {"origin": some[:100]}}),
        ("1,000 names in lookups", listed[:50], {"lookups": {"origin": some}}),
    ]:
        taken = seconds(lambda t=texts, o=options: [model.predict(text, **o) for text in t])
        print(f"  a sentence with {title} {1e3 * taken / len(texts):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--language", choices=SENTENCES, default="en")
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 1000, 500_000])
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.step:
        {"train": train, "predict": predict}[given.step[0]](given.language, Path(given.step[1]))
        return
    for size in given.sizes:
        print(f"{size:,} names", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            rows = [f"{name},id{n}\n" for n, name in enumerate(names(given.language, size))]
            if rows:
                Path(folder, "list.csv").write_text("".join(rows), "utf-8")
            for step in ("train", "predict"):
                command = [__file__, "--language", given.language, "--step", step, folder]
                subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()

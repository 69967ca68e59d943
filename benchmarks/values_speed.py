"""What resolving adds to a prediction, for each slot that has a kind.

    python benchmarks/values_speed.py MODEL DATA SLOT=KIND...

The model's own kinds are replaced. The first round meets every phrase for the first time, and later
ones find the parses cached, as a server mostly does.
"""

import argparse
import time
from dataclasses import replace

import recurra
from recurra.tasks.slots.data import read
from recurra.tasks.slots.model import SlotModel


def seconds(model: SlotModel, texts: list[str]) -> float:
    started = time.perf_counter()
    for text in texts:
        model.predict(text)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data", help="labelled examples, of which only the texts are used")
    parser.add_argument("kinds", nargs="+")
    options = parser.parse_args()
    file, kinds = recurra.load(options.model).file, dict(own.split("=") for own in options.kinds)
    plain, full = (
        SlotModel(replace(file, settings=file.settings | {"kinds": k})) for k in ({}, kinds)
    )
    texts = [example.text for example in read(options.data).examples]
    counts = [sum(slot.slot in kinds for slot in found.slots) for found in plain.predict(texts)]
    texts = [text for text, count in zip(texts, counts, strict=True) if count]
    for kind in kinds.values():  # The libraries load once.
        recurra.resolve("一百二十 in Tokyo time", kind, span=(0, 4))
    rounds = [(seconds(full, texts), seconds(plain, texts)) for _ in range(9)]
    later, base = min(own for own, _ in rounds[1:]), min(own for _, own in rounds)
    print(f"{sum(counts):,} values in {len(texts):,} sentences. Microseconds that each adds:")
    for name, own in ("first round", rounds[0][0]), ("later rounds", later):
        print(f"{name:<14}{(own - base) / sum(counts) * 1e6:6.0f}")


if __name__ == "__main__":
    main()

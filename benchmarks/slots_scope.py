"""The share of sentences that small models mark out of scope: foreign ones, and proper ones.

    python benchmarks/slots_scope.py CORPORA

CORPORA holds the folders atis, clinc150, massive-zh and smp2019.
"""

import argparse
import json
import statistics
from pathlib import Path

import recurra

BOOKING = Path(__file__).parents[1] / "examples" / "booking"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    corpora = parser.parse_args().corpora

    def texts(name: str, only: tuple[str, ...] = ("",), but: tuple[str, ...] = ()) -> list[str]:
        lines = (corpora / name / "test.jsonl").read_text("utf-8").splitlines()
        examples = (each for each in map(json.loads, lines) if each["intent"].startswith(only))
        return [each["text"] for each in examples if not each["intent"].startswith(but)]

    foreign = (corpora / "clinc150/foreign-test.txt").read_text("utf-8").splitlines()
    chinese = texts("massive-zh", but=("transport", "general_greet"))
    for data, *both in [
        (BOOKING / "en.yml", foreign, texts("atis", ("atis_flight", "atis_airfare"))),
        (BOOKING / "zh.yml", chinese, texts("smp2019", ("train.QUERY", "flight.QUERY"))),
        (corpora / "clinc150/train-10.jsonl", foreign, texts("clinc150")),
    ]:
        models = [recurra.train("slots", data, seed=seed) for seed in range(3)]
        for name, own in zip(["foreign", "proper"], both, strict=True):
            share = statistics.mean(not p.in_scope for model in models for p in model.predict(own))
            print(f"{data.name}: {share:.1%} of {len(own):,} {name} sentences", flush=True)


if __name__ == "__main__":
    main()

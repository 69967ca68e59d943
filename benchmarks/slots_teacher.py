"""What each step from the plain model to a teacher with logs gains and costs, on test splits.

    python benchmarks/slots_teacher.py CORPORA [--data snips/train-70] [--steps teacher+logs]

CORPORA holds snips, massive-en, massive-zh and clinc150, with atis and smp2019 for chatter. Each
has its training files, test.jsonl, and unlabelled.txt with 6,000 other training sentences. The
teachers are downloaded on first use.
"""

import argparse
import json
import statistics
import tempfile
from itertools import product
from pathlib import Path

from slots_accuracy import RECURRA, measured, rejected, show

import recurra

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
CHINESE = "google-bert/bert-base-chinese", "google-bert/bert-base-chinese"
# Each training file's vectors and teacher, and a file of sentences that are chatter to it.
DATA = {
    "snips/train-70": (*ENGLISH, "clinc150/unlabelled.txt"),
    "snips/train-10": (*ENGLISH, "clinc150/unlabelled.txt"),
    "massive-en/train-10": (*ENGLISH, "atis/train.jsonl"),
    "massive-zh/train-10": (*CHINESE, "smp2019/train.jsonl"),
    "clinc150/train-10": (*ENGLISH, "snips/unlabelled.txt"),
    "snips/train": (*ENGLISH, None),
}
STEPS = ["plain", "vectors", "logs", "chatter", "teacher", "teacher+logs"]


def lines(path: Path) -> list[str]:
    found = path.read_text("utf-8").splitlines()
    return [json.loads(line)["text"] for line in found] if path.suffix == ".jsonl" else found


def options_for(corpora: Path, data: str, step: str, scratch: Path) -> list | None:
    """None for a step that needs logs, of which a whole corpus leaves none."""
    vectors, teacher, foreign = DATA[data]
    logs = (corpora / data).with_name("unlabelled.txt")
    if foreign is None and step in ("logs", "chatter", "teacher+logs"):
        return None
    if step == "chatter":  # A third of the lines come from another corpus.
        own, other = lines(logs), lines(corpora / foreign)
        logs = scratch / "mixed.txt"
        logs.write_text("\n".join(own[: 2 * len(own) // 3] + other[: len(own) // 3]), "utf-8")
    return [
        *(["--valid", logs.with_name("valid.jsonl")] if foreign is None else []),
        *(["--vectors", vectors] if step == "vectors" else []),
        *(["--teacher", teacher] if "teacher" in step else []),
        *(["--unlabelled", logs] if "logs" in step or step == "chatter" else []),
    ]


def run(corpora: Path, data: str, options: list, path: Path) -> dict[str, float]:
    train = [*RECURRA, "train", "slots", corpora / f"{data}.jsonl", "-o", path, *options]
    seconds, megabytes = measured(train)
    model, test = recurra.load(path), (corpora / data).with_name("test.jsonl")
    return recurra.evaluate(model, test).headline() | {
        "own_rejected": rejected_of(model, test),
        "foreign_rejected": rejected_of(model, corpora / "clinc150/foreign-test.txt"),
        "train_seconds": seconds,
        "train_mb": megabytes,
        "file_mb": path.stat().st_size / 1e6,
    }


def rejected_of(model, path: Path) -> float:
    return rejected([prediction.to_json() for prediction in model.predict(lines(path))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.recurra")
        for data, step in product(given.data, given.steps):
            if (options := options_for(given.corpora, data, step, Path(folder))) is not None:
                runs = [
                    run(given.corpora, data, [*options, "--seed", s], path) for s in given.seeds
                ]
                show(f"{data} {step}", {k: statistics.mean(r[k] for r in runs) for k in runs[0]})


if __name__ == "__main__":
    main()

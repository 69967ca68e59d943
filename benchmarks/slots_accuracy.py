"""Train with the real command on a corpus, and score its test split.

    python benchmarks/slots_accuracy.py FOLDER [--train train-70] [--scorer score.py] [OPTION...]

FOLDER holds train.jsonl, test.jsonl and perhaps valid.jsonl. Validation data is given only with
the full training set, since a user with little data has none. Other options go to `recurra train`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RECURRA = [sys.executable, "-m", "recurra"]


def measured(command: list) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - started, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def output_of(command: list, given: str = "") -> str:
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout


def records(lines: str) -> list[dict]:
    return [json.loads(line) for line in lines.split("\n") if line]


def answers(model: Path, examples: list[dict]) -> str:
    texts = "".join(example["text"] + "\n" for example in examples)
    return output_of([*RECURRA, "predict", model, "--json"], texts)


def calibration_error(gold: list[dict], predicted: list[dict]) -> float:
    """The intents' expected calibration error, over ten bins of equal width."""
    gaps = [0.0] * 10
    for wanted, found in zip(gold, predicted, strict=True):
        right = wanted["intent"] == found["intent"]
        gaps[min(int(10 * found["confidence"]), 9)] += found["confidence"] - right
    return sum(map(abs, gaps)) / len(gold)


def rejected(predicted: list[dict]) -> float:
    return 100 * statistics.mean(not prediction["in_scope"] for prediction in predicted)


def run(options: argparse.Namespace, extra: list[str], seed: int, folder: Path) -> dict[str, float]:
    test, valid = options.folder / "test.jsonl", options.folder / "valid.jsonl"
    model, data = folder / "model.recurra", options.folder / f"{options.train}.jsonl"
    given = ["--valid", valid] if options.train == "train" and valid.exists() else []
    train = [*RECURRA, "train", "slots", data, "-o", model, "--seed", str(seed), *given, *extra]
    figures = dict(zip(["train_seconds", "train_mb"], measured(train), strict=True))

    gold = records(test.read_text(encoding="utf-8"))
    lines = answers(model, gold)
    scores = json.loads(output_of([*RECURRA, "eval", model, test, "--json"]))
    figures |= {key: scores[key] for key in ("slot_f1", "intent_accuracy", "sentence_accuracy")}
    if options.scorer:
        (folder / "predicted.jsonl").write_text(lines, encoding="utf-8")
        scorer = [sys.executable, options.scorer, test, folder / "predicted.jsonl"]
        if not (second := json.loads(output_of(scorer))).items() <= figures.items():
            sys.exit(f"The scorer gives {second}, but `recurra eval` gives {figures}.")
    figures["calibration_error"] = calibration_error(gold, records(lines))
    figures["own_rejected"] = rejected(records(lines))
    if options.foreign:
        foreign = records(options.foreign.read_text(encoding="utf-8"))
        figures["foreign_rejected"] = rejected(records(answers(model, foreign)))
    cold = measured([*RECURRA, "predict", model, gold[0]["text"]])
    figures |= zip(["cold_seconds", "cold_mb"], cold, strict=True)
    return figures | {"file_mb": model.stat().st_size / 1e6}


def show(name: str, figures: dict[str, float]) -> None:
    print(json.dumps({"run": name} | {k: round(v, 3) for k, v in figures.items()}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", default="train", help="the training file's name, less .jsonl")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--scorer", help="a script of GOLD PREDICTED that must agree with eval")
    parser.add_argument("--foreign", type=Path, help="sentences of another domain, as JSON Lines")
    options, extra = parser.parse_known_args()
    runs = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(run(options, extra, seed, Path(folder)))
        show(f"seed {seed}", runs[-1])
    show("mean", {key: statistics.mean(each[key] for each in runs) for key in runs[0]})


if __name__ == "__main__":
    main()

"""Train the slot model on ATIS with every cell, and record how quickly each learns.

    python examples/guide/atis.py corpora/atis [--only gru/both] [--seeds 0]

The folder holds train.jsonl, valid.jsonl and test.jsonl. The results go to
results/atis.jsonl, from which tables.py and draw.py make the guide's table and plot.
Its seconds are the processor time of the training steps alone, on one thread.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import results
import torch

from recurra import training
from recurra.tasks.slots.data import Dataset, Example, read
from recurra.tasks.slots.metrics import evaluate
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.training import SlotObjective

ONE_WAY = ("elman", "jordan", "lstm", "gru")
BOTH_WAYS = (*ONE_WAY, "elman-relu", "elman-linear", "peephole", "mlstm", "gru-original")
MODELS = ("none/token", *(f"{c}/one-way" for c in ONE_WAY), *(f"{c}/both" for c in BOTH_WAYS))
EPOCHS = 6
CHECKS_AN_EPOCH = 2


class Watched(SlotObjective):
    """The objective of `recurra train slots`, validated more often and with a stopwatch."""

    def __init__(self, data: Dataset, valid: Sequence[Example], settings: Settings) -> None:
        super().__init__(data, valid, settings)
        self.curve: list[dict[str, float]] = []
        self.seconds = 0.0
        self.since: float | None = None

    def options(self) -> training.Options:
        return replace(super().options(), epochs=EPOCHS * CHECKS_AN_EPOCH, validate_every=1)

    def batches(self, seed: int, epoch: int) -> Sequence[Sequence[int]]:
        """The loop validates between its epochs, so each of them is a part of a real one."""
        self.since = time.process_time()
        whole, part = divmod(epoch, CHECKS_AN_EPOCH)
        return super().batches(seed, whole)[part::CHECKS_AN_EPOCH]

    def validate(self) -> training.Validation | None:
        self.seconds += time.process_time() - self.since
        found = super().validate()
        epoch = (len(self.curve) + 1) / CHECKS_AN_EPOCH
        point = {"epoch": epoch, "seconds": self.seconds, "slot_f1": found.scores["slot F1"]}
        self.curve.append({name: round(value, 2) for name, value in point.items()})
        return found


def run(folder: Path, model: str, seed: int) -> dict:
    """Train one model. The test split is scored once, with the best validated weights."""
    cell, way = model.split("/")
    train, valid, test = (read([folder / f"{part}.jsonl"]) for part in ("train", "valid", "test"))
    objective = Watched(
        train, valid.examples, Settings(cell=cell, one_way=way == "one-way", seed=seed)
    )
    training.train(objective, objective.options())
    scores = evaluate(objective.model(), test.examples).headline()
    encoder = objective.network.encoder or objective.network.dense
    return {
        "weights": sum(weight.numel() for weight in encoder.parameters()),
        "test": {name: round(value, 2) for name, value in scores.items()},
        "valid": objective.curve,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS, metavar="CELL/WAY")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for seed in arguments.seeds:
        for model in arguments.only:
            measured = run(arguments.folder, model, seed)
            results.record("atis", {"model": model, "seed": seed}, measured)

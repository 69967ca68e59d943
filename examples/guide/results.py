"""Keep what the experiments measure, a line for a run, so that drawing needs no training."""

import json
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / "results"


def read(experiment: str, **wanted: object) -> list[dict]:
    """The runs whose settings are as `wanted`."""
    path = FOLDER / f"{experiment}.jsonl"
    runs = map(json.loads, path.read_text("utf-8").splitlines() if path.exists() else ())
    return [run for run in runs if wanted.items() <= run.items()]


def record(experiment: str, settings: dict, measured: dict) -> None:
    """Add a run, in place of any earlier one with the same settings."""
    others = [run for run in read(experiment) if not settings.items() <= run.items()]
    lines = (json.dumps(run) + "\n" for run in [*others, settings | measured])
    (FOLDER / f"{experiment}.jsonl").write_text("".join(lines), "utf-8")
    print("Finished", *settings.values(), file=sys.stderr)

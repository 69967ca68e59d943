"""A slot model's speed in this checkout beside that in another, such as the last release.

    git worktree add ../release COMMIT
    python benchmarks/slots_versions.py ../release MODEL DATA [--own-model MODEL]

Each side has a process of its own, and their rounds are interleaved. MODEL must open in both.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from recurra.tasks.slots.data import read

ROUNDS = 15
WORKER = """
import json, sys, time, recurra
model, texts = recurra.load(sys.argv[1]), json.loads(input())
jobs = {"one": lambda: [*map(model.predict, texts)], "list": lambda: model.predict(texts)}
for line in sys.stdin:
    started = time.perf_counter()
    jobs[line.strip()]()
    print((time.perf_counter() - started) / len(texts), flush=True)
"""


class Side:
    def __init__(self, checkout: Path, model: str, texts: list[str]) -> None:
        self.model, self.text = model, texts[0]
        self.variables = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src")}
        self.worker = subprocess.Popen(
            [sys.executable, "-c", WORKER, model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.variables,
            text=True,
        )
        print(json.dumps(texts), file=self.worker.stdin)

    def seconds(self, job: str) -> float:
        if job != "cold":
            print(job, file=self.worker.stdin, flush=True)
            return float(self.worker.stdout.readline())
        command = [sys.executable, "-m", "recurra", "predict", self.model, self.text]
        started = time.perf_counter()
        subprocess.run(command, env=self.variables, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("model")
    parser.add_argument("data", help="labelled examples, of which only the texts are used")
    parser.add_argument("--own-model", help="the model for this checkout, if it is another file")
    options = parser.parse_args()
    texts = [example.text for example in read(options.data).examples]
    here = Side(Path(__file__).parents[1], options.own_model or options.model, texts)
    sides = here, Side(options.other, options.model, texts)
    jobs = {
        "one": ("One sentence, µs", 1e6),
        "list": ("A sentence of a list, µs", 1e6),
        "cold": ("A cold `recurra predict`, ms", 1e3),
    }
    print(f"{'':<30}{'this':>8}{'other':>8}{'ratio':>7}")
    for job, (title, unit) in jobs.items():
        rounds = [[side.seconds(job) for side in sides] for _ in range(1 + ROUNDS)][1:]
        ours, theirs = (unit * statistics.median(own) for own in zip(*rounds, strict=True))
        print(f"{title:<30}{ours:8.0f}{theirs:8.0f}{theirs / ours:7.2f}")
    for side in sides:
        side.worker.communicate()


if __name__ == "__main__":
    main()

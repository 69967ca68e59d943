"""Sentences a second through `recurra predict --json`, from pipe to pipe.

    python benchmarks/bulk_predict.py MODEL DATA [--sentences N]

The sentences of the slot data are repeated up to the count. Starting the command is included.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from typing import IO

from recurra.tasks.slots.data import read

ROUNDS = 3


def seconds(model: str, lines: IO[bytes], count: int) -> float:
    lines.seek(0)
    command = [sys.executable, "-m", "recurra", "predict", model, "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=lines, stdout=subprocess.PIPE) as child:
        assert child.stdout
        answers = sum(chunk.count(b"\n") for chunk in iter(child.stdout.read1, b""))
    assert (child.returncode, answers) == (0, count)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--sentences", type=int, default=200_000)
    arguments = parser.parse_args()
    texts = [example.text for example in read([arguments.data]).examples]
    with tempfile.TemporaryFile() as lines:
        lines.writelines(f"{text}\n".encode() for text in islice(cycle(texts), arguments.sentences))
        times = [seconds(arguments.model, lines, arguments.sentences) for _ in range(ROUNDS)]
    rates = [arguments.sentences / each for each in times]
    print(f"{statistics.median(rates):,.0f} sentences a second", end=" ")
    print(f"({min(rates):,.0f} to {max(rates):,.0f} over {ROUNDS} rounds)")


if __name__ == "__main__":
    main()

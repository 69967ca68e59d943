"""Short runs of every task, unbroken and interrupted. Run as a module, it does all of them."""

import json
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import recurra
from recurra.tasks import TASKS
from recurra.training import loop
from support.sharing import shared_work
from support.slot_models import travel


def write_data(task, folder):
    folder.mkdir(exist_ok=True)
    if task != "slots":
        return import_module(f"support.{task}_data").write_data(folder)
    (folder / "data.jsonl").write_text("\n".join(map(json.dumps, travel())))
    return [folder / "data.jsonl"]


def train(task, data, output=None, **settings):
    return recurra.train(task, data, output, hidden=8, epochs=2, progress=True, **settings)


def train_twice(task, folder):
    """Write `unbroken`, and `resumed` from a run that got Ctrl-C in its second step."""
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    data = write_data(task, folder / f"{task}-data-{rank}")
    train(task, data, folder / f"{task}.unbroken")
    reseed = loop.reseed
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.

    def interrupting(device, seed, step, rank):
        if (step, rank) == (1, size - 1):
            signal.raise_signal(signal.SIGINT)
        return reseed(device, seed, step, rank)

    with patch.object(loop, "reseed", interrupting), suppress(KeyboardInterrupt):
        train(task, data, folder / f"{task}.resumed")
        raise AssertionError("the run was not interrupted")
    train(task, data, folder / f"{task}.resumed", resume=True)


if __name__ == "__main__":
    with shared_work():
        for name in TASKS:
            train_twice(name, Path(sys.argv[1]))

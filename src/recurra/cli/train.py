"""`recurra train`, with a subcommand for each task."""

import ctypes
import os
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading
from recurra.cli.output import plain
from recurra.errors import RecurraError

app = typer.Typer(no_args_is_help=True, help="Train a model for a task.")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@app.command()
def slots(
    data: reading.Data,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    valid: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="Examples that choose the best epoch and calibrate."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
    cell: chosen.Cell = None,
    layers: chosen.Layers = None,
    hidden: chosen.Hidden = None,
    one_way: chosen.OneWay = None,
    epochs: chosen.Epochs = None,
    minutes: chosen.Minutes = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    vectors: chosen.Vectors = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SLOT=KIND", help="Resolve a slot's text to a date, time, number or datetime."
        ),
    ] = None,
    scope_threshold: chosen.ScopeThreshold = None,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    text_column: reading.TextColumn = None,
    intent_column: reading.IntentColumn = None,
    slot_column: reading.SlotColumn = None,
    lookup: reading.Lookup = None,
) -> None:
    """Learn intents and slots from labelled sentences."""
    started = time.perf_counter()
    from recurra import api
    from recurra.tasks.slots.data import read

    api.check_output(output, [*data, *(valid or [])])
    keep_freed_memory()
    layout = (encoding, sheet, text_column, intent_column, slot_column)
    api.train(
        "slots",
        read(data, **reading.read_options(*layout, lookup)),
        output,
        valid=read(valid, **reading.read_options(*layout)) if valid else None,
        resume=resume,
        progress=True,
        kinds=_kinds(kind or []),
        **chosen.given(
            cell=cell,
            layers=layers,
            hidden=hidden,
            one_way=one_way,
            epochs=epochs,
            minutes=minutes,
            seed=seed,
            learning_rate=learning_rate,
            vectors=vectors,
            scope_threshold=scope_threshold,
            device=device,
        ),
    )
    from recurra.training import is_leader

    if is_leader():
        size, seconds = Path(output).stat().st_size / 1e6, time.perf_counter() - started
        print(f"Wrote {plain(output)} ({size:.1f} MB) in {seconds:.0f} s.", file=sys.stderr)


def _kinds(options: list[str]) -> dict[str, str]:
    """Each option is `SLOT=KIND` or `SLOT,SLOT=KIND`."""
    kinds: dict[str, str] = {}
    for option in options:
        names, _, kind = option.rpartition("=")
        if not names:
            raise RecurraError(f"Expected --kind SLOT=KIND, such as day=date, got {option!r}.")
        for name in map(str.strip, names.split(",")):
            if kinds.setdefault(name, kind) != kind:
                raise RecurraError(f"Expected one kind for {name!r}, got {kinds[name]} and {kind}.")
    return kinds


def limit_spinning() -> None:
    """Shorten OpenMP's wait, which on a busy machine makes a step tens of times slower.

    It must come before PyTorch is imported, and leaves a user's own choice alone.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's buffers to the system, only to fault them in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)

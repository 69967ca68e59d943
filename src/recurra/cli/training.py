"""What the subcommands of `recurra train` share."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from recurra.cli.model_options import given
from recurra.cli.process import keep_freed_memory
from recurra.text.terminal import plain

Output = Annotated[
    str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Valid = Annotated[
    list[Path] | None,
    typer.Option(metavar="DATA", help="Data that chooses the best epoch. Repeat for each file."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")]


def run(task: str, data: object, output: str, **options: Any) -> None:
    """Train with the `options` of `recurra.train` that are not None, and say what was written."""
    started = time.perf_counter()
    from recurra import api

    keep_freed_memory()
    api.train(task, data, output, progress=True, **given(**options))
    from recurra.training import is_leader

    if is_leader():
        size, seconds = Path(output).stat().st_size, time.perf_counter() - started
        print(f"Wrote {plain(output)} ({decimal(size)}) in {seconds:.0f} s.", file=sys.stderr)

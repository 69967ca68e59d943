"""The `recurra` command. Each subcommand imports what it needs only when it runs."""

import gc
import os
import sys


def limit_spinning() -> None:
    """Shorten OpenMP's wait, which on a busy machine makes a step tens of times slower.

    It must come before PyTorch is imported, and leaves a user's own choice alone.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. Its imports come late, so that Ctrl-C is quiet from the start."""
    try:
        limit_spinning()
        if arguments is None:  # The process is the command's own.
            # Imports, compiling and reading make many objects, which would be walked in vain.
            gc.set_threshold(100_000)
        from recurra.cli.app import run

        run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        sys.exit(130)

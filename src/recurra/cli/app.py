"""The parser of the command line, and the messages that end a command."""

import errno
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from recurra.cli import data, predict, tools, train
from recurra.cli.options import with_options
from recurra.cli.output import complain, prepare_streams
from recurra.errors import RecurraError
from recurra.kernels.cpu import threads
from recurra.tasks.options import OptionTable
from recurra.text.terminal import best_effort

_COMMANDS: dict[str, Callable[..., None]] = {
    "predict": predict.predict,
    "eval": train.evaluate,
    "explain": tools.explain,
    "generate": predict.generate,
    "check": data.check,
    "convert": data.convert,
    "serve": tools.serve,
    "export": tools.export,
    "cells": tools.cells,
}


def build(arguments: Sequence[str]) -> typer.Typer:
    """The parser for one command line. Only the subcommand that it names asks the tasks."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    name, task, *_ = *(word for word in arguments if word != "--"), None, None
    if name in _COMMANDS:
        app.command(name)(with_options(_COMMANDS[name], _task_options(name, arguments)))
        return app
    for each, command in _COMMANDS.items():
        app.command(each)(with_options(command, {}))
    trainers = typer.Typer(no_args_is_help=True, help="Train a model for a task.")
    app.add_typer(trainers, name="train")
    if name == "train":
        train.add_commands(trainers, task)
    return app


def _task_options(command: str, arguments: Sequence[str]) -> OptionTable:
    match command:
        case "predict":
            return predict.task_options(arguments)
        case "eval":
            return train.evaluation_options()
        case "check" | "convert":
            return data.task_options(command)
        case "serve":
            return tools.serving_options()
    return {}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"recurra {version('recurra')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn labelled examples into a small recurrent model that is ready to ship."""


def run(arguments: list[str]) -> None:
    """Run the command and exit. A user's mistake gives one message, and no traceback."""
    prepare_streams()
    if (quota := threads.quota()) is not None:  # PyTorch and BLAS read this as they are imported.
        os.environ.setdefault("OMP_NUM_THREADS", str(quota))
    try:
        try:
            build(arguments)(arguments, prog_name="recurra")
        finally:
            sys.stdout.flush()
    except RecurraError as error:
        complain(str(error))
        sys.exit(1)
    except MemoryError:
        complain("Out of memory. Use less data or a smaller model.")
        sys.exit(1)
    except OSError as error:
        if error.errno == errno.EBADF:
            complain("Standard input or output is closed. Connect it to a file or a pipe.")
        elif not isinstance(error, BrokenPipeError):
            complain(f"{error.filename or 'Input or output failed'}: {error.strerror or error}.")
        # Python flushes standard output once more as it exits, which would fail again.
        sys.stdout = best_effort(sys.stdout)
        sys.exit(1)

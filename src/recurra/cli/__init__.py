"""The `recurra` command. Each subcommand imports what it needs only when it runs."""

import io
import sys
from typing import Annotated

import typer

from recurra.cli import (
    cells,
    check,
    convert,
    evaluate,
    explain,
    export,
    generate,
    lm,
    predict,
    serve,
    slots,
    transcribe,
    translate,
    tree,
)
from recurra.cli.output import complain
from recurra.cli.process import limit_spinning
from recurra.errors import RecurraError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
train = typer.Typer(no_args_is_help=True, help="Train a model for a task.")
train.command("slots")(slots.train)
train.command("lm")(lm.train)
train.command("translate")(translate.train)
train.command("tree")(tree.train)
train.command("ocr", help="Learn to read images of lines of text.")(transcribe.train)
train.command("speech", help="Learn to write down recordings.")(transcribe.train)
app.add_typer(train, name="train")
app.command("predict")(predict.predict)
app.command("eval")(evaluate.evaluate)
app.command("explain")(explain.explain)
app.command("generate")(generate.generate)
app.command("check")(check.check)
app.command("convert")(convert.convert)
app.command("serve")(serve.serve)
app.command("export")(export.export)
app.command("cells")(cells.cells)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"recurra {version('recurra')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn labelled examples into a small recurrent model that is ready to ship."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. A user's mistake gives one message, and no traceback."""
    limit_spinning()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(arguments, prog_name="recurra")
        finally:
            sys.stdout.flush()
    except RecurraError as error:
        complain(str(error))
        sys.exit(1)
    except MemoryError:
        complain("Out of memory. Use less data or a smaller model.")
        sys.exit(1)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            complain(f"{error.filename or 'Input or output failed'}: {error.strerror or error}.")
        # Python flushes standard output once more as it exits, which would fail again.
        sys.stdout = io.StringIO()
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)

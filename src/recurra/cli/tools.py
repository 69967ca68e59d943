"""`recurra explain`, `serve`, `export` and `cells`."""

import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recurra import tasks
from recurra.cli.options import ModelPath, merged, refuse
from recurra.cli.output import print_json, written
from recurra.errors import ExportWarning, RecurraError
from recurra.tasks.options import OptionTable
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.graph import Cell
    from recurra.tasks.base import Model


def explain(
    model: ModelPath,
    text: Annotated[str, typer.Argument(metavar="INPUT", help="A text, or a bracketed tree.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="PAGE.html", help="The page to write.")
    ],
    asked: Annotated[
        list[str] | None,
        typer.Option(metavar="SLOT", help="The slot that the input answers. Repeat for several."),
    ] = None,
) -> None:
    """Write one HTML page that shows what a model makes of an input, and why."""
    from recurra import api, modelfile
    from recurra.explain import is_page, page

    target = Path(output)
    if target.is_dir() or output.endswith(("/", os.sep)):
        raise RecurraError(f"{output} names a folder. Name a file, such as {target / 'page.html'}.")
    modelfile.check_replaceable(output, is_own=is_page, kind="a page from `recurra explain`")
    loaded = api.load(model)
    if asked and "asked" not in tasks.find(loaded.task).prediction_options:
        refuse(["--asked"], loaded.task)
    html = page(loaded, text, asked=asked).encode()
    with modelfile.replacing(output) as stream:
        stream.write(html)
    print(f"{written(output)}. Open it in a browser.", file=sys.stderr)


def serving_options() -> OptionTable:
    """Those that adjust a model which can be served."""
    return merged(task.model_options for task in tasks.every() if task.can_serve)


def serve(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A slot or language model. It may be replaced.")
    ],
    host: Annotated[
        str, typer.Option(metavar="H", help="The address to listen on; 0.0.0.0 is all of them.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="P", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    workers: Annotated[
        int, typer.Option(metavar="N", min=1, max=256, help="Processes; one can fill a core.")
    ] = 1,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="SECRET",
            help="What clients must send. The variable RECURRA_TOKEN keeps it out of `ps`.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that a proxy sends as Host. Repeat for several."),
    ] = None,
    cors: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A site whose pages may call. Repeat for several."),
    ] = None,
    log_predictions: Annotated[
        bool,
        typer.Option("--log-predictions", help="Print every sentence with its answer, as JSON."),
    ] = False,
    **given: Any,
) -> None:
    """Answer over HTTP, also in Rasa's protocol, with a page to try the model."""
    from recurra import serve as server

    # Not Typer's `envvar`, which takes an empty variable for no token at all.
    token = os.environ.get("RECURRA_TOKEN") if token is None else token
    options = server.Options(
        model,
        host,
        token and token.strip(),
        allow_host or (),
        cors or (),
        given.get("scope_threshold"),
        log_predictions,
    )
    server.run(options, port, workers)


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A trained model's file.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="FILE.wasm; libNAME.so, .a, .dylib or .dll; FILE.onnx; or with --int8 "
            "SMALL.recurra for a model of any task.",
        ),
    ],
    target: Annotated[
        str | None,
        typer.Option(
            metavar="TRIPLE",
            help="A library's machine, such as aarch64-linux-gnu, or `native` for this processor.",
        ),
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Round the weights to eight bits.")] = False,
) -> None:
    """Write a model as WebAssembly, a C library or ONNX, or in a smaller file."""
    from recurra import api, modelfile
    from recurra.export import to_int8, to_onnx
    from recurra.export.int8 import rounded
    from recurra.export.native import SUFFIXES

    suffix = output.suffix.lower()
    as_onnx, as_native = suffix == ".onnx", suffix in SUFFIXES
    # With a name such as m.tflite, a file of Recurra's would pass for another format.
    if not (as_onnx or as_native or (int8 and suffix in (".recurra", model.suffix.lower()))):
        raise RecurraError(
            "Expected -o FILE.wasm, a library (libNAME.so, .a, .dylib or .dll), FILE.onnx, or "
            f"SMALL.recurra with --int8, but got -o {output}."
        )
    if target is not None and not as_native:
        raise RecurraError(f"--target is for a C library, but {output} runs on any machine.")
    file = modelfile.read(model)
    # Each exporter goes on to refuse a file that is not an earlier export of its own.
    modelfile.check_replaceable(output, sources=[model], is_own=lambda _: True, kind="an export")
    if as_onnx and not api.task_of(file).can_export:
        able = " and ".join(task.noun for task in tasks.every() if task.can_export)
        raise RecurraError(
            f"Only {able} models export to ONNX, but {model} is for {file.task}. Run it with "
            "recurra.load or `recurra predict`, or make it smaller with -o SMALL.recurra --int8."
        )
    if as_native and not api.task_of(file).can_stand_alone:
        able = " and ".join(task.noun for task in tasks.every() if task.can_stand_alone)
        raise RecurraError(
            f"Only {able} models export to WebAssembly or C, but {model} is for {file.task}. "
            "Run it with recurra.load or `recurra predict`."
        )
    loaded = api.from_file(file)
    if as_native:
        _export_native(loaded, output, target, int8)
        return
    if as_onnx:
        with warnings.catch_warnings(action="ignore", category=ExportWarning):
            to_onnx(rounded(loaded) if int8 else loaded, output)
        for difference in (differences := loaded.export_warnings()):
            print(plain(difference), file=sys.stderr)
        note = f"ONNX Runtime repeats the {'network' if differences else 'model'}'s results"
    else:
        to_int8(loaded, output)
        note = f"{model.stat().st_size / output.stat().st_size:.1f} times smaller"
    print(f"{written(output)}: {note}.", file=sys.stderr)


def _export_native(model: "Model", output: Path, target: str | None, int8: bool) -> None:
    from recurra.export import to_native

    with warnings.catch_warnings(action="ignore", category=ExportWarning):
        done = to_native(model, output, target=target, int8=int8)
    companions = " and ".join(path.name for path in done.files[1:])
    note = "it repeats the predictor's answers"
    if done.unchecked:
        note = f"it was not checked, since {done.unchecked}"
    functions = f" Its functions start with {done.prefix}_." * (done.files[1].suffix == ".h")
    for line in [*done.warnings, f"{written(output)}, with {companions}: {note}.{functions}"]:
        print(plain(line), file=sys.stderr)


def cells(
    name: Annotated[
        str | None, typer.Argument(help="A built-in cell, or your own as FILE.py:NAME.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object a cell.")] = False,
) -> None:
    """List the built-in cells, or print one cell's equations."""
    from recurra.cells import BUILT_IN, TREE_CELLS, find

    chosen = [find(name)] if name else [*BUILT_IN.values(), *TREE_CELLS.values()]
    if as_json:
        print_json(
            {"name": c.name, "description": c.description, "equations": _equations(c)}
            for c in chosen
        )
    elif name:
        (cell,) = chosen
        title = f"{cell.name}: {cell.description}" if cell.description else cell.name
        lines = [*title.splitlines(), "", *(f"  {line}" for line in _equations(cell))]
        print(*map(plain, lines), sep="\n")
    else:
        rows = [(cell.name, cell.description) for cell in chosen]
        print(*table(("cell", "what it is"), rows, left=2), sep="\n")


def _equations(cell: "Cell") -> list[str]:
    from recurra.cells import is_tree_cell
    from recurra.graph.printing import equations

    lines = equations(cell.outline())
    if is_tree_cell(cell):  # A tree has no time: what came before is the left child.
        return [line.replace("[t-1]", "_left").replace("[t]", "") for line in lines]
    return lines

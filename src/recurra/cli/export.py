"""`recurra export`: a model as ONNX, or in a smaller file."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from recurra.errors import RecurraError
from recurra.text.terminal import plain


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A trained model's file.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="FILE.onnx for a slot model, or with --int8 SMALL.recurra for any model.",
        ),
    ],
    int8: Annotated[bool, typer.Option("--int8", help="Round the weights to eight bits.")] = False,
) -> None:
    """Write a slot model as ONNX, or any model in a smaller file."""
    from recurra import api, modelfile
    from recurra.export import to_int8, to_onnx
    from recurra.export.errors import only_slots
    from recurra.export.int8 import rounded

    as_onnx = output.suffix.lower() == ".onnx"
    # With a name such as m.tflite, a file of Recurra's would pass for another format.
    if not (as_onnx or (int8 and output.suffix.lower() in (".recurra", model.suffix.lower()))):
        raise RecurraError(
            f"Expected -o FILE.onnx, or -o SMALL.recurra with --int8, but got -o {output}."
        )
    file = modelfile.read(model)
    if output.exists() and output.samefile(model):
        raise RecurraError(f"The export would replace {model}, its source. Choose another name.")
    if as_onnx and file.task != "slots":
        raise only_slots(file)
    loaded = api.from_file(file)
    if as_onnx:
        to_onnx(rounded(loaded) if int8 else loaded, output)
        note = "ONNX Runtime repeats the model's results"
    else:
        to_int8(loaded, output)
        note = f"{model.stat().st_size / output.stat().st_size:.1f} times smaller"
    print(plain(f"Wrote {output} ({decimal(output.stat().st_size)}): {note}."), file=sys.stderr)

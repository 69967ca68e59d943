"""`recurra serve`"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from recurra.cli.model_options import ScopeThreshold
from recurra.cli.output import print_json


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
    scope_threshold: ScopeThreshold = None,
    log_predictions: Annotated[
        bool,
        typer.Option("--log-predictions", help="Print every sentence with its answer, as JSON."),
    ] = False,
) -> None:
    """Answer over HTTP, also in Rasa's protocol, with a page to try the model."""
    from recurra.serve import Options, run

    # Not Typer's `envvar`, which takes an empty variable for no token at all.
    token = os.environ.get("RECURRA_TOKEN") if token is None else token
    options = Options(
        model,
        host,
        token and token.strip(),
        allow_host or (),
        cors or (),
        scope_threshold,
        _print_predictions if log_predictions else None,
    )
    run(options, port, workers)


def _print_predictions(records: list[dict[str, Any]]) -> None:
    with suppress(OSError):  # A full disk or a closed pipe must not fail the requests.
        for record in records:  # A write for each line, so that workers' lines do not mix.
            print_json([record])
            sys.stdout.flush()

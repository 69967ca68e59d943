"""`recurra explain`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from recurra.errors import RecurraError
from recurra.text.terminal import plain


def explain(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `recurra train`.")],
    text: Annotated[str, typer.Argument(metavar="INPUT", help="A text, or a bracketed tree.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="PAGE.html", help="The page to write.")
    ],
) -> None:
    """Write one HTML page that shows what a model makes of an input, and why."""
    from recurra.api import load
    from recurra.explain import is_page, page
    from recurra.modelfile.atomic import check_writable, replacing

    target = Path(output)
    if target.is_dir() or output.endswith(("/", os.sep)):
        raise RecurraError(f"{output} names a folder. Name a file, such as {target / 'page.html'}.")
    check_writable(output)
    if target.exists() and target.stat().st_size and not is_page(target):
        raise RecurraError(
            f"{output} exists and is not a page from `recurra explain`, so it is not replaced. "
            "Remove it, or choose another name."
        )
    html = page(load(model), text).encode()
    with replacing(output) as stream:
        stream.write(html)
    print(f"Wrote {plain(output)} ({decimal(len(html))}). Open it in a browser.", file=sys.stderr)

"""`recurra generate`"""

from pathlib import Path
from typing import Annotated

import typer

from recurra.cli.model_options import given
from recurra.errors import RecurraError
from recurra.text.terminal import plain


def generate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `recurra train lm`.")],
    prompt: Annotated[str, typer.Argument(metavar="[PROMPT]", help="The text to continue.")] = "",
    length: Annotated[
        int | None, typer.Option(metavar="N", help="How many tokens to add; 200 by default.")
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(metavar="T", help="1 by default. Lower is tamer, and 0 takes the likeliest."),
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw from the K likeliest tokens only.")
    ] = None,
    top_p: Annotated[
        float | None,
        typer.Option(metavar="P", help="Draw from the fewest tokens whose probability reaches P."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Gives the same text on every run.")
    ] = None,
) -> None:
    """Continue a text with a language model, printing each token as it is drawn."""
    from recurra.api import load

    loaded = load(model)
    if loaded.task != "lm":
        raise RecurraError(
            f"Expected a language model, but {model} is for {loaded.task}. "
            "Use `recurra predict`, or train one with `recurra train lm`."
        )
    options = given(length=length, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
    pieces = loaded.generate(prompt, **options)
    last = "".join(each if each in "\n\t" else plain(each) for each in prompt.replace("\r\n", "\n"))
    print(last, end="", flush=True)
    for last in pieces:
        print(last, end="", flush=True)
    if not last.endswith("\n"):
        print()

"""The options that choose a model, which `train` and cross-validation share."""

from typing import Annotated, Any

import typer


def _option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Model and training")


Cell = Annotated[
    str | None,
    _option(
        metavar="NAME", help="lstm (default), another of `recurra cells`, FILE.py:NAME or none."
    ),
]
Layers = Annotated[int | None, _option(metavar="N", help="The encoder's depth; 1 by default.")]
Hidden = Annotated[int | None, _option(metavar="N", help="Units in each layer and direction.")]
OneWay = Annotated[bool | None, _option("--one-way", help="Never look at later tokens.")]
Epochs = Annotated[
    int | None, _option(metavar="N", help="Passes over the data; by default, fitted to its size.")
]
Minutes = Annotated[float | None, _option(metavar="M", help="Fit the schedule into this time.")]
Seed = Annotated[int | None, _option(metavar="N", help="Decides all that is random; 0 by default.")]
LearningRate = Annotated[float | None, _option(metavar="RATE", help="The schedule's highest rate.")]
Vectors = Annotated[
    str | None,
    _option(metavar="SOURCE", help="Pretrained vectors: a text file, or a Hugging Face model."),
]
ScopeThreshold = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="The share of proper sentences that may be marked out of scope. 0 accepts them all.",
    ),
]
Device = Annotated[str | None, _option(metavar="D", help="cpu (default), cuda or cuda:N.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set. The defaults of the rest stand once, in the library."""
    return {name: value for name, value in options.items() if value is not None}

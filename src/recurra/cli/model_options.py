"""The options that choose a model, which `train` and cross-validation share."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from recurra.errors import RecurraError


def option(*names: str, metavar: str | None = None, help: str) -> Any:
    """An option in the help's panel on the model."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Model and training")


Cell = Annotated[
    str | None,
    option(metavar="NAME", help="One of `recurra cells`, FILE.py:NAME, or for slots none."),
]
Layers = Annotated[int | None, option(metavar="N", help="The network's depth.")]
Hidden = Annotated[int | None, option(metavar="N", help="Units in each layer and direction.")]
OneWay = Annotated[bool | None, option("--one-way", help="Never look at later tokens.")]
Epochs = Annotated[
    int | None, option(metavar="N", help="Passes over the data; by default, fitted to its size.")
]
Minutes = Annotated[float | None, option(metavar="M", help="Fit the schedule into this time.")]
Seed = Annotated[int | None, option(metavar="N", help="Decides all that is random; 0 by default.")]
LearningRate = Annotated[float | None, option(metavar="RATE", help="The schedule's highest rate.")]
Vectors = Annotated[
    str | None,
    option(metavar="SOURCE", help="Pretrained vectors: a text file, or a Hugging Face model."),
]
ScopeThreshold = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="The share of proper sentences that may be marked out of scope. 0 accepts them all.",
    ),
]
Device = Annotated[str | None, option(metavar="D", help="cpu (default), cuda or cuda:N.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set. The defaults of the rest stand once, in the library."""
    return {name: value for name, value in options.items() if value is not None}


def refuse(options: Iterable[str], task: str) -> None:
    """Name an option that would do nothing for a model of `task`, if there is one."""
    if name := min(options, default=None):
        raise RecurraError(f"--{name.replace('_', '-')} does not apply to a model for {task}.")

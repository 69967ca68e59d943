"""From the options that tasks describe to Typer's, and from their values back to the library's."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recurra.errors import RecurraError
from recurra.tasks.options import LABELLED_DATA, Option, OptionTable

if TYPE_CHECKING:
    from recurra.tasks.base import Source

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `recurra train`.")]
Data = Annotated[list[Path], typer.Argument(metavar="DATA...", help=LABELLED_DATA)]


def with_options(
    command: Callable[..., None], options: OptionTable, **annotations: Any
) -> Callable[..., None]:
    """The command with `options` in place of its `**given`, which receives those that were set.

    `annotations` replace the command's own.
    """
    own = {
        name: parameter.replace(annotation=annotations.get(name, parameter.annotation))
        for name, parameter in inspect.signature(command).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }
    parameters = [*own.values(), *(_parameter(name, option) for name, option in options.items())]

    def derived(**values: Any) -> None:
        command(**{name: values.pop(name) for name in own}, **without_none(**values))

    derived.__doc__ = command.__doc__
    derived.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    derived.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return derived


def _parameter(name: str, option: Option) -> inspect.Parameter:
    described = typer.Option(
        flag(name, option),
        metavar=option.metavar,
        help=option.help,
        hidden=option.help is None,
        rich_help_panel=option.panel,
    )
    annotation = Annotated[(option.type or str) | None, described]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def flag(name: str, option: Option | None = None) -> str:
    """How the command line spells a keyword."""
    return (option and option.flag) or f"--{name.replace('_', '-')}"


def merged(groups: Iterable[OptionTable]) -> OptionTable:
    """Several tasks' options. Of those with one keyword, the first gives the help."""
    options: dict[str, Option] = {}
    for group in groups:
        for name, option in group.items():
            options.setdefault(name, option)
    return options


def without_none(**values: Any) -> dict[str, Any]:
    """The options that the user set. The defaults of the rest stand once, in the library."""
    return {name: value for name, value in values.items() if value is not None}


def keywords(options: OptionTable, given: Mapping[str, Any]) -> dict[str, Any]:
    """The library's keyword arguments for those of `options` that were given."""
    return {name: _parsed(option, given[name]) for name, option in options.items() if name in given}


def _parsed(option: Option, value: Any) -> Any:
    if option.parse:
        return option.parse(value)
    negates = option.type is bool and (option.flag or "").startswith("--no-")
    return not value if negates else value


def source(paths: list[Path], options: OptionTable, given: Mapping[str, Any]) -> "Source":
    """The files, with those of a task's reading `options` that were given."""
    from recurra.tasks.base import Source

    chosen = keywords(options, given)
    return Source(list(paths), chosen.pop("encoding", None), chosen)


def refuse(flags: Iterable[str], task: str) -> None:
    """Name an option that would do nothing for a model of `task`, if there is one."""
    if first := min(flags, default=None):
        raise RecurraError(f"{first} does not apply to a model for {task}.")

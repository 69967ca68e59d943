"""What every task has: its data's source, its settings and its model."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from recurra import modelfile
from recurra.errors import RecurraError
from recurra.graph import Cell
from recurra.modelfile import ModelFile
from recurra.text.tokens import MAX_CHARACTERS

Notify = Callable[[str], object]
"""Tells the user something about the data that does not stop the job."""


@dataclass(frozen=True)
class Source:
    """Files and folders, or examples that were made in Python.

    Attributes:
        items: What was given, as a list.
        encoding: Of the text files, if it is not to be detected.
    """

    items: list[Any]
    encoding: str | None = None

    @classmethod
    def of(cls, data: object, encoding: str | None = None) -> Self:
        """The source for one item, or for several."""
        if isinstance(data, Iterable) and not isinstance(data, str | Mapping):
            return cls(list(data), encoding)
        return cls([data], encoding)

    @property
    def paths(self) -> list[Path]:
        """The items that name a file or a folder."""
        return [Path(item) for item in self.items if isinstance(item, str | os.PathLike)]


MAX_LAYERS = 16
MAX_HIDDEN = 4096


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is None is left to the task, which fits it to the data and the time.

    Attributes:
        cell: A cell, its name, or `FILE.py:NAME`.
        layers: The network's depth.
        hidden: The units of each layer and direction.
        epochs: Passes over the data.
        minutes: The time that training must fit. Alone, it is used as far as that helps.
        seed: The source of the first weights, the batches and their variations.
        learning_rate: The rate at the end of the warm-up.
    """

    cell: str | Cell = "lstm"
    layers: int | None = None
    hidden: int | None = None
    epochs: int | None = None
    minutes: float | None = None
    seed: int = 0
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        check_whole("layers", self.layers, 1, MAX_LAYERS)
        check_whole("hidden", self.hidden, 1, MAX_HIDDEN)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The settings that a caller named. An unknown name is refused."""
        names = [field.name for field in fields(cls)]
        if unknown := sorted(set(given) - set(names)):
            raise RecurraError(
                f"This task has no setting {unknown[0]!r}. It has {', '.join(names)}."
            )
        return cls(**given)


def check_whole(name: str, value: object, least: int, most: int) -> None:
    """Refuse a setting that is given, and is not a whole number in the range."""
    if value is not None and not (isinstance(value, int) and least <= value <= most):
        raise RecurraError(
            f"{name} must be a whole number from {least:,} to {most:,}, but is {value!r}."
        )


class Model:
    """A predictor made from the contents of one file, which a subclass checks as it reads them.

    `predict` takes one input or a list of them, and gives a dataclass with `to_json` for each.
    """

    predict: Callable[..., Any]
    max_characters = MAX_CHARACTERS
    """The longest input that `predict` takes."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file

    @property
    def task(self) -> str:
        """The name that `recurra train` was given."""
        return self.file.task

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's one file. If that fails, a file already there is left as it was."""
        modelfile.write(path, self.file)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file,)

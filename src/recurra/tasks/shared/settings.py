"""The choices that every task offers."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from recurra.errors import RecurraError
from recurra.graph import Cell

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

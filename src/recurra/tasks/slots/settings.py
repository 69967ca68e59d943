"""What a user may choose about a slot model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from recurra.errors import RecurraError
from recurra.tasks import base
from recurra.tasks.options import ONE_WAY, READING, TRAINING, VECTORS, Option, setting


def check_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise RecurraError(
            "The scope threshold is the share of proper sentences that may be turned away, so it "
            f"must be from 0 to 1, but is {threshold!r}."
        )
    return threshold


def _kinds(given: list[str]) -> dict[str, str]:
    """Each is `SLOT=KIND` or `SLOT,SLOT=KIND`."""
    kinds: dict[str, str] = {}
    for each in given:
        names, _, kind = each.rpartition("=")
        if not names:
            raise RecurraError(f"Expected --kind SLOT=KIND, such as day=date, got {each!r}.")
        for name in map(str.strip, names.split(",")):
            if kinds.setdefault(name, kind) != kind:
                raise RecurraError(f"Expected one kind for {name!r}, got {kinds[name]} and {kind}.")
    return kinds


_KINDS = Option(
    "Resolve a slot's text to a date, time, datetime, number, duration or money.",
    "SLOT=KIND",
    type=list[str],
    flag="--kind",
    parse=_kinds,
)
_TEACHER = setting("A Hugging Face encoder, by name or folder, that teaches the model.", "SOURCE")
_UNLABELLED = Option(
    "Sentences without labels, as lines or a table. Repeat for each file.",
    "FILE",
    type=list[Path],
    panel=TRAINING,
)
_UNLABELLED_COLUMN = Option("The sentences in --unlabelled's table.", "NAME", panel=READING)
SCOPE_THRESHOLD = Option(
    "The share of proper sentences that may be marked out of scope. 0 accepts them all.",
    "SHARE",
    type=float,
)


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """The defaults suit anything from a few examples to tens of thousands."""

    layers: int = 1
    hidden: int = 96
    one_way: Annotated[bool, ONE_WAY] = False
    learning_rate: float = 0.007
    vectors: Annotated[str | None, VECTORS] = None
    teacher: Annotated[str | os.PathLike[str] | None, _TEACHER] = None
    unlabelled: Annotated[object, _UNLABELLED] = None
    unlabelled_column: Annotated[str | None, _UNLABELLED_COLUMN] = None
    kinds: Annotated[Mapping[str, str], _KINDS] = field(default_factory=dict)
    scope_threshold: Annotated[float, SCOPE_THRESHOLD] = 0.02

    def __post_init__(self) -> None:
        check_threshold(self.scope_threshold)
        if self.unlabelled_column is not None and self.unlabelled is None:
            raise RecurraError(
                "--unlabelled-column names a column of --unlabelled FILE. Give both."
            )
        super().__post_init__()

    @property
    def feed_forward(self) -> bool:
        return isinstance(self.cell, str) and self.cell.lower() == "none"

    @property
    def whole_sentence(self) -> bool:
        """Whether a token's scores may depend on every other token."""
        return not (self.feed_forward or self.one_way)

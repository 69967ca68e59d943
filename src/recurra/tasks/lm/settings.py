"""The choices for training a language model."""

from dataclasses import dataclass, fields
from typing import Annotated

from recurra.errors import RecurraError
from recurra.tasks import base
from recurra.tasks.base import check_dropout, check_whole
from recurra.tasks.lm.vocabulary import DEFAULT_SIZE, MAX_SIZE, Unit
from recurra.tasks.options import Option, setting

_FOR_BOTH_KINDS = ("unit", "vocabulary", "ngram", "seed", "minutes")


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """What is None is fitted to the text and the time."""

    unit: Annotated[
        Unit | None, setting("By default words, unless the text has no spaces.", "word|char")
    ] = None
    vocabulary: Annotated[
        int, setting(f"The most tokens to know; {DEFAULT_SIZE:,} by default.", "N")
    ] = DEFAULT_SIZE
    ngram: Annotated[int | None, setting("Count a Kneser-Ney N-gram model instead.", "N")] = None
    one_way: Annotated[bool, Option(help=None)] = True
    dropout: Annotated[float | None, setting("By default, fitted to text and time.", "SHARE")] = (
        None
    )
    window: Annotated[int | None, setting("The tokens that a gradient flows back over.", "N")] = (
        None
    )
    batch: Annotated[int | None, setting("The places that are read side by side.", "N")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unit not in (None, "word", "char"):
            raise RecurraError(f"unit must be word or char, but is {self.unit!r}.")
        check_whole("vocabulary", self.vocabulary, 3, MAX_SIZE)
        check_whole("window", self.window, 1, 4096)
        check_whole("batch", self.batch, 1, 4096)
        check_dropout(self.dropout)
        if not self.one_way:
            raise RecurraError("A language model always reads one way. Leave out one_way.")
        for field in fields(self) if self.ngram is not None else ():
            if field.name not in _FOR_BOTH_KINDS and getattr(self, field.name) != field.default:
                raise RecurraError(
                    f"An n-gram model is counted, not trained, so {field.name} does not apply. "
                    "Leave out one of the two."
                )

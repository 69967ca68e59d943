"""What a user may choose about a translation model."""

from dataclasses import dataclass
from typing import Annotated

from recurra.errors import RecurraError
from recurra.tasks import base
from recurra.tasks.options import setting


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """What is None is fitted to the data and the time."""

    hidden: Annotated[
        int | None, setting("The width; by default, fitted to the data and the time.", "N")
    ] = None
    one_way: Annotated[bool, setting("Read the source from left to right only.")] = False
    attention: Annotated[
        bool, setting("Give the decoder one vector for the source.", flag="--no-attention")
    ] = True
    merges: Annotated[
        int | None, setting("Subword units beyond single characters, a language.", "N")
    ] = None
    dropout: Annotated[float | None, setting("By default, more for more epochs.", "SHARE")] = None

    def __post_init__(self) -> None:
        from recurra.tasks.translate.subwords import MOST_MERGES
        from recurra.training import Options

        super().__post_init__()
        base.check_whole("merges", self.merges, 0, 4 * MOST_MERGES)
        base.check_dropout(self.dropout)
        if isinstance(self.cell, str) and self.cell.lower() == "none":
            raise RecurraError(
                "Translation needs a recurrent cell, but got 'none'. Choose one of `recurra "
                "cells`; the baseline for this task is --no-attention."
            )
        # The loop's own checks, before the slow work and before the recipe computes with these.
        length = 1 if self.epochs is None else self.epochs
        rate = 1.0 if self.learning_rate is None else self.learning_rate
        Options(epochs=length, minutes=self.minutes, seed=self.seed, learning_rate=rate)

"""What a user may choose about a model for `ocr` or `speech`."""

from dataclasses import dataclass
from typing import Annotated

from recurra.tasks import base
from recurra.tasks.options import ONE_WAY, setting


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """What is None is fitted to the data and the time."""

    one_way: Annotated[bool, ONE_WAY] = False
    augment: Annotated[
        bool, setting("Vary the samples at random, as by default.", flag="--augment/--no-augment")
    ] = True
    open_vocabulary: Annotated[bool, setting("For speech: never prefer the training words.")] = (
        False
    )

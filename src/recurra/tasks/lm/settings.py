"""The choices for training a language model."""

from dataclasses import dataclass, fields

from recurra.errors import RecurraError
from recurra.tasks import base as shared
from recurra.tasks.base import check_whole
from recurra.tasks.lm.vocabulary import DEFAULT_SIZE, MAX_SIZE, Unit

_FOR_BOTH_KINDS = ("unit", "vocabulary", "ngram", "seed", "minutes")


@dataclass(frozen=True, kw_only=True)
class Settings(shared.Settings):
    """What is None is fitted to the text and the time.

    Attributes:
        unit: `word` or `char`.
        vocabulary: The most tokens to know. The rest are unknown.
        ngram: Count a Kneser-Ney model of this order, and train no network.
        dropout: The share of the network's inputs and outputs that training hides.
        window: How many tokens a gradient flows back through.
        batch: How many places in the text are read side by side.
    """

    unit: Unit | None = None
    vocabulary: int = DEFAULT_SIZE
    ngram: int | None = None
    dropout: float | None = None
    window: int | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unit not in (None, "word", "char"):
            raise RecurraError(f"unit must be word or char, but is {self.unit!r}.")
        check_whole("vocabulary", self.vocabulary, 3, MAX_SIZE)
        check_whole("window", self.window, 1, 4096)
        check_whole("batch", self.batch, 1, 4096)
        if self.dropout is not None and not 0 <= self.dropout < 1:
            raise RecurraError(f"dropout must be from 0 to below 1, but is {self.dropout!r}.")
        for field in fields(self) if self.ngram is not None else ():
            if field.name not in _FOR_BOTH_KINDS and getattr(self, field.name) != field.default:
                raise RecurraError(
                    f"An n-gram model is counted, not trained, so {field.name} does not apply. "
                    "Leave out one of the two."
                )

"""What a user may choose about a slot model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recurra.errors import RecurraError
from recurra.graph import Cell
from recurra.tasks.slots.scope import DEFAULT_THRESHOLD, check_threshold

MAX_LAYERS = 16
MAX_HIDDEN = 4096


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults suit anything from a few examples to tens of thousands.

    Attributes:
        cell: A cell, its name, `FILE.py:NAME`, or `none` for a feed-forward network.
        layers: The encoder's depth.
        hidden: The units of each layer and direction.
        one_way: Whether a token's scores may depend only on the tokens up to it.
        epochs: Passes over the data. By default, the fewer examples the more passes.
        minutes: The time that training must fit. Alone, it is used in full.
        seed: The source of the first weights, the batches and their variations.
        learning_rate: The rate at the end of the warm-up.
        vectors: A file of pretrained word vectors, or a Hugging Face model's name or folder.
        kinds: Slot to "date", "time", "number" or "datetime", over those that the data implies.
        scope_threshold: The share of proper sentences that may be marked out of scope.
    """

    cell: str | Cell = "lstm"
    layers: int = 1
    hidden: int = 96
    one_way: bool = False
    epochs: int | None = None
    minutes: float | None = None
    seed: int = 0
    learning_rate: float = 0.007
    vectors: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    scope_threshold: float = DEFAULT_THRESHOLD

    def __post_init__(self) -> None:
        check_threshold(self.scope_threshold)
        for name, most in (("layers", MAX_LAYERS), ("hidden", MAX_HIDDEN)):
            value = getattr(self, name)
            if not isinstance(value, int) or not 1 <= value <= most:
                raise RecurraError(
                    f"{name} must be a whole number from 1 to {most:,}, but is {value!r}."
                )

    @property
    def feed_forward(self) -> bool:
        return isinstance(self.cell, str) and self.cell.lower() == "none"

    @property
    def whole_sentence(self) -> bool:
        """Whether a token's scores may depend on every other token."""
        return not (self.feed_forward or self.one_way)

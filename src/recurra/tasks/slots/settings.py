"""What a user may choose about a slot model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recurra.tasks import base
from recurra.tasks.slots.scope import DEFAULT_THRESHOLD, check_threshold


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """The defaults suit anything from a few examples to tens of thousands.

    Attributes:
        cell: Also `none`, for a feed-forward network.
        one_way: Whether a token's scores may depend only on the tokens up to it.
        epochs: By default, the fewer examples the more passes.
        vectors: A file of pretrained word vectors, or a Hugging Face model's name or folder.
        kinds: Slot to "date", "time", "number" or "datetime", over those that the data implies.
        scope_threshold: The share of proper sentences that may be marked out of scope.
    """

    layers: int = 1
    hidden: int = 96
    one_way: bool = False
    learning_rate: float = 0.007
    vectors: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    scope_threshold: float = DEFAULT_THRESHOLD

    def __post_init__(self) -> None:
        check_threshold(self.scope_threshold)
        super().__post_init__()

    @property
    def feed_forward(self) -> bool:
        return isinstance(self.cell, str) and self.cell.lower() == "none"

    @property
    def whole_sentence(self) -> bool:
        """Whether a token's scores may depend on every other token."""
        return not (self.feed_forward or self.one_way)

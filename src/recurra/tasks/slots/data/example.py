"""What every format is read into: raw text with character spans."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recurra.errors import RecurraError


class DataError(RecurraError):
    """A mistake in labelled data. The message starts with its file and line."""


@dataclass(frozen=True, slots=True)
class Span:
    """A slot that covers `text[start:end]`, counted in code points.

    `value` is the canonical form, where the covered text is a synonym of it in this slot.
    """

    slot: str
    start: int
    end: int
    value: str | None = None
    role: str | None = None
    group: str | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled sentence. `source` is its `file:line`, and takes no part in comparisons.

    From a reader, the text is not blank, and the slots are in order, do not overlap, are not
    empty, and neither start nor end with white space.
    """

    text: str
    intent: str | None = None
    slots: tuple[Span, ...] = ()
    source: str = field(default="", compare=False)


@dataclass(frozen=True)
class Dataset:
    """Examples in the order read, and what the user should be told about them.

    `synonyms` maps case-folded text to its canonical form in every slot. A synonym that belongs
    to one slot is the `value` of a span instead.
    """

    examples: tuple[Example, ...]
    synonyms: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()

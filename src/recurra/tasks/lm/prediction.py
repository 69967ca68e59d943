"""What a language model answers."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Filler:
    """What may stand in the blank. `unknown` says that it holds a token the model does not know."""

    text: str
    probability: float
    unknown: bool = False


@dataclass(frozen=True)
class Prediction:
    """The fillers for a text's blank, best first, and the text's tokens that were `unknown`."""

    text: str
    ranking: list[Filler]
    unknown: list[str]

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra predict --json` prints."""
        return asdict(self)

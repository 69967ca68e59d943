"""What a slot model answers."""

from dataclasses import dataclass
from typing import Any

OUT_OF_SCOPE = "out_of_scope"
"""The name of an intent whose sentences are never in scope."""


@dataclass(slots=True)
class Slot:
    """A filled slot. `text` is the sentence's `[start:end]`, counted in code points.

    `value` is a date, time or amount if the slot has a kind and is `resolved`, or the id or the
    canonical form if a list or the training data gave one, or else the text. `resolved` is None
    without a kind or a closed list. `exact` says whether the text is a closed list's entry, or only
    resembles it. `unit` is money's currency. `confidence` is the chance that this very span and
    label are right.
    """

    slot: str
    start: int
    end: int
    text: str
    value: str | int | float
    confidence: float
    role: str | None = None
    group: str | None = None
    resolved: bool | None = None
    unit: str | None = None
    exact: bool | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields, less those that are None."""
        record = {
            "slot": self.slot,
            "start": self.start,
            "end": self.end,
            "text": self.text,
            "value": self.value,
            "confidence": self.confidence,
        }
        if self.role is not None:
            record["role"] = self.role
        if self.group is not None:
            record["group"] = self.group
        if self.resolved is not None:
            record["resolved"] = self.resolved
        if self.unit is not None:
            record["unit"] = self.unit
        if self.exact is not None:
            record["exact"] = self.exact
        return record


@dataclass(slots=True)
class RankedIntent:
    intent: str
    confidence: float


@dataclass(slots=True)
class TokenScores:
    """A token's probability of being in each slot. What is left of 1 is for being in none."""

    text: str
    start: int
    end: int
    slots: dict[str, float]


@dataclass(slots=True)
class Prediction:
    """The reading of one sentence.

    Attributes:
        intent: The best guess. None only for an empty text or a model without intents.
        confidence: The probability of `intent`, or None with it.
        ranking: The ten likeliest intents, best first.
        in_scope: False for a text that is empty or unlike the training data, and when an intent
            named `out_of_scope` wins.
        tokens: The tokens that the model read, if they were asked for.
        approximate: Only in WebAssembly and C: fuzzy matching or the grammar of values, which they
            lack, might have given other slots.
    """

    text: str
    intent: str | None
    confidence: float | None
    in_scope: bool
    slots: list[Slot]
    ranking: list[RankedIntent]
    tokens: list[TokenScores] | None = None
    approximate: bool = False

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra predict --json` prints, which is also a labelled example."""
        # Spelt out, because `asdict` copies deeply and would take longer than the prediction.
        record = {
            "text": self.text,
            "intent": self.intent,
            "confidence": self.confidence,
            "in_scope": self.in_scope,
            "slots": [slot.to_json() for slot in self.slots],
            "ranking": [{"intent": r.intent, "confidence": r.confidence} for r in self.ranking],
        }
        if self.tokens is not None:
            record["tokens"] = [
                {"text": t.text, "start": t.start, "end": t.end, "slots": t.slots}
                for t in self.tokens
            ]
        if self.approximate:
            record["approximate"] = True
        return record

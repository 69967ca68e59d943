"""Values for the slots that have a kind."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Self

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks.slots.prediction import Slot

KINDS = ("date", "time", "number", "datetime")

_MAX_CHARACTERS = 100
"""No longer text is a value, and no word further away changes one."""


class KindError(RecurraError):
    """A kind that does not exist, or is given to a slot that does not."""


def check_kinds(kinds: Mapping[str, str], slots: Collection[str]) -> None:
    """Refuse a kind that does not exist, or that is given to none of `slots`."""
    for slot, kind in kinds.items():
        if kind not in KINDS:
            raise KindError(
                f"Expected the kind of {slot!r} to be one of {', '.join(KINDS)}, got {kind!r}."
            )
        if slot not in slots:
            known = ", ".join(sorted(slots)) or "none"
            raise KindError(f"A kind is given for {slot!r}, but the data's slots are: {known}.")


class Resolver:
    """`kinds` maps a slot's name to one of `KINDS`. It has no state, so threads may share it."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self.kinds = dict(kinds)

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        kinds = file.setting("kinds", dict[str, str])
        if not set(kinds.values()) <= set(KINDS):
            raise file.invalid(f"each of its kinds should be one of {', '.join(KINDS)}")
        return cls(kinds)

    def resolve(self, text: str, slots: Sequence[Slot], now: datetime) -> None:
        """Replace each `value` that is certain. `slots` are in order, and `now` has a time zone.

        It starts from the value, not the text, so a synonym can lead from `tmrw` to `tomorrow`.
        """
        for place, slot in enumerate(slots):
            kind = self.kinds.get(slot.slot)
            if kind is None or not isinstance(slot.value, str) or len(slot.value) > _MAX_CHARACTERS:
                continue
            # Imported here, so that only a sentence with such a slot waits for the libraries.
            from recurra.tasks.slots.values import phrases

            first, last = max(slot.start - _MAX_CHARACTERS, 0), slot.end + _MAX_CHARACTERS
            around = phrases.Context(text[first : slot.start], text[slot.end : last])
            # The 五 of 周五两张 belongs to the date, and is no part of the number.
            if place and self._differs(slots[place - 1], kind):
                first = max(first, slots[place - 1].end)
            if place + 1 < len(slots) and self._differs(slots[place + 1], kind):
                last = min(last, slots[place + 1].start)
            unclaimed = phrases.Context(text[first : slot.start], text[slot.end : last])
            beside = [*slots[max(place - 1, 0) : place], *slots[place + 1 : place + 2]]
            paired = any(self.kinds.get(other.slot) == kind for other in beside)
            value = phrases.read(kind, slot.value, now, around, unclaimed, paired)
            if value is not None:
                slot.value = value

    def _differs(self, other: Slot, kind: str) -> bool:
        """Whether `other` holds another sort of value. A datetime may be part of either sort."""
        kinds = {kind, self.kinds.get(other.slot, kind)}
        return len(kinds) == 2 and ("number" in kinds or "datetime" not in kinds)

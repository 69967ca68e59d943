"""Values for the slots that have a kind."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Self

from recurra.modelfile import ModelFile
from recurra.tasks.slots.prediction import Slot
from recurra.values import KINDS, KindError

# Slots further away than this many are not in the same expression.
_NEAR = 3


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
            if not (kind := self.kinds.get(slot.slot)):
                continue
            # Imported here, so that only a sentence with such a slot waits for the grammar.
            from recurra.values.reader import REACH, Neighbour, read

            before, said = text[max(slot.start - REACH, 0) : slot.start], str(slot.value)
            start, end = len(before), len(before) + len(said)
            others = [
                Neighbour(other.start + shift, other.end + shift, self.kinds.get(other.slot))
                for near, shift in (
                    (slots[max(place - _NEAR, 0) : place], start - slot.start),
                    (slots[place + 1 : place + 1 + _NEAR], end - slot.end),
                )
                for other in near
            ]
            found = read(
                before + said + text[slot.end : slot.end + REACH], start, end, kind, now, others
            )
            slot.resolved = found is not None
            if found:
                slot.value, slot.unit = found

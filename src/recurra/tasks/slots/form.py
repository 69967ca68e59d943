"""The values that a conversation has given so far, and those that it still needs."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from datetime import datetime, tzinfo
from typing import Any, Self

from recurra.errors import RecurraError
from recurra.modelfile.contents import is_a
from recurra.tasks.slots.asking import Asked, is_short_answer
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.prediction import Prediction, Slot

Value = str | int | float

_HESITATION = r"\W*+(?:(?:oh|ah|um|uh|er|sorry|wait)\b\W*+|[哦啊呃哎]\W*+)*"
_YES = re.compile(
    rf"{_HESITATION}(?:(?:yes|yeah|yep|yup|y|correct|right|exactly|sure|ok|okay)\b"
    r"|that['’]?s (?:right|it)\b|(?:是的?|对的?|好的?|嗯|没错|可以|行)+[啊呀]?(?!\w))"
    # `right?` asks, and `ok, no` takes the yes back.
    rf"(?!\s*[?？]|{_HESITATION}(?:(?:no(?! prob| worr)|not|wait|hold on)\b|不|错|等))",
    re.IGNORECASE,
)
_NO = re.compile(
    rf"{_HESITATION}(?:(?:no|nope|nah|n|wrong)(?! (?:more|later|earlier|less|idea|prob|worr))\b"
    r"|不对|不是|不(?!\w)|错了)",
    re.IGNORECASE,
)
_REPAIR = re.compile(
    rf"{_HESITATION}(?:(?:i meant?|oops|(?:actually\W+)?make (?:that|it)|change (?:it|that)"
    r"|scratch that)\b|.*\binstead\W*$|说错|我是说|我说的是|[改换][成为到])",
    re.IGNORECASE,
)
_VALUE = r"\w[\w '’:-]{0,40}?"
_REJECTED = re.compile(
    r"(?:\b(?:not|instead of|rather than|anywhere but|except|don['’]?t want(?: to \w+)?) "
    rf"|不是|不[想要]?[去从到]|除了)({_VALUE})(?=[,.;!，。；！是而了都]| but\b|$)"
    rf"|(?:^|[,.;!，。；！]\s*)({_VALUE})"
    r"(?: (?:is|was) (?:wrong|incorrect|a mistake|not right)\b|不对|错了)",
    re.IGNORECASE,
)
# How sure a later sentence must be of another intent to change the form's.
_CHANGES_INTENT = 0.8
_STATE = {
    "intent": str | None,
    "values": dict[str, Value],
    "units": dict[str, str],
    "offered": dict[str, Value],
    "unclear": dict[str, str],
    "latest": list[str],
}


class Form:
    """Collects a model's slots over the turns of one conversation.

    Args:
        required: The slots to ask for, in order. Any other slot is kept too, if it is given.
        ranges: The slots that a range such as `next week` or `under $200` may fill.
        min_confidence: A value with less is offered for confirmation, as an inexact match is.

    Attributes:
        intent: What the user is after, or None before they have said.
        values: Each filled slot's value.
        units: The currency of each amount of money that came with one.
        offered: Values that fill their slots only once they are confirmed.
        unclear: The text of each slot that the last turn named but could not fill: it was
            unresolved, or a range, or one of several.
    """

    def __init__(
        self,
        model: SlotModel,
        required: Asked = (),
        *,
        ranges: Asked = (),
        min_confidence: float = 0.0,
    ) -> None:
        if not isinstance(model, SlotModel):
            raise RecurraError(f"Expected a slot model, but got {type(model).__name__}.")
        if not (isinstance(min_confidence, int | float) and 0 <= min_confidence <= 1):
            raise RecurraError(f"Expected min_confidence from 0 to 1, but got {min_confidence!r}.")
        self.model, self.min_confidence = model, min_confidence
        self.required, self.ranges = model.questions.names(required), model.questions.names(ranges)
        self.intent: str | None = None
        self.values: dict[str, Value] = {}
        self.units: dict[str, str] = {}
        self.offered: dict[str, Value] = {}
        self.unclear: dict[str, str] = {}
        self.latest: list[str] = []  # The slots that were given last, which `no, Denver` corrects.

    def __repr__(self) -> str:
        return f"<Form of {self.intent!r} with {self.values}, missing {self.missing}>"

    @property
    def missing(self) -> list[str]:
        """The required slots that have no value, in order."""
        return [name for name in self.required if name not in self.values]

    def tell(
        self,
        text: str,
        *,
        asked: Asked = None,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
        **options: Any,
    ) -> Prediction:
        """Read the user's turn, and keep its values if it is in scope.

        `asked` is by default the first offered slot, or else the first missing one. A `yes` or a
        `no` settles that offer. The other arguments are those of the model's `predict`.
        """
        if not isinstance(text, str):
            raise RecurraError(f"Expected one turn as a str, but got {type(text).__name__}.")
        options |= {"now": now, "timezone": timezone}
        offer = next(iter(self.offered), None) if asked is None else None
        names = self.model.questions.names(
            [*self.offered, *self.missing][:1] if asked is None else asked
        )
        prediction: Prediction = self.model.predict(text, asked=names, **options)
        self.unclear = {}
        plain = self.model.tokenizer.simplify(text)
        denies = _NO.match(plain)
        corrects = bool(denies or _REPAIR.match(plain))
        if offer and (verdict := denies or _YES.match(plain)):
            (self.reject if denies else self.confirm)(offer)
            later = (slot for slot in prediction.slots if slot.start >= verdict.end())
            prediction.slots = [slot for slot in later if denies or self._name(slot) != offer]
            prediction.in_scope = prediction.in_scope or not prediction.slots
            if not prediction.slots:  # A bare `yes` shows no intent.
                return prediction
        elif not offer:
            prediction, corrects = self._corrected(prediction, plain, names, corrects, options)
        if prediction.in_scope:
            self._follow_intent(prediction, names, corrects)
            self._fill(prediction.slots)
        return prediction

    def confirm(self, slot: str | None = None) -> None:
        """Fill a slot with the value that was offered. By default, the first one."""
        name = self._offer(slot)
        self.values[name] = self.offered.pop(name)

    def reject(self, slot: str | None = None) -> None:
        """Drop the value that was offered for a slot. By default, the first one."""
        self._clear(self._offer(slot))

    def to_json(self) -> dict[str, Any]:
        """The settings and the state, as an object for `json.dumps`."""
        names = "required", "ranges", "min_confidence", *_STATE
        return {name: copy(getattr(self, name)) for name in names}

    @classmethod
    def from_json(cls, model: SlotModel, record: Mapping[str, Any]) -> Self:
        """The form that `to_json` saved. The model may be a newer one with the same slots."""
        fields = {"required": list[str], "ranges": list[str], "min_confidence": float, **_STATE}
        if not isinstance(record, Mapping):
            raise RecurraError(
                f"Expected the dict from Form.to_json, but got {type(record).__name__}."
            )
        for name, kind in fields.items():
            if name not in record or not is_a(record[name], kind):
                raise RecurraError(f"Expected a saved form, but its {name!r} is missing or wrong.")
        settings = {name: record[name] for name in fields.keys() - _STATE}
        form = cls(model, **settings)
        vars(form).update({name: copy(record[name]) for name in _STATE})
        model.questions.names([*form.values, *form.offered, *form.unclear, *form.latest])
        return form

    def _offer(self, slot: str | None) -> str:
        name = next(iter(self.offered), None) if slot is None else slot
        if name not in self.offered:
            raise RecurraError(f"No value is offered{f' for {slot!r}' if slot else ''}.")
        return name

    def _corrected(
        self,
        prediction: Prediction,
        plain: str,
        asked: list[str],
        corrects: bool,
        options: Mapping[str, Any],
    ) -> tuple[Prediction, bool]:
        """The turn as a correction of filled slots, if it is one. A disowned value is dropped."""
        found = _REJECTED.search(plain)
        start, end = found.span(found.lastindex or 0) if found else (0, 0)
        rejected = self._holding(plain[start:end], options)
        corrects = corrects or bool(rejected)
        # A correction that does not fit the latest slots is about the filled ones that it names.
        named = [name for name in map(self._name, prediction.slots) if name in self.values]
        guesses = [rejected] if rejected else [self.latest, named if corrects else []]
        for meant in filter(None, guesses if corrects or not asked else ()):
            again = self.model.predict(prediction.text, asked=meant, **options)
            own = [slot for slot in again.slots if self._name(slot) in meant]
            # Any unknown word passes for an answer, but `perfect` was not given as one.
            is_value = corrects or prediction.slots or any(slot.resolved for slot in own)
            if again.in_scope and own and is_value:
                prediction = again
                break
        for name in rejected:
            self._clear(name)
        if rejected or (found and found[2]):
            prediction.slots = [s for s in prediction.slots if s.start >= end or s.end <= start]
        return prediction, corrects

    def _holding(self, text: str, options: Mapping[str, Any]) -> list[str]:
        """The slots whose value this text names."""
        return [
            name
            for name, value in self.values.items()
            if text
            and any(
                str(slot.value).casefold() == str(value).casefold()
                for slot in self.model.predict(text, asked=name, **options).slots
            )
        ]

    def _follow_intent(self, prediction: Prediction, asked: list[str], corrects: bool) -> None:
        """An answer says too little to show an intent, and a greeting is not what one is after."""
        if prediction.intent in self.model.slotless_intents and not prediction.slots:
            return
        answers = bool(self.values) and not set(asked).isdisjoint(map(self._name, prediction.slots))
        is_short = is_short_answer(self.model.read(prediction.text).tokens, prediction.slots)
        if self.intent is None:
            self.intent = prediction.intent
        elif is_short:
            chances = {each.intent: each.confidence for each in prediction.ranking}
            prediction.intent, prediction.confidence = self.intent, chances.get(self.intent, 0.0)
        elif not (answers or corrects) and (prediction.confidence or 0) >= _CHANGES_INTENT:
            self.intent = prediction.intent

    def _fill(self, slots: Iterable[Slot]) -> None:
        by_name: dict[str, list[Slot]] = {}
        for slot in slots:
            by_name.setdefault(self._name(slot), []).append(slot)
        for name, (slot, *others) in by_name.items():
            is_known = self.values.get(name) == slot.value
            self._clear(name)  # Even an unclear value says that the earlier one is not meant.
            is_range = slot.slot in self.model.kinds and "/" in str(slot.value)
            if (
                slot.resolved is False
                or (is_range and name not in self.ranges)
                or any(other.value != slot.value for other in others)
            ):
                self.unclear[name] = ", ".join(each.text for each in (slot, *others))
                continue
            is_sure = slot.exact is not False and slot.confidence >= self.min_confidence
            (self.values if is_sure or is_known else self.offered)[name] = slot.value
            if slot.unit:
                self.units[name] = slot.unit
        self.latest = list(by_name) or self.latest

    def _name(self, slot: Slot) -> str:
        """With its role and group, unless the form asks for the slot without them."""
        full = str(Label(slot.slot, slot.role, slot.group))
        return slot.slot if slot.slot in self.required and full not in self.required else full

    def _clear(self, name: str) -> None:
        for each in (self.values, self.units, self.offered):
            each.pop(name, None)

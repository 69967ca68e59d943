"""Read a slot's whole text as a value of its kind.

Every reader raises ValueError for a text that it does not know or that has two meanings.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time

from dateutil import tz

from recurra.tasks.slots.values import dates, neighbours, numerals, offsets, times
from recurra.tasks.slots.values.neighbours import Context
from recurra.tasks.slots.values.spelling import normalised

__all__ = ["Context", "read"]

# A day and a part of it in one word, or nearly, are written out as both.
_CONTRACTIONS = [
    (r"\btonight\b", "today night"),
    (rf"\bthis {times.ENGLISH_PERIOD}\b", r"today \1"),
    ("([今明昨])([早晚])上?", r"\1天\2上"),
]
_PERIOD = f"(?: {times.ENGLISH_PERIOD}|的?{times.CHINESE_PERIOD})"
_SHORTEST_DAY = 23 * 3600  # Seconds, on the day that the clocks go forward.
_UNREADABLE = (IndexError, OverflowError, ValueError)


def read(
    kind: str, text: str, now: datetime, around: Context, unclaimed: Context, paired: bool
) -> str | int | float | None:
    """The value, or None. `unclaimed` is `around`, less the slots that hold other values.

    `paired` says that a slot beside this one has the same kind, so may be a range's other end.
    """
    text = re.sub("^(?:on|at) |(?:'s|的)$", "", _prepared(text).strip().rstrip(".,!?。"))
    # They are mostly the same, and preparing them takes longer than reading the value.
    prepared = {side: _prepared(side) for side in {*around, *unclaimed}}
    around, unclaimed = (Context(prepared[a], prepared[b]) for a, b in (around, unclaimed))
    try:
        if kind == "number":
            return None if neighbours.change_number(text, unclaimed) else numerals.number(text)
        value = _when(kind, text, now.replace(microsecond=0), neighbours.periods(around))
    except _UNREADABLE:
        return None
    if isinstance(value, date) and (
        neighbours.change_date(text, unclaimed) or neighbours.set_the_scene(text, around)
    ):
        return None
    if isinstance(value, time | datetime) and neighbours.change_time(text, unclaimed):
        return None
    return None if not paired and neighbours.make_a_range(unclaimed) else value.isoformat()


def _prepared(text: str) -> str:
    text = normalised(text)
    for pattern, replacement in _CONTRACTIONS:
        text = re.sub(pattern, replacement, text)
    return text


def _when(kind: str, text: str, now: datetime, periods: list[str]) -> date | time:
    if kind == "date":  # `tomorrow morning` is still that day.
        text = re.sub(_PERIOD + "$", "", text)
    (value,) = set(_readings(text, now, periods))
    if kind == "time" and isinstance(value, datetime) and _is_within_a_day(text, value, now):
        return value.time()
    if kind != "datetime" and type(value) is not (date if kind == "date" else time):
        raise ValueError(f"not a {kind}")
    return value


def _is_within_a_day(text: str, value: datetime, now: datetime) -> bool:
    """Whether `text` is like `in 10 minutes`, so that the next such time of day is `value`."""
    ahead = value.timestamp() - now.timestamp()
    return offsets.read(text, now) == value and 0 <= ahead < _SHORTEST_DAY


def _readings(text: str, now: datetime, periods: list[str]) -> Iterator[date | time]:
    with suppress(*_UNREADABLE):
        yield dates.read(text, now.date())
    with suppress(*_UNREADABLE):
        yield times.read(text, periods)
    with suppress(*_UNREADABLE):
        yield offsets.read(text, now)
    for cut in re.finditer(r",? (?:at |on )?|(?<=\d)t(?=\d)|(?<=[^ -~])的?", text):
        first, second = text[: cut.start()], text[cut.end() :]
        for day, clock in (first, second), (second, first):
            with suppress(*_UNREADABLE):
                yield _instant(day, clock, now, periods)


def _instant(day: str, clock: str, now: datetime, periods: list[str]) -> datetime:
    if period := re.search(f" {times.ENGLISH_PERIOD}$", day):
        day, periods = day[: period.start()], [*periods, period[1]]
    found = datetime.combine(dates.read(day, now.date()), times.read(clock, periods), now.tzinfo)
    # `Friday at midnight` may be either end of Friday, and clocks skip or repeat an hour a year.
    if found.time() == time(0) or not tz.datetime_exists(found) or tz.datetime_ambiguous(found):
        raise ValueError("not one instant")
    return found

"""What an expression says of when, and the days that it names. Weeks start on Monday."""

from calendar import monthrange
from collections.abc import Callable, Iterator
from datetime import date, timedelta, tzinfo
from itertools import takewhile
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta

from recurra.values.amounts import UNITS, Duration
from recurra.values.grammar import ContradictionError, require

DAY = timedelta(1)
WEEKEND = 7
"""A `weekday` that stands for Saturday and Sunday."""
_LONGEST_WAIT = 8 * 12 + 1  # months, for February 29
_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}


class Days(NamedTuple):
    """From one day to another. Both count."""

    first: date
    last: date

    @classmethod
    def around(cls, day: date, grain: str, count: int = 0) -> "Days":
        """The week, month or other `grain` that lies `count` of them after that of `day`."""
        if size := _MONTHS_IN.get(grain):
            year, earlier = divmod(((12 * day.year + day.month - 1) // size + count) * size, 12)
            last = earlier + size
            return cls(date(year, earlier + 1, 1), date(year, last, monthrange(year, last)[1]))
        if grain == "week":
            monday = day + (7 * count - day.weekday()) * DAY
            return cls(monday, monday + 6 * DAY)
        return cls(day + count * DAY, day + count * DAY)

    def day(self) -> date:
        require(self.first == self.last)
        return self.first


class Calendar(NamedTuple):
    """`choose` picks one of the occurrences of something that recurs, such as a Friday."""

    today: date
    choose: "Callable[[When], Days]"


# Anchors: stretches of days that need no choice among occurrences


class Step(NamedTuple):
    """`tomorrow`, `next week`"""

    grain: str
    steps: int

    def days(self, calendar: Calendar) -> Days:
        return Days.around(calendar.today, self.grain, self.steps)


class Year(NamedTuple):
    year: int
    grain: str = "year"

    def days(self, calendar: Calendar) -> Days:
        return Days(date(self.year, 1, 1), date(self.year, 12, 31))


class Shift(NamedTuple):
    """`in two weeks`, or with a `base`, `two days before Christmas`."""

    base: "When | None"
    duration: Duration
    grain: str = "day"

    def days(self, calendar: Calendar) -> Days:
        day = days_of(self.base, calendar).day() if self.base else calendar.today
        months, days, seconds, _ = self.duration
        require(not (months % 1 or days % 1 or seconds))
        moved = day + relativedelta(months=int(months)) if months else day
        require(moved.day == day.day)  # A month after January 31 is no day.
        return Days.around(moved + int(days) * DAY, self.grain)


class Beside(NamedTuple):
    """`the Friday before Christmas`"""

    sought: "When"
    base: "When"
    direction: int
    grain: str = "day"

    def days(self, calendar: Calendar) -> Days:
        first, last = days_of(self.base, calendar)
        start = last + DAY if self.direction > 0 else first - DAY
        found = next(occurrences(self.sought, start, self.direction))
        require(found.last < first or last < found.first)
        return found


class WeekOf(NamedTuple):
    """`the week of March 3rd`"""

    base: "When"

    @property
    def grain(self) -> str:
        return "week"

    def days(self, calendar: Calendar) -> Days:
        return Days.around(days_of(self.base, calendar).day(), self.grain)


class Part(NamedTuple):
    """`the third quarter of next year`"""

    year: "When"
    grain: str
    number: int

    def days(self, calendar: Calendar) -> Days:
        return Days.around(days_of(self.year, calendar).first, self.grain, self.number - 1)


class Clock(NamedTuple):
    """`seconds` after the `hour`, or before it. With `is_24`, the hour needs no `am` or `pm`."""

    hour: int
    seconds: int = 0
    is_24: bool = False


class Zone(NamedTuple):
    """None is a zone that is named but not known. An abbreviation says whether it `is_summer`."""

    zone: tzinfo | None
    is_summer: bool | None = None


class When(NamedTuple):
    """The fields that an expression gives. Two expressions join if they give different ones.

    Attributes:
        anchor: The days to look within.
        step: 0, 1 or -1 for `this`, `next` or `last` before a weekday, a month or a holiday.
        direction: 1 for `coming` and -1 for `past`.
        day: Of the month. -1 is its last.
        nth: Which of a month's weekdays. -1 is the last.
        holiday: From a year to its day.
        periods: Parts of the day, such as `pm` and `night`.
        elapsed: The time from now, as in `in 2 hours`.
    """

    anchor: Step | Year | Shift | Beside | WeekOf | Part | None = None
    step: int | None = None
    direction: int | None = None
    month: int | None = None
    day: int | None = None
    weekday: int | None = None
    nth: int | None = None
    holiday: Callable[[int], date] | None = None
    clock: Clock | None = None
    periods: frozenset[str] | None = None
    zone: Zone | None = None
    elapsed: Duration | None = None

    @property
    def is_yearly(self) -> bool:
        return bool(self.month or self.holiday)

    @property
    def recurs(self) -> bool:
        return self.is_yearly or bool(self.day) or self.weekday is not None

    @property
    def has_days(self) -> bool:
        return bool(self.anchor) or self.recurs

    @property
    def floats(self) -> bool:
        """Whether it leaves open which occurrence is meant."""
        return self.recurs and not self.anchor and self.step is None

    @property
    def is_long(self) -> bool:
        """Whether it names more than a day."""
        if self.day or self.holiday or self.weekday is not None:
            return self.weekday == WEEKEND
        return bool(self.month or (self.anchor and self.anchor.grain != "day"))

    @property
    def is_year(self) -> bool:
        return bool(self.anchor and self.anchor.grain == "year") and not self.recurs

    @property
    def dated(self) -> "When":
        """Without the time of day."""
        return When(*self[:8])

    @property
    def ends(self) -> "list[When]":
        """Itself alone, so that it can stand where an `Interval` can."""
        return [self]


def joined(a: When, b: When) -> When:
    fields: list[Any] = []
    for x, y in zip(a, b, strict=True):
        if x is None or y is None:
            fields.append(y if x is None else x)
        else:
            require(isinstance(x, frozenset))
            fields.append(x | y)  # type: ignore[operator]
    both = When(*fields)
    require(not (both.elapsed and (both.has_days or both.clock or both.periods)))
    # `Last Friday of March` is not `last Friday` in March.
    require(both.step is None or not (both.anchor or (a.recurs and b.recurs and not both.day)))
    require(both.weekday != WEEKEND or not (both.holiday or both.day))
    anchor = both.anchor
    if isinstance(anchor, Shift) and not anchor.base and both.recurs:
        # `Friday in two weeks` is in the week that lies two weeks ahead.
        return both._replace(anchor=anchor._replace(grain=anchor.duration.unit))
    return both


def on_day(day: int) -> When:
    require(1 <= day <= 31)
    return When(day=day)


def on_date(month: int, day: int | None = None, year: int | None = None) -> When:
    require(1 <= month <= 12 and (day is None or 1 <= day <= monthrange(2000, month)[1]))
    return When(Year(year) if year else None, month=month, day=day)


def in_year(when: When, year: int) -> When:
    require(when.is_yearly)
    return joined(when, When(Year(year)))


def stepped(steps: int, unit: Duration | str) -> When:
    grain = unit if isinstance(unit, str) else unit.unit
    require(grain in ("week", *_MONTHS_IN) and (isinstance(unit, str) or unit.days <= 7))
    return When(Step(grain, steps))


def shifted(duration: Duration, direction: int, base: When | None = None) -> When:
    """`duration` after `base`, or before it, or else from now."""
    require(duration.unit != "night")
    duration = duration.times(direction)
    if not duration.seconds:
        require(base is None or (base.has_days and not base.is_long))
        moved = When(Shift(base and base.dated, duration))
        return (
            moved._replace(clock=base.clock, periods=base.periods, zone=base.zone)
            if base
            else moved
        )
    if base is None:
        require(not duration.months)
        return When(elapsed=duration)
    if not base.clock or duration.months or duration.days:
        raise ValueError
    return base._replace(clock=base.clock._replace(seconds=base.clock[1] + int(duration.seconds)))


def beside(sought: When, direction: int, base: When) -> When:
    require(base.has_days and base == base.dated)
    return When(Beside(sought, base, direction, "week" if sought.is_long else "day"))


def nth_in(nth: int, weekday: int, month: When) -> When:
    require(nth <= 5 and weekday != WEEKEND and month.is_long)
    return joined(When(weekday=weekday, nth=nth), month)


def week_of(day: When) -> When:
    require(day.has_days and not day.is_long)
    return When(WeekOf(day))


def part_of(grain: str, number: int, year: When | int) -> When:
    year = When(Year(year)) if isinstance(year, int) else year
    require(year.is_year and 1 <= number <= 12 // _MONTHS_IN[grain])
    return When(Part(year, grain, number))


def same_day_in(when: When, day: When) -> When:
    """`明年的今天`, `this day next month`"""
    anchor = when.anchor
    if not isinstance(anchor, Step) or when != When(anchor) or anchor.grain == "day":
        raise ValueError
    months = _MONTHS_IN.get(anchor.grain, 0)
    return shifted(UNITS["month"].times(months) if months else UNITS["week"], anchor.steps, day)


def occurrences(when: When, start: date, direction: int) -> Iterator[Days]:
    """Those of something that recurs, from `start` on or back. The first may hold `start`."""
    for found in _candidates(when, start, direction):
        if found.last >= start if direction > 0 else found.first <= start:
            yield found
    raise ValueError


def _candidates(when: When, start: date, direction: int) -> Iterator[Days]:
    counts = range(0, direction * _LONGEST_WAIT, direction)
    if when.holiday:
        for count in counts[:3]:
            yield Days.around(when.holiday(start.year + count), "day")
    elif when.weekday is not None and not (when.month or when.day or when.nth):
        for count in counts:
            monday, sunday = Days.around(start, "week", count)
            day = monday + min(when.weekday, 6) * DAY
            yield Days(sunday - DAY, sunday) if when.weekday == WEEKEND else Days(day, day)
    else:
        for count in counts:
            if when.month in (None, (start.month - 1 + count) % 12 + 1):
                yield from _within_month(when, Days.around(start, "month", count))


def _within_month(when: When, month: Days) -> list[Days]:
    numbers = range(1, month.last.day + 1)
    place = when.day or when.nth
    if when.weekday is not None and not when.day:
        require(place)
        numbers = numbers[(when.weekday - month.first.weekday()) % 7 :: 7]
    if not place:
        return [month]
    chosen = numbers[-1:] if place < 0 else numbers[place - 1 : place]
    return [Days.around(month.first, "day", number - 1) for number in chosen]


def within(when: When, days: Days) -> Days:
    """The one occurrence among these days."""
    (found,) = takewhile(lambda own: own.first <= days.last, occurrences(when, days.first, 1))
    return found


def days_of(when: When, calendar: Calendar) -> Days:
    if when.anchor:
        found = when.anchor.days(calendar)
        found = within(when, found) if when.recurs else found
    elif when.step is not None:
        found = _by_step(when, when.step, calendar.today)
    else:
        require(when.recurs)
        found = calendar.choose(when)
    return checked(when, found)


def checked(when: When, found: Days) -> Days:
    """The days, unless another field contradicts them, as a wrong weekday does."""
    day = found.first
    is_weekday = when.weekday in (None, WEEKEND, day.weekday())
    if not (is_weekday and when.month in (None, day.month) and when.day in (None, -1, day.day)):
        raise ContradictionError
    return found


def _by_step(when: When, step: int, today: date) -> Days:
    """People disagree on `this Friday` on a Saturday, and on `last June` in October."""
    if when.day and not when.is_yearly:  # In `next Friday the 23rd`, the weekday decides.
        when = when._replace(day=None)
    grain = "year" if when.is_yearly else "week"
    current = within(when, Days.around(today, grain))
    if step > 0:
        require(grain == "week" or current.first <= today)
    else:
        require(current.last >= today)
    return within(when, Days.around(today, grain, step))


class Interval(NamedTuple):
    """From `start` to `end`. One may be open, and `is_strict` leaves the other's day out."""

    start: When | None
    end: When | None
    is_strict: bool = False

    @property
    def ends(self) -> list[When]:
        return [end for end in (self.start, self.end) if end]

    @property
    def has_days(self) -> bool:
        return any(end.has_days for end in self.ends)

    @property
    def has_times(self) -> bool:
        return all(end.clock or end.elapsed for end in self.ends)


NOW = When(elapsed=Duration(unit="second"))
TODAY, TOMORROW = When(Step("day", 0)), When(Step("day", 1))


def interval(start: When | None, end: When | None, is_strict: bool = False) -> Interval:
    if start == NOW and end and not (end.clock or end.elapsed):
        start = TODAY
    if end == NOW and start and not (start.clock or start.elapsed):
        end = TODAY
    # People disagree on whether `May to September` has September.
    require(not (start and end and (start.is_long or end.is_long)))
    found = Interval(start, end, is_strict)
    require(found.has_times or all(each.has_days for each in found.ends))
    return found


def after(start: When) -> Interval:
    return interval(start, None, is_strict=True)


def before(end: When) -> Interval:
    return interval(None, end, is_strict=True)


def not_before(start: When) -> Interval:
    return interval(start, None)


def not_after(end: When) -> Interval:
    return interval(None, end)


def ahead(duration: Duration, direction: int = 1) -> Interval:
    """`within 3 days`, or back from now."""
    other = shifted(duration, direction)
    return interval(NOW, other) if direction > 0 else interval(other, NOW)


def coming(duration: Duration) -> Interval:
    """`The next 3 days` begin tomorrow. `The next day` may follow any other."""
    require(duration.seconds or duration != UNITS[duration.unit])
    return ahead(duration) if duration.seconds else interval(TOMORROW, shifted(duration, 1))


def recent(duration: Duration) -> Interval:
    """`the last 3 days`"""
    require(duration != UNITS[duration.unit])
    return ahead(duration, -1)


def shared(both: Interval, when: When, side: int = 1) -> Interval:
    """Both ends get what is said once: `4 to 22 January`, `tomorrow from 3 to 5 pm`.

    A part of the day belongs only to the end on its `side`, 0 or 1.
    """
    if both.has_times:
        require(not when.is_long)  # `next month after 3 pm` is no single range.
    else:
        require(when.is_long and when == when.dated and not any(end.is_long for end in both.ends))
    other = when._replace(periods=None) if both.start and both.end else when
    parts = (other, when) if side else (when, other)
    start, end = (
        both.start and joined(both.start, parts[0]),
        both.end and joined(both.end, parts[1]),
    )
    return Interval(start, end, both.is_strict)


def ends_of(start: When, end: When, calendar: Calendar) -> tuple[Days, Days]:
    """The days of an interval's ends. One that floats lies next to the other."""
    if (start.dated == end.dated and start.clock) or not end.has_days:
        return (days_of(start, calendar),) * 2
    if not start.has_days:
        return (days_of(end, calendar),) * 2
    is_alike = bool(start.day) == bool(end.day) and not end.holiday
    if start.floats and is_alike and (not end.floats or end.is_yearly > start.is_yearly):
        last = days_of(end, calendar)
        first = checked(start, next(occurrences(start, last.first - DAY, -1)))
    else:
        first = days_of(start, calendar)
        if end.floats:
            last = checked(end, next(occurrences(end, first.last + DAY, 1)))
            if start.floats and start.is_yearly and first.first > calendar.today:
                # Last year's may still be running.
                previous = next(occurrences(start, calendar.today, -1)).last
                require(next(occurrences(end, previous, 1)).last < calendar.today)
        else:
            last = days_of(end, calendar)
    require(first.first <= last.first)
    return first, last

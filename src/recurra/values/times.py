"""Times of day, and the ISO notation of everything that says when."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from recurra.values.dates import DAY, Calendar, Clock, Interval, Step, When, days_of, ends_of
from recurra.values.grammar import require

# The hours that each part of the day can hold. From 24 on, they lie in the next day.
_HOURS = {
    "am": {*range(12), *range(24, 30)},
    "pm": {*range(12, 24)},
    "small hours": {*range(7), *range(24, 31)},
    "morning": {*range(1, 12), *range(25, 30)},
    "noon": {*range(11, 15)},
    "afternoon": {*range(12, 24)},
    "evening": {*range(16, 24)},
    "night": {*range(17, 29)},
    "late night": {*range(21, 29)},
    "midnight": {0, 24},
}
_SHORTEST_DAY = 23 * 3600  # Seconds, on the day that the clocks go forward.
_OPEN = ".."


def period(name: str) -> When:
    return When(periods=frozenset([name]))


def at(hour: int, minute: int = 0, second: int = 0, *, is_24: bool = False) -> When:
    require(hour < 24 + (not minute) and minute < 60 and second < 60)
    return When(clock=Clock(hour, 60 * minute + second, is_24 or not 1 <= hour <= 12))


def past(minutes: int, when: When) -> When:
    """`ten past six`, or with negative minutes, `ten to six`."""
    if not when.clock or when.clock.seconds or abs(minutes) >= 60:
        raise ValueError
    return when._replace(clock=when.clock._replace(seconds=60 * minutes))


def _readings(when: When) -> list[int]:
    """The seconds from the start of its day that a time may mean."""
    if not when.clock:
        raise ValueError
    hour, seconds, is_24 = when.clock
    hours = {hour % 12 + more for more in (0, 12, 24)} if hour <= 12 else {hour}
    if hour == 0:
        hours.remove(12)
    if when.periods:
        hours = hours.intersection(*(_HOURS[name] for name in when.periods))
    elif is_24:
        hours = {hour}
    return [3600 * own + seconds for own in hours if own - 24 not in hours]


def _certain(when: When) -> int:
    (seconds,) = _readings(when)
    return seconds


def _both_certain(start: When, end: When) -> tuple[int, int]:
    """An end without its `am` or `pm` lies as near to the other as it can."""
    starts, ends = _readings(start), _readings(end)
    require(1 in (len(starts), len(ends)))
    if start.has_days and end.has_days and start.dated != end.dated:
        return _certain(start), _certain(end)
    pairs = [(first, last) for first in starts for last in ends if (last - first) % 86400]
    return min(pairs, key=lambda pair: (pair[1] - pair[0]) % 86400)


def _zone(when: When, now: datetime) -> tzinfo | None:
    if not when.zone:
        return now.tzinfo
    require(when.zone.zone)
    return when.zone.zone


def _local(when: When, day: date, seconds: int, now: datetime) -> datetime:
    found = datetime.combine(day, time(), _zone(when, now)) + timedelta(seconds=seconds)
    # Clocks skip one hour a year, and repeat another.
    require(found.utcoffset() == found.replace(fold=1).utcoffset())
    require(found.astimezone(UTC).astimezone(found.tzinfo).hour == found.hour)
    # `EST` in summer is either meant as written or a slip for `EDT`.
    require(not when.zone or when.zone.is_summer in (None, bool(found.dst())))
    return found


def _instant(when: When, day: date, seconds: int, now: datetime) -> datetime:
    # `Friday at midnight` may be either end of Friday.
    require(seconds or not (when.clock and when.clock.hour == 12))
    # Said after midnight, `tonight at two` may be within the hour.
    require(
        seconds < 86400 or now.hour > 4 or not isinstance(when.anchor, Step) or day > now.date()
    )
    return _local(when, day, seconds, now)


def _after(when: When, now: datetime) -> datetime:
    """Hours pass in UTC, whatever the clocks do that night."""
    require(when.elapsed and not when.zone)
    elapsed = timedelta(seconds=float(when.elapsed.size if when.elapsed else 0))
    return (now.astimezone(UTC) + elapsed).astimezone(now.tzinfo).replace(microsecond=0)


def _clock(when: When, seconds: int, calendar: Calendar, now: datetime) -> str:
    if when.zone:
        day = days_of(when, calendar).day() if when.has_days else calendar.today
        return _local(when, day, seconds, now).isoformat()[11:]
    return time(seconds // 3600 % 24, seconds // 60 % 60, seconds % 60).isoformat()


def _range(ends: Iterable[date | str | None]) -> str:
    return "/".join(end.isoformat() if isinstance(end, date) else end or _OPEN for end in ends)


def _with_one_zone(start: When, end: When) -> tuple[When, When]:
    return start._replace(zone=start.zone or end.zone), end._replace(zone=end.zone or start.zone)


def as_date(meaning: When | Interval, calendar: Calendar) -> str:
    if isinstance(meaning, When):
        first, last = days_of(meaning, calendar)
        if first < last:
            return _range([first, last])
        is_next_day = meaning.clock and min(_readings(meaning), default=0) >= 86400
        return (first + DAY if is_next_day else first).isoformat()
    start, end, is_strict = meaning
    if start and end:
        first, last = (days.day() for days in ends_of(start, end, calendar))
        return first.isoformat() if first == last and meaning.has_times else _range([first, last])
    first, last = days_of(meaning.ends[0], calendar)
    if meaning.has_times:  # In `tomorrow after six`, the day is no bound.
        return as_date(meaning.ends[0], calendar)
    if start:
        return _range([last + DAY if is_strict else first, None])
    return _range([None, first - DAY if is_strict else last])


def as_time(meaning: When | Interval, calendar: Calendar, now: datetime) -> str:
    if isinstance(meaning, When):
        if not meaning.elapsed:
            return _clock(meaning, _certain(meaning), calendar, now)
        require(0 <= meaning.elapsed.size < _SHORTEST_DAY)
        return _after(meaning, now).time().isoformat()
    start, end, _ = meaning
    if not (start and end and start.clock and end.clock):
        return _range(own and as_time(own, calendar, now) for own in (start, end))
    ends = zip(_with_one_zone(start, end), _both_certain(start, end), strict=True)
    return _range(_clock(own, seconds, calendar, now) for own, seconds in ends)


def as_datetime(meaning: When | Interval, calendar: Calendar, now: datetime) -> str:
    """An instant, or just the date or the time if only that is given."""
    ends = meaning.ends
    if not any(own.clock or own.periods or own.elapsed for own in ends):
        return as_date(meaning, calendar)
    if not any(own.has_days or own.elapsed for own in ends):
        return as_time(meaning, calendar, now)
    if isinstance(meaning, When):
        if meaning.elapsed:
            return _after(meaning, now).isoformat()
        day = days_of(meaning, calendar).day()
        return _instant(meaning, day, _certain(meaning), now).isoformat()
    start, end, _ = meaning
    if not (start and end and start.clock and end.clock):
        require(all(own.has_days or own.elapsed for own in ends) and meaning.has_times)
        return _range(own and as_datetime(own, calendar, now) for own in (start, end))
    start, end = _with_one_zone(start, end)
    first, last = (days.day() for days in ends_of(start, end, calendar))
    begins, stops = _both_certain(start, end)
    if first == last:
        stops = begins + (stops - begins) % 86400
    return _range([_instant(start, first, begins, now), _local(end, last, stops, now)])

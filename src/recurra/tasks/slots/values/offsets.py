"""Distances from now, such as `in 2 hours` and `三天前`, from normalised text."""

import re
from datetime import UTC, date, datetime, timedelta

from dateutil.relativedelta import relativedelta

from recurra.tasks.slots.values import numerals
from recurra.tasks.slots.values.numerals import NUMERAL

_UNITS = {
    **dict.fromkeys(["second", "秒", "秒钟"], relativedelta(seconds=1)),
    **dict.fromkeys(["minute", "min", "分钟"], relativedelta(minutes=1)),
    **dict.fromkeys(["hour", "小时", "个小时", "个钟头"], relativedelta(hours=1)),
    **dict.fromkeys(["day", "天"], relativedelta(days=1)),
    **dict.fromkeys(["week", "周", "星期", "个星期", "个礼拜"], relativedelta(weeks=1)),
    **dict.fromkeys(["month", "个月"], relativedelta(months=1)),
    **dict.fromkeys(["year", "年"], relativedelta(years=1)),
}
_PART = rf"({NUMERAL}|an?) ?({'|'.join(sorted(_UNITS, key=len, reverse=True))})s?"
_MAX_YEARS = 100  # 2020年前 is "before 2020".


def read(text: str, now: datetime) -> date | datetime:
    """A day if the units are days or longer, and otherwise an instant."""
    if text in ("now", "right now", "现在"):
        return now
    # text2num takes the unit for an ordinal.
    text = re.sub(r"\b(1|a) 2nd\b", "1 second", text)
    text = re.sub("half an hour|半个?小时", "30分钟", text)
    match = re.fullmatch("(?:in )?(.+) from now|in (.+)|(.+?)之?后|(.+?)(?: ago|之?前)", text)
    amount = match[match.lastindex or 0] if match else ""
    if not match or not re.fullmatch(rf"{_PART}(?:,? ?(?:and )?{_PART})*", amount):
        raise ValueError(text)
    step = relativedelta()
    for count, unit in re.findall(_PART, amount):
        step += _UNITS[unit] * (1 if count in ("a", "an") else numerals.integer(count))
    if step.years > _MAX_YEARS:
        raise ValueError(text)
    return _moved(now, -step if match[4] else step, exact=_has_clock_units(amount))


def _has_clock_units(amount: str) -> bool:
    units = [_UNITS[unit] for _, unit in re.findall(_PART, amount)]
    return any(unit.hours or unit.minutes or unit.seconds for unit in units)


def _moved(now: datetime, step: relativedelta, *, exact: bool) -> date | datetime:
    if exact and not (step.months or step.years):
        # Hours pass in UTC, whatever the clocks do that night.
        span = timedelta(step.days, step.seconds, minutes=step.minutes, hours=step.hours)
        return (now.astimezone(UTC) + span).astimezone(now.tzinfo)
    if exact or (now + relativedelta(years=step.years, months=step.months)).day != now.day:
        raise ValueError("that month has no such day")
    return now.date() + step

"""Days, times of day and distances from now, from normalised text. Weeks start on Monday."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta

from dateutil.parser import parserinfo
from dateutil.relativedelta import relativedelta
from dateutil.rrule import MONTHLY, rrule

from recurra.tasks.slots.values import numerals
from recurra.tasks.slots.values.numerals import NUMERAL

# Days

_MONTHS = {name.lower(): n for n, names in enumerate(parserinfo.MONTHS, 1) for name in names}
_WEEKDAYS = {name.lower(): n for n, names in enumerate(parserinfo.WEEKDAYS) for name in names}
_WEEKDAYS |= {"tues": 1, "thur": 3, "thurs": 3}
MONTH = f"(?:{'|'.join(_MONTHS)})"
WEEKDAY = f"(?:{'|'.join(_WEEKDAYS)})"
_WEEKDAYS |= {name: n for names in ("一二三四五六日", "1234567") for n, name in enumerate(names)}
_WEEKDAYS |= {"天": 6}

NAMED_DAYS = {
    **dict.fromkeys(["today", "今天", "今日"], 0),
    **dict.fromkeys(["tomorrow", "明天", "明日"], 1),
    **dict.fromkeys(["yesterday", "昨天", "昨日"], -1),
    **dict.fromkeys(["the day after tomorrow", "day after tomorrow", "后天"], 2),
    **dict.fromkeys(["the day before yesterday", "day before yesterday", "前天"], -2),
    "大后天": 3,
    "大大后天": 4,
    "大前天": -3,
}
# Weeks, months or years away from this one.
_STEPS = {
    "this": 0,
    "next": 1,
    "last": -1,
    "这": 0,
    "本": 0,
    "下": 1,
    "下下": 2,
    "上": -1,
    "上上": -2,
}
_STEPS |= {"今": 0, "明": 1, "后": 2, "去": -1, "前": -2}

_STEP = "(?P<step>this|next|last)"
_WEEKDAY = rf"(?P<weekday>{WEEKDAY})\.?"
_MONTH = rf"(?P<month>{MONTH})\.?"
_DAY = r"(?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?"
_ORDINAL = r"(?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)"
_YEAR = rf"(?:,? (?P<year>\d{{4}}|(?:19|20) \d\d)|,? (?:of )?{_STEP} year)?"
_CHINESE_STEP = "(?P<step>这|本|下下?|上上?)个?"
_CHINESE_WEEKDAY = "(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天1-7])"
_CHINESE_YEAR = r"(?:(?P<year>[\d零〇一二三四五六七八九]{4})年|(?P<step>[今明后去前])年)?"

_IN_A_WEEK = [
    rf"{_WEEKDAY} (?:of )?{_STEP} week",
    rf"{_STEP} week,? (?:on )?{_WEEKDAY}",
    f"{_CHINESE_STEP}(?:周|星期|礼拜)?的?{_CHINESE_WEEKDAY}",
]
_IN_A_MONTH = [
    rf"{_ORDINAL} (?:of )?{_STEP} month",
    f"{_CHINESE_STEP}月的?(?P<day>{NUMERAL})[日号]",
]
_IN_A_YEAR = [
    rf"(?:{_WEEKDAY},? )?{_MONTH} ?{_DAY}{_YEAR}",
    rf"(?:{_WEEKDAY},? )?{_DAY} ?(?:of )?{_MONTH}{_YEAR}",
    rf"(?:{_WEEKDAY},? )?{_ORDINAL}",
    r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
    # 八月十五, with no 日 or 号, is how lunar dates are said.
    rf"{_CHINESE_YEAR}(?P<month>{NUMERAL})月(?P<day>{NUMERAL})(?:[日号]|(?<=\d))"
    f"(?:{_CHINESE_WEEKDAY})?",
    f"(?P<day>{NUMERAL})[日号]",
]

_Fields = dict[str, str]


def read_date(text: str, today: date) -> date:
    """The one day that `text` names. Without a year or month, it is the next such day."""
    if text in NAMED_DAYS:
        return today + relativedelta(days=NAMED_DAYS[text])
    if fields := _match(text, _IN_A_WEEK):
        return _in_week(today, _STEPS[fields["step"]], _WEEKDAYS[fields["weekday"]])
    if fields := _match(text, [f"(?:{_STEP} )?{_WEEKDAY}", _CHINESE_WEEKDAY]):
        return _by_weekday(today, fields.get("step"), _WEEKDAYS[fields["weekday"]])
    if fields := _match(text, _IN_A_MONTH):
        month = today + relativedelta(months=_STEPS[fields["step"]])
        return month.replace(day=numerals.integer(fields["day"]))
    return _by_fields(today, _match(text, _IN_A_YEAR) or _in_either_order(text))


def _match(text: str, patterns: list[str]) -> _Fields | None:
    for pattern in patterns:
        if match := re.fullmatch(pattern, text):
            return {name: found for name, found in match.groupdict().items() if found}
    return None


def _in_week(today: date, weeks: int, weekday: int) -> date:
    return today + relativedelta(weeks=weeks, days=weekday - today.weekday())


def _by_weekday(today: date, step: str | None, weekday: int) -> date:
    ahead = weekday - today.weekday()
    if step is None and ahead:
        return today + relativedelta(weekday=weekday)
    # People disagree on `Friday` said on a Friday, and on `this` or `last Friday` on a Saturday.
    if step is None or (step != "next" and ahead < 0):
        raise ValueError("the week is not certain")
    return _in_week(today, _STEPS[step], weekday)


def _in_either_order(text: str) -> _Fields:
    """`12/24` and `24/12` can be read in only one way, and `01/02` in two."""
    match = re.fullmatch(r"(\d\d?)/(\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4})", text)
    if not match:
        raise ValueError(text)
    month, day = sorted(map(int, match.group(1, 2) if match[1] else match.group(3, 4)))
    if month < day <= 12:
        raise ValueError(text)
    return {"month": str(month), "day": str(day)} | ({"year": match[5]} if match[5] else {})


def _by_fields(today: date, fields: _Fields) -> date:
    day, month = numerals.integer(fields["day"]), None
    if "month" in fields:
        month = _MONTHS.get(fields["month"]) or numerals.integer(fields["month"])
    # Raises for a day that not even a leap year has, which the rule below would seek for ever.
    example = date(2000, 1 if month is None else month, day)
    if "year" in fields:
        found = example.replace(year=numerals.year(fields["year"].replace(" ", "")))
        if not 1800 <= found.year < 2200:  # `May 5 1030` ends in a time.
            raise ValueError("not a year")
    elif "step" in fields:
        found = example.replace(year=today.year + _STEPS[fields["step"]])
    else:
        start = datetime.combine(today, time())
        found = rrule(MONTHLY, start, bymonth=month, bymonthday=day)[0].date()
    if "weekday" in fields and _WEEKDAYS[fields["weekday"]] != found.weekday():
        raise ValueError("the weekday and the date disagree")
    return found


# Times of day

# The hours that each part of the day can hold. Twelve at night is in none of the evening's,
# because it lies in the next day.
_HOURS: dict[str, Sequence[int]] = {
    "am": range(12),
    "pm": range(12, 24),
    "凌晨": range(7),
    **dict.fromkeys(["morning", "早上", "早晨", "清晨", "上午"], range(1, 12)),
    **dict.fromkeys(["noon", "中午"], range(11, 15)),
    **dict.fromkeys(["afternoon", "下午"], range(12, 24)),
    **dict.fromkeys(["evening", "night", "傍晚", "晚上"], range(17, 24)),
    **dict.fromkeys(["夜里", "半夜", "深夜"], (1, 2, 3, 4, 21, 22, 23)),
}
_NAMED = {
    **dict.fromkeys(["noon", "midday", "正午"], time(12)),
    **dict.fromkeys(["midnight", "12 midnight", "午夜"], time(0)),
}
_MINUTES = {"half": 30, "quarter": 15, "半": 30, "一刻": 15, "三刻": 45, "整": 0, "钟": 0}

ENGLISH_PERIOD = "(morning|afternoon|evening|night)"
CHINESE_PERIOD = f"({'|'.join(name for name in _HOURS if not name.isascii())})"
TRAILING_PERIOD = rf" ?(?:([ap]m|noon)|(?:in the|at) {ENGLISH_PERIOD})"

_CLOCKS = [
    r"(?P<hour>\d\d?)(?:[: ](?P<minute>\d\d)(?::(?P<second>\d\d))?)?(?: ?oclock)?",
    r"(?P<hour>\d\d?) oh (?P<minute>\d)",
    r"(?:a )?(?P<minute>half|quarter|\d\d?)(?: minutes)? past (?P<hour>\d\d?)",
    # 三点五 could be 3.5, so a lone digit needs its 分.
    rf"(?P<hour>{NUMERAL})(?:点|时(?=.))(?P<minute>半|[一三]刻|整|钟|十|(?=..){NUMERAL})?分?",
]


def read_time(text: str, periods: Iterable[str] = ()) -> time:
    """The one time that `text` names. `periods` are parts of the day that stand beside it."""
    if text in _NAMED:
        return _NAMED[text]
    periods = list(periods)
    if leading := re.match(CHINESE_PERIOD + "的?", text):
        periods.append(leading[1])
        text = text[leading.end() :]
    while trailing := re.search(TRAILING_PERIOD + "$", text):
        periods.append(trailing[1] or trailing[2])
        text = text[: trailing.start()]
    if periods:  # Only now are `9.30` and `930` surely times.
        text = re.sub(r"^(\d\d?)\.?(\d\d)$", r"\1:\2", text)
    match = next(filter(None, (re.fullmatch(clock, text) for clock in _CLOCKS)), None)
    if not match:
        raise ValueError(text)
    fields = match.groupdict()
    hour, minute = numerals.integer(fields["hour"]), fields["minute"] or "0"
    if periods:
        hour = _hour_within(hour, periods)
    elif not _is_on_the_long_clock(text, hour):
        raise ValueError("morning or evening")
    minutes = _MINUTES[minute] if minute in _MINUTES else numerals.integer(minute)
    return time(hour, minutes, int(fields.get("second") or 0))


def _hour_within(hour: int, periods: list[str]) -> int:
    readings = {hour % 12, hour % 12 + 12} if 1 <= hour <= 12 else {hour}
    (found,) = readings.intersection(*(_HOURS[period] for period in periods))
    return found


def _is_on_the_long_clock(text: str, hour: int) -> bool:
    """True for `09:30`, `21:30` and `十三点`, but not for `9:30`, `6 oclock` or a bare `21`."""
    if not re.search(":|oclock|点|时", text):
        return False
    return not 1 <= hour <= 12 or bool(re.match(r"0\d:", text))


# Distances from now, such as `in 2 hours` and `三天前`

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


def read_offset(text: str, now: datetime) -> date | datetime:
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

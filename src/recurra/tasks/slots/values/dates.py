"""Single days, from normalised text. Weeks start on Monday."""

import re
from datetime import date, datetime, time

from dateutil.parser import parserinfo
from dateutil.relativedelta import relativedelta
from dateutil.rrule import MONTHLY, rrule

from recurra.tasks.slots.values import numerals
from recurra.tasks.slots.values.numerals import NUMERAL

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

Fields = dict[str, str]


def read(text: str, today: date) -> date:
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


def _match(text: str, patterns: list[str]) -> Fields | None:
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


def _in_either_order(text: str) -> Fields:
    """`12/24` and `24/12` can be read in only one way, and `01/02` in two."""
    match = re.fullmatch(r"(\d\d?)/(\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4})", text)
    if not match:
        raise ValueError(text)
    month, day = sorted(map(int, match.group(1, 2) if match[1] else match.group(3, 4)))
    if month < day <= 12:
        raise ValueError(text)
    return {"month": str(month), "day": str(day)} | ({"year": match[5]} if match[5] else {})


def _by_fields(today: date, fields: Fields) -> date:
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

"""Times of day, from normalised text."""

import re
from collections.abc import Iterable, Sequence
from datetime import time

from recurra.tasks.slots.values import numerals
from recurra.tasks.slots.values.numerals import NUMERAL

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


def read(text: str, periods: Iterable[str] = ()) -> time:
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

"""A slot's whole text as a value of its kind, unless the words beside it change its meaning.

Every reader raises ValueError for a text that it does not know or that has two meanings.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from typing import NamedTuple

from dateutil import tz

from recurra.tasks.slots.values import dates, numerals
from recurra.tasks.slots.values.dates import (
    CHINESE_PERIOD,
    ENGLISH_PERIOD,
    MONTH,
    NAMED_DAYS,
    TRAILING_PERIOD,
    WEEKDAY,
)
from recurra.tasks.slots.values.numerals import CHINESE_DIGITS, normalised


class Context(NamedTuple):
    """The text on either side of a slot."""

    before: str
    after: str


# A day and a part of it in one word, or nearly, are written out as both.
_CONTRACTIONS = [
    (r"\btonight\b", "today night"),
    (rf"\bthis {ENGLISH_PERIOD}\b", r"today \1"),
    ("([今明昨])([早晚])上?", r"\1天\2上"),
]
_PERIOD = f"(?: {ENGLISH_PERIOD}|的?{CHINESE_PERIOD})"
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
            return None if _changes_number(text, unclaimed) else numerals.number(text)
        value = _when(kind, text, now.replace(microsecond=0), _periods_beside(around))
    except _UNREADABLE:
        return None
    if isinstance(value, date) and (
        _changes_date(text, unclaimed) or _sets_the_scene(text, around)
    ):
        return None
    if isinstance(value, time | datetime) and _changes_time(text, unclaimed):
        return None
    return None if not paired and _makes_a_range(unclaimed) else value.isoformat()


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
    return dates.read_offset(text, now) == value and 0 <= ahead < _SHORTEST_DAY


def _readings(text: str, now: datetime, periods: list[str]) -> Iterator[date | time]:
    with suppress(*_UNREADABLE):
        yield dates.read_date(text, now.date())
    with suppress(*_UNREADABLE):
        yield dates.read_time(text, periods)
    with suppress(*_UNREADABLE):
        yield dates.read_offset(text, now)
    for cut in re.finditer(r",? (?:at |on )?|(?<=\d)t(?=\d)|(?<=[^ -~])的?", text):
        first, second = text[: cut.start()], text[cut.end() :]
        for day, clock in (first, second), (second, first):
            with suppress(*_UNREADABLE):
                yield _instant(day, clock, now, periods)


def _instant(day: str, clock: str, now: datetime, periods: list[str]) -> datetime:
    if period := re.search(f" {ENGLISH_PERIOD}$", day):
        day, periods = day[: period.start()], [*periods, period[1]]
    found = datetime.combine(
        dates.read_date(day, now.date()), dates.read_time(clock, periods), now.tzinfo
    )
    # `Friday at midnight` may be either end of Friday, and clocks skip or repeat an hour a year.
    if found.time() == time(0) or not tz.datetime_exists(found) or tz.datetime_ambiguous(found):
        raise ValueError("not one instant")
    return found


# Words beside a slot that change what it means, as `last` changes `Friday`

_DIGIT = rf"[\d{CHINESE_DIGITS}]"
_STEP = "(?:next|last|this|that|following|previous|coming|past|same)"
_SPAN = "(?:day|week|weekend|fortnight|month|year)s?"
_ZONE = (
    "(?:utc|gmt|(?:[abcehijkmp]|a[cekw]|[cew]e|nz)[sd]t|[cemp]t|[cew]et|eastern|central|pacific)"
)
_WEEK = "(?:周|星期|礼拜)"

# Each pair is what may not end the text before a slot, and what may not start the text after it.
_SHIFTS_ANY_DAY = (
    rf"\b{_SPAN} (?:after|before|from|on) |[大每]",
    rf" week\b|,? in (?:an?|\d+) {_SPAN}\b|的?[前后]{_DIGIT}+天",
)
_BOUNDS = (
    r"\b(?:after|before|(?:earlier|later) than) |[早晚]于",
    r" (?:or (?:so|later|earlier|after|before)|onwards?|at the (?:earliest|latest))\b"
    r"|[以之][前后]|[前后](?![天往年台面])|左右",
)
_RANGES = (
    rf"\bbetween (?:.{{1,30}} and )?|\d ?(?:[-~]|to|or) ?|{_DIGIT}点?半?[到至或]",
    "之间",
)
_PLACES_A_DAY = (
    rf"(?:\b(?:{_STEP}|every|each|other|lunar|{_SPAN}|{MONTH}|\d+(?:st|nd|rd|th)|\d{{4}})"
    rf"(?:'s)?[,.]? (?:on )?(?:the )?|\b[23]0[- ]|(?:[年月]|月份|{_WEEK}|[农阴]历)[的,]?)",
    rf",? (?:(?:of|in|the|after|before) )*(?:(?:next|last|every|each|{_STEP} {_SPAN}|{MONTH})\b"
    r"|\d+(?:st|nd|rd|th)\b|(?:19|20) ?\d\d\b)|[-/.]\d",
)
_NUMBERS_A_WEEKDAY = (f"{_DIGIT}[日号][,(]?", f"[,(]?{_DIGIT}+[日号]")
_WEEKDAY_BEFORE = rf"(?:\b{WEEKDAY},? (?:the )?|{_WEEK}[一二三四五六日天][,(]?)$"
_SHIFTS_A_TIME = (
    r"\b(?:past|half|(?:quarter|5|10|20|25) (?:to|till)|(?:quarter|minutes?|hours?) "
    r"(?:to|before|after)) |\d[:.]|差\w{1,3}分",
    rf"[:.]\d|[半过差]|{_DIGIT}+[分刻]|多(?!少)| and (?:a half|\d+ (?:minute|second))",
)
_BLURS_A_TIME = (
    r"\b(?:about|around) |大[约概]",
    rf"-?ish\b|,? \(?{_ZONE}\b"
    r"| (?!(?:this|that|any|next|every|each|in|on)\b)(?:[a-z]+ ){1,2}time\b",
)
_EXTENDS_A_NUMBER = (
    rf"\d[.,/:]|\b(?:minus|negative|point) |负|{_DIGIT}点|分之|(?<!\w)[-.]|\d-",
    rf"[-.,/:]\d| (?:point|dozen|and a half)\b|个?半|多(?!少)|几|分之|点{_DIGIT}|k\b",
)

_A_YEAR = rf"\b(?:next|last) year|[明后去前]年|(?<!\d)(?:19|20) ?\d\d(?![\d:])|{_DIGIT}{{4}}年"
_A_MONTH = rf"\b(?:(?:next|last) month|(?!may (?:i|we)\b){MONTH})\b|(?:{_DIGIT}|[上下]个?)月|\d/\d"
_A_WEEK = rf"\b(?:next|last) (?:week|{WEEKDAY})|[上下]个?{_WEEK}"
_A_DAY_NUMBER = r"\d(?:st|nd|rd|th)\b|[\d一二三四五六七八九十][日号]"
# A date that has the first pattern and lacks the second depends on the third, wherever it stands.
_SCENES = [
    (
        rf"\b{WEEKDAY}\b|{_WEEK}[一二三四五六日天1-7]",
        f"{_STEP}|[上下这本]|{_A_MONTH}",
        f"{_A_WEEK}|{_A_MONTH}",
    ),
    (_A_DAY_NUMBER, f"month|月|{_A_MONTH}", _A_MONTH),
    (_A_MONTH, f"year|年|{_A_YEAR}", f"{_A_YEAR}|lunar|[农阴]历"),
]


def _changes_date(text: str, context: Context) -> bool:
    """Whether the words beside `text` could make it another day."""
    if _touches(context, _SHIFTS_ANY_DAY, _BOUNDS):
        return True
    if text in NAMED_DAYS:
        return False
    if re.match(_WEEK, text) and re.search("[上下这本个]$", context.before):
        return True
    if re.fullmatch(f"{_WEEK}.", text) and _touches(context, _NUMBERS_A_WEEKDAY):
        return True
    if not re.search(_A_MONTH, text) and re.search(_WEEKDAY_BEFORE, context.before):
        return True
    return _touches(context, _PLACES_A_DAY) or _is_cut(text, Context(context.before, ""))


def _sets_the_scene(text: str, context: Context) -> bool:
    """Whether the sentence elsewhere names a week, month or year that `text` leaves open.

    In `out on March 3rd, back on the 5th`, the 5th is not the next one.
    """
    elsewhere = f"{context.before} | {context.after}"
    return any(
        re.search(has, text) and not re.search(lacks, text) and re.search(scene, elsewhere)
        for has, lacks, scene in _SCENES
    )


def _makes_a_range(context: Context) -> bool:
    return _touches(context, _RANGES)


def _changes_time(text: str, context: Context) -> bool:
    return _touches(context, _SHIFTS_A_TIME, _BLURS_A_TIME, _BOUNDS) or _is_cut(text, context)


def _changes_number(text: str, context: Context) -> bool:
    return _touches(context, _EXTENDS_A_NUMBER) or _is_cut(text, context)


def _periods_beside(context: Context) -> list[str]:
    """The parts of the day that stand beside a time, such as the 下午 before 四点."""
    found = [
        re.search(rf"(?:{CHINESE_PERIOD}的?|\b{ENGLISH_PERIOD},? at )$", context.before),
        re.match(rf"(?:{TRAILING_PERIOD}| (?:\w+day|tomorrow) {ENGLISH_PERIOD})\b", context.after),
    ]
    return [match[match.lastindex or 0] for match in found if match]


def _touches(context: Context, *patterns: tuple[str, str]) -> bool:
    return any(
        re.search(f"(?:{before})$", context.before) or re.match(after, context.after)
        for before, after in patterns
    )


def _is_cut(text: str, context: Context) -> bool:
    """Whether a numeral goes on past an end of the slot."""
    return bool(
        (re.match(_DIGIT, text) and re.search(f"{_DIGIT} ?$", context.before))
        or (re.search(f"{_DIGIT}$", text) and re.match(f" ?{_DIGIT}", context.after))
    )

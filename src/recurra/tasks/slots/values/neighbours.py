"""Words beside a slot that change what it means, as `last` changes `Friday`."""

import re
from typing import NamedTuple

from recurra.tasks.slots.values.dates import MONTH, NAMED_DAYS, WEEKDAY
from recurra.tasks.slots.values.numerals import CHINESE_DIGITS
from recurra.tasks.slots.values.times import CHINESE_PERIOD, ENGLISH_PERIOD, TRAILING_PERIOD


class Context(NamedTuple):
    """The text on either side of a slot."""

    before: str
    after: str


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


def change_date(text: str, context: Context) -> bool:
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


def set_the_scene(text: str, context: Context) -> bool:
    """Whether the sentence elsewhere names a week, month or year that `text` leaves open.

    In `out on March 3rd, back on the 5th`, the 5th is not the next one.
    """
    elsewhere = f"{context.before} | {context.after}"
    return any(
        re.search(has, text) and not re.search(lacks, text) and re.search(scene, elsewhere)
        for has, lacks, scene in _SCENES
    )


def make_a_range(context: Context) -> bool:
    return _touches(context, _RANGES)


def change_time(text: str, context: Context) -> bool:
    return _touches(context, _SHIFTS_A_TIME, _BLURS_A_TIME, _BOUNDS) or _is_cut(text, context)


def change_number(text: str, context: Context) -> bool:
    return _touches(context, _EXTENDS_A_NUMBER) or _is_cut(text, context)


def periods(context: Context) -> list[str]:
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

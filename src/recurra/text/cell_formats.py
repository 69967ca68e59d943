"""The ways in which someone may have typed what a spreadsheet holds as a number, date or time."""

import datetime
import math
import re
from contextlib import suppress
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Self

_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_LONGEST_FORMAT = 255  # as in Excel

# A format is made of quoted text, an escaped character, padding, `[$€-407]` or `[Red]`, and codes.
_PIECE = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|[_*].|\[(?:\$(?P<currency>[^]-]*+))?[^]]*+\]'
    r"|(?P<code>General|y+|m+|d+|.)",
    re.IGNORECASE,
)
_DIGITS = ("0", "#", "?")
_DECIMAL = re.compile(r"-?[0-9]{1,15}(?:[.,][0-9]{1,15})?(?:[eE][+-][0-9]{2})?")
_ISO_TIME = re.compile(r"([0-9]{4}-[0-9-]{5} )?[0-9]{2}:[0-9]{2}:00")

_Piece = tuple[str, bool]  # its text, and whether that is a code


class Converted(str):
    """A cell that the spreadsheet holds as a number, date or time, with ways to have typed it."""

    spellings: tuple[str, ...]

    def __new__(cls, *spellings: str) -> Self:
        cell = super().__new__(cls, spellings[0])
        cell.spellings = spellings
        return cell


def converted(value: object, style: str = "") -> Converted | None:
    """A value with the number format `style`. There is none for text."""
    if isinstance(value, int | float):
        return Converted(*_number_spellings(value, style))
    if isinstance(value, datetime.datetime) and value.time() != datetime.time():
        times = _time_spellings(value.time())
        return Converted(*(f"{day} {time}" for day in _date_spellings(value, "") for time in times))
    if isinstance(value, datetime.date):
        return Converted(*_date_spellings(value, style))
    if isinstance(value, datetime.time):
        return Converted(*_time_spellings(value))
    if isinstance(value, datetime.timedelta):
        hours, minutes = divmod(int(value.total_seconds()) // 60, 60)
        return Converted(str(value) if value.seconds % 60 else f"{hours}:{minutes:02}")
    return None


def rewritten(cell: str) -> Converted | None:
    """The same for text as a program writes a value, such as pandas' `2.0` or `09:30:00`."""
    if _DECIMAL.fullmatch(cell) and not re.search(r",[0-9]{3}\Z", cell):
        return converted(float(cell.replace(",", ".")))
    if found := _ISO_TIME.fullmatch(cell):
        with suppress(ValueError):
            return converted((datetime.datetime if found[1] else datetime.time).fromisoformat(cell))
    return None


def _sections(style: str) -> list[list[_Piece]]:
    """A format's parts for positive numbers, negative ones and zero."""
    sections: list[list[_Piece]] = [[]]
    for piece in _PIECE.finditer(style[:_LONGEST_FORMAT]):
        if piece["code"] == ";":
            sections.append([])
        elif piece.lastgroup:
            sections[-1].append((piece[piece.lastgroup], piece.lastgroup == "code"))
    return sections


def _number_spellings(number: float, style: str) -> list[str]:
    """The number as shown, then with the same symbols round other digits, then bare."""
    if not abs(number) < 1e15:
        return [str(number)]
    sections = _sections(style)
    own_sign = number < 0 and len(sections) > 1
    pieces = sections[own_sign]
    if percent := ("%", True) in pieces:
        number *= 100
    bare = [f"{number:{form}}" for form in (".15g", ",.15g", ".2f", ",.2f", ".1f")]
    bare += [each.translate(str.maketrans(",.", ".,")) for each in bare if number % 1]
    places = [n for n, (text, code) in enumerate(pieces) if code and text in (*_DIGITS, "General")]
    if not places or ("E", True) in pieces:
        return bare
    first = places[0] - (pieces[places[0] - 1] == (".", True))
    before, middle, after = (
        "".join(text for text, _ in part)
        for part in (pieces[:first], pieces[first : places[-1] + 1], pieces[places[-1] + 1 :])
    )
    unit = after.lstrip(",.")  # Each comma there counts in thousands.
    shown = _digits(abs(number) / 1000 ** after.removesuffix(unit).count(","), middle)
    signs = [before] if own_sign or number >= 0 else [f"-{before}", f"{before}-"]
    amounts = [shown, *(each.removeprefix("-") for each in bare)]
    dressed = [f"{sign}{amount}{unit}".strip() for sign in signs for amount in amounts]
    return dressed + [each + "%" * percent for each in bare]


def _digits(number: float, pattern: str) -> str:
    """A number in a pattern such as `#,##0.00`, `000-0000` or `# ?/?`."""
    if pattern == "General":
        return f"{number:.15g}"
    if fraction := re.fullmatch(r"(#+ )?[?#]+/([?#]{1,5})", pattern):
        whole = math.floor(number) if fraction[1] else 0
        rest = Fraction(number - whole).limit_denominator(10 ** len(fraction[2]) - 1)
        return f"{whole or ''} {rest or ''}".strip() or "0"
    left, _, right = pattern.partition(".")
    step = Decimal(10) ** -sum(map(right.count, _DIGITS))
    rounded = Decimal(f"{number:.15g}").quantize(step, ROUND_HALF_UP, Context(2 * _LONGEST_FORMAT))
    digits, _, decimals = f"{rounded:f}".partition(".")
    decimals = decimals.rstrip("0").ljust(right.count("0"), "0")
    if "," in left:
        return f"{int(digits):,}" + (f".{decimals}" if decimals else "")
    shown = ""
    for code in reversed(left):  # from the right, as the digits fill a telephone number's places
        if code in _DIGITS:
            shown, digits = (digits[-1:] or "0" * (code == "0")) + shown, digits[:-1]
        else:
            shown = code + shown
    return digits + shown + (f".{decimals}" if decimals else "")


def _date_spellings(date: datetime.date, style: str) -> list[str]:
    year, month, day = date.year, date.month, date.day
    name, weekday = _MONTHS.split()[month - 1], _DAYS.split()[date.weekday()]
    codes = {"yyyy": str(year), "yy": f"{year % 100:02}", "mmmm": name, "mmm": name[:3]}
    codes |= {"mm": f"{month:02}", "m": str(month), "dd": f"{day:02}", "d": str(day)}
    codes |= {"dddd": weekday, "ddd": weekday[:3]}
    pieces = _sections(style)[0]
    shown = "".join(codes.get(text.lower(), text) if code else text for text, code in pieces)
    # Excel makes the first of the month out of `March 2027`.
    months = [f"{name} {year}", f"{name[:3]} {year}", f"{year}年{month}月"] * (day == 1)
    words = [f"{n} {day}" for n in (name, name[:3])] + [f"{day} {n}" for n in (name, name[:3])]
    digits = [f"{month}/{day}", f"{day}/{month}", f"{month:02}/{day:02}", f"{day:02}/{month:02}"]
    return [  # with the year first, so that the longest wins
        f"{year}-{month:02}-{day:02}",
        f"{year}/{month}/{day}",
        f"{year}年{month}月{day}日",
        *(f"{start}{gap}{year}" for start in words for gap in (" ", ", ")),
        *(f"{start}/{year}" for start in digits),
        *(f"{start}.{year}".replace("/", ".") for start in digits[1::2]),
        *words,
        *digits,
        f"{month}月{day}日",
        *months,
        *([shown] if shown else []),
    ]


def _time_spellings(time: datetime.time) -> list[str]:
    rest = f":{time.minute:02}" + (f":{time.second:02}" if time.second else "")
    hour, half = time.hour % 12 or 12, "am" if time.hour < 12 else "pm"
    whole = [f"{hour} {half}"] if rest == ":00" else []
    return [f"{time.hour}{rest}", f"{time.hour:02}{rest}", f"{hour}{rest} {half}", *whole]

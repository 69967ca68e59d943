"""The rules that both languages share: digits, signs, and expressions that stand side by side.

| Category | Means |
|---|---|
| `When`, `Interval` | A day or a time, or a range of them. See `dates` |
| `Number`, `Money`, `Duration`, `Bounds` | See `amounts` |
| `Count`, `Rank` | `3 people`, `3rd` |
| `Int`, `Minutes`, `Year`, `Ordinal` | A whole number that can stand in that place |
| `Hour` | A number that is a time only in the right company, as in `at 5` |
| `End` | What can be one end of an `Interval` |
| `Vague` | An expression with words that leave its value open: `every Friday` |
| `Other` | Words that only look like part of a value: `first class` |

`doubts` has the categories of words that change a value beside them.
"""

from recurra.values import amounts
from recurra.values.amounts import HALF, Amount, Duration, at_least, at_most, between, money
from recurra.values.dates import Interval, When, Zone, interval, joined, on_date, on_day, shared
from recurra.values.grammar import Lexicon, Rule, require, same
from recurra.values.times import at

QUANTITY = "Number|Count|Money|Duration"


def with_period(hour: When, other: When) -> When:
    """`six in the evening`, `明晚8`"""
    require(other.periods)
    return joined(hour, other)


def timed(when: When) -> When:
    require((when.clock or when.elapsed) and not when.has_days)
    return when


def dated(when: When) -> When:
    require(when.has_days)
    return when


def in_nights(duration: Duration, when: When) -> When:
    """`Two nights before Friday` may be a day or a stay."""
    require(duration.unit == "night")
    return when


def spanning(start: When | int, end: When | int) -> Interval:
    """A bare number is a day beside a day of the month, and an hour beside a time."""

    def beside(own: When | int, other: When | int) -> When:
        if isinstance(own, When):
            return own
        if isinstance(other, int):
            raise ValueError
        require(other.clock or other.day)
        return at(own) if other.clock else on_day(own)

    return interval(beside(start, end), beside(end, start))


def _with_minutes(hour: When) -> When:
    require(hour.clock and hour.clock.seconds)
    return hour


def _in_zone(when: When, zone: Zone) -> When:
    return joined(when, When(zone=zone))


def day_numbers(start: int, end: int, month: When) -> Interval:
    """`4 to 22 next month`"""
    return shared(interval(on_day(start), on_day(end)), month)


LEXICON: Lexicon = {
    "Currency": {"$": "$", "¥": "¥", "€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW"},
    "Fraction": {"½": HALF, "¼": HALF / 2, "¾": 3 * HALF / 2},
    "Part": "% ‰ ² ³ ^",
    "Glue": ", ( )",
    "Dash": "- ~",
    "Filler": ". ! 。 、",
}

RULES: list[Rule] = [
    ("When", "When ,? When", joined),
    ("When", "When ( When )", joined),
    ("When", "When ,? Zone", _in_zone),
    ("When", "When in Zone", _in_zone),
    ("When", "When ( Zone )", _in_zone),
    ("When", "Zone ,|的? When", lambda zone, when: _in_zone(when, zone)),
    ("When", "Hour|Dense When", with_period),
    ("When", "When Hour", lambda other, hour: with_period(hour, other)),
    ("When", "Year -|/ Month -|/ Int", lambda year, month, day: on_date(month, day, year)),
    ("When", "Int -|/ Month -|/ Year", lambda day, month, year: on_date(month, day, year)),
    ("When", "Month -|/ Int -|/ Year", on_date),
    ("When", "Int -|/ Month", lambda day, month: on_date(month, day)),
    ("Hour", "Int", at),
    ("End", "When|Int", same),
    ("End", "Hour", _with_minutes),
    ("Interval", "End -|~ End", spanning),
    ("Interval", "Interval ,|on|in|of? When", shared),
    ("Interval", "When ,|的? Interval", lambda when, both: shared(both, when, 0)),
    ("Interval", "Interval ,? Zone", lambda both, zone: shared(both, When(zone=zone))),
    ("Interval", "Zone ,|的? Interval", lambda zone, both: shared(both, When(zone=zone))),
    ("Number", "Minus Number", lambda _, number: amounts.negative(number)),
    ("Number", "Fraction", Amount),
    ("Number", "Number Fraction", amounts.and_fraction),
    ("Number", "Number Scale", amounts.scaled),
    ("Number", "Number Number", amounts.continued),
    ("Count", "Number -? Counter", lambda number, _: amounts.counted(number)),
    ("Money", "Currency Number", lambda currency, number: money(number, currency)),
    ("Money", "Number Currency", money),
    ("Money", "Minus Money", lambda _, amount: amounts.negative(amount)),
    ("Duration", "Number -? Unit", amounts.lasting),
    ("Duration", "Duration ,? Duration", amounts.followed_by),
    ("Bounds", f"{QUANTITY} -|~ {QUANTITY}", between),
    ("Bounds", f"<|≤ =? {QUANTITY}", at_most),
    ("Bounds", f">|≥ =? {QUANTITY}", at_least),
    ("Bounds", f"{QUANTITY} +", at_least),
    ("Vague", "Negation on|at|in|for? the? When|Interval", lambda _, meaning: meaning),
]

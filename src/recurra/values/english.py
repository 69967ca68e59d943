"""English words and rules. `signs` explains the categories."""

from datetime import UTC
from decimal import Decimal
from zoneinfo import ZoneInfo

from dateutil.parser import parserinfo

from recurra.values import amounts, names
from recurra.values.amounts import HALF, UNITS, Amount, Duration, at_least, at_most, between
from recurra.values.dates import (
    NOW,
    TODAY,
    WEEKEND,
    Interval,
    Step,
    When,
    Year,
    Zone,
    after,
    ahead,
    before,
    beside,
    coming,
    in_year,
    interval,
    joined,
    not_after,
    not_before,
    nth_in,
    on_date,
    on_day,
    part_of,
    recent,
    same_day_in,
    shifted,
    stepped,
    week_of,
)
from recurra.values.grammar import Lexicon, Rule, require, same
from recurra.values.signs import (
    QUANTITY,
    dated,
    day_numbers,
    in_nights,
    spanning,
    timed,
    with_period,
)
from recurra.values.times import at, past, period

_MONTHS = {"|".join(own).lower(): n for n, own in enumerate(parserinfo.MONTHS, 1)}
_WEEKDAYS = {"|".join(own).lower(): n for n, own in enumerate(parserinfo.WEEKDAYS)}
_ZONES = {
    "e": "America/New_York",
    "m": "America/Denver",
    "p": "America/Los_Angeles",
    "ce": "Europe/Paris",
    "ee": "Europe/Athens",
    "ae": "Australia/Sydney",
    "nz": "Pacific/Auckland",
}
_US_ZONES = ("e", "m", "p", "ae", "nz")

LEXICON: Lexicon = {
    "Month": {f"{name} .?": number for name, number in _MONTHS.items()},
    "Weekday": {f"{name} .?": number for name, number in _WEEKDAYS.items()}
    | {"tues .?": 1, "weds": 2, "thur|thurs .?": 3, "weekend": WEEKEND},
    "Day": {"today": 0, "tomorrow|tmrw|tmr": 1, "yesterday": -1},
    "Step": {"this|current": 0, "next": 1, "last|previous": -1},
    "Period": {
        "am": period("am"),
        "pm": period("pm"),
        **{name: period(name) for name in ("morning", "afternoon", "evening", "night")},
    },
    "Holiday": {
        "new year '? s? day": names.fixed(1, 1),
        "new year ' s": names.fixed(1, 1),
        "new years day": names.fixed(1, 1),
        "new year|years '? s? eve": names.fixed(12, 31),
        "valentine|valentines '? s? day": names.fixed(2, 14),
        "st|saint .? patrick|patricks '? s? day": names.fixed(3, 17),
        "juneteenth": names.fixed(6, 19),
        "independence day": names.fixed(7, 4),
        "halloween": names.fixed(10, 31),
        "christmas|xmas eve": names.fixed(12, 24),
        "christmas|xmas day?": names.fixed(12, 25),
        "boxing day": names.fixed(12, 26),
        "good friday": names.easter(-2),
        "easter sunday|day?": names.easter(),
        "easter monday": names.easter(1),
        "mother|mothers '? s? day": names.nth_weekday(5, 6, 2),
        "father|fathers '? s? day": names.nth_weekday(6, 6, 3),
        "memorial day": names.nth_weekday(5, 0, -1),
        "labor day": names.nth_weekday(9, 0, 1),
        "thanksgiving day?": names.nth_weekday(11, 3, 4),
        "black friday": names.nth_weekday(11, 3, 4, 1),
        "chinese|lunar new year": names.lunar("Chinese New Year"),
        "chinese|lunar new year|years '? s? eve": names.lunar("Chinese New Year", -1),
        "dragon boat festival": names.lunar("Dragon Boat Festival"),
        "mid -? autumn festival": names.lunar("Mid-Autumn Festival"),
    },
    "Zone": {
        "utc|gmt|z|zulu": Zone(UTC),
        **{f"{own}t": Zone(ZoneInfo(_ZONES[own])) for own in ("e", "m", "p")},
        **{f"{own}st": Zone(ZoneInfo(_ZONES[own]), False) for own in _US_ZONES},
        **{f"{own}dt": Zone(ZoneInfo(_ZONES[own]), True) for own in _US_ZONES},
        **{f"{own}t": Zone(ZoneInfo(_ZONES[own]), False) for own in ("ce", "ee")},
        **{f"{own}st": Zone(ZoneInfo(_ZONES[own]), True) for own in ("ce", "ee")},
        "eastern": Zone(ZoneInfo(_ZONES["e"])),
        "pacific": Zone(ZoneInfo(_ZONES["p"])),
        "ct": Zone(ZoneInfo("America/Chicago")),
        "cdt": Zone(ZoneInfo("America/Chicago"), True),
        "bst": Zone(ZoneInfo("Europe/London"), True),
        "jst": Zone(ZoneInfo("Asia/Tokyo")),
        "kst": Zone(ZoneInfo("Asia/Seoul")),
        "hkt": Zone(ZoneInfo("Asia/Hong_Kong")),
        "sgt": Zone(ZoneInfo("Asia/Singapore")),
        # Each of these names several zones.
        "cst|ist|ast|adt|hst|wet|gst|acst|awst|akst|msk|central|local": names.UNKNOWN_ZONE,
    },
    "Unit": {
        "second|seconds|sec|secs": UNITS["second"],
        "minute|minutes|min|mins": UNITS["minute"],
        "hour|hours|hr|hrs|h": UNITS["hour"],
        "day|days": UNITS["day"],
        "night|nights": UNITS["night"],
        "week|weeks|wk|wks": UNITS["week"],
        "fortnight|fortnights": UNITS["fortnight"],
        "month|months": UNITS["month"],
        "year|years|yr|yrs": UNITS["year"],
    },
    "Scale": {
        "dozen|dozens": 12,
        "hundred": 100,
        "thousand|k|grand": 10**3,
        "million|mn": 10**6,
        "billion|bn": 10**9,
        "trillion": 10**12,
    },
    "Parts": {"thirds": 3, "quarters|fourths": 4, "fifths": 5, "eighths": 8, "tenths": 10},
    "Minus": "minus negative",
    "Counter": "people person persons adult adults child children kid kids infant infants guest "
    "guests passenger passengers pax traveller travellers traveler travelers ticket tickets seat "
    "seats room rooms bed beds bag bags stop stops times degree degrees ° star stars",
    "Currency": {"euro|euros": "EUR", "yen": "JPY", "rmb|yuan": "CNY", "quid": "GBP"}
    | {"us $": "USD", "nt $": "TWD"}
    | {
        word + s: word + s
        for word in ("dollar", "buck", "pound", "peso", "rupee")
        for s in ("", "s")
    }
    | {word: word for word in ("cent", "cents", "pence", "franc", "francs")},
    # Words that change a value beside them
    "Negation": {"not|except|excluding|never|every|each": "", "any day|time but": ""}
    | {"anything|anytime but": ""}
    | {"other|apart than|from": "", "can|won ' t do|make": "", "cannot|cant do|make": ""},
    "Pointer": "that following coming upcoming past same other preceding prior lunar next last",
    "Relation": "of after before following preceding prior next last",
    "Portion": "early earlier late later mid middle end beginning start rest half weekday weekdays",
    "Minute": "half quarter past oclock",
    "Part": "point percent per cent half halves third thirds quarter quarters fifths tenths odd "
    "something ish plus squared",
    "Divider": "point",
    "Glue": dict.fromkeys(["the|of|on|at", "' s"]),
    "Filler": dict.fromkeys(["on|at|in|for|the|of|during|each", "' s"]),
    "Other": {
        "stop|drop|stand|swing|pop by": "",
        "half board": "",
        "one -? way": "",
        "good morning|afternoon|evening|night|day": "",
        "how|what about": "",
        "i am|may": "",
        "may i|we": "",
        "per person|night|day|head|adult|ticket": "",
    },
}


def _spelt_year(century: int, year: int) -> int:
    require(century in (19, 20) and 10 <= year < 100)
    return 100 * century + year


def _round_minutes(minutes: int) -> int:
    require(minutes in (5, 10, 20, 25))
    return minutes


def _bare(when: When) -> When:
    require(when.floats and when == when.dated and (when.is_yearly or not when.day))
    return when


def _with_cents(whole: Amount, cents: Amount) -> Amount:
    require(whole.currency not in ("cent", "cents", "pence") and cents.value % 1 == 0)
    return amounts.plus(whole, cents.value / 100)


def _a_week_on(when: When, unit: Duration) -> When:
    require(
        unit.unit == "week" and (when.floats or when.anchor in (Step("day", 0), Step("day", 1)))
    )
    return shifted(unit, 1, when)


def _in_weeks(duration: Duration, when: When) -> When:
    require(duration.unit == "week")
    return dated(when)


def _large(amount: Amount, _part: Decimal) -> Amount:
    require(amount.value >= 100)
    return amount


def _not_now(_duration: Duration, when: When) -> When:
    """`For 3 days from Friday` says how long, and `for 3 days from now` mostly when."""
    require(when != NOW)
    return when


def _hours(day: When, start: int, end: int) -> Interval:
    """`tomorrow afternoon between 3 and 5`"""
    return interval(with_period(at(start), day), at(end))


def _rest_of(current: When) -> Interval:
    is_week = current.anchor == Step("week", 0)
    last = When(weekday=6) if is_week else When(month=12 if current.is_year else None, day=-1)
    return interval(TODAY, joined(current, last))


def _dollars_and_cents(whole: Amount, currency: str, cents: int) -> Amount:
    """`15 dollars 50`"""
    require(currency in ("dollar", "dollars", "bucks", "pound", "pounds", "EUR"))
    return _with_cents(amounts.money(whole, currency), Amount(Decimal(cents)))


def _whole_number(amount: Amount) -> Amount:
    require(amount.spelt and amount.value >= 100)
    return amount


def _part_of_day_beside(part: When, direction: int, base: When) -> When:
    """`the night before Christmas`"""
    return joined(shifted(UNITS["day"], direction, base), part)


def _since(start: When) -> Interval:
    return not_before(start._replace(direction=-1) if start.floats else start)


def _and_minutes(hours: Duration, minutes: int) -> Duration:
    """`1h30`"""
    require(hours.unit == "hour")
    return amounts.and_minutes(hours, minutes)


_ONE = Amount(Decimal(1))
_TO = "to|till|til|until|through|thru"

RULES: list[Rule] = [
    # Days
    ("When", "Day", lambda days: When(Step("day", days))),
    ("When", "the? Weekday", lambda weekday: When(weekday=weekday)),
    ("When", "Month", on_date),
    ("When", "Holiday", lambda holiday: When(holiday=holiday)),
    ("Ordinal", "Int st|nd|rd|th", same),
    ("When", "the? Ordinal", on_day),
    ("When", "on the Int", on_day),
    ("When", "Month the? Int|Ordinal", on_date),
    ("When", "the? Int|Ordinal day? of? Month", lambda day, month: on_date(month, day)),
    (
        "When",
        "the? Weekday ,? the Int",
        lambda weekday, day: joined(When(weekday=weekday), on_day(day)),
    ),
    ("Year", "Spelt Spelt", _spelt_year),
    ("Year", "' Minutes", lambda year: 2000 + year),
    ("When", "When ,|of|in? Year", in_year),
    ("When", "in|during Year", lambda year: When(Year(year))),
    ("When", "the? year Year", lambda year: When(Year(year))),
    ("When", "When ,? on|at|in|of When", joined),
    ("When", "When ' s When", joined),
    ("When", "the? Step Unit", stepped),
    ("When", "the? Step quarter", lambda steps: stepped(steps, "quarter")),
    ("When", "the? Unit after next", lambda unit: stepped(2, unit)),
    ("When", "the? Unit before last", lambda unit: stepped(-2, unit)),
    ("When", "Step When", lambda step, when: _bare(when)._replace(step=step)),
    ("When", "this|the? coming|upcoming When", lambda when: _bare(when)._replace(direction=1)),
    ("When", "this past When", lambda when: _bare(when)._replace(direction=-1)),
    ("When", "the? Ordinal Weekday of|in When", nth_in),
    ("When", "the? last Weekday of|in When", lambda weekday, month: nth_in(-1, weekday, month)),
    ("When", "the? last day of When", lambda month: joined(When(day=-1), dated(month))),
    ("When", "the? Ordinal day of When", lambda day, month: joined(on_day(day), dated(month))),
    ("When", "the? week of|starting|beginning|commencing on? When", week_of),
    ("When", "the? Ordinal quarter of? When|Year", lambda n, year: part_of("quarter", n, year)),
    ("When", "the? Ordinal half of? When|Year", lambda n, year: part_of("half", n, year)),
    ("When", "q Int of? When|Year", lambda n, year: part_of("quarter", n, year)),
    ("When", "the month", lambda: stepped(0, "month")),
    ("When", "the month of Month", on_date),
    ("When", "this day When", lambda when: same_day_in(when, TODAY)),
    ("When", "the? Weekday before|preceding When", lambda w, b: beside(When(weekday=w), -1, b)),
    ("When", "the? Weekday after|following When", lambda w, b: beside(When(weekday=w), 1, b)),
    # Distances
    ("When", "right? now", lambda: NOW),
    ("When", "in Duration", lambda duration: shifted(duration, 1)),
    ("When", "in Duration '? s? time", lambda duration: shifted(duration, 1)),
    ("When", "in? Duration from now", lambda duration: shifted(duration, 1)),
    ("When", "Duration ago", lambda duration: shifted(duration, -1)),
    ("When", "Duration later", lambda duration: shifted(duration, 1)._replace(direction=1)),
    ("When", "in? Duration from|after When", lambda length, base: shifted(length, 1, base)),
    ("When", "Duration later than When", lambda length, base: shifted(length, 1, base)),
    ("When", "Duration earlier than When", lambda length, base: shifted(length, -1, base)),
    ("When", "the Period after When", lambda part, base: _part_of_day_beside(part, 1, base)),
    ("When", "the Period before When", lambda part, base: _part_of_day_beside(part, -1, base)),
    ("When", "Duration before When", lambda length, base: shifted(length, -1, base)),
    ("When", "the? day after When", lambda base: shifted(UNITS["day"], 1, base)),
    ("When", "the? day before When", lambda base: shifted(UNITS["day"], -1, base)),
    ("When", "When Unit", _a_week_on),
    # Times
    ("When", "in|at? the? Period", same),
    ("When", "early|late Period", same),
    ("When", "tonight|tonite", lambda: joined(TODAY, period("night"))),
    ("When", "this Period", lambda part: joined(TODAY, part)),
    ("When", "last night", lambda: joined(When(Step("day", -1)), period("night"))),
    ("When", "noon|midday", lambda: joined(at(12), period("noon"))),
    ("When", "midnight", lambda: joined(at(12), period("midnight"))),
    ("When", "Hour noon", lambda hour: joined(hour, period("noon"))),
    ("When", "Hour midnight", lambda hour: joined(hour, period("midnight"))),
    ("When", "at Hour", same),
    ("When", "Hour oclock", same),
    ("When", "Hour o '? clock", same),
    ("Hour", "Int -? Minutes", lambda hour, minutes: at(hour, minutes)),
    ("Hour", "Int oh|o Int", lambda hour, minute: at(hour, minute if minute < 10 else 60)),
    ("Past", "a? quarter", lambda: 15),
    ("Past", "Spelt", _round_minutes),
    ("Past", "Int minute|minutes|min|mins", same),
    ("When", "Past|Int past When|Hour", past),
    ("When", "Past after When|Hour", past),
    ("When", "Int h Minutes", lambda hour, minute: at(hour, minute, is_24=True)),
    ("When", "half past When|Hour", lambda when: past(30, when)),
    ("When", "Past to|till|before When|Hour", lambda minutes, when: past(-minutes, when)),
    # Ranges and bounds
    ("Interval", f"from? End {_TO} End", spanning),
    ("Interval", "from End -|~ End", spanning),
    ("Interval", "between End and|to|- End", spanning),
    ("Interval", f"from|between? Int {_TO}|and|- Int of|in? When", day_numbers),
    ("Interval", "after When|Hour", after),
    ("Interval", "later than When|Hour", after),
    ("Interval", "any|some day|date after When", after),
    ("Interval", "any|some day|date before When", before),
    ("Interval", "before When|Hour", before),
    ("Interval", "prior|earlier to|than When|Hour", before),
    ("Interval", "by|until|till|til When|Hour", not_after),
    ("Interval", "no|not|nothing later|after than? When|Hour", not_after),
    ("Interval", "no|not|nothing earlier|before than? When|Hour", not_before),
    ("Interval", "on|at or before When|Hour", not_after),
    ("Interval", "on|at or after When|Hour", not_before),
    ("Interval", "starting from|on|at? When", not_before),
    ("Interval", "since When", _since),
    ("Interval", "from When on", not_before),
    ("Interval", "from? When onward|onwards", not_before),
    ("Interval", "When or later|after", not_before),
    ("Interval", "When and later", lambda start: not_before(timed(start))),
    ("Interval", "When or earlier|before", not_after),
    ("Interval", "When at the earliest", not_before),
    ("Interval", "When earliest", lambda start: not_before(timed(start))),
    ("Interval", "When latest", lambda end: not_after(timed(end))),
    ("Interval", "ahead of When", before),
    ("Interval", "When at the latest", not_after),
    ("Interval", "within the? next|coming|upcoming? Duration", ahead),
    ("Interval", "the? next|coming|upcoming Duration", coming),
    ("Interval", "the? last|past|previous Duration", recent),
    ("Interval", "the? rest of the|this Unit", lambda unit: _rest_of(stepped(0, unit))),
    ("Interval", f"When from|between Int {_TO}|and|- Int", _hours),
    # Amounts
    ("Number", "a Number", _whole_number),
    ("Number", "a Scale", lambda scale: amounts.scaled(_ONE, scale)),
    ("Number", "half a Scale", lambda scale: amounts.scaled(Amount(HALF), scale)),
    ("Number", "Number and Number", lambda a, b: amounts.continued(a, b._replace(spelt=True))),
    ("Number", "Number and Fraction", amounts.and_fraction),
    ("Number", "Number|Count below zero|freezing", amounts.negative),
    ("Fraction", "a|one -? half", lambda: HALF),
    ("Fraction", "a|one -? quarter", lambda: HALF / 2),
    ("Fraction", "Spelt -? Parts", amounts.fraction),
    ("Rank", "the? Ordinal", amounts.rank),
    ("Count", "a|an Counter", lambda _: amounts.counted(_ONE)),
    ("Count", "Number of us", amounts.counted),
    ("Money", "Money a night|day|head|person", same),
    ("Money", "Money m", lambda amount: amounts.scaled(amount, 10**6)),
    ("Money", "Money Currency", lambda amount, code: amount._replace(currency=code)),
    ("Money", "a Currency", lambda currency: amounts.money(_ONE, currency)),
    ("Money", "Money and|,? Number cent|cents|pence", _with_cents),
    (
        "Money",
        "Number Currency Minutes",
        _dollars_and_cents,
    ),
    ("Duration", "a|an|another|all|whole|full|entire -? Unit", same),
    ("Duration", "a|the whole|full|entire Unit", same),
    ("Duration", "half a|an|-? Unit", lambda unit: unit.times(HALF)),
    ("Duration", "Fraction of a|an Unit", lambda part, unit: unit.times(part)),
    ("Duration", "Number and half Unit", amounts.and_a_half),
    ("Duration", "Number more Unit", amounts.lasting),
    ("Duration", "Duration Minutes m?", _and_minutes),
    ("Duration", "Duration and Fraction", amounts.and_part),
    ("Duration", "Duration ,? and Duration", amounts.followed_by),
    ("Bounds", f"from? {QUANTITY} to {QUANTITY}", between),
    ("Bounds", f"between {QUANTITY} and|to|- {QUANTITY}", between),
    ("Bounds", f"under|below|within|max|maximum of? {QUANTITY}", at_most),
    ("Bounds", f"less|fewer|cheaper|lower|shorter than {QUANTITY}", at_most),
    ("Bounds", f"no|not more|higher|longer than {QUANTITY}", at_most),
    ("Bounds", f"not|nothing over|above {QUANTITY}", at_most),
    ("Bounds", f"not|nothing under|below {QUANTITY}", at_least),
    ("Bounds", f"up|at to|most {QUANTITY}", at_most),
    ("Bounds", f"{QUANTITY} or|and less|fewer|under|below", at_most),
    ("Bounds", f"{QUANTITY} max|maximum|tops", at_most),
    ("Bounds", f"{QUANTITY} at the? most", at_most),
    ("Bounds", f"above|minimum of? {QUANTITY}", at_least),
    ("Bounds", "over Number|Count|Money", at_least),  # `Over 3 years` may be during them.
    ("Bounds", f"more|greater|higher|longer than {QUANTITY}", at_least),
    ("Bounds", f"no|not less|fewer|lower than {QUANTITY}", at_least),
    ("Bounds", f"at least {QUANTITY}", at_least),
    ("Bounds", f"{QUANTITY} at least", at_least),
    ("Bounds", f"{QUANTITY} minimum", at_least),
    ("Bounds", f"{QUANTITY} or|and more|over|above|up", at_least),
    # What leaves a value open
    ("Vague", "about|around|approximately|roughly When|Hour", timed),
    ("Vague", "around|approximately|roughly When", dated),
    ("Vague", "through|thru When", same),
    ("Vague", "up to When", same),
    ("Vague", "latest|earliest When", timed),
    ("Vague", "When ,? the Unit after|before", lambda when, _: when),
    ("Vague", f"under|over|below|above|than|to|least|most about|around {QUANTITY}", same),
    ("Vague", "since When is|was", same),
    ("Vague", "Duration before|after When", in_nights),
    ("Other", "Ordinal class|floor|street|avenue|ave", same),
    ("Vague", "When -? ish", same),
    ("Vague", "Ordinal Weekday", lambda _, weekday: When(weekday=weekday)),
    ("Vague", "Number and Fraction", _large),
    ("Other", "Year '? s", lambda _: None),
    ("Vague", "When or so", same),
    ("Vague", "Vague ,? and|or|nor on? When", lambda _, when: when),
    ("Vague", "every|each When , When", lambda _, when: dated(when)),
    ("Vague", "When doesn|won|isn ' t", same),
    ("Vague", "When is|does not", same),
    ("Vague", "for|stay|staying Duration from|after When", _not_now),
    ("Vague", "Duration on When", _in_weeks),
    ("Vague", f"Number or {QUANTITY}", lambda _, quantity: quantity),
]

PAST = (
    r"\b(?:(?:was|were)(?! (?:\w+ing|told|supposed|meant)\b)|did(?! you)|didn|flew|went|took|came"
    r"|met|missed|happened|(?<!be )(?<!is )(?<!are )(?:arrived|departed|landed|stayed|travell?ed)"
    r"|(?:i|we|he|she|they|you|it) (?:left|had|paid|bought|lost|saw|got|(?!need)\w{2,}ed))\b"
)
"""A verb that puts a clause in the past,"""
FUTURE = (
    r"\b(?:will|ll|want\w*|wanna|need\w*|would|could|can|shall|please|going|plan\w*"
    r"|(?:book|reserv)(?!ed on (?:the )?$)\w*"
    r"|hop\w+|\w*schedul\w+|leav\w+|to (?:fly|go|travel|come|stay)|for(?= *(?:the *)?$))\b"
)
"""unless it also has one of these."""
RETURN = r"\b(?:back|return\w*|until|till|check\w*[- ]?out|drop\w*[- ]?off|home)\b"
"""A date near one of these follows the date before it,"""
ONWARD = r"\b(?:arriv\w+|then)\b"
"""and one near these does if it is soon after."""
CHANGE = (
    r"\b(?:chang\w+|mov(?:e|ed|ing)|switch\w*|reschedul\w+|postpon\w+|push\w*|instead|rebook\w*"
    r"|(?:in|de)creas\w+|reduc\w+|extend\w*|shorten\w*|up[dg]r?a[td]\w+|delay\w*|amend\w*|modif\w+)\b"
)
"""After one of these, `Friday to Thursday` is no range."""
DENIAL = r"\b(?:not|no(?! \w+ (?:for|with)\b)|nothing|never|cannot|[cw][ao]nt|dont|avoid)\b|n't\b"
"""After one of these, a bound may mean its opposite."""
UNAVAILABLE = r"\b(?:not|cannot|busy|away|unavailable|full|sold out)\b|n't\b"
"""A week or a month in a clause with one of these is not the one that is wanted."""
ALTERNATIVE = r"\bor\b"
"""A date after one of these is offered in place of the date before it."""


def _after(words: str) -> str:
    """A pattern for the place just after one of these words."""
    return "(?:" + "|".join(f"(?<=(?<![a-z]){word})" for word in words.split("|")) + ")"


# Where an expression reaches past its slot, these match at an end that may belong to other words.
LOOSE_START = (
    r"(?:pacific|eastern|[cm]t)\b(?! time)"  # Cathay Pacific; Hartford, CT
    r"|(?<!\bin )(?:march|april|may|june) on\b"  # Cape May
    r"|(?<=\bthe )last (?:mon|tues|wednes|thurs|fri|satur|sun)day\b(?! (?:of|in)\b)"
    # A table for 2 tonight; gate 3 to 5 pm
    r"|(?<=\bfor )\w+ (?:to(?:night|morrow)|this|in the)\b"
    rf"|{_after('gate |flight |terminal |platform ')}\d+ (?:to|-)"
)
LOOSE_END = (
    # `[The 20th] may work`, `[2] grand suites`, `[$300] and over 4 stars`
    rf"{_after('may|sun|grand|pacific|mt|under|over|below|above|and up|and later|[+]')}"
    r" (?!(?:for|on|at|in|from|with|and|or|if|but|per|each|please|thanks|i|we)\b)[\w$]"
    # `[2 rooms] at least 4 stars`
    rf"|{_after('max|maximum|minimum|least|[+]')} ?[$€£]?\d"
)

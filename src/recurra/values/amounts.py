"""Numbers, money and durations, and ranges of them."""

from decimal import Decimal
from typing import NamedTuple

from recurra.values import Resolved
from recurra.values.grammar import require

MOST_DIGITS = 15  # What a JSON reader that uses doubles keeps exactly.
HALF = Decimal("0.5")


class Amount(NamedTuple):
    """A number, or money if it has a `currency`.

    Attributes:
        scale: The last word such as `million` that multiplied it.
        spelt: It was written in words.
        counted: It has its unit, as in `3 people`, so that nothing more can join it.
    """

    value: Decimal
    currency: str | None = None
    scale: int = 1
    spelt: bool = False
    counted: bool = False

    def number(self) -> int | float:
        value = self.value.normalize()
        require(abs(value) < 10**MOST_DIGITS)
        return int(value) if value == value.to_integral_value() else float(value)


def negative(amount: Amount) -> Amount:
    require(amount.value >= 0)
    return amount._replace(value=-amount.value)


def scaled(amount: Amount, scale: int) -> Amount:
    require(amount.scale <= scale and not amount.counted)
    require(abs(amount.value) < (100 if scale <= 100 else 10**4) or amount.scale == scale == 10**4)
    return amount._replace(value=amount.value * scale, scale=scale)


def continued(large: Amount, small: Amount) -> Amount:
    """`25万6千`. A last lone digit stands for the next place, as in `3万5` and `1千5`."""
    require(100 <= small.scale < large.scale or (large.scale >= 1000 and small.scale == 1))
    require(0 < small.value < large.scale and large.value > 0)
    require(not (large.counted or small.counted))
    is_short = large.scale == 10**4 or (large.scale == 1000 and not small.spelt)
    next_place = large.scale // 10 if is_short and small.value < 10 else 1
    return Amount(large.value + small.value * next_place, scale=small.scale)


def plus(amount: Amount, part: Decimal) -> Amount:
    """A whole number and a fraction, as in `two and a half`."""
    require(amount.value >= 0 and amount.value % 1 == 0 and amount.scale == 1 and 0 < part < 1)
    return amount._replace(value=amount.value + part)


def fraction(above: int, below: int) -> Decimal:
    require(0 < above < below)
    return Decimal(above) / below


def and_fraction(amount: Amount, part: Decimal) -> Amount:
    """The half of `a million and a half` is not half of one."""
    require(amount.value < 100)
    return plus(amount, part)


def rank(place: Amount | int) -> Amount:
    return Amount(Decimal(place) if isinstance(place, int) else place.value, counted=True)


def counted(amount: Amount) -> Amount:
    return amount._replace(counted=True)


def money(amount: Amount, currency: str) -> Amount:
    require(not amount.counted)
    # `1.200 euros` is over a thousand in much of Europe.
    require(amount.scale > 1 or amount.value.as_tuple().exponent != -3)
    return amount._replace(currency=currency)


class Duration(NamedTuple):
    """Months and days have no fixed length, so each is kept apart. `unit` is the smallest named."""

    months: Decimal = Decimal(0)
    days: Decimal = Decimal(0)
    seconds: Decimal = Decimal(0)
    unit: str = "day"

    @property
    def size(self) -> Decimal:
        """Roughly in seconds, to compare it with another."""
        return (30 * self.months + self.days) * 86400 + self.seconds

    def times(self, count: Decimal | int) -> "Duration":
        return Duration(self.months * count, self.days * count, self.seconds * count, self.unit)

    def iso(self) -> str:
        if self.unit == "week" and not self.months and self.days % 7 == 0:
            return f"P{self.days / 7:.0f}W"
        years, months = divmod(self.months, 12) if self.unit == "year" else (0, self.months)
        minutes, seconds = divmod(self.days % 1 * 86400 + self.seconds, 60)
        parts = years, months, self.days // 1, *divmod(minutes, 60), seconds
        written = [
            f"{Decimal(part).normalize():f}{letter}" if part else ""
            for part, letter in zip(parts, "YMDHMS", strict=True)
        ]
        return f"P{''.join(written[:3])}T{''.join(written[3:])}".removesuffix("T")


_ONE = Decimal(1)
UNITS = {
    "second": Duration(seconds=_ONE, unit="second"),
    "minute": Duration(seconds=60 * _ONE, unit="minute"),
    "hour": Duration(seconds=3600 * _ONE, unit="hour"),
    "day": Duration(days=_ONE),
    "night": Duration(days=_ONE, unit="night"),
    "week": Duration(days=7 * _ONE, unit="week"),
    "fortnight": Duration(days=14 * _ONE, unit="week"),
    "month": Duration(months=_ONE, unit="month"),
    "year": Duration(months=12 * _ONE, unit="year"),
}
_MOST_YEARS = 200  # 2020年前 is "before 2020".


def lasting(amount: Amount, unit: Duration) -> Duration:
    require(not amount.counted and 0 < amount.value * unit.months + 1 <= 12 * _MOST_YEARS)
    require(0 < amount.value < 10**9)
    return unit.times(amount.value)


def followed_by(large: Duration, small: Duration) -> Duration:
    """`an hour and 5 minutes`. Three days and two nights are no sum."""
    require("night" not in (large.unit, small.unit) and large.unit != small.unit)
    require(small.size < UNITS[large.unit].size)
    return Duration(
        large.months + small.months,
        large.days + small.days,
        large.seconds + small.seconds,
        small.unit,
    )


def and_minutes(duration: Duration, minutes: int) -> Duration:
    """`1h30`, `两小时十分`"""
    return followed_by(duration, UNITS["minute"].times(minutes))


def and_a_half(count: Amount, unit: Duration) -> Duration:
    """`two and half hours`, `两个半小时`"""
    return lasting(plus(count, HALF), unit)


def and_part(duration: Duration, part: Decimal) -> Duration:
    """`an hour and a half`"""
    more = UNITS[duration.unit].times(part)
    return Duration(
        duration.months + more.months,
        duration.days + more.days,
        duration.seconds + more.seconds,
        duration.unit,
    )


Quantity = Amount | Duration


class Bounds(NamedTuple):
    low: Quantity | None
    high: Quantity | None


def at_least(low: Quantity) -> Bounds:
    return Bounds(low, None)


def at_most(high: Quantity) -> Bounds:
    return Bounds(None, high)


def between(low: Quantity, high: Quantity) -> Bounds:
    """A bare first end shares the second one's unit and scale: `2 to 3 hours`, `两到三万`."""
    if isinstance(high, Duration):
        if isinstance(low, Amount):
            require(not low.currency)
            low = lasting(low, UNITS[high.unit])
        require(low.size < high.size)
        return Bounds(low, high)
    if isinstance(low, Duration):
        raise ValueError
    require(None in (low.currency, high.currency) or low.currency == high.currency)
    if low.scale == 1 < high.scale and low.value * high.scale < high.value:
        low = scaled(low, high.scale)
    require(low.value < high.value)
    return Bounds(low, high)


def written(meaning: Quantity | Bounds) -> Resolved:
    if isinstance(meaning, Duration):
        return Resolved(meaning.iso())
    if isinstance(meaning, Amount):
        return Resolved(meaning.number(), meaning.currency)
    low, high = meaning
    if isinstance(low, Amount) and isinstance(high, Amount) and high.spelt:
        # `Two to three hundred` may start at 2 or at 200.
        require(low.value >= 10 or high.value < 100 * low.value)
    ends = [written(end) if end else Resolved("..") for end in meaning]
    return Resolved(f"{ends[0].value}/{ends[1].value}", ends[0].unit or ends[1].unit)

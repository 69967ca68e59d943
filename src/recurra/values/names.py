"""Names of time zones and currencies, and days of holidays. Each library loads on first use."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache, lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from recurra.values.dates import DAY, Days, When, Zone, within

Holiday = Callable[[int], date]
UNKNOWN_ZONE = Zone(None)


class Name(NamedTuple):
    """A stretch of the text that the grammar takes as one token."""

    start: int
    end: int
    category: str
    meaning: Any


def fixed(month: int, day: int) -> Holiday:
    return lambda year: date(year, month, day)


def nth_weekday(month: int, weekday: int, nth: int, later: int = 0) -> Holiday:
    when = When(month=month, weekday=weekday, nth=nth)
    return lambda year: within(when, Days.around(date(year, 1, 1), "year")).first + later * DAY


def easter(later: int = 0) -> Holiday:
    from dateutil.easter import easter as sunday

    return lambda year: sunday(year) + later * DAY


def lunar(name: str, later: int = 0, country: str = "TW") -> Holiday:
    """A day of the Chinese calendar, by its name among a country's holidays."""
    return lambda year: _public_holiday(country, name, year) + later * DAY


@lru_cache(maxsize=256)
def _public_holiday(country: str, name: str, year: int) -> date:
    import holidays

    days = holidays.country_holidays(country, years=year, observed=False, language="en_US")
    first: date = min(days.get_named(name, lookup="exact"))
    return first


# Zones

_ZONE = re.compile(
    r"\b(?:africa|america|asia|atlantic|australia|europe|indian|pacific|us)(?:/[a-z_-]{2,20}){1,2}"
    r"|(?<![a-z])time\b|时间"
)
# Before `time`, these name no place.
_ORDINARY = re.compile(
    r"(?:^|[^\w\s]|\d|\b(?:an?|the|this|that|any|some|what|which|next|last|every|each|in|on|of|my|our"
    r"|your|same|good|best|new|departure|arrival|boarding|start|end|up|off|out|pickup|flight|train"
    r"|checkout|checkin|reservation|appointment|delivery|drop|dropoff|show|opening|closing"
    r"|meeting|booking|dinner|lunch|tea|preferred|return|s|[ap]m)"
    r"|[的有没么个段点号日天午上把改]|出发|到达|抵达|起飞|发车|开车|入住|退房|开始|结束|会议|预[约订]|用餐|返程"
    r"|回程|航班|降落|登机|出行|[取还用]车|[接送]机|就餐|到店|离店|具体|修改|更改)\s*$"
)
_NAMED_ZONES = {
    "America/New_York": "eastern|us eastern|美东|美国东部",
    "America/Chicago": "central|美中|美国中部",
    "America/Denver": "mountain",
    "America/Los_Angeles": "pacific|la|美西|美国西部|太平洋",
    "Asia/Shanghai": "beijing|china|北京|中国|国内",
    "Europe/London": "uk|british",
    "Europe/Paris": "central european|中欧",
}
_LONGEST_NAME = 24


@cache
def _zones() -> dict[str, str]:
    """From the name of a zone, a city or a country to the zone. Empty if a country has several."""
    from babel import Locale
    from babel.core import get_global

    zones = {zone: zone for zone in sorted(available_timezones()) if "/" in zone}
    names = {zone.lower(): zone for zone in zones}
    for locale in map(Locale, ("en", "zh")):
        for country, own in get_global("territory_zones").items():
            for zone in filter(zones.__contains__, own):
                city = locale.time_zones.get(zone, {}).get("city") or zone.rpartition("/")[2]
                names[city.replace("_", " ").lower()] = zone
            if country in locale.territories:
                names[locale.territories[country].lower()] = own[0] if len(own) == 1 else ""
    return names | {name: zone for zone, own in _NAMED_ZONES.items() for name in own.split("|")}


def zone_names(text: str) -> Iterator[Name]:
    """`America/New_York`, `London time`, `纽约时间`. A place that is not known gives no zone."""
    for match in _ZONE.finditer(text) if "time" in text or "/" in text or "时间" in text else ():
        start, zone = match.start(), None
        if "/" in match[0]:
            zone = _zones().get(match[0])
        else:
            before = text[max(start - _LONGEST_NAME, 0) : start]
            if _ORDINARY.search(before):
                continue
            places = (m.start() for m in re.finditer(r"(?<![a-z])\w|[^\W a-z]", before))
            name = next((n for p in places if (n := before[p:]).rstrip() in _zones()), None)
            zone = _zones()[name.rstrip()] if name else None
            unknown = re.search(r"(?:(?!(?:[ap]m|at|noon)\b)\b[a-z]+ ){1,2}$|\w{0,2}$", before)
            start -= len(name or (unknown[0] if unknown else ""))
        yield Name(start, match.end(), "Zone", Zone(ZoneInfo(zone)) if zone else UNKNOWN_ZONE)


# Currencies

_WORDS = re.compile(r"[a-z]{1,3}[$¥]|[a-z]+|[^\W\da-z]")


@cache
def _currencies() -> dict[str, str]:
    """From the code, the name or the sign of a currency that is in use, to its code."""
    from babel import numbers
    from babel.core import get_global

    names: dict[str, str] = {}
    for country in get_global("territory_currencies"):
        for code in numbers.get_territory_currencies(country):
            own = [numbers.get_currency_name(code, n, "en") for n in (1, 2)]
            own += [code, numbers.get_currency_name(code, locale="zh")]
            if len(sign := numbers.get_currency_symbol(code, "en")) > 1:
                own.append(sign)
            names |= {name.lower(): code for name in own}
    return {name: code for name, code in names.items() if name not in ("all", "try", "top", "cup")}


def currency_names(text: str) -> Iterator[Name]:
    """`CHF`, `Canadian dollars`, `HK$`, `日元`"""
    words, names, done = list(_WORDS.finditer(text)), _currencies(), 0
    for number, first in enumerate(words):
        for last in reversed(words[number : number + 6]) if first.start() >= done else ():
            if code := names.get(text[first.start() : last.end()]):
                done = last.end()
                yield Name(first.start(), done, "Currency", code)
                break

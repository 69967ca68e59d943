"""The moment from which `tomorrow` is counted, from a caller's `now` and time zone."""

from contextlib import suppress
from datetime import datetime, tzinfo

from recurra.errors import RecurraError


class ClockError(RecurraError):
    """A `now` or a time zone that cannot be understood."""


def moment(now: datetime | str | None = None, timezone: tzinfo | str | None = None) -> datetime:
    """`now` on the caller's clock, which is `timezone`, else `now`'s own, else this machine's."""
    from dateutil import tz  # Models without kinds never come here.

    zone = None if timezone is None else _zone(timezone)
    if now is None:
        return datetime.now(zone or tz.tzlocal())
    try:
        given = now if isinstance(now, datetime) else datetime.fromisoformat(now)
        if given.utcoffset() is None:
            return given.replace(tzinfo=zone or tz.tzlocal())
        return given.astimezone(zone) if zone else given
    except (OverflowError, TypeError, ValueError):
        raise ClockError(
            "Expected `now` as a datetime or in ISO form, such as 2027-03-15T09:30 or "
            f"2027-03-15T09:30+08:00, got {now!r}."
        ) from None


def _zone(timezone: tzinfo | str) -> tzinfo:
    from zoneinfo import ZoneInfo

    if isinstance(timezone, tzinfo):
        return timezone
    with suppress(LookupError, TypeError, ValueError):
        # Parsing a name in vain would take as long as resolving a date.
        if timezone[0] in "+-Z" and (offset := datetime.strptime(timezone, "%z").tzinfo):
            return offset
    try:
        return ZoneInfo(timezone)
    except (LookupError, OSError, TypeError, ValueError):
        raise ClockError(
            f"Expected a time zone such as Asia/Shanghai, UTC or +08:00, got {timezone!r}. "
            "Names are case-sensitive."
        ) from None

"""Dates, times, numbers, durations and money in English and Chinese. What is not certain is None.

`tokens` cuts a sentence, and `grammar` parses it by the tables in `english`, `chinese` and `signs`.
Their rules build the meanings of `dates`, `times` and `amounts`. `reader` chooses among the parses.
"""

from datetime import datetime, tzinfo
from typing import Literal, NamedTuple, get_args

from recurra.errors import RecurraError
from recurra.text.clock import moment

Kind = Literal[
    "date",
    "time",
    "datetime",
    "number",
    "duration",
    "money",
    "date:future",
    "date:past",
    "datetime:future",
    "datetime:past",
]
KINDS: tuple[Kind, ...] = get_args(Kind)


class KindError(RecurraError):
    """A kind that does not exist, or is given to a slot that does not."""


class Resolved(NamedTuple):
    value: str | int | float
    unit: str | None = None


def resolve(
    text: str,
    kind: str,
    *,
    span: tuple[int, int] | None = None,
    now: datetime | str | None = None,
    timezone: tzinfo | str | None = None,
) -> str | int | float | None:
    """The value of `text[start:end]`, or of all the text, or None if it is not certain.

    The words around the `span` count. Dates count from `now` in `timezone`: by default, this moment
    on this machine.
    """
    from recurra.values.reader import read  # Only now, since it loads the grammar.

    if kind not in KINDS:
        raise KindError(f"Expected one of the kinds {', '.join(KINDS)}, got {kind!r}.")
    if not isinstance(text, str):
        raise RecurraError(f"Expected a text as a str, but got {type(text).__name__}.")
    match (0, len(text)) if span is None else span:
        case (int(start), int(end)) if 0 <= start <= end <= len(text):
            found = read(text, start, end, kind, moment(now, timezone))
            return found.value if found else None
    raise RecurraError(f"Expected a span (start, end) within 0 to {len(text)}, got {span!r}.")

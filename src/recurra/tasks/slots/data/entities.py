"""Entities as Snips, LUIS, CLU and Dialogflow define them: built in, listed, or by a regex."""

from collections.abc import Iterable

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError
from recurra.text.files import quote
from recurra.values import Kind

# LUIS's and CLU's names have no prefix of their own to tell them from a user's, so they get one.
_BUILT_IN: dict[Kind, tuple[str, ...]] = {
    "date": ("snips/date", "snips/datePeriod", "sys.date", "sys.date-period"),
    "time": ("snips/time", "snips/timePeriod", "sys.time", "sys.time-period"),
    "datetime": (
        *("snips/datetime", "sys.date-time"),
        *("builtin.datetimeV2", "builtin.datetime", "builtin.DateTime"),
    ),
    "number": (
        *("snips/number", "sys.number", "sys.number-integer", "sys.cardinal"),
        *("builtin.number", "builtin.Quantity.Number"),
        *("snips/ordinal", "sys.ordinal", "builtin.ordinal", "builtin.Quantity.Ordinal"),
    ),
    "duration": ("snips/duration", "sys.duration"),
    "money": (
        *("snips/amountOfMoney", "sys.unit-currency"),
        *("builtin.money", "builtin.Quantity.Currency"),
    ),
}
_KINDS = {name: kind for kind, names in _BUILT_IN.items() for name in names}
_PREFIXES = ("snips/", "sys.", "builtin.")


def set_entity(slot: str, entity: str, source: str, collector: Collector) -> None:
    """Give a slot its entity, and the kind that goes with a built-in one."""
    collector.set_entity(slot, entity, _KINDS.get(entity), source)
    if entity.startswith(_PREFIXES) and entity not in _KINDS:
        what = (
            f"the built-in entity {quote(entity)} is learnt from the examples and returned as text"
        )
        collector.note(source, what)


def add_value(
    entity: str, value: str | None, texts: Iterable[str], source: str, collector: Collector
) -> None:
    """List the texts under an entity, as synonyms of the value if there is one."""
    for text in filter(None, map(str.strip, texts)):
        collector.add_lookup(entity, text, source)
        if value:
            collector.add_synonym(text, value, source, entity)


def add_pattern(entity: str, pattern: str, source: str, collector: Collector) -> None:
    """A regex is only a hint here, so one in another dialect does not stop the reading."""
    try:
        collector.add_regex(entity, pattern, source)
    except DataError:
        collector.tell(source, f"left out a regex of {quote(entity)} that Python cannot use")


def tell_names(source: str, what: str, names: Iterable[str], collector: Collector) -> None:
    if listed := list(dict.fromkeys(names)):
        more = f" and {len(listed) - 20:,} more" if len(listed) > 20 else ""
        collector.tell(source, f"{what}: {', '.join(map(quote, listed[:20]))}{more}")

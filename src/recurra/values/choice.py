"""Which of a run's expressions a slot stands for."""

from functools import lru_cache
from typing import Any, NamedTuple

from recurra.values import doubts
from recurra.values.dates import When, Year
from recurra.values.grammar import Edge, require
from recurra.values.runs import MEASURES, TIMES, Key, Run, fits, is_closed, overlaps, parsed

_WHEN_KINDS = ("date", "time", "datetime")


class Neighbour(NamedTuple):
    """Another slot of the sentence."""

    start: int
    end: int
    kind: str | None


class Choice(NamedTuple):
    """The expression that holds a slot, and if the slot is only one end of it, which."""

    meanings: list[Any]
    start: int
    end: int
    side: int | None


@lru_cache(maxsize=8192)  # Customers say the same few things, and these are small.
def choose(
    key: Key, start: int, end: int, kind: str, others: tuple[Neighbour, ...], is_change: bool
) -> Choice | None:
    """The longest expression that holds the slot, unless the run casts doubt on it.

    With `is_change`, `from 2 to 4` names an old value and a new one, and is no range.
    """
    try:
        run = parsed(*key)
        slot = _without_fillers(run, run.tokens(start, end))
        claims = [(run.tokens(a, b), own.partition(":")[0]) for a, b, own in others if own]
        return _longest(run, slot, kind, claims, is_change)
    except (ArithmeticError, ValueError):
        return None


def _longest(
    run: Run, slot: range, kind: str, claims: list[tuple[range, str]], is_change: bool
) -> Choice:
    """`claims` has the tokens and the kind of each other slot."""
    # The 五 of 周五两张 belongs to the date, and is no part of the number.
    foreign = [own for own, other in claims if (other in _WHEN_KINDS) != (kind in _WHEN_KINDS)]
    holding = [
        edge
        for edge in _holding(run, slot, kind)
        if not any(overlaps(own, edge) for own in foreign)
        and not (is_change and is_closed(edge.meaning) and edge.end - edge.start > len(slot))
    ] or _years(run, slot, kind)
    best = max(holding, key=lambda edge: edge.end - edge.start)
    longest = [edge for edge in holding if edge.end - edge.start == best.end - best.start]
    require(not doubts.says_more(run, slot, kind) and not doubts.is_vague(run, best, slot, kind))
    claimed = {token for own in foreign for token in own}
    require(not any(doubts.is_changed(run, edge, kind, claimed) for edge in longest))
    side = None
    for own, other in claims:
        if other == kind and is_closed(best.meaning) and overlaps(own, best):
            side = int(own.start < slot.start)
    place = run.lexemes[best.start].start, run.lexemes[best.end - 1].end
    return Choice([edge.meaning for edge in longest], *place, side)


def _holding(run: Run, slot: range, kind: str) -> list[Edge]:
    """The expressions of this kind that hold the slot, and take no part of another."""
    rival_categories = MEASURES if kind in _WHEN_KINDS else MEASURES + TIMES
    measures = [e for e in run.edges if e.category in MEASURES and overlaps(slot, e)]
    rivals = [
        e
        for e in run.edges
        if e.category in rival_categories
        and not overlaps(slot, e)
        and not any(own.start <= e.start and e.end <= own.end for own in measures)
    ]
    return [
        edge
        for edge in run.edges
        if edge.start <= slot.start
        and slot.stop <= edge.end
        and fits(kind, edge.category, edge.meaning)
        and not any(_cuts(edge, rival) for rival in rivals)
    ]


def _years(run: Run, slot: range, kind: str) -> list[Edge]:
    """A bare `2027` is a date only where a slot says so."""
    years = (e for e in run.edges if e[:3] == (slot.start, slot.stop, "Year"))
    return [e._replace(meaning=When(Year(e.meaning))) for e in years if "date" in kind]


def _without_fillers(run: Run, slot: range) -> range:
    """Less the `on` and the full stop of `on Friday.`"""
    kept = [n for n in slot if run.categories[n].isdisjoint({"Filler", "Glue"})]
    require(kept)
    return range(kept[0], kept[-1] + 1)


def _cuts(edge: Edge, rival: Edge) -> bool:
    """Whether the edge takes a part of the rival, as `November 2` does of `2 people`."""
    if edge.category == "Bounds" and rival.category in MEASURES:  # as in `2 to 3 hours`
        return False
    return rival.start < edge.start < rival.end or rival.start < edge.end < rival.end

"""A slot's value: that of the longest expression that holds it, if nothing casts doubt on it.

`choice` finds the expression among the parses of `runs`, `doubts` looks at the words beside it, and
`occurrence` says which Friday it means.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from recurra.values import Resolved, amounts, chinese, doubts, names, times
from recurra.values.choice import Neighbour, choose
from recurra.values.dates import Calendar, Days, Interval, When
from recurra.values.grammar import ContradictionError, require
from recurra.values.occurrence import Context, Mention, mentions
from recurra.values.runs import Key, cue, is_open, runs_in
from recurra.values.tokens import NAME, folded

__all__ = ["REACH", "Neighbour", "read"]

REACH = 100
"""No longer text is a value, and no word further away changes one."""

_CHANGE = cue("CHANGE")
_OVERLAP_BEFORE, _OVERLAP_AFTER = map(re.compile, chinese.OVERLAPS)
_IN_DIGITS = re.compile(r"(?<=\d)\d")


def read(
    text: str, start: int, end: int, kind: str, now: datetime, others: Sequence[Neighbour] = ()
) -> Resolved | None:
    """The value of `text[start:end]` in its sentence, or None."""
    if end - start > REACH:
        return None
    first = max(start - REACH, 0)
    others = [Neighbour(a - first, b - first, own) for a, b, own in others]
    try:
        sentence = _Sentence(text[first : end + REACH], start - first, end - first, kind, now)
        return sentence.value(others)
    except (ArithmeticError, ValueError):
        return None


class _Sentence:
    def __init__(self, text: str, start: int, end: int, kind: str, now: datetime) -> None:
        self._kind, _, tense = kind.partition(":")
        self._direction = {"future": 1, "past": -1}.get(tense)
        self._now, self._today = now, now.date()
        text = folded(text)
        self._words, self._start, self._end = text, start, end
        self._names: list[names.Name] = []
        if self._kind == "money":
            self._names += names.currency_names(text)
        elif "time" in self._kind:
            self._names += names.zone_names(text)
        for a, b, _, _ in self._names:
            # Of two names that touch or overlap, the second keeps a space before it.
            text = text[:a] + (NAME * (b - a - 1) + " " if b - a > 1 else NAME) + text[b:]
        if not text.isascii():
            if found := _OVERLAP_BEFORE.search(text, max(start - 2, 0), start):
                text = f"{text[: found.start()]}??{text[start:]}"
            if _OVERLAP_AFTER.match(text, end):
                text = f"{text[:end]}??{text[end + 2 :]}"
        self._text, self._runs = text, runs_in(text)

    def _key(self, first: int, stop: int) -> Key:
        named = [name[2:] for name in self._names if first <= name.start < stop]
        return self._text[first:stop], tuple(named)

    def value(self, others: Sequence[Neighbour]) -> Resolved:
        # Marks around a slot's text, such as quotes, are no part of its value.
        inner = self._words[self._start : self._end]
        start = self._end - len(inner.lstrip(" \t\n\"'“”「」"))
        end = self._start + len(inner.rstrip(" \t\n\"'“”「」?"))
        require(not any(_IN_DIGITS.match(self._words, place) for place in (start, end)))
        ((first, stop),) = (run for run in self._runs if run[0] <= start < end <= run[1] + 1)
        require(end <= stop or self._text[stop - 1] == NAME)
        near = tuple(
            Neighbour(a - first, b - first, kind) for a, b, kind in others if a < stop and first < b
        )
        is_change = stop - first > end - start and bool(_CHANGE.search(self._words, 0, start))
        key = self._key(first, stop)
        choice = choose(key, start - first, end - first, self._kind, near, is_change)
        if not choice:
            raise ValueError
        meanings, a, b, side = choice
        span = first + a, first + b
        require(not doubts.is_loose(self._words, (start, end), *span))
        if any(map(is_open, meanings)):
            require(not doubts.is_denied(self._words, *span))
        values = set()
        for meaning in meanings:
            try:
                values.add(self._written(meaning, span))
            except ContradictionError:
                continue
        (value,) = values
        return value if side is None else _one_end(value, side, self._kind)

    def _written(self, meaning: Any, span: tuple[int, int]) -> Resolved:
        """`span` is that of the whole expression, which may reach past the slot."""
        if not isinstance(meaning, When | Interval):
            value = amounts.written(meaning)
            return value if self._kind == "money" else Resolved(value.value)
        if any(end.direction and not end.recurs for end in meaning.ends):
            # `Two days later` counts from now only if no other day was named, or is being changed.
            require(not any(self._other_days(*span)) and not _CHANGE.search(self._words))
        calendar = Calendar(self._today, partial(self._occurrence, span))
        if self._kind == "date":
            return Resolved(times.as_date(meaning, calendar))
        write = times.as_time if self._kind == "time" else times.as_datetime
        return Resolved(write(meaning, calendar, self._now))

    def _occurrence(self, span: tuple[int, int], when: When) -> Days:
        context = Context(self._words, self._today, self._direction)
        return context.occurrence(Mention(*span, when), self._other_days(*span))

    def _other_days(self, start: int, end: int) -> Iterator[Mention]:
        """The expressions outside this span that name days, in order."""
        for first, stop in self._runs:
            if first < start or end < stop:
                for a, b, when in mentions(self._key(first, stop)):
                    if first + b <= start or end <= first + a:
                        yield Mention(first + a, first + b, when)


def _one_end(value: Resolved, side: int, kind: str) -> Resolved:
    """Of a range whose ends are two slots."""
    end = str(value.value).split("/")[side]
    if kind in ("number", "money"):
        return Resolved(float(end) if "." in end else int(end), value.unit)
    return Resolved(end)

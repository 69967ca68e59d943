"""Which Friday is meant, given the sentence's tense and the other days that it names."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import NamedTuple

from recurra.values import chinese
from recurra.values.dates import DAY, Calendar, Days, When, days_of, occurrences, within
from recurra.values.grammar import require
from recurra.values.runs import Key, clause_around, cue, parsed

_RECENT = 90 * DAY
_LONGEST_TRIP, _LONGEST_LEG = 183 * DAY, 3 * DAY
_PAST, _FUTURE, _CHANGE = cue("PAST"), cue("FUTURE"), cue("CHANGE")
_RETURN, _ONWARD, _UNAVAILABLE = cue("RETURN"), cue("ONWARD"), cue("UNAVAILABLE")
# Chinese puts the verb after its date.
_VERB = re.compile(f".?(?:{chinese.RETURN}|{chinese.ONWARD})")
_ALTERNATIVE = cue("ALTERNATIVE")
_LISTED = re.compile(r",? (?:or|and) (?:on )?")


class Mention(NamedTuple):
    """An expression that names days, and its place in the sentence."""

    start: int
    end: int
    when: When


class _Earlier(NamedTuple):
    """The mention before the one in question. Its `days` are None if they are not certain."""

    mention: Mention
    days: Days | None


class Context(NamedTuple):
    """`direction` is 1 or -1 if the slot's kind says that it lies in the future or the past."""

    words: str
    today: date
    direction: int | None

    def occurrence(self, own: Mention, others: Iterable[Mention]) -> Days:
        """`others` are in order, and each is read in the light of the one before it."""
        earlier = None
        for other in others:
            if other.start >= own.end:
                require(not self._may_qualify(other, own))
                continue
            choose = partial(self._part_of, other, earlier)
            try:
                earlier = _Earlier(other, days_of(other.when, Calendar(self.today, choose)))
            except ValueError:
                earlier = _Earlier(other, None)
        return self._after(own, earlier)

    def _may_qualify(self, later: Mention, own: Mention) -> bool:
        """As in `on Friday, I mean next week` and `the 3rd or 4th of December`."""
        when, other = own.when, later.when
        if _is_wider(other, when):
            return not any(
                verb.search(self.words, own.end, later.end + 2) for verb in (_RETURN, _ONWARD)
            )
        is_alike = not when.is_yearly and bool(when.day) == bool(other.day) and other.recurs
        is_listed = _LISTED.fullmatch(self.words, own.end, later.start)
        return bool(is_alike and is_listed and (other.anchor or other.month))

    def _part_of(self, mention: Mention, earlier: _Earlier | None, when: When) -> Days:
        return self._after(mention._replace(when=when), earlier)

    def _after(self, own: Mention, earlier: _Earlier | None) -> Days:
        when = own.when
        if earlier is None or when.direction:
            return self._nearest(own)
        (first, stop, other), days = earlier
        if days is None:
            require(when.is_yearly)
            return self._nearest(own)
        between = self.words[stop : own.start]
        verb = _VERB.match(self.words, own.end)
        link = between + (verb[0] if verb else "")
        returns = bool(_RETURN.search(link))
        follows = returns or _ONWARD.search(link)
        if _is_wider(other, when) and not follows:
            # In `I'm busy next week, so Friday`, it is some other week's.
            require(not _UNAVAILABLE.search(" ".join(clause_around(self.words, first, stop))))
            return within(when, days)
        if days.last < self.today and not (follows and self.direction == -1):
            return self._nearest(own)
        replaces = _CHANGE.search(self.words, 0, own.start) or _ALTERNATIVE.search(between)
        if follows and not (_CHANGE.search(between) or _ALTERNATIVE.search(between)):
            require(not other.is_long or _next(when, days.first + DAY) == _next(when, days.last))
            return self._following(own, days, _LONGEST_TRIP if returns else _LONGEST_LEG)
        nearest = self._nearest(own)
        if nearest == _next(when, days.first + DAY) or (when.is_yearly and not other.anchor):
            return nearest
        # In `November 3rd or the 5th`, the month is said once.
        require(not other.floats or (other.month and when.day))
        require(when.day or not _ALTERNATIVE.search(between))
        grain = "year" if when.is_yearly else "month" if when.day else "week"
        found = within(when, Days.around(days.first, grain))
        # In `arrive November 28, leave on the 2nd`, it is not.
        require(replaces or found.first >= days.first)
        return found

    def _following(self, own: Mention, days: Days, longest: timedelta) -> Days:
        """The next stage of a journey. Past the `longest` wait, it may rather come first."""
        found = _next(own.when, days.first)
        # `Out on Friday, back on Friday` takes a day or a week.
        require(found.first > days.first or own.when.day or own.when.is_yearly)
        require(found.first - days.last <= longest or found == self._nearest(own))
        return found

    def _nearest(self, own: Mention) -> Days:
        when = own.when
        direction = when.direction or self.direction
        if not direction:
            require(not self._is_past(own))
            if when.month and not when.holiday:
                latest = next(occurrences(when, self.today, -1))
                require(latest.last >= self.today or latest.last < self.today - _RECENT)
        found = next(occurrences(when, self.today, direction or 1))
        # `Friday`, said on a Friday, may be either.
        require(when.day or when.is_yearly or when.is_long or found.first != self.today)
        return found

    def _is_past(self, own: Mention) -> bool:
        if not _PAST.search(self.words):
            return False
        before, after = clause_around(self.words, own.start, own.end)
        if _FUTURE.search(before):
            return False
        return bool(_PAST.search(f"{before} {after}")) or not _FUTURE.search(self.words)


def _next(when: When, start: date) -> Days:
    return next(occurrences(when, start, 1))


def _is_wider(other: When, when: When) -> bool:
    """Whether `when` can be looked for within `other`."""
    return other.is_long and (other.is_year or not when.is_yearly)


@lru_cache(maxsize=2048)
def mentions(key: Key) -> list[Mention]:
    """Those in a run, with places that count from its start."""
    run, found, done = parsed(*key), [], 0
    days = (e for e in run.edges if e.category == "When" and e.meaning.has_days)
    for start, end, _, when in sorted(days, key=lambda edge: (edge.start, -edge.end)):
        words = [own.word for own in run.lexemes[max(start - 1, 0) : end]]
        is_verb = end == start + 1 and words[-1] in ("may", "march", "sat") and "in" not in words
        # A bare `second` is seldom a day.
        is_ordinal = when == When(day=when.day) and words[-1].isalpha() and len(words[-1]) > 2
        if start >= done and not is_verb and not is_ordinal:
            found.append(Mention(run.lexemes[start].start, run.lexemes[end - 1].end, when.dated))
            done = end
    return found

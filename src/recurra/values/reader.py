"""A slot's value: that of the longest expression that holds it, if nothing casts doubt on it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from recurra.values import Resolved, amounts, chinese, english, names, signs, times
from recurra.values.amounts import Amount, Bounds, Duration
from recurra.values.dates import (
    DAY,
    Calendar,
    Days,
    Interval,
    When,
    Year,
    days_of,
    occurrences,
    within,
)
from recurra.values.grammar import ContradictionError, Edge, Grammar, require
from recurra.values.tokens import NAME, Lexeme, Lexer, Reading, folded

REACH = 100
"""No longer text is a value, and no word further away changes one."""
_MOST_TOKENS = 40
_RECENT = 90 * DAY

_LANGUAGES = english, chinese
_GRAMMAR = Grammar(
    [signs.LEXICON, english.LEXICON, chinese.LEXICON], signs.RULES + english.RULES + chinese.RULES
)
_LEXER = Lexer(_GRAMMAR.words)
_PAST, _FUTURE, _SEQUENCE, _CHANGE = (
    re.compile("|".join(getattr(language, name) for language in _LANGUAGES))
    for name in ("PAST", "FUTURE", "SEQUENCE", "CHANGE")
)
_OVERLAP_BEFORE, _OVERLAP_AFTER = map(re.compile, chinese.OVERLAPS)
_IN_DIGITS = re.compile(r"(?<=\d)\d")
_ALTERNATIVE = re.compile(r"\bor\b|或|还是")
_CLAUSE_END = re.compile(r"[,;!?。]|(?<!\b\w\w\w)\.\s|\b(?:and|but|so)\b")

_TIMES = ("When", "Interval")
_QUANTITIES = ("Number", "Count", "Rank", "Money", "Duration", "Bounds")
_MEASURES = ("Count", "Money", "Duration")
_PHRASES = ("Negation", "Holiday", "Ordinal", "Glue", "Filler")
_DAY_WORDS = frozenset({"Day", "Weekday", "Month", "Holiday"})


class Neighbour(NamedTuple):
    """Another slot of the sentence."""

    start: int
    end: int
    kind: str | None


class _Choice(NamedTuple):
    """The expression that holds a slot, and if the slot is only one end of it, which."""

    meanings: list[Any]
    start: int
    end: int
    side: int | None


class _Run(NamedTuple):
    """A stretch of known words with its parses. `categories` are those of each token alone."""

    lexemes: list[Lexeme]
    edges: list[Edge]
    categories: list[set[str]]

    def tokens(self, start: int, end: int) -> range:
        """Those that overlap these characters."""
        found = [n for n, own in enumerate(self.lexemes) if own.start < end and start < own.end]
        return range(found[0], found[-1] + 1) if found else range(0)


@lru_cache(maxsize=256)
def _parsed(text: str, named: tuple[Reading, ...]) -> _Run:
    lexemes = _LEXER(text, named)
    require(len(lexemes) <= _MOST_TOKENS)
    edges = _GRAMMAR.parse([[(own.word, None), *own.readings] for own in lexemes])
    idle = {n for edge in edges if edge.category == "Other" for n in range(edge.start, edge.end)}
    if idle:
        edges = [e for e in edges if e.start not in idle and e.end - 1 not in idle]
    categories: list[set[str]] = [{"Filler"} if n in idle else set() for n in range(len(lexemes))]
    for edge in edges:
        if edge.end == edge.start + 1 or edge.category in _PHRASES:
            for own in categories[edge.start : edge.end]:
                own.add(edge.category)
    return _Run(lexemes, edges, categories)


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
        self._text, self._runs = text, list(_LEXER.runs(text))

    def _key(self, first: int, stop: int) -> tuple[str, tuple[Reading, ...]]:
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
        choice = _remembered(key, start - first, end - first, self._kind, near, is_change)
        if not choice:
            raise ValueError
        meanings, a, b, side = choice
        self._start, self._end = first + a, first + b
        values = set()
        for meaning in meanings:
            with suppress(ContradictionError):
                values.add(self._written(meaning))
        (value,) = values
        return value if side is None else _one_end(value, side, self._kind)

    def _written(self, meaning: Any) -> Resolved:
        if not isinstance(meaning, When | Interval):
            value = amounts.written(meaning)
            return value if self._kind == "money" else Resolved(value.value)
        ends = [meaning] if isinstance(meaning, When) else meaning.ends
        if any(end.direction and not end.recurs for end in ends):
            # `Two days later` counts from now only if no other day was named.
            require(not any(self._other_days()))
        calendar = Calendar(self._today, self._choose)
        if self._kind == "date":
            return Resolved(times.as_date(meaning, calendar))
        write = times.as_time if self._kind == "time" else times.as_datetime
        return Resolved(write(meaning, calendar, self._now))

    # Which Friday

    def _choose(self, when: When) -> Days:
        """The occurrence that is meant, given the other days that the sentence names."""
        earlier: tuple[When, Days | None, int] | None = None
        for start, end, other in self._other_days():
            if start >= self._end:
                # In `on Friday, I mean next week`, what follows may say which one.
                is_wider = other.is_long and _is_wider(other, when)
                require(not is_wider or _SEQUENCE.search(self._words, self._end, end + 2))
                continue
            try:
                own = Calendar(self._today, lambda w, s=start, e=end: self._after(earlier, w, s, e))  # type: ignore[misc]  # noqa: B023
                earlier = other, days_of(other, own), end
            except ValueError:
                earlier = other, None, end
        return self._after(earlier, when, self._start, self._end)

    def _after(
        self, earlier: tuple[When, Days | None, int] | None, when: When, start: int, end: int
    ) -> Days:
        """The occurrence, given the nearest expression before it, its days and its end."""
        if earlier is None or when.direction:
            return self._nearest(when, start, end)
        other, days, stop = earlier
        if days is None:
            require(when.is_yearly)
            return self._nearest(when, start, end)
        between = self._words[stop:start]
        follows = _SEQUENCE.search(between) or re.match(
            f".?(?:{chinese.SEQUENCE})", self._words[end:]
        )
        if other.is_long and _is_wider(other, when) and not follows:
            return within(when, days)
        if days.last < self._today and not (follows and self._direction == -1):
            return self._nearest(when, start, end)
        following = next(occurrences(when, days.first + DAY, 1))
        if follows and not (_CHANGE.search(between) or _ALTERNATIVE.search(between)):
            require(not other.is_long or following == next(occurrences(when, days.last, 1)))
            return following
        nearest = self._nearest(when, start, end)
        grain = "year" if when.is_yearly else "month" if when.day else "week"
        if nearest == following or (when.is_yearly and not other.anchor):
            return nearest
        # In `November 3rd or the 5th`, the month is said once.
        require(not other.floats or (other.is_yearly and when.day))
        require(when.day or not _ALTERNATIVE.search(between))
        return within(when, Days.around(days.first, grain))

    def _nearest(self, when: When, start: int, end: int) -> Days:
        direction = when.direction or self._direction
        if not direction:
            require(not self._is_past(start, end))
            if when.month and not when.holiday:
                latest = next(occurrences(when, self._today, -1))
                require(latest.last >= self._today or latest.last < self._today - _RECENT)
        found = next(occurrences(when, self._today, direction or 1))
        # `Friday`, said on a Friday, may be either.
        require(when.day or when.is_yearly or when.is_long or found.first != self._today)
        return found

    def _is_past(self, start: int, end: int) -> bool:
        if not _PAST.search(self._words):
            return False
        before = _CLAUSE_END.split(self._words[:start])[-1]
        after = _CLAUSE_END.split(self._words[end:])[0]
        if _FUTURE.search(before):
            return False
        return bool(_PAST.search(f"{before} {after}")) or not _FUTURE.search(self._words)

    def _other_days(self) -> Iterator[tuple[int, int, When]]:
        """The other expressions that name days, in order, with their places."""
        for first, stop in self._runs:
            if first < self._start or self._end < stop:
                for a, b, when in _named_days(self._key(first, stop)):
                    if first + b <= self._start or self._end <= first + a:
                        yield first + a, first + b, when


def _is_wider(long: When, when: When) -> bool:
    """Whether `when` can be looked for within `long`."""
    return long.is_year or not when.is_yearly


@lru_cache(maxsize=2048)
def _named_days(key: tuple[str, tuple[Reading, ...]]) -> list[tuple[int, int, When]]:
    run, found, done = _parsed(*key), [], 0
    days = (e for e in run.edges if e.category == "When" and e.meaning.has_days)
    for start, end, _, when in sorted(days, key=lambda edge: (edge.start, -edge.end)):
        words = [own.word for own in run.lexemes[max(start - 1, 0) : end]]
        is_verb = end == start + 1 and words[-1] in ("may", "march", "sat") and "in" not in words
        # A bare `second` is seldom a day.
        is_ordinal = when == When(day=when.day) and words[-1].isalpha() and len(words[-1]) > 2
        if start >= done and not is_verb and not is_ordinal:
            found.append((run.lexemes[start].start, run.lexemes[end - 1].end, when.dated))
            done = end
    return found


def _one_end(value: Resolved, side: int, kind: str) -> Resolved:
    """Of a range whose ends are two slots."""
    end = str(value.value).split("/")[side]
    if kind in ("number", "money"):
        return Resolved(float(end) if "." in end else int(end), value.unit)
    return Resolved(end)


# Which expression


@lru_cache(maxsize=8192)  # Customers say the same few things, and these are small.
def _remembered(*question: Any) -> _Choice | None:
    try:
        return _chosen(*question)
    except (ArithmeticError, ValueError):
        return None


def _chosen(
    key: tuple[str, tuple[Reading, ...]],
    start: int,
    end: int,
    kind: str,
    others: tuple[Neighbour, ...],
    is_change: bool,
) -> _Choice:
    run = _parsed(*key)
    slot = _without_fillers(run, run.tokens(start, end))
    is_when = kind in ("date", "time", "datetime")
    claims = [(run.tokens(a, b), own and own.partition(":")[0]) for a, b, own in others]
    # The 五 of 周五两张 belongs to the date, and is no part of the number.
    foreign = [
        own for own, other in claims if other and ("time" in other or other == "date") != is_when
    ]
    whole = [e for e in run.edges if e.category in _MEASURES and _overlaps(slot, e)]
    rivals = [
        e
        for e in run.edges
        if e.category in (_MEASURES if is_when else _MEASURES + _TIMES)
        and not _overlaps(slot, e)
        and not any(own.start <= e.start and e.end <= own.end for own in whole)
    ]
    holding = [
        edge
        for edge in run.edges
        if edge.start <= slot.start
        and slot.stop <= edge.end
        and _fits(kind, edge.category, edge.meaning)
        and not any(_overlaps(own, edge) for own in foreign)
        and not any(_cuts(edge, rival) for rival in rivals)
        and not (is_change and _is_closed(edge.meaning) and edge.end - edge.start > len(slot))
    ]
    if not holding and is_when and kind != "time" and "Year" in run.categories[slot.start]:
        years = (e for e in run.edges if e[:3] == (slot.start, slot.stop, "Year"))
        holding = [e._replace(meaning=When(Year(e.meaning))) for e in years]
    best = max(holding, key=lambda edge: edge.end - edge.start)
    longest = [edge for edge in holding if edge.end - edge.start == best.end - best.start]
    require(not _says_more(run, slot, kind) and not _is_vague(run, best, slot, kind))
    claimed = {token for own in foreign for token in own}
    require(not any(_is_changed(run, edge, kind, claimed) for edge in longest))
    side = None
    for own, other in claims:
        if other == kind and _is_closed(best.meaning) and _overlaps(own, best):
            side = int(own.start < slot.start)
    place = run.lexemes[best.start].start, run.lexemes[best.end - 1].end
    return _Choice([edge.meaning for edge in longest], *place, side)


def _without_fillers(run: _Run, slot: range) -> range:
    """Less the `on` and the full stop of `on Friday.`"""
    kept = [n for n in slot if run.categories[n].isdisjoint({"Filler", "Glue"})]
    require(kept)
    return range(kept[0], kept[-1] + 1)


def _overlaps(tokens: range, edge: Edge) -> bool:
    return tokens.start < edge.end and edge.start < tokens.stop


def _cuts(edge: Edge, rival: Edge) -> bool:
    """Whether the edge takes a part of the rival, as `November 2` does of `2 people`."""
    if edge.category == "Bounds" and rival.category in _MEASURES:  # as in `2 to 3 hours`
        return False
    return rival.start < edge.start < rival.end or rival.start < edge.end < rival.end


def _is_closed(meaning: Any) -> bool:
    return isinstance(meaning, Interval | Bounds) and None not in meaning[:2]


def _fits(kind: str, category: str, meaning: Any) -> bool:
    if category in _TIMES:
        if kind != "time":
            return kind == "datetime" or (kind == "date" and meaning.has_days)
        ends = [meaning] if category == "When" else meaning.ends
        days = {end.dated for end in ends if end.has_days}
        return all(end.clock or end.elapsed for end in ends) and len(days) < 2
    if category not in _QUANTITIES:
        return False
    last = meaning.high or meaning.low if isinstance(meaning, Bounds) else meaning
    if isinstance(last, Duration):
        return kind == "duration"
    return kind == "number" or (kind == "money" and last is not None and not last.counted)


def _says_more(run: _Run, slot: range, kind: str) -> bool:
    """Whether a date's own words have a time, or a time's a day, which its value would lose."""
    inside = (e for e in run.edges if slot.start <= e.start and e.end <= slot.stop)
    whens = [edge.meaning for edge in inside if edge.category == "When"]
    if kind == "time":
        return any(when.has_days and not when.day for when in whens) or any(w.month for w in whens)
    return kind == "date" and any(when.clock and when.has_days for when in whens)


def _is_vague(run: _Run, best: Edge, slot: range, kind: str) -> bool:
    for start, end, category, meaning in run.edges:
        is_inside = best.start <= start and end <= best.end and end - start < best.end - best.start
        if category == "Vague" and start < slot.stop and slot.start < end and not is_inside:
            if isinstance(meaning, When | Interval):
                own = "When" if isinstance(meaning, When) else "Interval"
                if _fits(kind, own, meaning) or (kind == "time" and meaning.has_days):
                    return True
            elif _fits(kind, "Number", meaning):
                return True
    return False


def _changers(run: _Run, edge: Edge, kind: str, side: int) -> set[str]:
    """The categories of words that could change the edge's value from this side, -1 or 1."""
    meaning, own = edge.meaning, run.categories[edge.end - 1 if side > 0 else edge.start]
    found = {"Negation"} if side < 0 else set()
    if own & {"Int", "Number", "Counter", "Currency", "Part", "Scale"} and kind != "date":
        found |= {"Int", "Number", "Unreadable", "Scale"}
    if not isinstance(meaning, When | Interval):
        found |= {"Unit"} if kind == "duration" else set()
        return found | ({"Minus", "Divider"} if side < 0 else {"Part", "Fraction"})
    when = meaning if isinstance(meaning, When) else meaning.ends[-1 if side > 0 else 0]
    found |= {"Unit"} if side < 0 else set()
    if kind != "date" and when.clock:
        found |= {"Period", "Zone", "Minute"}
    if kind != "time" and when.has_days:
        found |= _DAY_WORDS | {"Ordinal"}
        if side < 0 and (when.recurs or when.is_long):
            found |= {"Step", "Steps", "Pointer"}
        if side > 0 and when.floats:
            found |= {"Relation", "Unreadable"}
        if when.is_long or when.holiday:
            found |= {"Portion", "Int"} if when.is_long else {"Portion"}
    return found


def _is_changed(run: _Run, edge: Edge, kind: str, claimed: set[int]) -> bool:
    """Whether a word beside the edge belongs with it, but in a way that no rule understands."""
    glue = "Glue" if edge.category in _TIMES else "Dash"
    for side in (-1, 1):
        changers = _changers(run, edge, kind, side)
        token = next_to = edge.end if side > 0 else edge.start - 1
        while 0 <= token < len(run.lexemes) and token not in claimed:
            if run.categories[token] & changers:
                if not _stands_apart(run, edge, token, token != next_to):
                    return True
                break
            if glue not in run.categories[token]:
                break
            token += side
    return False


def _stands_apart(run: _Run, edge: Edge, token: int, is_parted: bool) -> bool:
    """Whether the token is in a whole expression of its own: `3 nights` before `Friday`."""
    is_when = edge.category in _TIMES
    for other in run.edges:
        if other.start <= token < other.end and not _overlaps(range(*other[:2]), edge):
            if other.category in _MEASURES:
                # After a bare number, `2 people` may be the rest of it.
                if is_when or (edge.category != "Number" and other.category == "Count"):
                    return True
                if isinstance(other.meaning, Amount) != isinstance(edge.meaning, Amount):
                    return True
            elif other.category in _TIMES and (not is_when or is_parted):
                return True
    return False

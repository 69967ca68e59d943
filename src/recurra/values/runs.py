"""The stretches of known words in a sentence, and their parses."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from recurra.values import chinese, english, signs
from recurra.values.amounts import Bounds, Duration
from recurra.values.dates import Interval
from recurra.values.grammar import Edge, Grammar, require
from recurra.values.tokens import Lexeme, Lexer, Reading

Key = tuple[str, tuple[Reading, ...]]
"""A run's text, and the readings of the names in it."""

TIMES = ("When", "Interval")
MEASURES = ("Count", "Money", "Duration")
_QUANTITIES = ("Number", "Count", "Rank", "Money", "Duration", "Bounds")
_PHRASES = ("Negation", "Holiday", "Ordinal", "Glue", "Filler")
_RANGES = (Interval, Bounds)
_MOST_TOKENS = 40

_GRAMMAR = Grammar(
    [signs.LEXICON, english.LEXICON, chinese.LEXICON], signs.RULES + english.RULES + chinese.RULES
)
_LEXER = Lexer(_GRAMMAR.words)
_CLAUSE_END = re.compile(r"[,;!?。]|(?<!\b\w\w\w)\.\s|\b(?:and|but|so)\b")


def cue(name: str) -> re.Pattern[str]:
    """The pattern of this name in every language's table."""
    return re.compile("|".join(getattr(language, name) for language in (english, chinese)))


def clause_around(words: str, start: int, end: int) -> tuple[str, str]:
    """The rest of the clause, before and after these characters."""
    return _CLAUSE_END.split(words[:start])[-1], _CLAUSE_END.split(words[end:])[0]


class Run(NamedTuple):
    """A stretch of known words with its parses. `categories` are those of each token alone."""

    lexemes: list[Lexeme]
    edges: list[Edge]
    categories: list[set[str]]

    def tokens(self, start: int, end: int) -> range:
        """Those that overlap these characters."""
        found = [n for n, own in enumerate(self.lexemes) if own.start < end and start < own.end]
        return range(found[0], found[-1] + 1) if found else range(0)


@lru_cache(maxsize=16)  # Each slot of a short sentence asks about the same text.
def runs_in(text: str) -> tuple[tuple[int, int], ...]:
    return tuple(_LEXER.runs(text))


@lru_cache(maxsize=256)
def parsed(text: str, named: tuple[Reading, ...]) -> Run:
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
    return Run(lexemes, edges, categories)


def overlaps(tokens: range, edge: Edge) -> bool:
    return tokens.start < edge.end and edge.start < tokens.stop


def is_closed(meaning: Any) -> bool:
    return isinstance(meaning, _RANGES) and None not in meaning[:2]


def is_open(meaning: Any) -> bool:
    return isinstance(meaning, _RANGES) and None in meaning[:2]


def fits(kind: str, category: str, meaning: Any) -> bool:
    if category in TIMES:
        if kind != "time":
            return kind == "datetime" or (kind == "date" and meaning.has_days)
        days = {end.dated for end in meaning.ends if end.has_days}
        return all(end.clock or end.elapsed for end in meaning.ends) and len(days) < 2
    if category not in _QUANTITIES:
        return False
    last = meaning.high or meaning.low if isinstance(meaning, Bounds) else meaning
    if isinstance(last, Duration):
        return kind == "duration"
    return kind == "number" or (kind == "money" and last is not None and not last.counted)

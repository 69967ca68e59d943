"""The expressions of a kind in a sentence in which no slot marks them."""

import re
from collections.abc import Iterator
from datetime import datetime

from recurra.values.amounts import Bounds
from recurra.values.grammar import Edge
from recurra.values.reader import read
from recurra.values.runs import MEASURES, TIMES, Run, fits, parsed, runs_in
from recurra.values.tokens import folded

# What is an expression does not depend on the day, though its value does.
_ANY_DAY = datetime.fromisoformat("2026-06-15T12:00+00:00")
_IN_WORD = re.compile(r"(?<=[a-z0-9])[a-z]")
_BEFORE_DAY = re.compile(r"\b(?:on|by|for|from|until|till|before|after)\s+$")


def find(text: str, kind: str) -> Iterator[tuple[int, int]]:
    """The spans of the longest expressions of this kind that have a value, or name an hour."""
    words, kind = folded(text), kind.partition(":")[0]
    lenient = f"{kind}:future" if "date" in kind else kind
    for first, stop in runs_in(words):
        try:
            run = parsed(words[first:stop], ())
        except (ArithmeticError, ValueError):
            continue
        tried, done = set[range](), set[int]()
        for edge in sorted(run.edges, key=lambda edge: edge.start - edge.end):
            tokens = range(edge.start, edge.end)
            if tokens in tried or not done.isdisjoint(tokens) or not _is_plainly(kind, edge, run):
                continue
            tried.add(tokens)
            start = first + run.lexemes[edge.start].start
            end = first + run.lexemes[edge.end - 1].end
            if kind != "number" and _IN_WORD.match(words, end):  # The 250 of `250g` is a number.
                continue
            # `The first` is a day only after a word such as `on`, and never a number.
            is_rank = any(other[:3] == (edge.start, edge.end, "Rank") for other in run.edges)
            if is_rank and not ("date" in kind and _BEFORE_DAY.search(words[:start][-12:])):
                done.update(tokens)
            elif _names_an_hour(edge) or read(text, start, end, lenient, _ANY_DAY):
                done.update(tokens)
                yield start, end


def _names_an_hour(edge: Edge) -> bool:
    """`Five o'clock` is a time, though it has no certain value."""
    is_phrase = edge.category in TIMES and edge.end - edge.start > 1
    return is_phrase and any(end.clock for end in edge.meaning.ends)


def _is_plainly(kind: str, edge: Edge, run: Run) -> bool:
    """Whether the words alone show the kind. With no slot to say so, `20` is no price."""
    if not fits(kind, edge.category, edge.meaning):
        return False
    meaning = edge.meaning
    last = meaning.high or meaning.low if isinstance(meaning, Bounds) else meaning
    if kind == "money":
        return getattr(last, "currency", None) is not None
    if kind != "number":
        return kind != "date" or not _names_an_hour(edge)
    # The 2 of `2 pm` and of `2 hours` belongs to something larger.
    return edge.category not in MEASURES and not any(
        other.category in (*TIMES, "Duration")
        and other.start <= edge.start
        and edge.end <= other.end
        and other.end - other.start > edge.end - edge.start
        for other in run.edges
    )

"""The expressions of a kind in a sentence in which no slot marks them."""

from collections.abc import Iterator
from datetime import datetime

from recurra.values.amounts import Bounds
from recurra.values.grammar import Edge
from recurra.values.reader import read
from recurra.values.runs import MEASURES, TIMES, Run, fits, parsed, runs_in
from recurra.values.tokens import folded

# What is an expression does not depend on the day, though its value does.
_ANY_DAY = datetime.fromisoformat("2026-06-15T12:00+00:00")


def find(text: str, kind: str) -> Iterator[tuple[int, int]]:
    """The spans of the longest expressions of this kind. A lone word must have a value."""
    words, kind = folded(text), kind.partition(":")[0]
    lenient = f"{kind}:future" if "date" in kind else kind
    for first, stop in runs_in(words):
        try:
            run = parsed(words[first:stop], ())
        except (ArithmeticError, ValueError):
            continue
        done: set[int] = set()
        for edge in sorted(run.edges, key=lambda edge: edge.start - edge.end):
            tokens = range(edge.start, edge.end)
            if done.isdisjoint(tokens) and _is_plainly(kind, edge, run):
                done.update(tokens)
                start = first + run.lexemes[edge.start].start
                end = first + run.lexemes[edge.end - 1].end
                if len(tokens) > 1 or read(text, start, end, lenient, _ANY_DAY):
                    yield start, end


def _is_plainly(kind: str, edge: Edge, run: Run) -> bool:
    """Whether the words alone show the kind. With no slot to say so, `20` is no price."""
    if not fits(kind, edge.category, edge.meaning):
        return False
    meaning = edge.meaning
    last = meaning.high or meaning.low if isinstance(meaning, Bounds) else meaning
    if kind == "money":
        return getattr(last, "currency", None) is not None
    if kind != "number":
        return True
    # The 2 of `2 pm` and of `2 hours` belongs to something larger.
    return edge.category not in MEASURES and not any(
        other.category in (*TIMES, "Duration")
        and other.start <= edge.start
        and edge.end <= other.end
        and other.end - other.start > edge.end - edge.start
        for other in run.edges
    )

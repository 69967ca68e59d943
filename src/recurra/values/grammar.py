"""A bottom-up chart parser for rules that are written as tables.

A rule is `(category, pattern, build)`. A pattern is a row of items, each of which has alternatives
parted by `|` and is optional if it ends in `?`. An alternative is a word, or a Category. `build`
gets the meanings of the categories, and raises ValueError if they do not go together.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Rule = tuple[str, str, Callable[..., Hashable]]
Lexicon = Mapping[str, Mapping[str, Any] | str]
"""For each category, its words or patterns with their meanings. Bare words mean themselves."""


class Edge(NamedTuple):
    """The tokens from `start` up to `end` can be read as this category, with this meaning."""

    start: int
    end: int
    category: str
    meaning: Any


@dataclass
class _Node:
    """The rules that begin alike share a path."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    ends: list[tuple[str, Callable[..., Hashable]]] = field(default_factory=list)


def same(meaning: Any) -> Any:
    return meaning


class Grammar:
    def __init__(self, lexicons: Iterable[Lexicon], rules: Iterable[Rule]) -> None:
        self._root = _Node()
        self.words: set[str] = set()
        for lexicon in lexicons:
            for category, entries in lexicon.items():
                named = {w: w for w in entries.split()} if isinstance(entries, str) else entries
                for pattern, meaning in named.items():
                    self._add(category, pattern, _constant(meaning))
        for rule in rules:
            self._add(*rule)

    def _add(self, category: str, pattern: str, build: Callable[..., Hashable]) -> None:
        nodes = [self._root]
        for item in pattern.split():
            names = item.removesuffix("?").split("|")
            self.words.update(name for name in names if not name[0].isupper())
            longer = [node.children.setdefault(name, _Node()) for node in nodes for name in names]
            nodes = longer + nodes * item.endswith("?")
        for node in nodes:
            node.ends.append((category, build))

    def parse(self, readings: Sequence[Iterable[tuple[str, Any]]]) -> list[Edge]:
        """Every edge, given each token's word and any categories that it has, with meanings."""
        edges: dict[tuple[int, int, str, Any], None] = {}
        # At each place, the rules that are matched up to it: what may follow, start and meanings.
        waiting: list[list[tuple[dict[str, _Node], int, tuple[Any, ...]]]] = []
        waiting += ([(self._root.children, place, ())] for place in range(len(readings) + 1))
        for end, own in enumerate(readings, 1):
            agenda = [(end - 1, end, *reading) for reading in own]
            while agenda:
                start, _, category, meaning = edge = agenda.pop()
                if is_category := category[0].isupper():
                    count, edges[edge] = len(edges), None
                    if len(edges) == count:
                        continue
                for children, first, meanings in waiting[start]:
                    if category in children:
                        child = children[category]
                        meanings += (meaning,) * is_category
                        if child.children:
                            waiting[end].append((child.children, first, meanings))
                        for name, build in child.ends:
                            try:  # noqa: SIM105 (`suppress` would take a third of the time)
                                agenda.append((first, end, name, build(*meanings)))
                            except ValueError:
                                pass
        return list(map(Edge._make, edges))


def _constant(meaning: Hashable) -> Callable[[], Hashable]:
    return lambda: meaning


class ContradictionError(ValueError):
    """A reading whose parts disagree. Unlike an uncertain one, it leaves the others valid."""


def require(holds: object) -> None:
    """Give up a reading that is impossible or not certain."""
    if not holds:
        raise ValueError

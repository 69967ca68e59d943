"""Users' regular expressions, whose matches are features. They may come from a stranger's model."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence

import regex

from recurra.errors import RecurraError
from recurra.text.tokens import Tokens

_LONGEST = 10_000
# `regex` writes out the required rounds of a repeat, so nested counts multiply in memory.
_MOST_COPIES = 1_000_000
_SECONDS = 1.0
_REPEAT = regex.compile(r"\{([\d\s]+)|\)\s*\+")
_VERBOSE = regex.compile(r"\(\?[\w-]*x")


class PatternError(RecurraError):
    """A regular expression that is malformed, or too costly to compile or to match."""


class Patterns:
    """Named groups of regular expressions, matched as they are written."""

    def __init__(self, sources: Mapping[str, Sequence[str]]) -> None:
        self.sources = {name: list(group) for name, group in sources.items()}
        self._compiled = [
            (number, name, _compile(name, source))
            for number, (name, group) in enumerate(sources.items())
            for source in group
        ]

    def __len__(self) -> int:
        return len(self.sources)

    def marks(self, text: str, simplified: str, tokens: Tokens) -> list[tuple[int, ...]]:
        """Each token's marks: `2n` where a match of group `n` begins, and `2n + 1` inside it.

        A pattern may match the text as it was typed, or in `simplified` characters.
        """
        marks: list[tuple[int, ...]] = [()] * len(tokens.words)
        for number, start, end in self.spans(text, simplified):
            first = bisect_right(tokens.ends, start)
            for position in range(first, bisect_left(tokens.starts, end)):
                if (mark := 2 * number + (position > first)) not in marks[position]:
                    marks[position] += (mark,)
        return marks

    def spans(self, text: str, simplified: str) -> Iterator[tuple[int, int, int]]:
        """The group, the start and the end of each match that is not empty."""
        texts = dict.fromkeys([text, simplified])
        for number, name, pattern in self._compiled:
            try:
                found = (m for own in texts for m in pattern.finditer(own, timeout=_SECONDS))
                spans = [match.span() for match in found if match[0]]
            except (TimeoutError, MemoryError):
                raise PatternError(
                    f"The regex {name!r} was still matching this text after {_SECONDS:g} s. "
                    "Rewrite it without nested repeats, and train again."
                ) from None
            yield from ((number, start, end) for start, end in spans)


def _compile(name: str, source: str) -> regex.Pattern[str]:
    try:
        if len(source) > _LONGEST or _copies(source) > _MOST_COPIES:
            raise ValueError("it is too long, or its repeat counts are too large")
        return regex.compile(source)
    except (regex.error, LookupError, OverflowError, RecursionError, ValueError) as error:
        raise PatternError(f"The regex {name!r} cannot be used: {error}. Simplify it.") from None


def _copies(source: str) -> int:
    """A bound on how often any part of the pattern is written out."""
    if _VERBOSE.search(source):  # There a comment may stand between a count's digits.
        source = regex.sub(r"(?<=[{)\d\s])#.*\n", "", source)
    repeats = list(_REPEAT.finditer(source))
    counts = [max(int("0" + "".join(m[1].split())), 1) if m[1] else 2 for m in repeats]
    # Only a repeated group can hold another repeat.
    of_groups = [m[1] is None or source[: m.start()].rstrip().endswith(")") for m in repeats]
    nested = math.prod(count for count, group in zip(counts, of_groups, strict=True) if group)
    plain = sum(count for count, group in zip(counts, of_groups, strict=True) if not group)
    return nested * max(plain, 1)

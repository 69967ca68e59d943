"""The instructions of the backtracking matcher, and their assembly from a pattern's tree.

The matcher keeps a stack of the choices that it has not tried, and a log of tagged numbers that is
cut back with each failure. A group's tag is its number. Counters and atomic groups have later tags.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import count
from operator import or_

from recurra.export.native.python.pattern_syntax import (
    Alternation,
    Atomic,
    Backreference,
    Character,
    Concatenation,
    Group,
    LibraryPattern,
    Lookaround,
    Node,
    Repeat,
    WordBoundary,
    parsed,
    refuse,
)
from recurra.export.native.python.unicode_tables import (
    ASCII,
    CODE_POINTS,
    EVERYTHING,
    HAN,
    Members,
    halves,
    set_table,
)

STEP = 0  # set: take the next character
FORK = 1  # set, address: go on if the next character is in the set, and otherwise or later there
JUMP = 2  # address
RUN = 3  # set, least, most: take as many characters as possible, and later fewer
NOTE = 4  # tag: log the position
ACCEPT = 5  # 0
AHEAD = 6  # set, 0 or 1: whether the next character must be in the set
BEHIND = 7  # set, 0 or 1: the same for the character before
BOUNDARY = 8  # set: one of those two is in it
STEP_BACK = 9  # set: take the character before
ENTER = 10  # tag: log the height of the stack
CUT = 11  # tag: drop the choices since then
RETURN = 12  # tag: go back to the logged position
RESET = 13  # tag: log a count of 0
COUNT = 14  # tag, most: log the next count, unless it is too many
COUNTED = 15  # tag, least: the count is enough
SAME = 16  # group: take its text again

NO_LIMIT = 0xFFFF
"""As a set, it allows any character and the text's end. As a count, it allows any."""

_ANY_OR_END = EVERYTHING | 1 << CODE_POINTS
_LARGEST_GUARD = 80


class Assembly:
    """A pattern's instructions.

    Attributes:
        sets: The tables of the sets that instructions name by their number.
        first: The set that has the first character of any match.
    """

    def __init__(self, pattern: LibraryPattern) -> None:
        self._pattern, self._tags = pattern, count(pattern.groups + 1)
        self._words: list[int] = []
        self._numbers: dict[Members, int] = {}
        tree = parsed(pattern)
        self.first = self._guard(tree, backward=False)
        self._emit(Group(tree, 0), backward=False)
        self._words += ACCEPT, 0
        if len(self._words) > NO_LIMIT:
            refuse(pattern, "too many parts")
        self.code = halves(self._words)
        self.sets = list(map(set_table, self._numbers))

    def _emit(self, node: Node, backward: bool) -> None:
        match node:
            case Character(members):
                self._words += STEP_BACK if backward else STEP, self._set(members)
            case Concatenation(parts):
                for part in reversed(parts) if backward else parts:
                    self._emit(part, backward)
            case Alternation(options):
                exits = []
                for option in options[:-1]:
                    with self._skipping(FORK, self._guard(option, backward)):
                        self._emit(option, backward)
                        self._words += JUMP, 0
                        exits.append(len(self._words) - 1)
                self._emit(options[-1], backward)
                for place in exits:
                    self._words[place] = len(self._words)
            case Repeat(_, least, most) if (most or least) >= NO_LIMIT:
                refuse(self._pattern, "too many repeats")
            case Repeat(Character(members), least, most, lazy=False) if not backward:
                self._words += RUN, self._set(members), least, NO_LIMIT if most is None else most
            case Repeat(Backreference() as body, least, most) if least == most:
                self._emit(Concatenation([body] * least), backward)
            case Repeat():
                self._repeat(node, backward)
            case Group(body, number):
                self._words += NOTE, number
                self._emit(body, backward)
                self._words += NOTE, number
            case Atomic(body):
                self._words += ENTER, (tag := next(self._tags))
                self._emit(body, backward)
                self._words += CUT, tag
            case Lookaround(Character(members), behind, negative):
                self._words += BEHIND if behind else AHEAD, self._set(members), not negative
            case Lookaround(body, behind, negative=False):
                self._words += NOTE, (tag := next(self._tags))
                self._emit(Atomic(body), behind)
                self._words += RETURN, tag
            case Lookaround(body, behind):
                self._words += ENTER, (tag := next(self._tags))
                with self._skipping(FORK, self._guard(body, behind)):
                    self._emit(body, behind)
                    self._words += CUT, tag, STEP, self._set(0)
            case WordBoundary(members):
                self._words += BOUNDARY, self._set(members)
            case Backreference(number):
                if backward:
                    refuse(self._pattern, "a back-reference in a look-behind")
                self._words += SAME, number

    def _repeat(self, node: Repeat, backward: bool) -> None:
        loops = node.most != 1
        if loops and node.least != node.most and _may_be_empty(node.body):
            # The libraries differ in when they leave such a loop.
            refuse(self._pattern, "a repeat of what may be empty")
        tag = next(self._tags) if node.least or node.most not in (1, None) else None
        if tag:
            self._words += RESET, tag
        start = len(self._words)
        if node.lazy:
            self._words += FORK, NO_LIMIT, start + 5
        with self._skipping(*((JUMP,) if node.lazy else (FORK, self._guard(node.body, backward)))):
            if tag:
                self._words += COUNT, tag, NO_LIMIT if node.most is None else node.most
            self._emit(node.body, backward)
            if loops:
                self._words += JUMP, start
        if tag and node.least:
            self._words += COUNTED, tag, node.least

    @contextmanager
    def _skipping(self, *instruction: int) -> Iterator[None]:
        """An instruction whose last operand is the address after the block."""
        self._words += *instruction, 0
        place = len(self._words) - 1
        yield
        self._words[place] = len(self._words)

    def _set(self, members: Members) -> int:
        return self._numbers.setdefault(members, len(self._numbers))

    def _guard(self, node: Node, backward: bool) -> int:
        """A set that has the next character wherever the node matches."""
        members = _ANY_OR_END if backward else _first(node, _ANY_OR_END)
        if members > EVERYTHING:
            return NO_LIMIT
        if len(set_table(members)) > _LARGEST_GUARD:
            # It only saves time, so it need not be exact for the rarer characters.
            members |= EVERYTHING - ASCII - HAN
        return self._set(members)


def _first(node: Node, following: Members) -> Members:
    """The characters that may be next before the node, given those that may be next after it."""
    match node:
        case Character(members):
            return members
        case Concatenation(parts):
            return reduce(lambda after, part: _first(part, after), reversed(parts), following)
        case Alternation(options):
            return reduce(or_, (_first(option, following) for option in options))
        case Repeat(body, least):
            return _first(body, following) | (0 if least else following)
        case Group(body) | Atomic(body):
            return _first(body, following)
        case Lookaround(body, behind=False, negative=False):
            return following & _first(body, _ANY_OR_END)
        case Backreference():
            return _ANY_OR_END
    return following


def _may_be_empty(node: Node) -> bool:
    match node:
        case Character():
            return False
        case Concatenation(parts):
            return all(map(_may_be_empty, parts))
        case Alternation(options):
            return any(map(_may_be_empty, options))
        case Repeat(body, least):
            return not least or _may_be_empty(body)
        case Group(body) | Atomic(body):
            return _may_be_empty(body)
    return True

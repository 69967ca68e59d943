"""Regular expressions for compiled code, with the results of `re` and `regex`.

`translated` runs at export. The methods of its result read memory by address, so they only run
compiled. Unlike `regex`, the matcher does not remember where a repeat has failed, so a pattern
that can match one text in very many ways takes exponential time, as it would in `re`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from recurra.export.native.python import pattern_code as op
from recurra.export.native.python.machine import (
    UINT32,
    Status,
    Word,
    constants,
    fail,
    load,
    machine,
    store,
)
from recurra.export.native.python.objects import address, new, part, size
from recurra.export.native.python.pattern_code import NO_LIMIT, Assembly
from recurra.export.native.python.pattern_syntax import LibraryPattern
from recurra.export.native.python.unicode import characters, contains, free_start, free_stop

_FAR = 1 << 40


@cache
def translated(pattern: LibraryPattern) -> "Pattern":
    """The stand-in for a pattern. Raises `ExportError` for syntax that it cannot repeat."""
    assembly = Assembly(pattern)
    names = dict(pattern.groupindex)
    return Pattern(assembly.code, assembly.sets, assembly.first, pattern.groups, names)


@dataclass(eq=False)
class Match:
    """`log` has a tag and then a number, many times. A capture is two positions with its tag."""

    string: str
    log: Sequence[int]
    names: dict[str, int]

    def __getitem__(self, group: int | str) -> Word:
        return _captured(self.string, self.log, self._number(group))

    def start(self, group: int | str = 0) -> Word:
        return _edge(self.log, self._number(group), False)

    def end(self, group: int | str = 0) -> Word:
        return _edge(self.log, self._number(group), True)

    def span(self, group: int | str = 0) -> tuple[int, int]:
        return self.start(group), self.end(group)

    def spans(self, group: int | str = 0) -> list[tuple[int, int]]:
        number, log = self._number(group), self.log
        edges = [log[place + 1] for place in range(0, len(log), 2) if log[place] == number]
        pairs = [(edges[place], edges[place + 1]) for place in range(0, len(edges), 2)]
        return [(a, b) if a < b else (b, a) for a, b in pairs]

    def _number(self, group: int | str) -> int:
        return self.names[group] if isinstance(group, str) else group


@dataclass(eq=False)
class Pattern:
    """`pos` must not be negative, nor past `endpos`, where the two libraries disagree."""

    code: bytes
    sets: list[bytes]
    first: int
    groups: int
    names: dict[str, int]

    def search(self, text: str, pos: int = 0, endpos: int = _FAR) -> Match | None:
        return self._first_match(text, pos, _FAR, 0, endpos)

    def match(self, text: str, pos: int = 0, endpos: int = _FAR) -> Match | None:
        return self._first_match(text, pos, pos, 0, endpos)

    def fullmatch(self, text: str, pos: int = 0, endpos: int = _FAR) -> Match | None:
        return self._first_match(text, pos, pos, endpos, endpos)

    def finditer(self, text: str) -> Iterator[Match]:
        for log in self._logs(text):
            yield Match(text, log, self.names)

    @machine
    def split(self, text: str) -> Iterator[str | None]:
        groups, done = self.groups, 0
        for log in self._logs(text):
            yield part(text, done, _edge(log, 0, False))
            for group in range(groups):
                yield _captured(text, log, group + 1)
            done = _edge(log, 0, True)
        yield text[done:]

    def sub(self, replacement: str, text: str) -> str:
        r"""The only escapes in `replacement` are `\1` to `\9`."""
        matches = list(self.finditer(text))
        if not matches:
            return text
        plain, *escapes = replacement.split("\\")
        parts, done = [], 0
        for match in matches:
            parts.append(text[done : match.start()] + plain)
            for escape in escapes:
                parts.append((match[ord(escape[0]) - ord("0")] or "") + escape[1:])
            done = match.end()
        return "".join(parts) + text[done:]

    @machine
    def _first_match(self, text: str, start: int, last: int, least: int, end: int) -> Match | None:
        end = _clipped(end, len(text))
        start, last, least = _clipped(start, end), _clipped(last, end), _clipped(least, end)
        log = _run(self.code, self.sets, self.first, text, start, last, least, end)
        return None if log is None else Match(text, log, self.names)

    @machine
    def _logs(self, text: str) -> Iterator[Word]:
        """Those of all the matches. One that follows an empty match must end further on."""
        code, sets, first, end, start, least = self.code, self.sets, self.first, len(text), 0, 0
        while (log := _run(code, sets, first, text, start, end, least, end)) is not None:
            yield log
            start = _edge(log, 0, True)
            least = start + 1 if start == _edge(log, 0, False) else start


@machine
def _clipped(place: int, end: int) -> int:
    if place < 0:
        fail()
    return place if place < end else end


@machine
def _run(
    code: bytes, sets: Word, first: int, text: str, start: int, last: int, least: int, end: int
) -> Word:
    """The log of the first match that starts from `start` to `last` and ends from `least` to `end`.

    The log grows up from the start of the free memory, and the stack down from its end. A choice
    there has an instruction, the log's length, and the lowest and highest position to try it at.
    """
    points, tables, base = characters(text), address(sets), constants()
    program, log_start, stack_start = address(code), free_start(), free_stop() & -4
    first_set = 0 if first == NO_LIMIT else _set(base, tables, first)
    start, log, stack = start - 1, log_start, stack_start
    while True:
        # Take the latest choice, or else the next start.
        if stack < stack_start:
            here, log, at = (
                program + load(stack, 4),
                log_start + load(stack + 4, 4),
                load(stack + 12, 4),
            )
            if at > load(stack + 8, 4):
                store(stack + 12, 4, at - 1)
            else:
                stack += 16
        else:
            start += 1
            while first_set != 0 and start <= last and _next_in(first_set, points, start, end) == 0:
                start += 1
            if start > last:
                return None
            here, log, at = program, log_start, start

        # Follow instructions until one fails.
        while True:
            if stack - log < 16:
                fail(Status.WORKSPACE_TOO_SMALL)
            kind, operand = load(here, 2), load(here + 2, 2)
            here += 4
            if kind == op.STEP:
                if _next_in(_set(base, tables, operand), points, at, end) == 0:
                    break
                at += 1
            elif kind == op.FORK:
                other = 2 * load(here, 2)
                if (
                    operand == NO_LIMIT
                    or _next_in(_set(base, tables, operand), points, at, end) > 0
                ):
                    here, stack = here + 2, _choice(stack, other, log - log_start, at, at)
                else:
                    here = program + other
            elif kind == op.JUMP:
                here = program + 2 * operand
            elif kind == op.RUN:
                members, lowest, most = (
                    _set(base, tables, operand),
                    at + load(here, 2),
                    load(here + 2, 2),
                )
                stop = end if most == NO_LIMIT or at + most > end else at + most
                while _next_in(members, points, at, stop) > 0:
                    at += 1
                here += 4
                if at < lowest:
                    break
                if at > lowest:
                    stack = _choice(stack, here - program, log - log_start, lowest, at - 1)
            elif kind == op.NOTE:
                log = _note(log, operand, at)
            elif kind == op.ACCEPT:
                if at < least:
                    break
                return new(UINT32, log - log_start >> 2)
            elif kind == op.AHEAD:
                if _next_in(_set(base, tables, operand), points, at, end) != load(here, 2):
                    break
                here += 2
            elif kind == op.BEHIND:
                if _last_in(_set(base, tables, operand), points, at) != load(here, 2):
                    break
                here += 2
            elif kind == op.BOUNDARY:
                members = _set(base, tables, operand)
                if _last_in(members, points, at) == _next_in(members, points, at, end):
                    break
            elif kind == op.STEP_BACK:
                if _last_in(_set(base, tables, operand), points, at) == 0:
                    break
                at -= 1
            elif kind == op.ENTER:
                log = _note(log, operand, stack_start - stack)
            elif kind == op.RESET:
                log = _note(log, operand, 0)
            elif kind == op.SAME:
                place, stop = (
                    _logged(log_start, log, operand, 1),
                    _logged(log_start, log, operand, 0),
                )
                if place > stop:
                    place, stop = stop, place
                while 0 <= place < stop and at < end:
                    if load(points + 4 * place, 4) != load(points + 4 * at, 4):
                        break
                    place, at = place + 1, at + 1
                if not 0 <= place == stop:
                    break
            else:
                number = _logged(log_start, log, operand, 0)
                if kind == op.CUT:
                    stack = stack_start - number
                elif kind == op.RETURN:
                    at = number
                elif kind == op.COUNT:
                    if number >= load(here, 2) != NO_LIMIT:
                        break
                    here, log = here + 2, _note(log, operand, number + 1)
                else:
                    if number < load(here, 2):
                        break
                    here += 2


@machine
def _set(base: int, tables: int, number: int) -> Word:
    """The address of a set, whose word has its offset among the constants."""
    return base + load(tables + 8 * number, 4)


@machine
def _next_in(members: int, points: int, at: int, end: int) -> Word:
    return contains(members, load(points + 4 * at, 4)) if at < end else 0


@machine
def _last_in(members: int, points: int, at: int) -> Word:
    return contains(members, load(points + 4 * at - 4, 4)) if at > 0 else 0


@machine
def _choice(stack: int, instruction: int, logged: int, lowest: int, highest: int) -> int:
    store(stack - 16, 4, instruction)
    store(stack - 12, 4, logged)
    store(stack - 8, 4, lowest)
    store(stack - 4, 4, highest)
    return stack - 16


@machine
def _note(log: int, tag: int, number: int) -> int:
    store(log, 4, tag)
    store(log + 4, 4, number)
    return log + 8


@machine
def _logged(start: int, stop: int, tag: int, skipped: int) -> Word:
    """The last number with this tag but so many, or -1."""
    while (stop := stop - 8) >= start:
        if load(stop, 4) == tag and (skipped := skipped - 1) < 0:
            return load(stop + 4, 4)
    return -1


@machine
def _edge(log: Word, group: int, is_end: bool) -> Word:
    """The start or the end of a group's last capture, or -1. A look-behind meets the end first."""
    start, stop = address(log), address(log) + 4 * size(log)
    one, other = _logged(start, stop, group, 0), _logged(start, stop, group, 1)
    return one if (one > other) == is_end else other


@machine
def _captured(text: str, log: Word, group: int) -> Word:
    start = _edge(log, group, False)
    return None if start < 0 else part(text, start, _edge(log, group, True))

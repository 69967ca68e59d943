"""Regular expressions for compiled code, with the results of `re` and `regex`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from recurra.export.native.python import pattern_code as op
from recurra.export.native.python.code_points import Table, contains
from recurra.export.native.python.machine import machine
from recurra.export.native.python.pattern_code import NO_LIMIT, Assembly
from recurra.export.native.python.pattern_syntax import LibraryPattern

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
    log: list[int]
    names: dict[str, int]

    def __getitem__(self, group: int | str) -> str | None:
        return _captured(self.string, self.log, self._number(group))

    def start(self, group: int | str = 0) -> int:
        return _edge(self.log, self._number(group), False)

    def end(self, group: int | str = 0) -> int:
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

    code: Table
    sets: list[Table]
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
        log: list[int] = []
        stack: list[int] = []
        while self._advance(text, log, stack):
            yield Match(text, log[:], self.names)

    def findall(self, text: str) -> list[Any]:
        if self.groups < 2:
            return [match[self.groups] or "" for match in self.finditer(text)]
        groups = range(1, self.groups + 1)
        return [tuple([match[group] or "" for group in groups]) for match in self.finditer(text)]

    @machine
    def split(self, text: str) -> list[str | None]:
        parts: list[str | None] = []
        log: list[int] = []
        stack: list[int] = []
        done = 0
        while self._advance(text, log, stack):
            parts.append(text[done : log[1]])
            for group in range(1, self.groups + 1):
                parts.append(_captured(text, log, group))
            done = log[len(log) - 1]
        parts.append(text[done:])
        return parts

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
        end = end if end < len(text) else len(text)
        last = last if last < end else end
        start = self._candidate(text, start if start < end else end, last, end)
        if start > last:
            return None
        log: list[int] = []
        found = self._run(text, start, last, least if least < end else end, end, log, [])
        return Match(text, log, self.names) if found else None

    @machine
    def _advance(self, text: str, log: list[int], stack: list[int]) -> bool:
        """Replace the match in `log`, if there is one, with the next."""
        start = least = 0
        if log:
            start = log[len(log) - 1]
            least = start + 1 if start == log[1] else start
        start = self._candidate(text, start, len(text), len(text))
        return self._run(text, start, len(text), least, len(text), log, stack)

    @machine
    def _candidate(self, text: str, start: int, last: int, end: int) -> int:
        """The first place from `start` to `last` where a match may start, or one past `last`."""
        if self.first != NO_LIMIT:
            first = self.sets[self.first]
            while start <= last and (start == end or not contains(first, ord(text[start]))):
                start += 1
        return start

    @machine
    def _run(
        self,
        text: str,
        start: int,
        last: int,
        least: int,
        end: int,
        log: list[int],
        stack: list[int],
    ) -> bool:
        """Log the first match that starts from `start` to `last` and ends from `least` to `end`."""
        if start > last:
            return False
        code, sets = self.code, self.sets
        _shorten(stack, 0)
        _shorten(log, 0)
        _note(log, 0, start)
        address, at = 0, start
        while True:
            kind, operand = code[address], code[address + 1]
            address += 2
            if kind == op.STEP:
                if at < end and contains(sets[operand], ord(text[at])):
                    at += 1
                    continue
            elif kind == op.FORK:
                if operand == NO_LIMIT or (at < end and contains(sets[operand], ord(text[at]))):
                    _choice(stack, code[address], len(log), at, at)
                    address += 1
                else:
                    address = code[address]
                continue
            elif kind == op.JUMP:
                address = operand
                continue
            elif kind == op.RUN:
                members, lowest, most = sets[operand], at + code[address], code[address + 1]
                stop = end if most == NO_LIMIT or at + most > end else at + most
                while at < stop and contains(members, ord(text[at])):
                    at += 1
                address += 2
                if at > lowest:
                    _choice(stack, address, len(log), lowest, at - 1)
                if at >= lowest:
                    continue
            elif kind == op.NOTE:
                _note(log, operand, at)
                continue
            elif kind == op.ACCEPT:
                if at >= least:
                    _note(log, 0, at)
                    return True
            elif kind == op.AHEAD:
                address += 1
                if (contains(sets[operand], ord(text[at])) if at < end else 0) == code[address - 1]:
                    continue
            elif kind == op.BEHIND:
                address += 1
                if (contains(sets[operand], ord(text[at - 1])) if at else 0) == code[address - 1]:
                    continue
            elif kind == op.BOUNDARY:
                before = contains(sets[operand], ord(text[at - 1])) if at else 0
                if before != (contains(sets[operand], ord(text[at])) if at < end else 0):
                    continue
            elif kind == op.STEP_BACK:
                if at and contains(sets[operand], ord(text[at - 1])):
                    at -= 1
                    continue
            elif kind == op.ENTER:
                _note(log, operand, len(stack))
                continue
            elif kind == op.CUT:
                _shorten(stack, log[_latest(log, operand, len(log))])
                continue
            elif kind == op.RETURN:
                at = log[_latest(log, operand, len(log))]
                continue
            elif kind == op.RESET:
                _note(log, operand, 0)
                continue
            elif kind == op.COUNT:
                count, most = log[_latest(log, operand, len(log))], code[address]
                if count < most or most == NO_LIMIT:
                    _note(log, operand, count + 1)
                    address += 1
                    continue
            elif kind == op.COUNTED:
                address += 1
                if log[_latest(log, operand, len(log))] >= code[address - 1]:
                    continue
            else:
                place, stop = _edge(log, operand, False), _edge(log, operand, True)
                while place < stop and at < end and ord(text[place]) == ord(text[at]):
                    place, at = place + 1, at + 1
                if place == stop and stop >= 0:
                    continue

            # The instruction failed, so take the latest choice, or else the next start.
            height = len(stack)
            if height:
                address, at = stack[height - 4], stack[height - 1]
                _shorten(log, stack[height - 3])
                if at > stack[height - 2]:
                    stack[height - 1] = at - 1
                else:
                    _shorten(stack, height - 4)
            else:
                address, at = 0, self._candidate(text, log[1] + 1, last, end)
                if at > last:
                    return False
                _shorten(log, 2)
                log[1] = at


@machine
def _choice(stack: list[int], address: int, logged: int, lowest: int, highest: int) -> None:
    """Remember to try an address at each position from the highest down to the lowest."""
    stack.append(address)
    stack.append(logged)
    stack.append(lowest)
    stack.append(highest)


@machine
def _note(log: list[int], tag: int, number: int) -> None:
    log.append(tag)
    log.append(number)


@machine
def _shorten(numbers: list[int], length: int) -> None:
    while len(numbers) > length:
        numbers.pop()


@machine
def _latest(log: list[int], tag: int, stop: int) -> int:
    """Where the last number with this tag stands before `stop`, or a negative number."""
    while stop > 0 and log[stop - 2] != tag:
        stop -= 2
    return stop - 1


@machine
def _edge(log: list[int], group: int, is_end: bool) -> int:
    """The start or the end of a group's last capture, or -1."""
    place = _latest(log, group, len(log))
    if place < 0:
        return -1
    one, other = log[place], log[_latest(log, group, place - 1)]
    # A look-behind meets the end first.
    if one > other:
        return one if is_end else other
    return other if is_end else one


@machine
def _captured(text: str, log: list[int], group: int) -> str | None:
    start = _edge(log, group, False)
    return None if start < 0 else text[start : _edge(log, group, True)]

"""Parse a regular expression of `re` or `regex` into a tree, at export.

Only the structure is parsed here. The pattern's own library says which characters each class has.
"""

import re
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import NoReturn

import regex

from recurra.errors import ExportError
from recurra.export.native.python.unicode_tables import (
    EVERYTHING,
    Members,
    every_character,
    members_of,
)

LibraryPattern = re.Pattern[str] | regex.Pattern[str]


@dataclass(frozen=True)
class Character:
    members: Members


@dataclass(frozen=True)
class Concatenation:
    parts: "list[Node]"


@dataclass(frozen=True)
class Alternation:
    options: "list[Node]"


@dataclass(frozen=True)
class Repeat:
    body: "Node"
    least: int
    most: int | None
    lazy: bool


@dataclass(frozen=True)
class Group:
    body: "Node"
    number: int


@dataclass(frozen=True)
class Atomic:
    body: "Node"


@dataclass(frozen=True)
class Lookaround:
    body: "Node"
    behind: bool
    negative: bool


@dataclass(frozen=True)
class WordBoundary:
    members: Members


@dataclass(frozen=True)
class Backreference:
    number: int


Node = (
    Character
    | Concatenation
    | Alternation
    | Repeat
    | Group
    | Atomic
    | Lookaround
    | WordBoundary
    | Backreference
)

_TOKEN = r"""
    (?P<character>
        \[\^?+\]?+(?:\\.|[^]\\[])*\] | [^][(){\\|*+?^$]
        | \\(?:[pP]\{[^}]*\} | x\w{2} | u\w{4} | U\w{8} | [dDsSwWfnrtv] | [^0-9A-Za-z])
    )
    | (?P<repeat>[*+?] | \{(?:\d+|\d*,\d*)\})(?P<manner>[?+]?)
    | (?P<open>\((?:\?(?:[:>] | <?[=!] | P?<(?P<name>\w+)>) | (?![?*])))
    | \\(?P<reference>[1-9])(?!\d)
    | \\?.
"""
_ANY = Character(EVERYTHING)
_TEXT_END = Lookaround(_ANY, behind=False, negative=True)
_ANCHORS = {
    "^": Lookaround(_ANY, behind=True, negative=True),
    "$": Lookaround(
        Alternation([Concatenation([Character(1 << ord("\n")), _TEXT_END]), _TEXT_END]),
        behind=False,
        negative=False,
    ),
    r"\Z": _TEXT_END,
}


def parsed(pattern: LibraryPattern) -> Node:
    """Raises `ExportError` for syntax or flags whose meaning is not repeated here."""
    return _Parser(pattern).alternation()


def refuse(pattern: LibraryPattern, cause: str) -> NoReturn:
    raise ExportError(f"The pattern {pattern.pattern!r} cannot be exported, since it has {cause}.")


class _Parser:
    def __init__(self, pattern: LibraryPattern) -> None:
        self._pattern = pattern
        self._library = re if isinstance(pattern, re.Pattern) else regex
        # The two libraries give these flags the same values.
        self._flags = pattern.flags & (re.IGNORECASE | re.DOTALL)
        if pattern.flags & ~int(self._flags | re.VERBOSE | re.UNICODE | int(regex.VERSION0)):
            refuse(pattern, "a flag other than IGNORECASE, DOTALL and VERBOSE")
        ignored = r"(?P<ignored>[ \t\n]+ | \#[^\n]*) |" if pattern.flags & re.VERBOSE else ""
        tokens = re.finditer(ignored + _TOKEN, pattern.pattern, re.VERBOSE | re.DOTALL)
        self._tokens = (token for token in tokens if token.lastgroup != "ignored")
        self._groups = 0
        self._open_groups: list[int] = []

    def alternation(self) -> Node:
        """What stands before the next closing bracket, or else the end."""
        options: list[list[Node]] = [[]]
        for token in self._tokens:
            if token[0] == ")":
                break
            if token[0] == "|":
                options.append([])
            elif token["repeat"]:
                if token["manner"] == "+" and self._library is re:
                    refuse(self._pattern, "a possessive repeat, which `re` reads in its own way")
                options[-1][-1] = _repeated(options[-1][-1], token["repeat"], token["manner"])
            else:
                options[-1].append(self._atom(token))
        return _alternation(list(map(_concatenation, options)))

    def _atom(self, token: re.Match[str]) -> Node:
        if token["character"]:
            return Character(_members(self._library, token[0], self._flags))
        if token["open"]:
            return self._group(token[0], token["name"])
        if (number := int(token["reference"] or 0)) and not self._flags & re.IGNORECASE:
            if number > self._groups or number in self._open_groups:
                refuse(self._pattern, "a back-reference before the end of its group")
            return Backreference(number)
        if token[0] == r"\b":
            return WordBoundary(_members(self._library, r"\w", 0))
        if token[0] == r"\X":
            return _grapheme()
        return _ANCHORS.get(token[0]) or refuse(self._pattern, f"`{token[0]}` at {token.start()}")

    def _group(self, opening: str, name: str | None) -> Node:
        if name or opening == "(":
            number = self._pattern.groupindex[name] if name else self._groups + 1
            if number in self._open_groups:
                refuse(self._pattern, f"a group `{name}` within another of that name")
            self._groups = max(self._groups, number)
            self._open_groups.append(number)
            return Group(self.alternation(), self._open_groups.pop())
        body = self.alternation()
        if opening[-1] in "=!":
            return Lookaround(body, behind="<" in opening, negative="!" in opening)
        return Atomic(body) if opening == "(?>" else body


def _repeated(body: Node, bounds: str, manner: str) -> Node:
    limits = {"*": ",", "+": "1,", "?": ",1"}.get(bounds, bounds[1:-1]).split(",")
    repeat = Repeat(
        body, int(limits[0] or 0), int(limits[-1]) if limits[-1] else None, manner == "?"
    )
    return Atomic(repeat) if manner == "+" else repeat


def _concatenation(parts: list[Node]) -> Node:
    merged: list[Node] = []
    for part in parts:
        match merged[-1:], part:
            case [Lookaround(Character(excluded), behind=False, negative=True)], Character(members):
                merged[-1] = Character(members & ~excluded)
            case _:
                merged.append(part)
    return merged[0] if len(merged) == 1 else Concatenation(merged)


def _alternation(options: list[Node]) -> Node:
    merged: list[Node] = []
    for option in options:
        match merged[-1:], option:
            case [Character(before)], Character(members):
                merged[-1] = Character(before | members)
            case _:
                merged.append(option)
    return merged[0] if len(merged) == 1 else Alternation(merged)


@cache
def _members(library: ModuleType, source: str, flags: int) -> Members:
    """The characters that match one class or literal."""
    if library is re or source == "." or re.search(r"\\\w|^\[.*[-^]", source, re.DOTALL):
        matches = library.finditer(f"{source}+", every_character(), flags)
        return members_of(match.span() for match in matches)
    # Trying every character takes milliseconds, and most classes only list a few.
    candidates = source + _cased() if flags & re.IGNORECASE else source
    return sum(1 << ord(found) for found in set(regex.findall(source, candidates, flags)))


@cache
def _cased() -> str:
    return "".join(regex.findall(r"\p{Changes_When_Casemapped}+", every_character()))


@cache
def _grapheme() -> Node:
    r"""`\X`, by the rules of Unicode's annex 29 in the edition that the installed `regex` has."""
    control, extend = r"\p{GCB=Control}\r\n", r"\p{GCB=Extend}"
    picture, flag = r"\p{Extended_Pictographic}", r"\p{GCB=RI}"
    joins = [
        (r"\r", r"\n"),
        (f"[^{control}]", rf"[{extend}\p{{GCB=ZWJ}}\p{{GCB=SpacingMark}}]"),
        (r"\p{GCB=L}", r"[\p{GCB=L}\p{GCB=V}\p{GCB=LV}\p{GCB=LVT}]"),
        (r"[\p{GCB=V}\p{GCB=LV}]", r"\p{GCB=V}"),
        (r"[\p{GCB=V}\p{GCB=T}\p{GCB=LV}\p{GCB=LVT}]", r"\p{GCB=T}"),
        (rf"{picture}{extend}*+\p{{GCB=ZWJ}}", picture),
        (rf"(?<!{flag})(?:{flag}{flag})*+{flag}", flag),
    ]
    # Indic conjuncts came with Unicode 15.1, and needed a first consonant until Unicode 18.
    if regex.fullmatch(r"\X", "क्ष"):
        linked = r"\p{InCB=Linker}\p{InCB=Extend}*+"
        if not regex.fullmatch(r"\X", "a्ष"):
            linked = r"\p{InCB=Consonant}[\p{InCB=Linker}\p{InCB=Extend}]*+" + linked
        joins.append((linked, r"\p{InCB=Consonant}"))
    joined = "|".join(f"(?={after})(?<={before})." for before, after in joins)
    source = rf"(?>(?:\p{{GCB=Prepend}}(?=[^{control}]))*.(?:{joined})*)"
    return parsed(regex.compile(source, regex.DOTALL))

"""The small tables that `unicode` reads in place: sets of code points, and mappings from them.

Each is read off the running Python or `regex` at export, so the export knows their Unicode.
"""

import sys
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Literal

import numpy as np
import regex

CODE_POINTS = sys.maxunicode + 1
HAN_START, HAN_STOP = 0x4E00, 0xA000
"""The block of the common Chinese characters, which are worth a short cut as ASCII is."""

# A Hangul syllable's number gives its leading consonant, its vowel and any trailing consonant.
SYLLABLE, LEAD, VOWEL, TRAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
LEADS, VOWELS, TRAILS = 19, 21, 28
SYLLABLES = LEADS * VOWELS * TRAILS

Members = int
"""A set at export, with a bit for each code point."""

EVERYTHING: Members = (1 << CODE_POINTS) - 1
ASCII: Members = (1 << 128) - 1
HAN: Members = (1 << HAN_STOP) - (1 << HAN_START)

FLAGS, EDGES = 16, 18
"""The offsets of the parts of a set's table."""
_CATEGORIES = (r"\p{L}", r"\p{M}", r"\p{Nd}", r"\p{P}")
HAN_CATEGORY, HAN_EXCEPTIONS = 5, 6
_ENTRIES_PER_BLOCK = 16


@cache
def every_character() -> str:
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _assigned() -> list[str]:
    return [c for c in every_character() if unicodedata.category(c) not in {"Cn", "Co", "Cs"}]


def halves(numbers: Sequence[int]) -> bytes:
    """Numbers of 16 bits."""
    return np.array(numbers, "<u2").tobytes()


# Sets


def members_of(spans: Iterable[tuple[int, int]]) -> Members:
    flags = np.zeros(CODE_POINTS, np.bool_)
    for start, stop in spans:
        flags[start:stop] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@cache
def set_table(members: Members) -> bytes:
    """A bitmap of ASCII, flags for the categories that it takes whole, and the exceptions' edges.

    Patterns have many large sets that differ little from the letters, which so stay small.
    """
    flags, exceptions = 0, members
    for number, (category, starts) in enumerate(_categories()):
        if 2 * (members & starts).bit_count() > starts.bit_count():
            flags |= 1 << number
            exceptions ^= category
    flags |= bool(exceptions & HAN) << HAN_EXCEPTIONS
    bitmap = (members & ASCII).to_bytes(FLAGS, "little")
    return bitmap + halves([flags]) + _paged(_edges(exceptions & ~ASCII))


@cache
def category_runs() -> bytes:
    """The start of each run of one category, followed by three bits with the category's number."""
    runs = (s << 3 | n for n, (own, _) in enumerate(_categories()) for s in _edges(own)[::2])
    return _paged(sorted(runs))


@cache
def _categories() -> list[tuple[Members, Members]]:
    """The members of each, and those that start its runs. Last come all others, and `HAN`."""
    found = (regex.finditer(f"{name}+", every_character()) for name in _CATEGORIES)
    named = [members_of(match.span() for match in matches) & ~HAN for matches in found]
    return [(own, own & ~(own << 1)) for own in (*named, EVERYTHING - sum(named) - HAN, HAN)]


def _edges(members: Members) -> list[int]:
    """Where each run of members starts and stops."""
    changes = members ^ members << 1
    packed = np.frombuffer(changes.to_bytes(changes.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little").view(np.bool_)).tolist()


def _paged(values: list[int]) -> bytes:
    """Sorted values: where each page of 65,536 starts and the last stops, then their low halves."""
    pages = (values[-1] >> 16) + 2 if values else 1
    starts = [pages + bisect_left(values, page << 16) for page in range(pages)]
    return halves(starts + [value & 0xFFFF for value in values])


@cache
def where(test: Callable[[str], bool]) -> bytes:
    """The set of the assigned characters that pass a test."""
    return set_table(members_of((ord(c), ord(c) + 1) for c in filter(test, _assigned())))


def is_cased(character: str) -> bool:
    return character.islower() or character.istitle()


def is_case_ignorable(character: str) -> bool:
    """Python shows this property only by where it writes a final sigma."""
    return f"a{character}Σ".lower()[-1] != f"{character}Σ".lower()[-1]


def is_settled(character: str) -> bool:
    """Whether the composed forms leave it alone, among others of its kind."""
    first = ord(unicodedata.normalize("NFD", character)[0])
    joins = first in _seconds() or VOWEL <= first < TRAIL + TRAILS
    is_mark = unicodedata.combining(chr(first))
    return not joins and not is_mark and unicodedata.is_normalized("NFKC", character)


# Mappings


def _packed(mapping: Mapping[int, Sequence[int]]) -> bytes:
    """From numbers to lists of fewer than 32 numbers.

    First come the count of blocks and their first keys, in 32 bits, then where each block starts
    and the last stops. An entry has its key's step with its length, then the step of each number
    from the entry before, seven bits to a byte. Unicode's steps are small, and compress well.
    """
    keys, entries = sorted(mapping), bytearray()
    firsts = keys[::_ENTRIES_PER_BLOCK]
    offsets = [6 * len(firsts) + 6]
    for start in range(0, len(keys), _ENTRIES_PER_BLOCK):
        key_before, before = keys[start], list[int]()
        for key in keys[start : start + _ENTRIES_PER_BLOCK]:
            pairs = zip(mapping[key], chain(before, [0] * 32), strict=False)
            steps = [2 * abs(new - old) - (new < old) for new, old in pairs]
            for number in ((key - key_before) << 5 | len(steps), *steps):
                while number > 127:
                    entries.append(number & 127 | 128)
                    number >>= 7
                entries.append(number)
            key_before, before = key, list(mapping[key])
        offsets.append(offsets[0] + len(entries))
    return np.array([len(firsts), *firsts], "<u4").tobytes() + halves(offsets) + entries


@cache
def changes(method: Callable[[str], str]) -> bytes:
    return _packed({ord(c): list(map(ord, new)) for c in _assigned() if (new := method(c)) != c})


@cache
def decompositions(form: Literal["NFD", "NFKD"]) -> bytes:
    """Those of `NFD` but for Hangul, or those in which `NFKD` differs from it."""
    found = {}
    for character in _decomposable():
        own = unicodedata.normalize(form, character)
        if own != (character if form == "NFD" else unicodedata.normalize("NFD", character)):
            found[ord(character)] = list(map(ord, own))
    return _packed(found)


@cache
def combining_classes() -> bytes:
    return _packed({ord(c): [own] for c in _assigned() if (own := unicodedata.combining(c))})


@cache
def second_numbers() -> bytes:
    """A small number for each second part of a composite."""
    return _packed({second: [number] for second, number in _seconds().items()})


@cache
def composites() -> bytes:
    """By their second part's number followed by the 21 bits of their first part."""
    return _packed({_seconds()[b] << 21 | a: [own] for own, (a, b) in _pairs().items()})


@cache
def _decomposable() -> list[str]:
    found = filter(unicodedata.decomposition, _assigned())
    return [c for c in found if not 0 <= ord(c) - SYLLABLE < SYLLABLES]


@cache
def _pairs() -> dict[int, list[int]]:
    kept = (c for c in _decomposable() if unicodedata.is_normalized("NFC", c))
    parts = {ord(c): unicodedata.decomposition(c) for c in kept}
    return {c: [int(part, 16) for part in own.split()] for c, own in parts.items() if own[0] != "<"}


@cache
def _seconds() -> dict[int, int]:
    return {second: n for n, second in enumerate(sorted({b for _, b in _pairs().values()}))}

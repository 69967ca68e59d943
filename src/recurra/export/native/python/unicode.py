"""The methods of `str` and the normal forms that need Unicode's tables, for compiled code.

Each table is read off the running Python at export, so both know the same version of Unicode.
"""

import unicodedata
from collections.abc import Callable
from functools import cache

from recurra.export.native.python.code_points import (
    HAN_START,
    HAN_STOP,
    PackedMapping,
    Table,
    contains,
    every_character,
    look_up,
    members_of,
    packed,
    set_table,
)
from recurra.export.native.python.machine import machine

_SIGMA, _FINAL_SIGMA = ord("Σ"), ord("ς")
# A Hangul syllable's number gives its leading consonant, its vowel and any trailing consonant.
_SYLLABLE, _LEAD, _VOWEL, _TRAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADS, _VOWELS, _TRAILS = 19, 21, 28
_SYLLABLES = _LEADS * _VOWELS * _TRAILS


def isalpha(text: str) -> bool:
    return _all_in(_where(str.isalpha), text)


def isalnum(text: str) -> bool:
    return _all_in(_where(str.isalnum), text)


def isdigit(text: str) -> bool:
    return _all_in(_where(str.isdigit), text)


def isspace(text: str) -> bool:
    return _all_in(_where(str.isspace), text)


@machine
def is_space(code_point: int) -> bool:
    return contains(_where(str.isspace), code_point) == 1


@machine
def isupper(text: str) -> bool:
    cased = False
    for place in range(len(text)):
        if contains(_where(str.isupper), ord(text[place])):
            cased = True
        elif contains(_where(_is_cased), ord(text[place])):
            return False
    return cased


@machine
def istitle(text: str) -> bool:
    cased, in_word = False, 0
    for place in range(len(text)):
        follows, in_word = in_word, contains(_where(_is_cased), ord(text[place]))
        if in_word:
            if contains(_where(str.istitle), ord(text[place])) == follows:
                return False
            cased = True
    return cased


def lower(text: str) -> str:
    return _recased(text, _changes(str.lower), ord("A"), True)


def upper(text: str) -> str:
    return _recased(text, _changes(str.upper), ord("a"), False)


def casefold(text: str) -> str:
    return _recased(text, _changes(str.casefold), ord("A"), False)


def normalize(form: str, text: str) -> str:
    """`unicodedata.normalize`."""
    if _plain_length(text, 128) == len(text):
        return text
    if form == "NFC" or form == "NFD":
        code_points = _decomposed(text, None)
    else:
        code_points = _decomposed(text, _decompositions(True))
    if form == "NFC" or form == "NFKC":
        code_points = _composed(code_points)
    return _text(code_points, text)


@machine
def _all_in(members: Table, text: str) -> bool:
    place = 0
    while place < len(text) and contains(members, ord(text[place])):
        place += 1
    return place > 0 and place == len(text)


@machine
def _is_plain(code_point: int) -> bool:
    """Whether it is ASCII or Chinese, which no table here mentions but for the case of letters."""
    return code_point < 128 or HAN_START <= code_point < HAN_STOP


@machine
def _plain_length(text: str, letter_a: int) -> int:
    """The number of plain characters before any other, or any of the alphabet from `letter_a`."""
    for place in range(len(text)):
        code_point = ord(text[place])
        if not _is_plain(code_point) or letter_a <= code_point < letter_a + 26:
            return place
    return len(text)


@machine
def _text(code_points: list[int], original: str) -> str:
    place = 0
    if len(code_points) == len(original):
        while place < len(original) and code_points[place] == ord(original[place]):
            place += 1
    return original if place == len(original) else "".join([chr(own) for own in code_points])


@machine
def _recased(text: str, changes: PackedMapping, letter_a: int, final_sigma: bool) -> str:
    if _plain_length(text, letter_a) == len(text):
        return text
    result: list[int] = []
    for place in range(len(text)):
        code_point = ord(text[place])
        if _is_plain(code_point):
            changed = letter_a <= code_point < letter_a + 26
            result.append(code_point ^ 32 if changed else code_point)
        elif final_sigma and code_point == _SIGMA and _ends_word(text, place):
            result.append(_FINAL_SIGMA)
        else:
            result.append(look_up(changes, code_point, result) or code_point)
    return _text(result, text)


def _ends_word(text: str, place: int) -> bool:
    return _meets_cased(text, place, -1) and not _meets_cased(text, place, 1)


@machine
def _meets_cased(text: str, place: int, step: int) -> bool:
    place += step
    while 0 <= place < len(text):
        if not contains(_where(_is_case_ignorable), ord(text[place])):
            return contains(_where(_is_cased), ord(text[place])) == 1
        place += step
    return False


@machine
def _decomposed(text: str, compatible: PackedMapping | None) -> list[int]:
    result: list[int] = []
    for place in range(len(text)):
        _decompose(ord(text[place]), compatible, result)
    # Marks are put in order by an insertion sort. Callers limit how many stand in a row.
    for place in range(1, len(result)):
        mark, own = result[place], _combining_class(result[place])
        before = place
        while own and before and _combining_class(result[before - 1]) > own:
            result[before] = result[before - 1]
            before -= 1
        result[before] = mark
    return result


@machine
def _decompose(code_point: int, compatible: PackedMapping | None, result: list[int]) -> None:
    syllable = code_point - _SYLLABLE
    if _is_plain(code_point):
        result.append(code_point)
    elif 0 <= syllable < _SYLLABLES:
        result.append(_LEAD + syllable // (_VOWELS * _TRAILS))
        result.append(_VOWEL + syllable // _TRAILS % _VOWELS)
        if syllable % _TRAILS:
            result.append(_TRAIL + syllable % _TRAILS)
    else:
        others: list[int] = []
        last = look_up(_decompositions(False), code_point, others)
        if not last and compatible is not None:
            last = look_up(compatible, code_point, others)
        for part in others:
            _decompose(part, compatible, result)
        if last:
            _decompose(last, compatible, result)
        else:
            result.append(code_point)


@machine
def _composed(code_points: list[int]) -> list[int]:
    result: list[int] = []
    starter, last_class = -1, 0
    for code_point in code_points:
        own = _combining_class(code_point)
        if starter >= 0 and (starter == len(result) - 1 or last_class < own):
            composite = _composite(result[starter], code_point)
            if composite:
                result[starter] = composite
                continue
        if not own:
            starter = len(result)
        last_class = own
        result.append(code_point)
    return result


@machine
def _composite(first: int, second: int) -> int:
    if _is_plain(second):
        return 0
    lead, vowel, syllable = first - _LEAD, second - _VOWEL, first - _SYLLABLE
    if 0 <= lead < _LEADS and 0 <= vowel < _VOWELS:
        return _SYLLABLE + (lead * _VOWELS + vowel) * _TRAILS
    if 0 <= syllable < _SYLLABLES and syllable % _TRAILS == 0:
        return first + second - _TRAIL if _TRAIL < second < _TRAIL + _TRAILS else 0
    numbers, composites = _compositions()
    number = look_up(numbers, second, [])
    return number and look_up(composites, number << 21 | first, [])


@machine
def _combining_class(code_point: int) -> int:
    return 0 if _is_plain(code_point) else look_up(_combining_classes(), code_point, [])


# What follows runs at export.


@cache
def _assigned() -> list[str]:
    return [c for c in every_character() if unicodedata.category(c) not in {"Cn", "Co", "Cs"}]


@cache
def _where(test: Callable[[str], bool]) -> Table:
    return set_table(members_of((ord(c), ord(c) + 1) for c in filter(test, _assigned())))


def _is_cased(character: str) -> bool:
    return character.islower() or character.istitle()


def _is_case_ignorable(character: str) -> bool:
    """Python shows this property only by where it writes a final sigma."""
    return f"a{character}Σ".lower()[-1] != f"{character}Σ".lower()[-1]


@cache
def _changes(method: Callable[[str], str]) -> PackedMapping:
    return packed({ord(c): list(map(ord, new)) for c in _assigned() if (new := method(c)) != c})


@cache
def _steps(compatible: bool) -> dict[int, list[int]]:
    """The canonical decompositions, or the others, one level deep."""
    fields = {ord(c): own for c in _assigned() if (own := unicodedata.decomposition(c))}
    return {
        code_point: [int(part, 16) for part in own.split()[compatible:]]
        for code_point, own in fields.items()
        if own.startswith("<") == compatible and not 0 <= code_point - _SYLLABLE < _SYLLABLES
    }


@cache
def _decompositions(compatible: bool) -> PackedMapping:
    return packed(_steps(compatible))


@cache
def _compositions() -> tuple[PackedMapping, PackedMapping]:
    """A number for each second part, and the composite of such a number and a first part."""
    pairs = {c: own for c, own in _steps(False).items() if unicodedata.is_normalized("NFC", chr(c))}
    numbers = {second: [n] for n, second in enumerate(sorted({b for _, b in pairs.values()}), 1)}
    return packed(numbers), packed({numbers[b][0] << 21 | a: [c] for c, (a, b) in pairs.items()})


@cache
def _combining_classes() -> PackedMapping:
    return packed({ord(c): [own] for c in _assigned() if (own := unicodedata.combining(c))})

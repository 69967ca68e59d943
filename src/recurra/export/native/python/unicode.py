"""The methods of `str` and the normal forms that need Unicode's tables, for compiled code.

Texts and tables are read by address. A new text is written into the free part of the workspace,
and allocated once its length is known.
"""

from recurra.export.native.python import unicode_tables as tables
from recurra.export.native.python.machine import (
    END,
    HEAP,
    STR,
    TOP,
    Status,
    Word,
    fail,
    load,
    machine,
    store,
    workspace,
)
from recurra.export.native.python.objects import address, equal, new, size, tag
from recurra.export.native.python.unicode_tables import (
    HAN_CATEGORY,
    HAN_START,
    HAN_STOP,
    LEAD,
    LEADS,
    SYLLABLE,
    SYLLABLES,
    TRAIL,
    TRAILS,
    VOWEL,
    VOWELS,
)

_SIGMA, _FINAL_SIGMA = ord("Σ"), ord("ς")
# What one character may become, and as much again for looking up those that it became.
_ROOM = 2 * 32 * 4


def isalpha(text: str) -> bool:
    return _all_in(tables.where(str.isalpha), text)


def isalnum(text: str) -> bool:
    return _all_in(tables.where(str.isalnum), text)


def isdigit(text: str) -> bool:
    return _all_in(tables.where(str.isdigit), text)


def isspace(text: str) -> bool:
    return _all_in(tables.where(str.isspace), text)


@machine
def isupper(text: str) -> bool:
    cased = False
    for character in text:
        if _all_in(tables.where(str.isupper), character):
            cased = True
        elif _all_in(tables.where(tables.is_cased), character):
            return False
    return cased


@machine
def istitle(text: str) -> bool:
    cased = in_word = False
    for character in text:
        follows, in_word = in_word, _all_in(tables.where(tables.is_cased), character)
        if in_word and _all_in(tables.where(str.istitle), character) == follows:
            return False
        cased = cased or in_word
    return cased


def lower(text: str) -> Word:
    return _recased(text, tables.changes(str.lower), ord("A"), True)


def upper(text: str) -> Word:
    return _recased(text, tables.changes(str.upper), ord("a"), False)


def casefold(text: str) -> Word:
    return _recased(text, tables.changes(str.casefold), ord("A"), False)


@machine
def normalize(form: str, text: str) -> Word:
    # The four forms are NFC, NFD, NFKC and NFKD.
    composes = ord(form[-1]) == ord("C")
    if composes and _all_in(tables.where(tables.is_settled), text):
        return text
    stop = _decomposed(text, len(form) == 4)
    _sort_marks(stop)
    return _written(_composed(stop) if composes else stop, text)


# Memory


@machine
def characters(text: Word) -> Word:
    """The address of a text's code points."""
    if tag(text) != STR:
        fail()
    return address(text)


@machine
def free_start() -> Word:
    return workspace() - HEAP + load(workspace() + TOP, 8)


@machine
def free_stop() -> Word:
    return workspace() - HEAP + load(workspace() + END, 8)


@machine
def _written(stop: int, original: Word) -> Word:
    """The text that was written up to `stop`, or the original if that is the same."""
    top = load(workspace() + TOP, 8)
    result = new(STR, stop - free_start() >> 2)
    if not equal(result, original):
        return result
    store(workspace() + TOP, 8, top)
    return original


# Tables


@machine
def contains(members: int, code_point: int) -> Word:
    """1 for a member of the set at this address, and 0 for any other."""
    if code_point < 128:
        return load(members + (code_point >> 3), 1) >> (code_point & 7) & 1
    return _contains_other(members, code_point)


@machine
def _contains_other(members: int, code_point: int) -> Word:
    flags, edges = load(members + tables.FLAGS, 2), members + tables.EDGES
    if HAN_START <= code_point < HAN_STOP:
        if flags >> tables.HAN_EXCEPTIONS == 0:
            return flags >> HAN_CATEGORY
        flags >>= HAN_CATEGORY
    elif flags & (1 << HAN_CATEGORY) - 1 != 0:
        runs = address(tables.category_runs())
        flags >>= load(runs + 2 * _after(runs, code_point << 3 | 7) - 2, 2) & 7
    return flags + _after(edges, code_point) - load(edges, 2) & 1


@machine
def _after(paged: int, value: int) -> Word:
    """Where the first value above this one stands."""
    page, pages = value >> 16, load(paged, 2) - 1
    if page >= pages:
        return load(paged + 2 * pages, 2)
    low, high = load(paged + 2 * page, 2), load(paged + 2 * page + 2, 2)
    while low < high:
        middle = low + high >> 1
        if load(paged + 2 * middle, 2) <= value & 0xFFFF:
            low = middle + 1
        else:
            high = middle
    return low


@machine
def _all_in(members: bytes, text: Word) -> bool:
    start, table = characters(text), address(members)
    for place in range(size(text)):
        if contains(table, load(start + 4 * place, 4)) == 0:
            return False
    return bool(size(text) > 0)


@machine
def _look_up(mapping: bytes, wanted: int, output: int) -> Word:
    """Write a key's numbers, and give their count. The output needs room for 32 in any case."""
    table = address(mapping)
    low, high = 0, load(table, 4)
    offsets = table + 4 * high + 2
    while low < high:
        middle = low + high >> 1
        if load(table + 4 * middle + 4, 4) <= wanted:
            low = middle + 1
        else:
            high = middle
    if low == 0:
        return 0
    key = load(table + 4 * low, 4)
    number = shift = place = count = known = 0
    for offset in range(load(offsets + 2 * low, 2), load(offsets + 2 * low + 2, 2)):
        byte = load(table + offset, 1)
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte > 127:
            continue
        if place == count:
            key, known, place, count = key + (number >> 5), count, 0, number & 31
            if key > wanted:
                break
        else:
            before = load(output + 4 * place, 4) if place < known else 0
            store(output + 4 * place, 4, before + (number >> 1 ^ -(number & 1)))
            place += 1
            if place == count and key == wanted:
                return count
        number = shift = 0
    return 0


@machine
def _number(mapping: bytes, key: int, scratch: int, default: int) -> Word:
    return load(scratch, 4) if _look_up(mapping, key, scratch) > 0 else default


@machine
def _is_plain(code_point: int) -> bool:
    """Whether it is ASCII or Chinese, which no mapping has but for the case of letters."""
    return code_point < 128 or HAN_START <= code_point < HAN_STOP


# Case


@machine
def _recased(text: Word, changes: bytes, letter_a: int, final_sigma: bool) -> Word:
    start, output, last = characters(text), free_start(), free_stop() - _ROOM
    for place in range(size(text)):
        if output > last:
            fail(Status.WORKSPACE_TOO_SMALL)
        code_point, count = load(start + 4 * place, 4), 0
        if _is_plain(code_point):
            code_point ^= 32 if letter_a <= code_point < letter_a + 26 else 0
        elif code_point == _SIGMA and final_sigma and _ends_word(text, place):
            code_point = _FINAL_SIGMA
        else:
            count = _look_up(changes, code_point, output)
        if count == 0:
            store(output, 4, code_point)
            count = 1
        output += 4 * count
    return _written(output, text)


def _ends_word(text: str, place: int) -> bool:
    return _meets_cased(text, place, -1) and not _meets_cased(text, place, 1)


@machine
def _meets_cased(text: str, place: int, step: int) -> bool:
    while 0 <= (place := place + step) < len(text):
        if not _all_in(tables.where(tables.is_case_ignorable), text[place]):
            return _all_in(tables.where(tables.is_cased), text[place])
    return False


# The steps of normalising. Each works on the free memory up to an address, and looks up beyond it.


@machine
def _decomposed(text: Word, compatible: bool) -> Word:
    start, output, last = characters(text), free_start(), free_stop() - _ROOM
    for place in range(size(text)):
        if output > last:
            fail(Status.WORKSPACE_TOO_SMALL)
        code_point, count = load(start + 4 * place, 4), 0
        if 0 <= (syllable := code_point - SYLLABLE) < SYLLABLES:
            store(output, 4, LEAD + syllable // (VOWELS * TRAILS))
            store(output + 4, 4, VOWEL + syllable // TRAILS % VOWELS)
            store(output + 8, 4, TRAIL + syllable % TRAILS)
            count = 2 if syllable % TRAILS == 0 else 3
        elif not _is_plain(code_point):
            if compatible:
                count = _look_up(tables.decompositions("NFKD"), code_point, output)
            if count == 0:
                count = _look_up(tables.decompositions("NFD"), code_point, output)
        if count == 0:
            store(output, 4, code_point)
            count = 1
        output += 4 * count
    return output


@machine
def _sort_marks(stop: int) -> None:
    """By insertion, since callers limit how many stand in a row."""
    start = free_start()
    for number in range(1, stop - start >> 2):
        place = start + 4 * number
        mark = load(place, 4)
        own = _combining_class(mark, stop)
        while own > 0 and place > start and _combining_class(load(place - 4, 4), stop) > own:
            store(place, 4, load(place - 4, 4))
            place -= 4
        store(place, 4, mark)


@machine
def _composed(stop: int) -> Word:
    start = output = free_start()
    starter = last_class = 0
    for place in range(stop - start >> 2):
        code_point = load(start + 4 * place, 4)
        own = _combining_class(code_point, stop)
        is_near = starter != 0 and (starter == output - 4 or last_class < own)
        if is_near and (composite := _composite(load(starter, 4), code_point, stop)) > 0:
            store(starter, 4, composite)
        else:
            store(output, 4, code_point)
            starter, last_class, output = output if own == 0 else starter, own, output + 4
    return output


@machine
def _composite(first: int, second: int, scratch: int) -> Word:
    lead, vowel, syllable = first - LEAD, second - VOWEL, first - SYLLABLE
    if 0 <= lead < LEADS and 0 <= vowel < VOWELS:
        return SYLLABLE + (lead * VOWELS + vowel) * TRAILS
    if 0 <= syllable < SYLLABLES and syllable % TRAILS == 0 and TRAIL < second < TRAIL + TRAILS:
        return first + second - TRAIL
    number = -1 if _is_plain(second) else _number(tables.second_numbers(), second, scratch, -1)
    return 0 if number < 0 else _number(tables.composites(), number << 21 | first, scratch, 0)


@machine
def _combining_class(code_point: int, scratch: int) -> Word:
    if _is_plain(code_point):
        return 0
    return _number(tables.combining_classes(), code_point, scratch, 0)

"""Between bytes and compiled Python's values: UTF-8 comes in, and JSON goes out."""

from recurra.export.native.python import objects
from recurra.export.native.python.machine import (
    BOOL,
    DICT,
    FLOAT,
    NONE,
    STR,
    Status,
    Word,
    fail,
    load,
    machine,
    store,
)
from recurra.export.native.python.objects import address, tag

# Nine significant digits tell any two float32 apart.
_DIGITS = 9


@machine
def characters(start: int, count: int) -> int:
    """How many there are in so many bytes, if those are UTF-8."""
    total = count
    for place in range(count):
        total -= 1 if load(start + place, 1) >> 6 == 2 else 0
    return total


@machine
def decoded(start: int, count: int) -> Word:
    """The text of so many bytes at an address. It is as strict as Python's decoder."""
    text, length, place = objects.new(STR, count), 0, 0
    while place < count:
        code_point, place = load(start + place, 1), place + 1
        if code_point > 0x7F:
            more = 1 if code_point < 0xE0 else 2 if code_point < 0xF0 else 3
            if not 0xC2 <= code_point <= 0xF4 or place + more > count:
                fail(Status.INVALID_UTF8)
            code_point &= 0x3F >> more
            for _ in range(more):
                byte, place = load(start + place, 1), place + 1
                if byte >> 6 != 2:
                    fail(Status.INVALID_UTF8)
                code_point = code_point << 6 | byte & 0x3F
            is_overlong = code_point >> 5 * more + 1 == 0
            if is_overlong or code_point > 0x10FFFF or 0xD800 <= code_point < 0xE000:
                fail(Status.INVALID_UTF8)
        store(address(text) + 4 * length, 4, code_point)
        length += 1
    return objects.part(text, 0, length)


# Each of these writes at the address `at`, but never from `end` on, and gives the address after
# what it would have written. So a buffer that is too small still yields the length.


@machine
def write(value: Word, at: int, end: int) -> int:
    kind = tag(value)
    if kind == STR:
        return _string(value, at, end)
    if kind == FLOAT:
        return _float(value & objects.LOWER_HALF, at, end)
    if kind == NONE or kind == BOOL:  # noqa: SIM109
        return _ascii("null" if kind == NONE else "true" if value else "false", at, end)
    if kind <= 0:
        return _number(
            -value if value < 0 else value, 1, _ascii("-" if value < 0 else "", at, end), end
        )
    at = _byte(ord("{") if kind == DICT else ord("["), at, end)
    for place, item in enumerate(value):
        at = write(item, _ascii(", ", at, end) if place > 0 else at, end)
        if kind == DICT:
            own = objects.field(value, objects.VALUES)[place]
            at = write(own, _ascii(": ", at, end), end)
    return _byte(ord("}") if kind == DICT else ord("]"), at, end)


@machine
def _byte(byte: int, at: int, end: int) -> int:
    if at - end < 0:
        store(at, 1, byte)
    return at + 1


@machine
def _ascii(text: str, at: int, end: int) -> int:
    for character in text:
        at = _byte(ord(character), at, end)
    return at


@machine
def _string(text: str, at: int, end: int) -> int:
    """Escapes what `text.terminal.json_line` does, so that no terminal obeys it."""
    at = _byte(ord('"'), at, end)
    for place in range(objects.size(text)):
        code = load(address(text) + 4 * place, 4)
        if 0x20 <= code < 0x7F:
            if code == ord('"') or code == ord("\\"):
                at = _byte(ord("\\"), at, end)
            at = _byte(code, at, end)
        elif (
            code < 0xA0 or 0x2028 <= code <= 0x202E or 0x2066 <= code <= 0x2069 or code >> 11 == 27
        ):
            at = _ascii("\\u", at, end)
            for shift in range(12, -1, -4):
                at = _byte(ord("0123456789abcdef"[code >> shift & 15]), at, end)
        else:
            more = 1 if code < 0x800 else 2 if code < 0x10000 else 3
            at = _byte(0xFF80 >> more | code >> 6 * more, at, end)
            for later in range(more - 1, -1, -1):
                at = _byte(0x80 | code >> 6 * later & 0x3F, at, end)
    return _byte(ord('"'), at, end)


@machine
def _number(number: int, digits: int, at: int, end: int) -> int:
    """With zeros in front, up to so many digits."""
    if number > 9 or digits > 1:
        at = _number(number // 10, digits - 1, at, end)
    return _byte(ord("0") + number % 10, at, end)


@machine
def _float(bits: int, at: int, end: int) -> int:
    """A probability. It is `number * 2**shift / 10**places`, and `shift` is brought to 0."""
    if bits > 0x3F800000:
        fail()
    if bits >> 23 == 0 or bits == 0x3F800000:
        return _ascii("0.0" if bits >> 23 == 0 else "1.0", at, end)
    number, shift, places = bits & 0x7FFFFF | 0x800000, (bits >> 23) - 150, 0
    while shift < 0:
        if number >> 46 == 0:
            number, places = number * 100_000, places + 5
        else:
            step = 6 if shift < -6 else -shift
            number, shift = number >> step, shift + step
    while number >= 10 ** (_DIGITS + 1):
        number, places = number // 10, places - 1
    number, places = (number + 5) // 10, places - 1
    if places < _DIGITS + 4:
        while number % 10 == 0:
            number, places = number // 10, places - 1
        return _number(number, places, _ascii("0.", at, end), end)
    at = _ascii(".", _number(number // 10 ** (_DIGITS - 1), 1, at, end), end)
    at = _ascii("e-", _number(number % 10 ** (_DIGITS - 1), _DIGITS - 1, at, end), end)
    return _number(places - _DIGITS + 1, 2, at, end)

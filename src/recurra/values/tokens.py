"""The tokens of a text that may hold values, and what its numerals can stand for."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from text_to_num import alpha2digit

from recurra.values.amounts import MOST_DIGITS, Amount, fraction
from recurra.values.dates import When, Zone, joined, on_date
from recurra.values.times import at

Reading = tuple[str, Any]
NAME = "\ue000"
"""Each character of a name that was found beforehand."""


class Lexeme(NamedTuple):
    """A token, with the categories that it has by its form."""

    word: str
    start: int
    end: int
    readings: tuple[Reading, ...] = ()


_CHARACTERS = dict(
    zip(
        "週號點後兩倆禮個鐘鍾時張萬億這現間負農陰曆裡裏塊圓錢幣節國慶聖誕陽婦兒親勞動從於過來約離續為內間週"
        "歲輛隻臺層雙條餘幾錯誤買訂飛發達換遲當紐倫東歐韓鎊灣別還確認詢請幫們嗎給見會場樓線壹贰貳叁參肆伍陆陸柒捌玖拾佰仟〇−–—～’\ue000",
        "周号点后两俩礼个钟钟时张万亿这现间负农阴历里里块元钱币节国庆圣诞阳妇儿亲劳动从于过来约离续为内间周"
        "岁辆只台层双条余几错误买订飞发达换迟当纽伦东欧韩镑湾别还确认询请帮们吗给见会场楼线一二二三三四五六六七八九十百千零---~'?",
        strict=True,
    )
)
# In words such as 大陆 and 参加, the financial numerals are none.
_FINANCIAL = re.compile("[陆陸參伍](?![拾佰仟百千万萬亿億元圓])|(?<=收)拾")


@lru_cache(maxsize=4096)
def _folded(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":
        return " "
    # NFKC would turn 10² into 102.
    plain = character if category == "No" else unicodedata.normalize("NFKC", character).lower()
    if category == "Nd":
        return str(int(character))
    plain = plain if len(plain) == 1 else character
    return _CHARACTERS.get(plain, plain)


def folded(text: str) -> str:
    """In lower case, narrow and simplified, with each character in its place."""
    if text.isascii():
        return text.lower()
    characters = list(map(_folded, text))
    for match in _FINANCIAL.finditer(text):
        if not match.start() or characters[match.start() - 1] not in _NUMERALS:
            characters[match.start()] = match[0]
    return "".join(characters)


_DIGITS = "零一二三四五六七八九"
_NUMERALS = f"{_DIGITS}两十廿百千万亿"
_SPELLING = """
zero nought one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
hundred thousand million billion first second third fourth fifth sixth seventh eighth ninth tenth
eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth
twentieth thirtieth fortieth fiftieth sixtieth seventieth eightieth ninetieth hundredth
"""
_NUMBER_WORDS = frozenset(_SPELLING.split())
_SCALES = ("hundred", "thousand", "million", "billion")
_SPELT = re.compile(r"(?:\s*-\s*|\s+)?[a-z]+")
_MOST_NUMBER_WORDS = 16
_PIECE = re.compile(r"[a-z]+|\S")
_STAMP = r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:z|[-+]\d\d:?\d\d)?|z|\+\d\d:?\d\d)?"
_FORMS = (
    rf"(?P<stamp>{_STAMP}(?![\d:]))"
    r"|(?P<offset>(?:utc|gmt) ?[-+] ?\d\d?(?::?\d\d)?(?!\d))"
    r"|(?P<digits>\d{4}-\d\d?-\d\d?(?!\d)|\d\d?-\d\d?-\d{4}(?!\d)"
    r"|\d+(?:[.:/]\d+|,\d{3}(?!\d)|,\d\d?(?![\d:/]))*|(?<![\w.])\.\d+)"
    r"|(?P<meridiem>(?<![a-z])[ap] ?\.? ?m(?![a-z])(?: ?\.)?)"
    rf"|(?P<name>{NAME}+)"
)
_GLUED = re.compile("(?<=[a-z])-")
_SIGN = re.compile(r"(?<![-\da-z])-[$€£¥]?\.?\d")
# After a digit, these make it part of a longer numeral.
_CHINESE_NUMERAL = re.compile(rf"(?<![\d])[{_NUMERALS}](?: ?[{_NUMERALS}])*|[{_DIGITS}两十]+")


class Lexer:
    """Cuts texts into the `words` of a grammar and numerals."""

    def __init__(self, words: Iterable[str]) -> None:
        unspaced = sorted((w for w in words if not w.isascii()), key=lambda w: (-len(w), w))
        self._token = re.compile(rf"{_FORMS}|[a-z]+|{'|'.join(map(re.escape, unspaced))}|\S")
        parts = {character for word in unspaced for character in word}
        self._known = {*words, *parts, *_NUMBER_WORDS, *_NUMERALS, *f"0123456789:+{NAME}"}
        self._known |= {"t", "z", "p", "m"}

    def runs(self, text: str) -> Iterator[tuple[int, int]]:
        """The stretches that have only known words. No expression reaches past one."""
        start = end = 0
        for piece in _PIECE.finditer(text):
            if piece[0] not in self._known:
                if start < end:
                    yield start, end
                    start = end
            elif start < end:
                end = piece.end()
            elif not _GLUED.match(text, piece.start()):  # The dash of `CA-173` is no sign.
                start, end = piece.span()
        if start < end:
            yield start, end

    def __call__(self, text: str, names: Iterable[Reading]) -> list[Lexeme]:
        """`names` has the reading of each stretch of `NAME`."""
        lexemes: list[Lexeme] = []
        names, done = iter(names), 0
        while match := self._token.search(text, done):
            word, (start, done) = match[0], match.span()
            readings: Iterable[Reading] = ()
            if match["name"]:
                readings = [next(names)]
            elif match["meridiem"]:
                word = f"{word[0]}m"
            elif match.lastgroup:
                readings = _FORM_READERS[match.lastgroup](word)
            elif word in _NUMBER_WORDS:
                # In `2.5 million`, the word multiplies what stands before it.
                if not (word in _SCALES and lexemes and lexemes[-1].readings):
                    done, readings = _spelt(text, start)
                    word = text[start:done]
            elif word == "-" and _SIGN.match(text, start):
                readings = [("Minus", word)]
            elif (numeral := _CHINESE_NUMERAL.match(text, start)) and (
                numeral.end() > done or (len(word) == 1 and word not in "百千万亿")
            ):
                word, done = numeral[0].replace(" ", ""), numeral.end()
                readings = _chinese(word)
            lexemes.append(Lexeme(word, start, done, tuple(readings)))
        return lexemes


def _numeral(digits: str, *, spelt: bool = False) -> Iterator[Reading]:
    """The readings of a plain number. A leading zero marks a code, such as 007."""
    if not re.match(r"0\d", digits) and len(digits) <= MOST_DIGITS + ("." in digits):
        yield "Number", Amount(Decimal(digits), spelt=spelt)
    else:
        yield "Unreadable", digits
    if digits.isdigit() and len(digits) <= 4:
        yield "Int", (number := int(digits))
        if len(digits) == 2 and number < 60:
            yield "Minutes", number
        if 1800 <= number < 2200:
            yield "Year", number


def _spelt(text: str, start: int) -> tuple[int, list[Reading]]:
    """The end and the readings of the longest English numeral that starts here."""
    words: list[str] = []
    ends = [start]
    while (match := _SPELT.match(text, ends[-1])) and len(words) < _MOST_NUMBER_WORDS:
        word = match[0].strip().lstrip("-").strip()
        if word not in _NUMBER_WORDS and word not in ("and", "point"):
            break
        words.append(word)
        ends.append(match.end())
    count, readings = _longest_numeral(tuple(words))
    return ends[count], readings


@lru_cache(maxsize=1024)
def _longest_numeral(words: tuple[str, ...]) -> tuple[int, list[Reading]]:
    for count in range(len(words), 0, -1):
        digits = alpha2digit(" ".join(words[:count]), "en", 0)
        if re.fullmatch(r"\d+(st|nd|rd|th)", digits):
            return count, [("Ordinal", int(digits[:-2]))]
        if re.fullmatch(r"\d+(\.\d+)?", digits):
            spelt = [("Spelt", int(digits))] if digits.isdigit() else []
            return count, [*_numeral(digits, spelt=True), *spelt]
    return 1, [("Unreadable", words[0])]


def _chinese(word: str) -> list[Reading]:
    if re.fullmatch(f"[{_DIGITS}]+", word):
        digits = "".join(str(_DIGITS.index(each)) for each in word)
        if len(word) == 1:
            return [*_numeral(digits, spelt=True), ("Digits", digits)]
        # 二三 is "two or three", but years and minutes are said digit by digit.
        kept = ("Year", "Minutes", "Int") if word[0] == "零" else ("Year",)
        others = [reading for reading in _numeral(digits) if reading[0] in kept]
        return [*others, ("Digits", digits), ("Unreadable", word)]
    try:
        return list(_numeral(str(_chinese_integer(word)), spelt=True))
    except ValueError:
        return [("Unreadable", word)]


@lru_cache(maxsize=1024)
def _chinese_integer(word: str) -> int:
    text = re.sub("^两$|两(?=[百千万亿])", "二", word).replace("廿", "二十")
    if small := re.fullmatch(f"(?:([{_DIGITS[1:]}])?(十))?([{_DIGITS[1:]}])?", text):
        tens, units = (_DIGITS.index(small[n] or default) for n, default in ((1, "一"), (3, "零")))
        return 10 * tens * bool(small[2]) + units
    text = re.sub("(?<=[零百千万亿])十", "一十", text)
    import cn2an  # A fifth of a second, which dates and small numbers need not spend.

    try:
        value: int = cn2an.cn2an(text, "normal")
        spelt = cn2an.an2cn(str(value))
    except LookupError:
        raise ValueError(text) from None
    # cn2an also reads 二三十, "twenty or thirty". A true numeral is spelt the way it spells it,
    # except that speech drops a last unit: 一百五 is 一百五十.
    short = re.sub("(?<=[百千万][^零])[十百千]$", "", spelt)
    if text.replace("一十", "十") not in (own.replace("一十", "十") for own in (spelt, short)):
        raise ValueError(text)
    return value


@lru_cache(maxsize=1024)
def _digits(word: str) -> list[Reading]:
    """The readings of digits with any marks among them."""
    numbers = [int(part) for part in re.findall(r"\d{1,20}", word)]
    shape = re.sub(r"\d", "0", word)
    readings: list[Reading] = []
    if re.fullmatch(r"0*(\.0+)?|0{1,3}(,000)+(\.0+)?", shape):
        readings += _numeral(word.replace(",", ""))
    if shape in ("0", "00"):
        readings.append(("Figures", int(word)))
    for pattern, category, build in _SHAPES:
        if re.fullmatch(pattern, shape):
            with suppress(ValueError):
                readings.append((category, build(word, *numbers)))
    return readings or [("Unreadable", word)]


def _year(year: int) -> int:
    if not 1800 <= year < 2200:
        raise ValueError
    return year


def _either_order(first: int, second: int, year: int | None, swap: bool) -> When:
    return on_date(*((second, first) if swap else (first, second)), year and _year(year))


_DAY_AND_MONTH = r"00?/00?|00?([-./])00?\1(0000)"
_SHAPES: tuple[tuple[str, str, Any], ...] = (
    (r"00?:00(:00)?", "When", lambda word, *parts: at(*parts, is_24=word[0] == "0")),
    # Only a part of the day or a preposition makes these times.
    (r"00?\.00", "Hour", lambda _, hour, minute: at(hour, minute)),
    (r"0000?", "Dense", lambda _, number: at(*divmod(number, 100))),
    (r"0000([-./])00?\1(00?)", "When", lambda _, y, m, d: on_date(m, d, _year(y))),
    (r"0000/00?", "When", lambda _, year, month: on_date(month, None, _year(year))),
    (r"00?/0000", "When", lambda _, month, year: on_date(month, None, _year(year))),
    # `12/24` has one of these readings, and `01/02` both, so that it is not certain.
    (_DAY_AND_MONTH, "When", lambda _, a, b, year=None: _either_order(a, b, year, False)),
    (_DAY_AND_MONTH, "When", lambda _, a, b, year=None: _either_order(a, b, year, True)),
    (r"0/0", "Fraction", lambda _, above, below: fraction(above, below)),
)


def _stamp(word: str) -> list[Reading]:
    """ISO 8601's date and time."""
    try:
        found = datetime.fromisoformat(word.upper())
        day = on_date(found.month, found.day, _year(found.year))
    except ValueError:
        return [("Unreadable", word)]
    when = joined(day, at(found.hour, found.minute, found.second, is_24=True))
    return [("When", when._replace(zone=Zone(found.tzinfo) if found.tzinfo else None))]


def _offset(word: str) -> list[Reading]:
    """`UTC+8`"""
    digits = re.sub(r"\D", "", word)
    digits = digits.zfill(4) if len(digits) > 2 else f"{digits.zfill(2)}00"
    try:
        offset = datetime.strptime(("-" if "-" in word else "+") + digits, "%z").utcoffset()
    except ValueError:
        offset = None
    return [("Zone", Zone(None if offset is None else timezone(offset)))]


_FORM_READERS: dict[str, Callable[[str], list[Reading]]] = {
    "digits": _digits,
    "stamp": _stamp,
    "offset": _offset,
}

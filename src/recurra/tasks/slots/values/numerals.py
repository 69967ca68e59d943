"""One spelling for the many ways to type a phrase, and the numbers in text so normalised."""

import re
import unicodedata

from text_to_num import alpha2digit

from recurra.text.tokens import fold

CHINESE_DIGITS = "零〇一二两三四五六七八九十廿百千万亿"
NUMERAL = rf"(?:\d{{1,4}}|[{CHINESE_DIGITS}]{{1,8}})"
"""A pattern for the whole numbers in dates and times. `integer` reads what it matches."""

_COUNTERS = "[张个位人名间份件只本杯瓶次台辆]|个人|张票"
_MAX_DIGITS = 15  # What a JSON reader that uses doubles keeps exactly.

_SIMPLIFIED = str.maketrans(
    "週號點後兩倆禮個鐘時張萬億這現間負農陰曆裡裏−–",
    "周号点后两俩礼个钟时张万亿这现间负农阴历里里--",
)
_HAN = "[\u4e00-\u9fff]"
_REWRITES = [
    (r"\s+", " "),
    (rf" (?={_HAN})|(?<={_HAN}) ", ""),
    (r"(?<![a-z])([ap])\.? ?m\b\.?", r"\1m"),
    (r"(?<![a-z])o[' ]?clock\b", "oclock"),
    (r"(?<=ty)-$", " "),  # what is left of `twenty-five` when the slot is `five`
    (r"\ba (?=(?:hundred|thousand|million|billion)\b)", "one "),
]
# text2num reads `hundreds` as 100.
_VAGUE = r"\b(?:one|two|three|four|five|seven|eight|nine|ten|hundred|thousand|[mb]illion)s\b|ties\b"


def normalised(text: str) -> str:
    """Folded, in simplified characters, and with English number words as digits."""
    # Folding would turn 10² into 102.
    text = "".join("#" if unicodedata.category(c) == "No" else c for c in text)
    text = re.sub(r"\S+", lambda word: fold(word[0]), text)
    text = text.translate(_SIMPLIFIED).encode(errors="replace").decode()
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return str(alpha2digit(re.sub(_VAGUE, "#", text), "en", 0))


def number(text: str) -> int | float:
    """The value of `-4`, `1,200.5` or `两张`."""
    text = re.sub(f"(?:{_COUNTERS})$", "", text)
    text = re.sub("^(?:minus |negative |负)", "-", text)
    # A leading zero marks a code, such as 007.
    if re.fullmatch(r"[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?", text):
        if sum(map(str.isdigit, text)) > _MAX_DIGITS:
            raise ValueError(text)
        return (float if "." in text else int)(text.replace(",", ""))
    if re.fullmatch(rf"-?[{CHINESE_DIGITS}]+(?:点[零一二三四五六七八九]+)?", text):
        return -_chinese(text[1:]) if text[0] == "-" else _chinese(text)
    raise ValueError(text)


def integer(numeral: str) -> int:
    """The value of a `NUMERAL`, which may start with a zero as minutes do."""
    return int(numeral if numeral.isdecimal() else _chinese(re.sub("^[零〇](?=.)", "", numeral)))


def year(numeral: str) -> int:
    """The value of `2027` or `二零二七`."""
    return int("".join(str(integer(digit)) for digit in numeral))


def _chinese(text: str) -> int | float:
    import cn2an  # A fifth of a second, which English need not spend.

    text = re.sub("^两$|两(?=[百千万亿])", "二", text).replace("〇", "零").replace("廿", "二十")
    try:
        value: int | float = cn2an.cn2an(text, "normal")
        spelt = cn2an.an2cn(str(value))
    except LookupError:
        raise ValueError(text) from None
    # cn2an also reads 二三, "two or three", as 23. A true numeral is spelt the way it spells it,
    # except that speech drops a last unit: 一百五 is 一百五十.
    if text not in (spelt, re.sub("(?<=[百千万][^零])[十百千]$", "", spelt)):
        raise ValueError(text)
    return value

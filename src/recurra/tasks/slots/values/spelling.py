"""One spelling for the many ways to type a phrase."""

import re
import unicodedata

from text_to_num import alpha2digit

from recurra.text.tokens import fold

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

"""Seeded texts in which Unicode's special cases often meet each other."""

import random
from collections.abc import Sequence

PIECES = (
    *"aeikszAIKSZ019 \n\r\t\0.,-_'@%(/:+~",
    *"İıſKßẞǅǆﬁŉΐΣσς\u0345ʰªéÅ²½①Ⅷ٣５ａ＠．，。、’ー…—\xa0\x1c\x85\xad\u200b\u2028\u3000\ufeff",
    *"\u0301\u0307\u0308\u0323\u0327\u0344\u0f73\u0b47\u0b3e\u0958\u3099\u1e9b\ufdfa",
    *"台北不一二零〇周\uf900\U00020000\U0002f800かカﾞกำ가각\u1100\u1161\u11a7\u11a8ㄱ",
    *"कष\u094d\u093f\u093c\u0600\u200c\u200d\ufe0f\u20e3👩🏽❤🇺🇸𐐀𝐀\U000e0067\U0010ffff",
)


def awkward_texts(count: int, more: Sequence[str] = (), seed: int = 0) -> list[str]:
    """Each text draws on a few of `PIECES` and `more`, so that they repeat."""
    rng = random.Random(seed)
    texts = [""]
    while len(texts) < count:
        few = rng.choices(PIECES, k=rng.randint(1, 4)) + rng.sample(more, min(len(more), 6))
        texts.append("".join(rng.choices(few, k=rng.randint(1, 12))))
    return texts

"""A made-up corpus: English shopping orders in Chinese, with the place moved to the front."""

import random
from functools import cache
from itertools import product

import recurra

WHO = {"I": "我", "We": "我们", "They": "他们", "You": "你"}
VERBS = {"buy": "买", "sell": "卖", "want": "要"}
NUMBERS = {"two": "两", "three": "三", "five": "五", "nine": "九"}
THINGS = {"apples": "个苹果", "books": "本书", "cats": "只猫", "iPads": "台 iPad"}
PLACES = {"in Taipei": "在台北", "in Oslo": "在奥斯陆", "at home": "在家"}
ENDS = {".": "。", "?": "吗？"}


def pairs():
    """Every sentence of the language, once, in a fixed random order."""
    every = []
    tables = (WHO, VERBS, NUMBERS, THINGS, PLACES, ENDS)
    for words in product(*(table.items() for table in tables)):
        english, (who, verb, number, thing, place, end) = zip(*words, strict=True)
        source = " ".join(english[:-1]) + english[-1]
        every.append((source, f"{place}，{who}{verb}{number}{thing}{end}"))
    random.Random(0).shuffle(every)
    return every


def unseen():
    """Pairs that neither `write_data` nor `trained` has."""
    return pairs()[-40:]


def write_data(folder, count=160):
    path = folder / "orders.tsv"
    path.write_text("".join(f"{a}\t{b}\n" for a, b in pairs()[:count]), encoding="utf-8")
    return [path]


@cache
def trained():
    """A small model that has learnt the language."""
    return recurra.train("translate", pairs()[:400], hidden=32, epochs=8, merges=100, dropout=0)

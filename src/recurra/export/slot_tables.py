"""The metadata of a slot export: `Features`, restated as tables for callers in other languages."""

from itertools import accumulate
from typing import Any

import regex

from recurra.tasks.slots.model import SlotModel
from recurra.text.tokens import MAX_CHARACTERS, UNSPACED
from recurra.text.vectors.table import MAX_WORD

VERSION = 1
"""It changes when a caller that follows the documented steps would have to change."""

_SEPARATORS, _SIGNS, _SIGNS_AFTER_HAN = "-−–.,:/'", "-−–.", "-−"
_UNSPACED = "[" + UNSPACED.replace(r"\p{", r"\p{sc=") + "]"


def slot_tables(model: SlotModel) -> dict[str, Any]:
    """All that turns a text into the export's inputs, and its outputs into names."""
    vocabulary = model.features.vocabulary
    sizes = [1, len(vocabulary.words), len(vocabulary.spellings)]
    first_word, first_spelling, first_pair = accumulate(sizes)
    first_list = model.features.first_match
    first_regex = first_list + 4 * len(vocabulary.lists)

    # Pairs and listed values come to the same thing: words in a row, and more rows for each.
    phrases: dict[str, list[list[int]]] = {}
    for pair, number in _numbered(vocabulary.pairs, 0).items():
        phrases[pair] = [[first_pair + 2 * number], [first_pair + 2 * number + 1]]
    for number, values in enumerate(vocabulary.lists.values()):
        only, first, inner, last = range(first_list + 4 * number, first_list + 4 * number + 4)
        for value in dict.fromkeys(values):
            spaces = value.count(" ")
            rows = [first, *[inner] * (spaces - 1), last] if spaces else [only]
            for own, row in zip(phrases.setdefault(value, [[] for _ in rows]), rows, strict=False):
                own.append(row)

    tables = {
        "version": VERSION,
        "intents": model.intents,
        "labels": [label._asdict() for label in model.labels],
        "max_characters": MAX_CHARACTERS,
        "token": _token_pattern(vocabulary.number_marks),
        "replacements": [["i\u0307", "i"], ["ı", "i"], ["’", "'"]],
        "punctuation": r"^[\p{P}~]+$",
        "unspaced": f"^{_UNSPACED}",
        "words": _numbered(vocabulary.words, first_word),
        "spellings": _numbered(vocabulary.spellings, first_spelling),
        "phrases": phrases,
        "longest_phrase": max(map(len, phrases.values()), default=0),
        "regexes": [
            {"pattern": source, "first": first_regex + 2 * n, "later": first_regex + 2 * n + 1}
            for n, group in enumerate(vocabulary.regexes.values())
            for source in group
        ],
    }
    if model.intents:
        tables["terms"] = _numbered(model.scorer.bag.terms, 0)
    if model.scorer.vectors:
        pieces = model.file.tensors["vectors.pieces"].tobytes().decode().split("\n")
        tables |= {"pieces": _numbered(pieces, 0), "longest_word": MAX_WORD}
    return tables


def _numbered(names: list[str], first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, first)}


def _token_pattern(known_marks: list[str]) -> str:
    """A token, with any marks of a number that training never saw. Group 1 is its word.

    It does without set operations, on which the engines of different languages disagree.
    """

    def new(marks: str, before: str = "") -> str:
        chosen = "".join(mark for mark in marks if f"{before}{mark}0" not in known_marks)
        return "[" + regex.sub("-", r"\\-", chosen) + "]" if chosen else "(?!)"

    sign = rf"(?:(?<![^\s(]){new(_SIGNS)}|(?<=\p{{sc=Han}}){new(_SIGNS_AFTER_HAN)})(?=\p{{Nd}})"
    letter = rf"(?!{_UNSPACED})\p{{L}}"
    digits = r"(?:\p{Nd}(?![\uFE0F\u20E3]))+"
    word = rf"{letter}(?:{letter}|\p{{M}})*|{digits}|(?![\s\p{{Cc}}\p{{Cf}}])\X"
    more = rf"(?<=\p{{Nd}}){new(_SEPARATORS, '0')}(?=\p{{Nd}})(?:{digits}|\X)"
    return f"(?:{sign})?({word})(?:{more})*"

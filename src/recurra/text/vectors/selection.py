"""Choose the entries of a source that are worth a place in the model file."""

import unicodedata
from collections.abc import Iterable, Set
from typing import Any

from numpy.typing import NDArray

from recurra.text.tokens import fold, tokenize
from recurra.text.vectors.entries import Entry
from recurra.text.vectors.table import CONTINUATION, MAX_WORD

MAX_PIECES = 60_000
"""About 15 MB at the full width. Only single characters may go past it."""


def select(entries: Iterable[Entry], words: Set[str]) -> dict[str, NDArray[Any]]:
    """Fold the entries, and keep those that a token in the scripts of `words` could use.

    Sources list frequent entries first, so the first of `Paris` and `paris` serves for both, and
    the last entries are the ones to lose. Only the scripts of `words` count, so the result does not
    tell which words they were.
    """
    scripts = {None, "LATIN"} | {_script(word) for word in words}
    chosen: dict[str, NDArray[Any]] = {}
    stand_ins: set[str] = set()
    for entry in entries:
        if not _fits_a_token(entry):
            continue
        folded = fold(entry.text)
        piece = CONTINUATION + folded if entry.continues else folded
        if folded.isalpha() and not entry.text.isalpha():
            continue  # `™` folds to `tm`, but says nothing about the words that start that way.
        # `ß` folds to `ss`, and serves only until `ss` itself comes.
        stands_in = folded != entry.text.lower()
        if piece in chosen:
            if piece in stand_ins and not stands_in:
                stand_ins.remove(piece)
                chosen[piece] = entry.row
        elif _script(folded) in scripts and (len(chosen) < MAX_PIECES or len(folded) == 1):
            chosen[piece] = entry.row
            if stands_in:
                stand_ins.add(piece)
    return chosen


def _fits_a_token(entry: Entry) -> bool:
    """False for `new york`, `[CLS]` and `北京`, which are several tokens."""
    if not 0 < len(entry.text) <= MAX_WORD:
        return False
    texts = ("a" + entry.text, "0" + entry.text) if entry.continues else (entry.text,)
    return any(
        [(token.start, token.end) for token in tokenize(text)] == [(0, len(text))] for text in texts
    )


def _script(word: str) -> str | None:
    """`LATIN`, `CJK`, `CYRILLIC` and so on, or None for digits and signs."""
    return unicodedata.name(word[0], "").partition(" ")[0] if word[:1].isalpha() else None

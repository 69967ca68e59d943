"""Where the values in a table's slot columns stand in the row's sentence."""

import re
from collections import Counter
from collections.abc import Iterable

from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.text.cell_formats import Converted, rewritten
from recurra.text.files import quote
from recurra.text.tokens import MAX_CHARACTERS, tokenize

_MAX_VALUES = 200
_NOTHING = ("n/a", "na", "none", "null", "nan", "<na>", "nat", "无", "無")

# A list as pandas writes it.
_QUOTED = '"([^"]++)"' + "|'([^']++)'"
_LIST = re.compile(rf"\[(?:(?:{_QUOTED}),?\s*+)*+\]")

_Place = tuple[int, int]


def is_blank(cell: str) -> bool:
    return not cell.strip("-–—/") or cell.casefold() in _NOTHING


class Sentence:
    """A text in which values are found as whole tokens, in any letter case and spacing."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = tokenize(text[:MAX_CHARACTERS])
        self._tokens = tokens
        self._words = [token.word for token in tokens]

    def places(self, value: str) -> list[_Place]:
        if not isinstance(value, Converted):
            return self._find(value) or (self.places(other) if (other := rewritten(value)) else [])
        found = [place for each in dict.fromkeys(value.spellings) for place in self._find(each)]
        longest: list[_Place] = []  # `9:30 pm`, not the `9:30` in it
        for start, end in sorted(found, key=lambda place: (place[0], -place[1])):
            if not longest or end > longest[-1][1]:
                longest.append((start, end))
        return longest

    def values(self, cell: str) -> list[str]:
        """The values that a cell holds: none, itself, or those of a list."""
        if _LIST.fullmatch(cell):
            return [a or b for a, b in re.findall(_QUOTED, cell)]
        if is_blank(cell) and not (cell.isalpha() and self.places(cell)):
            return []
        if self.places(cell):
            return [cell]
        for separators in ("[|｜\n]", "[;；]", "[,，、]"):
            parts = [part.strip() for part in re.split(separators, cell)]
            if 1 < len(parts) <= _MAX_VALUES and all(
                self.places(part) for part in set(parts) if part
            ):
                return [part for part in parts if part]
        return [cell]

    def _find(self, value: str) -> list[_Place]:
        words = [token.word for token in tokenize(value[:MAX_CHARACTERS])]
        return [
            (self._tokens[first].start, self._tokens[first + len(words) - 1].end)
            for first, word in enumerate(self._words if words else ())
            if word == words[0] and self._words[first : first + len(words)] == words
        ]


def place_slots(
    sentence: Sentence, marked: list[Span], cells: Iterable[tuple[str, str]], source: str
) -> list[Span]:
    """The marked spans, and one for each value in the `(slot, cell)` pairs. It never guesses."""
    wanted = Counter((slot, value) for slot, cell in cells for value in sentence.values(cell))
    if len(wanted) > _MAX_VALUES:
        raise DataError(f"{source}: the row is over the limit of {_MAX_VALUES} values. Split it.")
    spans = list(marked)
    places = {}
    for slot, value in wanted:
        if not (found := sentence.places(value)):
            raise DataError(_missing(slot, value, sentence.text, source))
        if not any(span.slot == slot and (span.start, span.end) in found for span in marked):
            places[slot, value] = found
    # A value with one place settles others: `York` is not the one in `New York`.
    taken = {offset for span in spans for offset in range(span.start, span.end)}
    while places:
        for key, found in places.items():
            free = [(a, b) for a, b in found if taken.isdisjoint(range(a, b))]
            if len(free) <= wanted[key]:
                spans += (Span(key[0], *place) for place in free or found[:1])
                taken.update(offset for place in free for offset in range(*place))
                del places[key]
                break
        else:
            slot, value = next(iter(places))
            raise DataError(
                f"{source}: {quote(value)}, in the column {quote(slot)}, stands more than once in "
                f"{quote(sentence.text)}. Mark the right one in the text, as [text](slot)."
            )
    return spans


def _missing(slot: str, value: str, text: str, source: str) -> str:
    advice = "Write it as the text does, or name the real slot columns with --slot-column."
    if isinstance(value, Converted):
        advice = "The spreadsheet may have rewritten it: format the column as Text, and retype it."
    return (
        f"{source}: expected to find {quote(str(value))}, from the column {quote(slot)}, as whole "
        f"words in {quote(text)}. {advice}"
    )

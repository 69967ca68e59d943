"""Finding listed values that the network overlooked, or cut in the wrong place.

To the network a list is only a hint, which a long name or one made of common words can outweigh.
So a listed name also counts wherever the examples had its slot between the same two words. The
sentence is then read again with that span fixed, and the network chooses among its labels.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.kernels.cpu.program import CompiledProgram
from recurra.modelfile.hashing import key_of
from recurra.program import Scope, Words
from recurra.program.operations import FIRST, INNER, LAST, LONGEST_ENTRY, ONLY, Lookup
from recurra.program.words import TokenSpan, frame
from recurra.tasks.slots.features import HIDDEN_WORD
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.lists import Lists
from recurra.tasks.slots.prediction import Prediction, Slot
from recurra.text.tokens import Tokens

if TYPE_CHECKING:
    from recurra.tasks.slots.model import Reading, SlotModel

# How many tokens the network's span may be short of a misspelt name, or past it, at either end.
_REACH = 3
_MOST_SEARCHES = 32
# More than any difference between two tags' scores.
_CERTAIN = 60.0

Results = Callable[[Sequence[str]], list[NDArray[Any]]]
"""Gives the program's values of these names for some sentences."""
Decode = Callable[[Sequence["Reading"], Results | None], list[Prediction]]
"""Makes predictions from those results, or else from the program as it is."""


class Fixed(NamedTuple):
    """The tokens from `first` up to `stop` are one slot, with one of these labels."""

    first: int
    stop: int
    labels: tuple[int, ...]


class Spotter:
    """What a model knows of its lists' places in sentences. Threads may share it."""

    def __init__(self, model: "SlotModel", compiled: CompiledProgram, lists: Lists) -> None:
        self._model, self._entities = model, lists.entities
        self._function = cache(compiled.function)
        self._labels: dict[str, list[int]] = {}
        for number, label in enumerate(model.labels):
            self._labels.setdefault(label.slot, []).append(number)
        self._numbers = {label: number for number, label in enumerate(model.labels)}

    def predict(
        self, readings: Sequence["Reading"], lists: Lists, decode: Decode
    ) -> list[Prediction]:
        """The predictions for these sentences, with the help of the lists."""
        rows = [self._listed_rows(reading.text, reading.tokens, lists) for reading in readings]
        change = partial(self._results, readings, rows, [()] * len(readings))
        predictions = decode(readings, change if any(rows) else None)
        fixed = {
            number: own
            for number, (reading, found) in enumerate(zip(readings, predictions, strict=True))
            if (own := self._overlooked(reading, found.slots, lists))
        }
        if fixed:
            again = [readings[number] for number in fixed]
            change = partial(self._results, again, [rows[n] for n in fixed], list(fixed.values()))
            for number, prediction in zip(fixed, decode(again, change), strict=True):
                predictions[number] = prediction
        return predictions

    def _results(
        self,
        readings: Sequence["Reading"],
        rows: Sequence[Sequence[tuple[int, int]]],
        fixed: Sequence[Sequence[Fixed]],
        outputs: Sequence[str],
    ) -> list[NDArray[Any]]:
        """The program's outputs, with more `rows` for some tokens and with some spans fixed."""
        model, given = self._model, dict[str, Any]()
        lengths, shown, *others = model.arguments(readings)
        words, kinds, firsts = (
            list(shown.words),
            list(shown.kinds),
            list(accumulate(lengths, initial=0)),
        )
        spans = [
            (n + a, n + b, own)
            for n, each in zip(firsts, fixed, strict=False)
            for a, b, own in each
        ]
        for first, stop, _ in spans:  # The words of `Cancel Bay` must not speak for an intent.
            words[first:stop], kinds[first:stop] = (
                [HIDDEN_WORD] * (stop - first),
                [0] * (stop - first),
            )

        def run(read: Words, names: Sequence[str]) -> list[NDArray[Any]]:
            function = self._function((*model.inputs, *given), tuple(names))
            return function(lengths, read, *others, *given.values())

        # The network sees the words themselves, since their listing is among its features.
        (given["embedded"],) = run(shown, ["embedded"])
        for before, own_rows in zip(firsts, rows, strict=False):
            for token, row in own_rows:
                given["embedded"][before + token] += model.file.tensors["table"][row]
                kinds[before + token] = 0  # A listed word is not strange, however new.
        if spans:
            (scores,) = run(Words(words, kinds), ["scores"])
            for first, stop, labels in spans:
                begins = np.array(labels) * 2 + 1
                scores[first, begins] += _CERTAIN
                scores[first + 1 : stop, begins + 1] += _CERTAIN
                if stop < len(scores):  # No sentence begins inside a slot, so this harms none.
                    scores[stop, 2::2] -= _CERTAIN
            given["scores"] = scores
        return run(Words(words, kinds), outputs)

    def _listed_rows(self, text: str, tokens: Tokens, lists: Lists) -> list[tuple[int, int]]:
        """Each token and table row that a caller's names would add, had they been trained with."""
        rows, trained = [], self._model.listed
        for (first, stop), slots in lists.given_in(text, tokens).items():
            places = trained.positions(" ".join(tokens.words[first:stop])) if trained else ()
            known = {self._entry_lists[place] for place in places}
            for number in {self._list_numbers.get(slot) for slot in slots} - known - {None}:
                inner = [INNER] * (stop - first - 2)
                places_in_name = [FIRST, *inner, LAST] if stop - first > 1 else [ONLY]
                start = self._first_listed_row + 4 * (number or 0)
                rows += [(n, start + place) for n, place in enumerate(places_in_name, first)]
        return rows

    def _overlooked(self, reading: "Reading", slots: Sequence[Slot], lists: Lists) -> list[Fixed]:
        """The spans to fix in a second reading. `slots` are those of the first."""
        text, (words, starts, ends) = reading.text, reading.tokens
        spans = [
            TokenSpan(
                self._numbers[Label(s.slot, s.role, s.group)],
                bisect_right(ends, s.start),
                bisect_left(starts, s.end),
            )
            for s in slots
        ]
        sentence = _Sentence(words, spans, self._bigrams)
        listed = lists.found_in(text, reading.tokens)
        settled = {span for span in spans if self._slot(span) in listed.get(span[1:], ())}
        taken = {token for span in settled for token in range(span.first, span.stop)}
        fixed: list[Fixed] = []
        free = [True] * len(words)

        def fix(first: int, stop: int, labels: Sequence[int]) -> None:
            if labels and all(free[first:stop]):
                fixed.append(Fixed(first, stop, tuple(labels)))
                free[first:stop] = [False] * (stop - first)

        for (first, stop), names in sorted(listed.items(), key=lambda i: i[0][0] - i[0][1]):
            labels = [label for name in names for label in self._labels.get(name, ())]
            met = sentence.overlapping(first, stop)
            within = [span for span in met if first <= span.first and span.stop <= stop]
            if any(
                span in settled and (span not in within or span[1:] == (first, stop))
                for span in met
            ):
                continue
            if within == met and len(met) == 1 and met[0].label in labels:  # a name cut short
                fix(first, stop, [met[0].label])
            else:
                doubted = bool(met) and all(self._is_doubtful(span, reading, lists) for span in met)
                fix(first, stop, sentence.fitting(first, stop, labels, doubted))
        searches = _MOST_SEARCHES
        for span in spans:
            if (slot := self._slot(span)) not in lists.closed or not all(
                free[span.first : span.stop]
            ):
                continue
            if longer := self._longer_name(span, sentence, reading, lists):
                fix(*longer, [span.label])
            elif searches > 0 and span not in settled:
                searches -= 1
                if lists.values(slot, _text(reading, *span[1:])):
                    continue
                for first, stop in _around(span, len(words)):
                    if (
                        taken.isdisjoint(range(first, stop))
                        and sentence.fitting(first, stop, [span.label], True)
                        and len(lists.values(slot, _text(reading, first, stop))) == 1
                    ):
                        fix(first, stop, [span.label])
                        break
        kept = (Fixed(s.first, s.stop, (s.label,)) for s in settled if all(free[s.first : s.stop]))
        return [*fixed, *kept] if fixed else []

    def _slot(self, span: TokenSpan) -> str:
        return self._model.labels[span.label].slot

    def _is_doubtful(self, span: TokenSpan, reading: "Reading", lists: Lists) -> bool:
        slot = self._slot(span)
        return slot in lists.closed and not lists.values(slot, _text(reading, *span[1:]))

    def _longer_name(
        self, span: TokenSpan, sentence: "_Sentence", reading: "Reading", lists: Lists
    ) -> tuple[int, int] | None:
        """The whole of a name such as `Boston Heights`, which must not pass for a listed part."""
        words, (_, first, stop) = sentence.words, span

        def is_name(token: int) -> bool:
            return (
                0 < token < len(words)
                and _text(reading, token, token + 1).istitle()
                and words[token] not in self._model.vocabulary
                and not sentence.overlapping(token, token + 1)
            )

        while is_name(stop):
            stop += 1
        while is_name(first - 1):
            first -= 1
        if (first, stop) != span[1:] and _text(reading, *span[1:])[0].isupper():
            return first, stop
        if sentence.is_between_usual_words(span):
            return None
        for first, stop in _around(span, len(words)):
            if (
                first <= span.first
                and span.stop <= stop
                and lists.is_other_place(_text(reading, first, stop))
                and sentence.overlapping(first, stop) == [span]
            ):
                return first, stop
        return None

    @cached_property
    def _bigrams(self) -> frozenset[int]:
        program = self._model.program
        scopes = (each for each in program.operations if isinstance(each, Scope))
        return frozenset(key for scope in scopes for key in program.tensors[scope.bigrams].tolist())

    @cached_property
    def _lookup(self) -> Lookup | None:
        found = (each for each in self._model.program.operations if isinstance(each, Lookup))
        return next((each for each in found if each.gazetteer and each.name == "features"), None)

    @cached_property
    def _list_numbers(self) -> Mapping[str, int]:
        """The gazetteer's list for each slot. Files of earlier releases do not say."""
        entities, lookup = self._entities, self._lookup
        if not lookup or not lookup.gazetteer or lookup.gazetteer.count != len(entities):
            return {}
        return {slot: n for n, name in enumerate(sorted(entities)) for slot in entities[name]}

    @cached_property
    def _entry_lists(self) -> Sequence[int]:
        return self._model.file.tensors["gazetteer.lists"]  # type: ignore[return-value]

    @cached_property
    def _first_listed_row(self) -> int:
        return self._lookup.first_rows(self._model.program)[-3] if self._lookup else 0


def _text(reading: "Reading", first: int, stop: int) -> str:
    return reading.text[reading.tokens.starts[first] : reading.tokens.ends[stop - 1]]


def _around(span: TokenSpan, length: int) -> Iterator[tuple[int, int]]:
    """The other spans whose ends are near this one's, the longest first."""
    firsts = range(max(span.first - _REACH, 0), min(span.first + _REACH + 1, span.stop))
    stops = range(max(span.stop - _REACH, span.first + 1), min(span.stop + _REACH, length) + 1)
    near = ((a, b) for a in firsts for b in stops if 0 < b - a <= LONGEST_ENTRY)
    return (each for each in sorted(near, key=lambda e: e[0] - e[1]) if each != span[1:])


class _Sentence:
    """Words with their spans, compared with the bigrams of the examples' frames."""

    def __init__(
        self, words: Sequence[str], spans: Sequence[TokenSpan], seen: frozenset[int]
    ) -> None:
        self.words, self._seen = words, seen
        self._span_at = {n: span for span in spans for n in range(span.first, span.stop)}

    def overlapping(self, first: int, stop: int) -> list[TokenSpan]:
        return list(
            dict.fromkeys(self._span_at[n] for n in range(first, stop) if n in self._span_at)
        )

    def fitting(self, first: int, stop: int, labels: Sequence[int], doubted: bool) -> list[int]:
        """The labels that the examples had between the words around these tokens.

        There are none if the examples bear out the present reading as well, unless it is `doubted`.
        """
        met = self.overlapping(first, stop)
        if not doubted and self._is_usual(first, stop, met):
            return []
        before, after = self._items(first - 1, met), self._items(stop, met)
        return [
            label
            for label in labels
            if any(self._has(item, f"<{label}>") for item in before)
            and any(self._has(f"<{label}>", item) for item in after)
        ]

    def is_between_usual_words(self, span: TokenSpan) -> bool:
        return bool(self.fitting(span.first, span.stop, [span.label], True))

    def _is_usual(self, first: int, stop: int, met: Sequence[TokenSpan]) -> bool:
        if not met:  # `to go` needs no town of that name, whatever follows.
            own = self.words[first:stop]
            opens = any(self._has(item, own[0]) for item in self._items(first - 1, met))
            return opens and all(self._has(*pair) for pair in pairwise(own))
        first, stop = min(first, met[0].first), max(stop, met[-1].stop)
        shifted = (TokenSpan(label, a - first, b - first) for label, a, b in met)
        _, *items, _ = frame(self.words[first:stop], shifted)
        return (
            any(self._has(item, items[0]) for item in self._items(first - 1, met))
            and all(self._has(*pair) for pair in pairwise(items))
            and any(self._has(items[-1], item) for item in self._items(stop, met))
        )

    def _items(self, token: int, without: Sequence[TokenSpan]) -> list[str]:
        """What a frame may have for a token: its word, or the label that the network gave it."""
        if not 0 <= token < len(self.words):
            return [""]
        span = self._span_at.get(token)
        return [self.words[token], *([f"<{span.label}>"] if span and span not in without else [])]

    def _has(self, item: str, following: str) -> bool:
        return key_of(f"{item} {following}") in self._seen

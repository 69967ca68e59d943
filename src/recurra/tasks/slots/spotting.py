"""Running the network with the help of lists.

A caller's names get the features that they would have had in training. Where `boundaries` then
finds a name that was overlooked or cut, the sentence is read again with that span fixed, and the
network chooses among its labels.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recurra.kernels.cpu.program import CompiledProgram
from recurra.program import Words
from recurra.program.operations import FIRST, INNER, LAST, ONLY, Lookup
from recurra.tasks.slots.boundaries import Fixed, Frames, Sentence
from recurra.tasks.slots.features import HIDDEN_WORD
from recurra.tasks.slots.lists import Lists
from recurra.tasks.slots.prediction import Prediction
from recurra.text.tokens import Tokens

if TYPE_CHECKING:
    from recurra.tasks.slots.model import Reading, SlotModel

# More than any difference between two tags' scores.
_CERTAIN = 60.0

Results = Callable[[Sequence[str]], list[NDArray[Any]]]
"""Gives the program's values of these names for some sentences."""
Decode = Callable[[Sequence["Reading"], Results | None], list[Prediction]]
"""Makes predictions from those results, or else from the program as it is."""


class Spotter:
    """What a model knows of its lists' places in sentences. Threads may share it."""

    def __init__(self, model: "SlotModel", compiled: CompiledProgram, lists: Lists) -> None:
        self._model, self._entities = model, lists.entities
        self._function = cache(compiled.function)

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
            if (own := Sentence(reading, found.slots, lists, self._frames).to_fix())
        }
        if fixed:
            again = [readings[number] for number in fixed]
            change = partial(self._results, again, [rows[n] for n in fixed], list(fixed.values()))
            for number, prediction in zip(fixed, decode(again, change), strict=True):
                predictions[number] = prediction
        return predictions

    def _lists_with(self, words: Sequence[str]) -> set[int]:
        """The gazetteer's lists that have these words as an entry."""
        trained = self._model.listed
        places = trained.positions(" ".join(words)) if trained else ()
        return {self._entry_lists[place] for place in places}

    def knows(self, slot: str, words: Sequence[str]) -> bool:
        """Whether training saw these words as a value of this slot."""
        return self._list_numbers.get(slot) in self._lists_with(words)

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
        rows = []
        for (first, stop), slots in lists.given_in(text, tokens).items():
            known = self._lists_with(tokens.words[first:stop])
            for number in {self._list_numbers.get(slot) for slot in slots} - known - {None}:
                inner = [INNER] * (stop - first - 2)
                places_in_name = [FIRST, *inner, LAST] if stop - first > 1 else [ONLY]
                start = self._first_listed_row + 4 * (number or 0)
                rows += [(n, start + place) for n, place in enumerate(places_in_name, first)]
        return rows

    @cached_property
    def _frames(self) -> Frames:
        return Frames(self._model)

    @cached_property
    def _lookup(self) -> Lookup | None:
        found = (each for each in self._model.program.operations if isinstance(each, Lookup))
        return next((each for each in found if each.gazetteer and each.name == "features"), None)

    @cached_property
    def _list_numbers(self) -> Mapping[str, int]:
        """The gazetteer's list for each slot. Files of earlier releases do not say."""
        entities, lookup = self._entities, self._lookup
        if not lookup or not lookup.gazetteer or lookup.gazetteer.count < len(entities):
            return {}
        return {slot: n for n, name in enumerate(sorted(entities)) for slot in entities[name]}

    @cached_property
    def _entry_lists(self) -> Sequence[int]:
        return self._model.file.tensors["gazetteer.lists"]  # type: ignore[return-value]

    @cached_property
    def _first_listed_row(self) -> int:
        return self._lookup.first_rows(self._model.program)[-3] if self._lookup else 0

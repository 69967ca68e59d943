"""Running the network with the help of lists.

A caller's names get the features that they would have had in training. Where `boundaries` then
finds a name that was overlooked or cut, the sentence is read again with that span fixed, and the
network chooses among its labels.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from recurra.program import Words
from recurra.program.operations import Lookup, places_in_span
from recurra.tasks.slots.boundaries import Fixed, Frames, Sentence
from recurra.tasks.slots.features import HIDDEN_WORD
from recurra.tasks.slots.lists import Lists
from recurra.tasks.slots.prediction import Prediction
from recurra.text.tokens import Tokens

if TYPE_CHECKING:
    from recurra.tasks.slots.model import Reading, SlotModel

# More than any difference between two tags' scores.
_CERTAIN = 60.0


class Spotter:
    """What a model knows of its lists' places in sentences. Threads may share it."""

    def __init__(self, model: "SlotModel", lists: Lists) -> None:
        self._model, self._entities = model, lists.entities

    def predict(
        self, readings: Sequence["Reading"], lists: Lists, with_tokens: bool
    ) -> list[Prediction]:
        """The predictions for these sentences, with the help of the lists."""
        decode = partial(self._model.decoded, with_tokens)
        rows = (
            [self._listed_rows(r.text, r.tokens, lists) for r in readings] if lists.given else None
        )
        changes = rows and any(rows)
        predictions = decode(
            readings, self._results(readings, rows, [], with_tokens) if changes else None
        )
        sentences = [
            Sentence(reading, found.slots, lists, self._frames)
            for reading, found in zip(readings, predictions, strict=True)
        ]
        fixed = {n: own for n, sentence in enumerate(sentences) if (own := sentence.to_fix())}
        if fixed:
            again, own_rows = [readings[n] for n in fixed], rows and [rows[n] for n in fixed]
            results = self._results(again, own_rows, list(fixed.values()), with_tokens)
            for number, prediction in zip(fixed, decode(again, results), strict=True):
                predictions[number] = prediction
        for prediction, sentence in zip(predictions, sentences, strict=True):
            prediction.approximate = sentence.is_approximate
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
        rows: Sequence[Sequence[tuple[int, int]]] | None,
        fixed: Sequence[Sequence[Fixed]],
        with_tokens: bool,
    ) -> list[NDArray[Any]]:
        """The program's results, with more `rows` for some tokens and with some spans fixed."""
        model, outputs = self._model, self._model.results(with_tokens)
        lengths, shown, *others = model.arguments(readings)
        hidden = Words(words := list(shown.words), kinds := list(shown.kinds))
        firsts = list(accumulate(lengths, initial=0))
        spans = [
            (n + a, n + b, own)
            for n, each in zip(firsts, fixed, strict=False)
            for a, b, own in each
        ]
        for first, stop, _ in spans:  # The words of `Cancel Bay` must not speak for an intent.
            words[first:stop] = [HIDDEN_WORD] * (stop - first)
            kinds[first:stop] = [0] * (stop - first)

        # The network sees the words themselves, since their listing is among its features.
        (embedded,) = model.function(("embedded",))(lengths, shown, *others)
        if rows:
            for before, own_rows in zip(firsts, rows, strict=False):
                for token, row in own_rows:
                    embedded[before + token] += model.file.tensors["table"][row]
                    kinds[before + token] = 0  # A listed word is not strange, however new.
        arguments: tuple[Any, ...] = lengths, hidden, *others, embedded
        if rows and not spans:  # In one pass. An export has no `rows`, so it leaves this one out.
            return model.function(outputs, given=("embedded",))(*arguments)
        (scores,) = model.function(("scores",), given=("embedded",))(*arguments)
        for first, stop, labels in spans:
            for label in labels:
                scores[first][2 * label + 1] += _CERTAIN
                for token in range(first + 1, stop):
                    scores[token][2 * label + 2] += _CERTAIN
            if stop < len(scores):  # No sentence begins inside a slot, so this harms none.
                for inside in range(2, len(scores[stop]), 2):
                    scores[stop][inside] += -_CERTAIN
        return model.function(outputs, given=("embedded", "scores"))(*arguments, scores)

    def _listed_rows(self, text: str, tokens: Tokens, lists: Lists) -> list[tuple[int, int]]:
        """Each token and table row that a caller's names would add, had they been trained with."""
        rows = []
        for (first, stop), slots in lists.given_in(text, tokens).items():
            known = self._lists_with(tokens.words[first:stop])
            for number in {self._list_numbers.get(slot) for slot in slots} - known - {None}:
                places_in_name = places_in_span(stop - first)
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

"""Where a listed name begins and ends, if the network has overlooked it or cut it wrongly.

To the network a list is only a hint. A long or misspelt name can outweigh it, and a listed word can
draw it to one part of an unlisted name. So a name also counts wherever the examples had its slot
between the same two words, and it takes in any neighbours that look like more of a name.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise, takewhile
from typing import TYPE_CHECKING, NamedTuple

from recurra.modelfile.hashing import KeySet
from recurra.program import Scope
from recurra.program.words import TokenSpan, frame
from recurra.tasks.slots.features import DISCOURSE_MARKERS, EDITING_TERMS, HESITATIONS
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.lists import Lists
from recurra.tasks.slots.prediction import Slot
from recurra.text.tokens import is_unspaced

if TYPE_CHECKING:
    from recurra.tasks.slots.model import Reading, SlotModel

_LONGEST_NAME = 14  # tokens
_LONGEST_ENDING = 5  # characters
_MOST_SEARCHES = 200
_FILLERS = frozenset(chain(*HESITATIONS, *DISCOURSE_MARKERS, *EDITING_TERMS, ["pls", "plz", "thx"]))
_EVERYDAY = "scope.terms.keys"
_CACHED = 4096


class Fixed(NamedTuple):
    """The tokens from `first` up to `stop` are one slot, with one of these labels."""

    first: int
    stop: int
    labels: tuple[int, ...]


class Frames:
    """What a model knows of its examples' frames: their words, with `<label>` for each slot.

    Attributes:
        has_pair: Whether a frame has these two items, joined by a space.
        has_word: Whether one has this word.
        is_everyday: Whether the scope's stock of sentences has this word or pair.
        exact_only: Whether it must do without fuzzy matching and the grammar of values.
    """

    def __init__(self, model: "SlotModel") -> None:
        self.labels, self.kinds = model.labels, model.file.settings["kinds"]
        self.exact_only = bool(model.lists and model.lists.exact_only)
        self.numbers = {label: number for number, label in enumerate(model.labels)}
        self.of_slot: dict[str, list[int]] = {}
        for number, label in enumerate(model.labels):
            self.of_slot.setdefault(label.slot, []).append(number)
        scope = next((each for each in model.program.operations if isinstance(each, Scope)), None)
        tensors = model.program.tensors
        names = (scope.bigrams, scope.unigrams, _EVERYDAY) if scope else ("", "", "")
        sets = (KeySet(tensors[name]) if name in tensors else () for name in names)
        self.has_pair, self.has_word, self.is_everyday, self.knows = (
            lru_cache(_CACHED)(each.__contains__) for each in (*sets, model.vocabulary)
        )

    def lacks_value(self, text: str, kind: str) -> bool:
        """Whether a text is known to have no value of this kind."""
        if self.exact_only:
            return False
        from recurra.values.search import find  # Only now, since it loads the grammar.

        return not any(find(text, kind))


class Sentence:
    """A sentence with the slots of its first reading.

    Attributes:
        is_approximate: Whether it has had to do without something that `exact_only` leaves out.
    """

    def __init__(
        self, reading: "Reading", slots: Sequence[Slot], lists: Lists, frames: Frames
    ) -> None:
        self._reading, self._lists, self._frames = reading, lists, frames
        self._words, starts, ends = reading.tokens
        self.is_approximate = False
        self._spans = [
            TokenSpan(
                frames.numbers[Label(slot.slot, slot.role, slot.group)],
                bisect_right(ends, slot.start),
                bisect_left(starts, slot.end),
            )
            for slot in slots
        ]
        self._span_at = {n: span for span in self._spans for n in range(span.first, span.stop)}
        self._valued: dict[TokenSpan, bool] = {}
        self._listed = lists.found_in(reading.text, reading.tokens)
        self._settled = {s for s in self._spans if self._slot(s) in self._listed.get(s[1:], ())}

    def to_fix(self) -> list[Fixed]:
        """The spans to fix in a second reading, or none if the first one stands."""
        own = [Fixed(s.first, s.stop, (s.label,)) for s in self._spans if self._has_value(s)]
        names = _apart([*own, *self._overlooked(), *self._misspelt()])
        taken = {n: name for name in names for n in range(name.first, name.stop)}
        whole = _apart([self._widened(name, taken) for name in names])
        return [] if set(whole) == set(own) else whole

    def _overlooked(self) -> Iterator[Fixed]:
        for (first, stop), slots in self._listed.items():
            labels = [n for slot in sorted(slots) for n in self._frames.of_slot.get(slot, ())]
            met = self._overlapping(first, stop)
            if len(met) == 1 and met[0].label in labels and _holds(first, stop, met[0]):
                yield Fixed(first, stop, (met[0].label,))  # It was cut short, if it differs at all.
            elif fitting := self._fitting(first, stop, labels):
                yield Fixed(first, stop, fitting)

    def _misspelt(self) -> Iterator[Fixed]:
        """Stretches with new words that stand where a closed slot may, and resemble a name."""
        words, lists, frames = self._words, self._lists, self._frames
        new = [n for n in range(len(words)) if lists.closed and self._is_unexplained(n)]
        stretches = dict.fromkeys(
            (first, stop)
            for token in new[:_MOST_SEARCHES]
            for first in range(max(token + 1 - _LONGEST_NAME, 0), token + 1)
            if words[first].isalnum() and self._may_open(first)
            for stop in range(token + 1, min(first + _LONGEST_NAME, len(words)) + 1)
            if words[stop - 1].isalnum() and (first, stop) not in self._listed
        )
        found: list[Fixed] = []
        choices = [frames.of_slot.get(slot, ()) for slot in sorted(lists.closed)]
        for first, stop in stretches:
            for choice in choices:
                if len(found) < _MOST_SEARCHES and (fitting := self._fitting(first, stop, choice)):
                    found.append(Fixed(first, stop, fitting))
        labels: dict[tuple[int, int], tuple[int, ...]] = {}
        for first, stop, own in found:
            slot = frames.labels[own[0]].slot
            count = self._count_values(slot, first, stop)
            # `Oslo a` is no mistake for a name if `Oslo` can stand there by itself.
            parts = [(first + 1, stop), (first, stop - 1)] if stop - first > 1 else []
            if count == 1 and not any(
                self._fitting(a, b, own) and (a, b) in self._listed for a, b in parts
            ):
                labels[first, stop] = labels.get((first, stop), ()) + own
        return (Fixed(*span, own) for span, own in labels.items())

    def _widened(self, name: Fixed, taken: dict[int, Fixed]) -> Fixed:
        """The whole of a name such as `Boston Heights`, which must not pass for a listed part."""
        first, stop, labels = name
        if self._frames.labels[labels[0]].slot not in self._lists.closed:
            return name
        # A neighbour that has no value of its own is no sign of a boundary.
        beside = self._overlapping(first - 1, first) + self._overlapping(stop, stop + 1)
        doubted = [s for s in beside if self._is_closed(s) and not self._has_value(s)]
        if not self._opens(first, labels, doubted):
            while first > max(name.first - _LONGEST_NAME, 0) and self._goes_on(
                name, first - 1, -1, taken
            ):
                first -= 1
        if not self._closes(stop, labels, doubted):
            furthest = min(stop + _LONGEST_NAME, len(self._words))
            while stop < furthest and self._goes_on(name, stop, 1, taken):
                stop += 1
        return Fixed(first, stop, labels)

    def _goes_on(self, name: Fixed, token: int, step: int, taken: dict[int, Fixed]) -> bool:
        """Whether a token beside a name is more of it. `step` leads away from the name."""
        frames, word, span = self._frames, self._words[token], self._span_at.get(token)
        is_next = token in (name.first - 1, name.stop)
        if token in taken:  # `Boston Denver` may well be a trip.
            return not is_next or taken[token].labels == name.labels
        if span or not word.isalpha() or word in _FILLERS:
            return span is not None and self._is_closed(span)
        if is_unspaced(word):
            return self._goes_on_unspaced(name, token, step, is_next)
        if self._lists.is_place(self._text(min(name.first, token), max(name.stop, token + 1))):
            return True
        if frames.has_word(word):
            return False
        if self._text(name.first, name.stop).istitle() and token:
            return self._text(token, token + 1).istitle()
        # Beside a word such as `beach`, any other may be the name's own.
        is_part = any(map(self._lists.is_name_part, [word, self._words[token - step]]))
        return is_part or not frames.is_everyday(word)

    def _goes_on_unspaced(self, name: Fixed, token: int, step: int, is_next: bool) -> bool:
        """A Chinese name ends in its sort, as 万达广场 does. Any character could come before."""
        frames, lists, words = self._frames, self._lists, self._words
        if step > 0:
            ahead = takewhile(
                lambda n: is_unspaced(words[n]) and not self._closes(n, name.labels, ()),
                range(token, min(name.stop + _LONGEST_ENDING, len(words))),
            )
            if any(lists.is_name_part(words[n]) and n not in self._span_at for n in ahead):
                return True
        elif self._is_generic(name):
            return (
                not self._opens(token + 1, name.labels, ()) and name.first - token < _LONGEST_ENDING
            )
        if frames.has_word(words[token]) or not is_next:
            return not frames.has_word(words[token])
        if (span := self._span_at.get(token + step)) and self._is_closed(span):
            return not self._has_value(span)
        further = words[token + step] if 0 <= token + step < len(words) else ""
        is_known = frames.has_word(further) or frames.is_everyday(
            " ".join([words[token], further][::step])
        )
        return is_unspaced(further) and not is_known

    def _is_generic(self, name: Fixed) -> bool:
        """Whether a name is an ordinary word, which the word before it may make another name."""
        words = self._words[name.first : name.stop]
        is_word = self._lists.is_name_part(words[-1]) or self._frames.is_everyday(" ".join(words))
        return is_word and not self._lists.is_place(self._text(name.first, name.stop))

    def _fitting(self, first: int, stop: int, labels: Sequence[int]) -> tuple[int, ...]:
        """The labels that the examples had between the words around these tokens.

        There are none if the examples bear out the first reading as well, and it gave a value.
        """
        met = self._overlapping(first, stop)
        own = tuple(
            n for n in labels if self._closes(stop, [n], met) and self._opens(first, [n], met)
        )
        if not own or any(s in self._settled and not _holds(first, stop, s) for s in met):
            return ()
        stands = self._is_usual(first, stop, met) and not any(self._is_doubtful(s) for s in met)
        return () if stands else own

    def _is_doubtful(self, span: TokenSpan) -> bool:
        """Whether a slot's own list or kind has no value for its text."""
        if kind := self._frames.kinds.get(self._slot(span)):
            is_new = not all(map(self._frames.knows, self._words[span.first : span.stop]))
            self.is_approximate |= is_new and self._frames.exact_only
            return is_new and self._frames.lacks_value(self._text(*span[1:]), kind)
        return self._is_closed(span) and not self._has_value(span)

    def _is_usual(self, first: int, stop: int, met: Sequence[TokenSpan]) -> bool:
        if met:
            first, stop = min(first, met[0].first), max(stop, met[-1].stop)
        shifted = (TokenSpan(label, a - first, b - first) for label, a, b in met)
        _, *items, _ = frame(self._words[first:stop], shifted)
        return (
            self._any_pair(self._items(first - 1, met), items[:1])
            and all(self._frames.has_pair(f"{a} {b}") for a, b in pairwise(items))
            # `to go` needs no town of that name, whatever follows.
            and (not met or self._any_pair(items[-1:], self._items(stop, met)))
        )

    def _may_open(self, first: int) -> bool:
        labels = [n for slot in self._lists.closed for n in self._frames.of_slot.get(slot, ())]
        return self._opens(first, labels, ())

    def _opens(self, first: int, labels: Sequence[int], without: Sequence[TokenSpan]) -> bool:
        return self._any_pair(self._items(first - 1, without), [f"<{n}>" for n in labels])

    def _closes(self, stop: int, labels: Sequence[int], without: Sequence[TokenSpan]) -> bool:
        return self._any_pair([f"<{n}>" for n in labels], self._items(stop, without))

    def _any_pair(self, items: Sequence[str], following: Sequence[str]) -> bool:
        return any(self._frames.has_pair(f"{a} {b}") for a in items for b in following)

    def _items(self, token: int, without: Sequence[TokenSpan]) -> list[str]:
        """What a frame may have for a token: its word, or the label that the network gave it."""
        if not 0 <= token < len(self._words):
            return [""]
        span = self._span_at.get(token)
        return [self._words[token], *([f"<{span.label}>"] if span and span not in without else [])]

    def _is_unexplained(self, token: int) -> bool:
        word, span = self._words[token], self._span_at.get(token)
        if span and self._is_closed(span):
            return span not in self._settled
        return word.isalpha() and not (self._frames.knows if span else self._frames.has_word)(word)

    def _has_value(self, span: TokenSpan) -> bool:
        if span not in self._valued:
            slot = self._slot(span)
            self._valued[span] = span in self._settled or (
                slot in self._lists.closed and self._count_values(slot, *span[1:]) > 0
            )
        return self._valued[span]

    def _count_values(self, slot: str, first: int, stop: int) -> int:
        values = self._lists.values(slot, text := self._text(first, stop))
        if self._frames.exact_only and not (values or self.is_approximate):
            self.is_approximate = self._lists.may_be_mistake(slot, text)
        return len(values)

    def _is_closed(self, span: TokenSpan) -> bool:
        return self._slot(span) in self._lists.closed

    def _overlapping(self, first: int, stop: int) -> list[TokenSpan]:
        return list(dict.fromkeys(filter(None, map(self._span_at.get, range(first, stop)))))

    def _slot(self, span: TokenSpan) -> str:
        return self._frames.labels[span.label].slot

    def _text(self, first: int, stop: int) -> str:
        _, starts, ends = self._reading.tokens
        return self._reading.text[starts[first] : ends[stop - 1]]


def _holds(first: int, stop: int, span: TokenSpan) -> bool:
    return first <= span.first and span.stop <= stop


def _apart(spans: Sequence[Fixed]) -> list[Fixed]:
    """The longest that do not overlap. Of two alike, the earlier in the list stays."""
    kept, taken = [], set[int]()
    for span in sorted(spans, key=lambda span: span.first - span.stop):
        if taken.isdisjoint(tokens := range(span.first, span.stop)):
            kept.append(span)
            taken.update(tokens)
    return kept

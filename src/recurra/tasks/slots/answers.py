"""Made-up questions and short answers, from which a model learns what `asked` means.

A question is a hint. A value that could fill either of two slots fills the one that was asked for,
but a value of another sort keeps its own slot, and so does one with a cue such as `from`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from random import Random

from recurra.program.words import TokenSpan
from recurra.tasks.slots.asking import CLOSINGS, NON_ANSWERS, OPENINGS, Words
from recurra.tasks.slots.augmentation import Augmenter, Varied
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence
from recurra.text.tokens import is_punctuation, is_unspaced

# A batch gains this many answers for each of its sentences.
_ANSWERS = 0.4
# The chances that an example without a question gets one, and that one with a question loses it.
_ADD_QUESTION, _DROP_QUESTION = 0.08, 0.15
# The shares of the answers that give no value, that keep some words from around their value, and
# that are a bare value of another sort than was asked for. The rest give what was asked for.
_NO_VALUE, _FRAGMENT, _OTHER_SORT = 0.07, 0.23, 0.08
# The chances that such a value is a new name, and that it comes from another slot of its sort.
_INVENT, _BORROW, _TRIES = 0.6, 0.5, 4
# The chances that a new name is longer than the old one, and that a token of it is known.
_LENGTHEN, _KNOWN_CHARACTER, _KNOWN_WORD = 0.4, 0.4, 0.15
_UNKNOWN_CHARACTER = "龘"
# The chance that an example may get new names too, if it has a slot where most words are new ones.
# Elsewhere that would only make unrelated sentences look like values, and so in scope.
_RENAME, _OPEN_COVERAGE = 0.4, 0.5
# The chances that a question names a second slot, and that an answer goes on to the next value.
_TWO_ASKED, _TWO_GIVEN = 0.05, 0.3
# The chance that a sentence which may answer any question gets one about another slot than its own.
_ASK_ANOTHER = 0.7
_OPEN, _CLOSE, _PUNCTUATE = 0.25, 0.2, 0.3
# A cue stands within so many words before or after a value, and so many times as often as at the
# slot that it is told from.
_BEFORE, _AFTER, _CUE_RATIO = 3, 2, 4
# With this many words besides its values, a sentence says for itself what they are.
_ENOUGH_CONTEXT = 5
# Two slots are of two sorts, or of one, if they share under or over this part of the words that
# slots of one sort would. Fewer such words than the next number are no evidence.
_TWO_SORTS, _ONE_SORT, _FEWEST_EXPECTED = 0.25, 0.6, 5
# The share of letters among the tokens of a slot that holds names.
_NAME_SHARE = 0.9


class _Slots:
    """What the examples show of each label's values, and of the words around them."""

    def __init__(self, corpus: Corpus, kinds: Mapping[str, str]) -> None:
        self._entities = corpus.entities
        self._kinds = [kinds.get(label.slot, "").partition(":")[0] for label in corpus.labels]
        self.places: list[list[tuple[Sentence, int]]] = [[] for _ in corpus.labels]
        self._words: list[Counter[str]] = [Counter() for _ in corpus.labels]
        self._neighbours: list[Counter[tuple[str, bool]]] = [Counter() for _ in corpus.labels]
        self.values = {phrase.words for own in corpus.lookups.values() for phrase in own}
        lengths = [0] * len(corpus.labels)
        for sentence in corpus.examples:
            for number, span in enumerate(sentence.spans):
                value = sentence.phrase.words[span.first : span.stop]
                self.places[span.label].append((sentence, number))
                self._words[span.label].update(filter(str.isalpha, value))
                self._neighbours[span.label].update(_neighbours(sentence, span))
                self.values.add(value)
                lengths[span.label] += len(value)
        self.has_names = [
            not kind and own.total() > _NAME_SHARE * length
            for kind, own, length in zip(self._kinds, self._words, lengths, strict=True)
        ]
        self.is_open = [
            has_names and _coverage(own) < _OPEN_COVERAGE
            for has_names, own in zip(self.has_names, self._words, strict=True)
        ]
        self.has_phrases = [n > len(own) for n, own in zip(lengths, self.places, strict=True)]
        self.are_of_one_sort = cache(self._are_of_one_sort)

    def has_cue(self, sentence: Sentence, span: TokenSpan, asked: int) -> bool:
        """Whether a word near a value speaks for its own slot, and against the one `asked`."""
        own, other = self._neighbours[span.label], self._neighbours[asked]
        ratio = _CUE_RATIO * len(self.places[span.label]) / len(self.places[asked])
        return any(own[each] > max(ratio * other[each], 1) for each in _neighbours(sentence, span))

    def is_other_sort(self, sentence: Sentence, span: TokenSpan, asked: int) -> bool:
        """Whether a value is clearly none of the slot `asked`, as a date is no city."""
        words = sentence.phrase.words[span.first : span.stop]
        could_be = all(word.isdigit() or word in self._words[asked] for word in words)
        return not could_be and self.are_of_one_sort(span.label, asked) is False

    def _are_of_one_sort(self, label: int, asked: int) -> bool | None:
        """None if the examples cannot tell."""
        if self._entities[label] == self._entities[asked]:
            return True
        if self._kinds[label] and self._kinds[asked]:
            return self._kinds[label] in self._kinds[asked]  # A date may answer a datetime.
        own, known = self._words[label], self._words[asked]
        if (expected := _coverage(known) * own.total()) < _FEWEST_EXPECTED:
            return (self.has_names[label] and self.has_names[asked]) or None
        shared = sum(count for word, count in own.items() if word in known) / expected
        return None if _TWO_SORTS <= shared <= _ONE_SORT else shared > _ONE_SORT


class Answers:
    """Puts questions to a corpus's sentences. `kinds` has the kind of each slot that has one."""

    def __init__(self, corpus: Corpus, augmenter: Augmenter, kinds: Mapping[str, str]) -> None:
        self._augmenter, self._slots = augmenter, _Slots(corpus, kinds)
        self._labels = [label for label, own in enumerate(self._slots.places) if own]
        self._places = [place for own in self._slots.places for place in own]
        self._knows, self._has_lists = corpus.word_counts.__contains__, bool(corpus.lists)
        self._rename = _RENAME * corpus.scarcity
        self._spellings: dict[bool, list[str]] = {False: [], True: []}
        for word in filter(str.isalpha, corpus.word_counts):
            self._spellings[is_unspaced(word)].append(word)

    def for_batch(self, size: int, random: Random) -> list[Varied]:
        """The short answers that go with a batch of this many sentences.

        None of their words is hidden or mistyped, so an unknown one is always part of a value.
        """
        count = int(_ANSWERS * size + random.random()) if self._labels else 0
        answers = (self._framed(self._answer(random), random) for _ in range(count))
        return [self._augmenter.unvaried(each)._replace(is_example=False) for each in answers]

    def questioned(self, sentence: Sentence, random: Random) -> Sentence:
        """The sentence, now and then with new names, or a question that keeps its meaning."""
        if (
            any(self._slots.is_open[s.label] for s in sentence.spans)
            and random.random() < self._rename
        ):
            sentence = self._renamed(sentence, random)
        if sentence.asked:
            return sentence._replace(asked=()) if random.random() < _DROP_QUESTION else sentence
        if self._labels and random.random() < _ADD_QUESTION:
            return self._with_question(sentence, random)
        return sentence

    def _answer(self, random: Random) -> Sentence:
        asked, share = random.choice(self._labels), random.random()
        sentence, number = random.choice(self._places)
        if share < _NO_VALUE:
            words = random.choice(NON_ANSWERS[any(map(is_unspaced, sentence.phrase.words))])
            if self._is_no_value(words):
                return Sentence(self._phrase(words), (), None, [], (asked,))
        elif share < _NO_VALUE + _OTHER_SORT:
            bare = _values(sentence, number, number)
            if self._slots.is_other_sort(bare, bare.spans[0], asked):
                return bare._replace(asked=(asked,))
        elif share < _NO_VALUE + _OTHER_SORT + _FRAGMENT:
            fragment = _fragment(sentence, number, random)
            if _context(fragment):
                return self._with_question(self._renamed(fragment, random), random)
        return self._plain_answer(asked, random)

    def _plain_answer(self, label: int, random: Random) -> Sentence:
        sentence, number = random.choice(self._slots.places[label])
        own, *later = sentence.spans[number:]
        goes_on = bool(later) and later[0].first - own.stop <= 1 and random.random() < _TWO_GIVEN
        answer = _values(sentence, number, number + goes_on)
        if not goes_on and random.random() < _BORROW:
            answer = self._borrowed(answer, random)
        answer = self._renamed(answer, random)
        asked = {span.label for span in answer.spans}
        if random.random() < _TWO_ASKED:
            asked.add(random.choice(self._labels))
        return answer._replace(asked=tuple(asked))

    def _borrowed(self, answer: Sentence, random: Random) -> Sentence:
        """A city that was only ever an origin must still answer a question for the destination."""
        label = answer.spans[0].label
        for sentence, number in random.choices(self._places, k=_TRIES):
            other, first, stop = sentence.spans[number]
            if other != label and self._slots.are_of_one_sort(other, label):
                phrase = sentence.phrase.part(first, stop)
                return answer._replace(phrase=phrase, spans=(TokenSpan(label, 0, stop - first),))
        return answer

    def _renamed(self, answer: Sentence, random: Random) -> Sentence:
        """The answer, perhaps with names that nobody has seen. A hidden word keeps known ends."""
        (old_words, old_marks), done = answer.phrase, 0
        words: list[str] = []
        marks: list[tuple[int, ...]] = []
        spans = []
        for label, first, stop in answer.spans:
            value, own = old_words[first:stop], old_marks[first:stop]
            if self._slots.has_names[label] and not any(own) and random.random() < _INVENT:
                length = len(value)
                if self._slots.has_phrases[label] and random.random() < _LENGTHEN:
                    length += random.randint(1, 2)
                unspaced = is_unspaced(value[0])
                value = tuple(self._new_word(unspaced, length, random) for _ in range(length))
                own = ((),) * length
            words += old_words[done:first] + value
            marks += old_marks[done:first] + own
            spans.append(TokenSpan(label, len(words) - len(value), len(words)))
            done = stop
        phrase = Phrase((*words, *old_words[done:]), (*marks, *old_marks[done:]))
        return answer._replace(phrase=phrase, spans=tuple(spans))

    def _new_word(self, unspaced: bool, length: int, random: Random) -> str:
        """A word of a name of this length. A longer name may have a known one: `Little Rock`."""
        head, tail = random.choices(self._spellings[unspaced] or [_UNKNOWN_CHARACTER], k=2)
        if length > 1 and random.random() < (_KNOWN_CHARACTER if unspaced else _KNOWN_WORD):
            return head
        if unspaced:
            return _UNKNOWN_CHARACTER
        return head[: random.randint(1, 4)] + tail[-random.randint(1, 5) :]

    def _with_question(self, sentence: Sentence, random: Random) -> Sentence:
        """About any slot that the sentence's values could not be taken for, or one of its own."""
        asked, slots = random.choice(self._labels), self._slots
        stands = _context(sentence) >= _ENOUGH_CONTEXT or all(
            slots.has_cue(sentence, span, asked) or slots.is_other_sort(sentence, span, asked)
            for span in sentence.spans
        )
        if sentence.spans and not (stands and random.random() < _ASK_ANOTHER):
            asked = random.choice(sentence.spans).label
        return sentence._replace(asked=(asked,))

    def _framed(self, answer: Sentence, random: Random) -> Sentence:
        """The answer, perhaps with the likes of `make it` before it and `please` after it."""
        unspaced = any(map(is_unspaced, answer.phrase.words))
        before: Words = ()
        after: Words = ()
        if answer.spans and random.random() < _OPEN:
            before = random.choice(OPENINGS[unspaced]) + (",",) * (random.random() < _PUNCTUATE)
        if answer.spans and random.random() < _CLOSE:
            after = (",",) * (random.random() < _PUNCTUATE) + random.choice(CLOSINGS[unspaced])
        if random.random() < _PUNCTUATE:
            after += (random.choice("。!?" if unspaced else "..!?"),)
        head, tail = (self._phrase(w if self._is_no_value(w) else ()) for w in (before, after))
        words, marks = answer.phrase
        return answer._replace(
            phrase=Phrase(head.words + words + tail.words, head.marks + marks + tail.marks),
            spans=_shifted(answer.spans, len(head.words)),
        )

    def _is_no_value(self, words: Words) -> bool:
        """A model without lists could not tell a reply's unknown word from a name."""
        return words not in self._slots.values and (self._has_lists or all(map(self._knows, words)))

    def _phrase(self, words: Words) -> Phrase:
        """As the model would read them: without punctuation that the examples lack."""
        kept = tuple(word for word in words if self._knows(word) or not is_punctuation(word))
        return Phrase(kept, ((),) * len(kept))


def _coverage(words: Counter[str]) -> float:
    """Good and Turing's estimate of the chance that a slot's next word is one that it has had."""
    return 1 - sum(count == 1 for count in words.values()) / max(words.total(), 1)


def _neighbours(sentence: Sentence, span: TokenSpan) -> set[tuple[str, bool]]:
    """The words near a value that are in no slot, each with whether it comes before the value."""
    inside = {place for _, first, stop in sentence.spans for place in range(first, stop)}
    outside = [place for place in range(len(sentence.phrase.words)) if place not in inside]
    before = [place for place in outside if place < span.first][-_BEFORE:]
    after = [place for place in outside if place >= span.stop][:_AFTER]
    return {(sentence.phrase.words[place], place < span.first) for place in (*before, *after)}


def _fragment(sentence: Sentence, number: int, random: Random) -> Sentence:
    """One of the sentence's values, with a few of the words between it and its neighbours."""
    spans, length = sentence.spans, len(sentence.phrase.words)
    earliest = spans[number - 1].stop if number else 0
    latest = spans[number + 1].first if number + 1 < len(spans) else length
    first = max(spans[number].first - random.randint(1, _BEFORE), earliest)
    # The words after a value often lead to the next one, so they count only at the sentence's end.
    ends = latest == length and latest - spans[number].stop <= _AFTER + 1
    return _part(sentence, first, latest if ends else spans[number].stop)


def _values(sentence: Sentence, first: int, last: int) -> Sentence:
    """The part from one of the sentence's values to another."""
    return _part(sentence, sentence.spans[first].first, sentence.spans[last].stop)


def _context(sentence: Sentence) -> int:
    return len(sentence.phrase.words) - sum(stop - first for _, first, stop in sentence.spans)


def _part(sentence: Sentence, first: int, stop: int) -> Sentence:
    spans = [span for span in sentence.spans if first <= span.first < stop]
    return Sentence(sentence.phrase.part(first, stop), _shifted(spans, -first), sentence.intent, [])


def _shifted(spans: Sequence[TokenSpan], by: int) -> tuple[TokenSpan, ...]:
    return tuple(TokenSpan(label, first + by, stop + by) for label, first, stop in spans)

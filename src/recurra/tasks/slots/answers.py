"""Made-up questions and short answers, from which a model learns what `asked` means.

A question is a hint. A value that could fill either of two slots fills the one that was asked for,
but a value of another sort keeps its own slot, and so does one with a cue such as `from`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random

from recurra.program.words import TokenSpan
from recurra.tasks.slots.asking import CLOSINGS, NON_ANSWERS, OPENINGS, Words
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence
from recurra.text.tokens import is_punctuation, is_unspaced

# A batch gains this many answers for each of its sentences.
_ANSWERS = 0.3
# The chances that an example without a question gets one, and that one with a question loses it.
_ADD_QUESTION, _DROP_QUESTION = 0.15, 0.15
# The shares of the answers that give no value, that keep some words from around their value, and
# that are a bare value of another sort than was asked for. The rest are the value that was asked for.
_NO_VALUE, _FRAGMENT, _OTHER_SORT = 0.1, 0.3, 0.12
_OPEN, _CLOSE, _PUNCTUATE = 0.25, 0.2, 0.3
# The chance that a question names a second slot, and that an answer goes on to the next value.
_TWO_ASKED, _TWO_GIVEN = 0.1, 0.3
# A cue stands within so many words before or after a value, and so many times as often as at the
# slot that it is told from.
_BEFORE, _AFTER, _CUE_RATIO = 3, 2, 4
# With this many words besides its values, a sentence says for itself what they are.
_ENOUGH_CONTEXT = 5
# Two slots are of different sorts if they share under this part of the words that slots of one sort
# would, provided that those would be at least so many.
_SHARED, _FEWEST_EXPECTED = 0.25, 5


class Answers:
    """Puts questions to a corpus's sentences. `kinds` has the kind of each slot that has one."""

    def __init__(self, corpus: Corpus, kinds: Mapping[str, str]) -> None:
        self._entities = corpus.entities
        self._kinds = [kinds.get(label.slot, "").partition(":")[0] for label in corpus.labels]
        self._places: list[list[tuple[Sentence, int]]] = [[] for _ in corpus.labels]
        self._words: list[Counter[str]] = [Counter() for _ in corpus.labels]
        self._neighbours: list[Counter[tuple[str, bool]]] = [Counter() for _ in corpus.labels]
        self._values: set[Words] = set()
        for sentence in corpus.examples:
            for number, span in enumerate(sentence.spans):
                value = sentence.phrase.words[span.first : span.stop]
                self._places[span.label].append((sentence, number))
                self._words[span.label].update(value)
                self._neighbours[span.label].update(_neighbours(sentence, span))
                self._values.add(value)
        self._values.update(phrase.words for own in corpus.lookups.values() for phrase in own)
        self._labels = [label for label, places in enumerate(self._places) if places]
        self._all = [place for places in self._places for place in places]
        self._knows = corpus.word_counts.__contains__
        self._differ: dict[tuple[int, int], bool] = {}

    def for_batch(self, size: int, random: Random) -> list[Sentence]:
        """The short answers that go with a batch of this many sentences."""
        count = int(_ANSWERS * size + random.random()) if self._labels else 0
        return [self._framed(self._answer(random), random) for _ in range(count)]

    def questioned(self, sentence: Sentence, random: Random) -> Sentence:
        """The sentence, now and then with a question that does not change its meaning."""
        if sentence.asked:
            return sentence._replace(asked=()) if random.random() < _DROP_QUESTION else sentence
        if self._labels and random.random() < _ADD_QUESTION:
            return sentence._replace(asked=self._question(sentence, random))
        return sentence

    def _answer(self, random: Random) -> Sentence:
        label, share = random.choice(self._labels), random.random()
        sentence, number = random.choice(self._places[label])
        if share < _NO_VALUE:
            words = random.choice(NON_ANSWERS[any(map(is_unspaced, sentence.phrase.words))])
            if words not in self._values:
                return Sentence(self._phrase(words), (), None, [], (label,))
        elif share < _NO_VALUE + _FRAGMENT:
            fragment = _fragment(*random.choice(self._all), random)
            return fragment._replace(asked=self._question(fragment, random))
        elif share < _NO_VALUE + _FRAGMENT + _OTHER_SORT:
            other, place = random.choice(self._all)
            bare = _part(other, other.spans[place].first, other.spans[place].stop)
            if self._is_other_sort(bare, bare.spans[0], label):
                return bare._replace(asked=(label,))
        first, *later = sentence.spans[number:]
        goes_on = later and later[0].first - first.stop <= 1 and random.random() < _TWO_GIVEN
        bare = _part(sentence, first.first, later[0].stop if goes_on else first.stop)
        asked = {span.label for span in bare.spans}
        if random.random() < _TWO_ASKED:
            asked.add(random.choice(self._labels))
        return bare._replace(asked=tuple(sorted(asked)))

    def _question(self, sentence: Sentence, random: Random) -> tuple[int, ...]:
        """Any slot that the sentence's values could not be taken for, or else one of its own."""
        asked, spans = random.choice(self._labels), sentence.spans
        context = len(sentence.phrase.words) - sum(stop - first for _, first, stop in spans)
        stands = context >= _ENOUGH_CONTEXT or all(
            self._has_cue(sentence, span, asked) or self._is_other_sort(sentence, span, asked)
            for span in spans
        )
        if spans and not (stands and random.random() < 0.7):
            asked = random.choice(spans).label
        return (asked,)

    def _has_cue(self, sentence: Sentence, span: TokenSpan, asked: int) -> bool:
        own, other = self._neighbours[span.label], self._neighbours[asked]
        ratio = _CUE_RATIO * len(self._places[span.label]) / len(self._places[asked])
        return any(own[each] > max(ratio * other[each], 1) for each in _neighbours(sentence, span))

    def _is_other_sort(self, sentence: Sentence, span: TokenSpan, asked: int) -> bool:
        """Whether a value is clearly none of the slot `asked`, as a date is no city."""
        words = sentence.phrase.words[span.first : span.stop]
        if all(word.isdigit() or word in self._words[asked] for word in words):
            return False
        if (pair := (span.label, asked)) not in self._differ:
            self._differ[pair] = self._are_of_two_sorts(*pair)
        return self._differ[pair]

    def _are_of_two_sorts(self, label: int, asked: int) -> bool:
        if self._entities[label] == self._entities[asked]:
            return False
        if self._kinds[label] and self._kinds[asked]:
            return self._kinds[label] not in self._kinds[asked]  # A date may answer a datetime.
        own, known = self._words[label], self._words[asked]
        # Good and Turing's estimate of the chance that a slot's next word is one that it has had.
        coverage = 1 - sum(count == 1 for count in known.values()) / known.total()
        expected = coverage * own.total()
        shared = sum(count for word, count in own.items() if word in known)
        return expected >= _FEWEST_EXPECTED and shared < _SHARED * expected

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
        head, tail = (self._phrase(() if w in self._values else w) for w in (before, after))
        words, marks = answer.phrase
        return answer._replace(
            phrase=Phrase(head.words + words + tail.words, head.marks + marks + tail.marks),
            spans=_shifted(answer.spans, len(head.words)),
        )

    def _phrase(self, words: Words) -> Phrase:
        """As the model would read them: without punctuation that the examples lack."""
        kept = tuple(word for word in words if self._knows(word) or not is_punctuation(word))
        return Phrase(kept, ((),) * len(kept))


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


def _part(sentence: Sentence, first: int, stop: int) -> Sentence:
    spans = [span for span in sentence.spans if first <= span.first < stop]
    return Sentence(sentence.phrase.part(first, stop), _shifted(spans, -first), sentence.intent, [])


def _shifted(spans: Sequence[TokenSpan], by: int) -> tuple[TokenSpan, ...]:
    return tuple(TokenSpan(label, first + by, stop + by) for label, first, stop in spans)

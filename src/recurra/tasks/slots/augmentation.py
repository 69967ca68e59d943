"""Vary training sentences, so that slots are learnt from their context and not by heart."""

from collections import Counter
from collections.abc import Collection, Sequence
from random import Random
from typing import NamedTuple

from recurra.program.words import TokenSpan, to_tags
from recurra.tasks.slots.asking import with_question
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence
from recurra.tasks.slots.features import ALL_LISTS
from recurra.tasks.slots.noise import Noise
from recurra.text.tokens import is_unspaced

# The chance that a slot gets another of its values, and that a user's list provides that value.
_SWAP = 0.4
_FROM_LOOKUP = 0.5
# A word seen n times is hidden with the chance HIDE_ANY + HIDE_RARE / (HIDE_RARE + n).
_HIDE_ANY = 0.05
_HIDE_RARE = 0.5
# Every value in training is on its entity's list, but a new sentence's often is not. A value seen
# n times is taken off with the chance WITHHOLD_RARE / n, and at least WITHHOLD_ANY.
_WITHHOLD_ANY = 0.1
_WITHHOLD_RARE = 0.8
# The chance that a value passes for one never met: on no list, and with none of its words known.
_WHOLLY_NEW = 0.12
# A new Chinese name is mostly made of known characters, so values are also respelt with others.
_RESPELL = 0.18
# Those two are halved at this many examples, as larger data has rare values of its own to teach it.
_FEW_EXAMPLES = 1000
# The chance that a respelt value also gains characters, and how many at most.
_LENGTHEN = 0.3
_MOST_ADDED = 3


class Varied(NamedTuple):
    """A sentence as the network takes it: each token's word, marks and tag.

    The words at `hidden` pass for unknown. `withheld` has the first token, the stop and the list of
    each value that passes for unlisted. `is_example` is false for a made-up answer.
    """

    words: list[str]
    marks: Sequence[tuple[int, ...]]
    tags: list[int]
    intent: int | None
    hidden: Collection[int] = ()
    withheld: Sequence[tuple[int, int, int]] = ()
    is_example: bool = True


class Augmenter:
    def __init__(self, corpus: Corpus) -> None:
        self._noise, self._first_asked = Noise(corpus), 2 * len(corpus.regexes)
        self._lookups = [corpus.lookups.get(entity, []) for entity in corpus.entities]
        lists = {name: number for number, name in enumerate(corpus.lists)}
        self._lists = [lists.get(entity, -1) for entity in corpus.entities]
        self._hide = {
            word: _HIDE_ANY + _HIDE_RARE / (_HIDE_RARE + count)
            for word, count in corpus.word_counts.items()
        }

        scarcity = _FEW_EXAMPLES / (_FEW_EXAMPLES + len(corpus.sentences))
        self._wholly_new, self._respell = scarcity * _WHOLLY_NEW, scarcity * _RESPELL
        self._characters = list(filter(is_unspaced, corpus.word_counts))

        # A value stays within its intent, because it may be what shows that intent.
        values: dict[tuple[int | None, int], dict[Phrase, None]] = {}
        counts: Counter[tuple[int, tuple[str, ...]]] = Counter()
        for sentence in corpus.sentences:
            for label, first, stop in sentence.spans:
                value = sentence.phrase.part(first, stop)
                values.setdefault((sentence.intent, label), {})[value] = None
                counts[self._lists[label], value.words] += 1
        self._values = {key: list(distinct) for key, distinct in values.items()}
        self._withhold = {key: max(_WITHHOLD_RARE / n, _WITHHOLD_ANY) for key, n in counts.items()}
        for name, phrases in corpus.lookups.items():
            for phrase in phrases:
                self._withhold.pop((lists.get(name, -1), phrase.words), None)

    def unvaried(self, sentence: Sentence) -> Varied:
        words, marks = sentence.phrase
        asked = with_question(marks, sentence.asked, self._first_asked)
        return Varied(list(words), asked, to_tags(sentence.spans, len(words)), sentence.intent)

    def vary(self, sentence: Sentence, random: Random) -> Varied:
        """The sentence with some values swapped, and some words and listings hidden."""
        sentence, chance = self._noise.add(sentence, random), random.random
        words: list[str] = []
        marks: list[tuple[int, ...]] = []
        withheld = []
        hidden: set[int] = set()
        spans, done = [], 0
        for label, first, stop in sentence.spans:
            words += sentence.phrase.words[done:first]
            marks += sentence.phrase.marks[done:first]
            if chance() >= _SWAP:
                value = sentence.phrase.part(first, stop)
            elif self._lookups[label] and chance() < _FROM_LOOKUP:
                value = random.choice(self._lookups[label])
            else:
                value = random.choice(self._values[sentence.intent, label])
            listing = self._lists[label], value.words
            if chance() < self._wholly_new:
                withheld.append((len(words), len(words) + len(value.words), ALL_LISTS))
                hidden.update(range(len(words), len(words) + len(value.words)))
            elif self._characters and is_unspaced(value.words[0]) and chance() < self._respell:
                value = self._respelt(value, random)
            elif chance() < self._withhold.get(listing, _WITHHOLD_ANY):
                withheld.append((len(words), len(words) + len(value.words), self._lists[label]))
            spans.append(TokenSpan(label, len(words), len(words) + len(value.words)))
            words += value.words
            marks += value.marks
            done = stop
        words += sentence.phrase.words[done:]
        marks += sentence.phrase.marks[done:]
        hidden |= {n for n, word in enumerate(words) if chance() < self._hide.get(word, 0)}
        asked = with_question(marks, sentence.asked, self._first_asked)
        return Varied(words, asked, to_tags(spans, len(words)), sentence.intent, hidden, withheld)

    def _respelt(self, value: Phrase, random: Random) -> Phrase:
        """The value with one of its characters replaced, and each other with even chances.

        It may also grow: most Chinese names have two characters, and a longer one must stay whole.
        """
        certain = random.randrange(len(value.words))
        words = [
            random.choice(self._characters)
            if is_unspaced(word) and (number == certain or random.random() < 0.5)
            else word
            for number, word in enumerate(value.words)
        ]
        added = random.randint(1, _MOST_ADDED) if random.random() < _LENGTHEN else 0
        words[certain:certain] = random.choices(self._characters, k=added)
        marks = value.marks[:certain] + ((),) * added + value.marks[certain:]
        return Phrase(tuple(words), marks)

"""Vary training sentences, so that slots are learnt from their context and not by heart."""

from collections import Counter
from random import Random
from typing import NamedTuple

from recurra.tasks.slots.corpus import Corpus, Piece, Sentence
from recurra.tasks.slots.features import phrase
from recurra.tasks.slots.labels import Run, to_tags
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


class Encoded(NamedTuple):
    """A sentence as the network takes it: each token's word, rows of the table, and tag."""

    words: list[str]
    rows: list[tuple[int, ...]]
    tags: list[int]
    intent: int | None


class Augmenter:
    def __init__(self, corpus: Corpus) -> None:
        self._features = corpus.features
        self._lookups = [corpus.lookups.get(entity, []) for entity in corpus.entities]
        lists = {name: number for number, name in enumerate(corpus.features.vocabulary.lists)}
        self._lists = [lists.get(entity, -1) for entity in corpus.entities]
        self._hide = {
            word: _HIDE_ANY + _HIDE_RARE / (_HIDE_RARE + count)
            for word, count in corpus.word_counts.items()
        }

        scarcity = _FEW_EXAMPLES / (_FEW_EXAMPLES + len(corpus.sentences))
        self._wholly_new, self._respell = scarcity * _WHOLLY_NEW, scarcity * _RESPELL
        self._characters = list(filter(is_unspaced, corpus.word_counts))

        # A value stays within its intent, because it may be what shows that intent.
        values: dict[tuple[int | None, int], dict[Piece, None]] = {}
        counts: Counter[tuple[int, str]] = Counter()
        for sentence in corpus.sentences:
            for label, first, stop in sentence.runs:
                value = sentence.piece.part(first, stop)
                values.setdefault((sentence.intent, label), {})[value] = None
                counts[self._lists[label], phrase(value.words)] += 1
        self._values = {key: list(distinct) for key, distinct in values.items()}
        self._withhold = {key: max(_WITHHOLD_RARE / n, _WITHHOLD_ANY) for key, n in counts.items()}
        for name, pieces in corpus.lookups.items():
            for piece in pieces:
                self._withhold.pop((lists.get(name, -1), phrase(piece.words)), None)

    def vary(self, sentence: Sentence, random: Random) -> Encoded:
        """The sentence with some values swapped, and some words and listings hidden."""
        chance = random.random
        words: list[str] = []
        marks: list[tuple[int, ...]] = []
        withheld: set[tuple[int, str]] = set()
        hidden: set[int] = set()
        runs, done = [], 0
        for label, first, stop in sentence.runs:
            words += sentence.piece.words[done:first]
            marks += sentence.piece.marks[done:first]
            if chance() >= _SWAP:
                value = sentence.piece.part(first, stop)
            elif self._lookups[label] and chance() < _FROM_LOOKUP:
                value = random.choice(self._lookups[label])
            else:
                value = random.choice(self._values[sentence.intent, label])
            listing = self._lists[label], phrase(value.words)
            if chance() < self._wholly_new:
                withheld.update((own, listing[1]) for own in self._features.lists_of(value.words))
                hidden.update(range(len(words), len(words) + len(value.words)))
            elif self._characters and is_unspaced(value.words[0]) and chance() < self._respell:
                value = self._respelt(value, random)
            elif chance() < self._withhold.get(listing, _WITHHOLD_ANY):
                withheld.add(listing)
            runs.append(Run(label, len(words), len(words) + len(value.words)))
            words += value.words
            marks += value.marks
            done = stop
        words += sentence.piece.words[done:]
        marks += sentence.piece.marks[done:]
        hidden |= {n for n, word in enumerate(words) if chance() < self._hide.get(word, 0)}
        rows = self._features.rows(words, marks, hidden, withheld)
        return Encoded(words, rows, to_tags(runs, len(words)), sentence.intent)

    def _respelt(self, value: Piece, random: Random) -> Piece:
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
        return Piece(tuple(words), marks)

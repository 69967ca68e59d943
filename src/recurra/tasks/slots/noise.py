"""The slips that real input has and examples lack: typing mistakes, fillers and repeated words."""

from functools import cache
from itertools import product
from random import Random

from recurra.program.words import TokenSpan
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence
from recurra.tasks.slots.features import (
    DISCOURSE_MARKERS,
    EDITING_TERMS,
    HESITATIONS,
    keys_beside,
)
from recurra.text.tokens import is_unspaced

# The chances that a sentence gets a typing mistake, a filler and a repeat.
_MISTYPE, _FILL, _REPEAT = 0.4, 0.14, 0.03
# The chance that a filler opens the sentence, and is not placed anywhere in it.
_OPENING = 0.2
_WITH_COMMA = 0.3
# People hesitate before a value far more often than within it.
_BEFORE_VALUE = 0.8
_SHORTEST_MISTYPED = 3


class Noise:
    """Adds slips to a corpus's sentences, and keeps their slots in place."""

    def __init__(self, corpus: Corpus) -> None:
        # A filler that is a value here, as `ER` is in a hospital, must stay one.
        values = set().union(*corpus.lists.values())
        # Editing terms must end a value. Where the examples use one, it has its own meaning.
        unused = [term for term in EDITING_TERMS if term[0] not in corpus.word_counts]
        # Each kind's fillers, by whether they suit a sentence with unspaced characters.
        self._fillers: dict[bool, list[list[tuple[str, ...]]]] = {False: [], True: []}
        for kind, unspaced in product((HESITATIONS, DISCOURSE_MARKERS, unused), self._fillers):
            if own := [f for f in kind if is_unspaced(f[0]) == unspaced and f not in values]:
                self._fillers[unspaced].append(own)
        self._has_commas = "," in corpus.word_counts
        self._mistype = _MISTYPE * corpus.scarcity

    def add(self, sentence: Sentence, random: Random) -> Sentence:
        """The sentence, now and then with a slip."""
        if random.random() < self._mistype:
            sentence = self._mistyped(sentence, random)
        if random.random() < _REPEAT:
            sentence = _with_repeat(sentence, random)
        if random.random() < _FILL:
            sentence = self._with_filler(sentence, random)
        return sentence

    def _mistyped(self, sentence: Sentence, random: Random) -> Sentence:
        words, marks = sentence.phrase
        place = random.randrange(len(words))
        word = words[place]
        if marks[place]:  # The regex might no longer match.
            return sentence
        if word.isascii() and word.isalpha() and len(word) >= _SHORTEST_MISTYPED:
            word = _slipped(word, random)
        elif is_unspaced(word):
            word = random.choice(_homophones().get(word) or [word])
        return sentence._replace(phrase=Phrase((*words[:place], word, *words[place + 1 :]), marks))

    def _with_filler(self, sentence: Sentence, random: Random) -> Sentence:
        words = sentence.phrase.words
        kinds = self._fillers[any(map(is_unspaced, words))]
        if not kinds:
            return sentence
        filler = random.choice(random.choice(kinds))
        stays_out = filler not in HESITATIONS or random.random() < _BEFORE_VALUE
        if self._has_commas and random.random() < _WITH_COMMA:
            filler += (",",)
        place = 0 if random.random() < _OPENING else random.randint(0, len(words))
        if stays_out:
            place = next((s.first for s in sentence.spans if s.first < place < s.stop), place)
        return _inserted(sentence, place, filler)


def _with_repeat(sentence: Sentence, random: Random) -> Sentence:
    """One or two words outside the slots are said twice."""
    words = sentence.phrase.words
    first = random.randrange(len(words))
    stop = first + random.randint(1, 2)
    if any(span.first < stop and first < span.stop for span in sentence.spans):
        return sentence
    return _inserted(sentence, first, words[first:stop])


def _inserted(sentence: Sentence, place: int, new: tuple[str, ...]) -> Sentence:
    words, marks = sentence.phrase
    count = len(new)
    return sentence._replace(
        phrase=Phrase(
            words[:place] + new + words[place:], marks[:place] + ((),) * count + marks[place:]
        ),
        spans=tuple(
            TokenSpan(label, first + count * (first >= place), stop + count * (stop > place))
            for label, first, stop in sentence.spans
        ),
    )


def _slipped(word: str, random: Random) -> str:
    """A letter is dropped, doubled, swapped with the next, or replaced by a key beside it."""
    place = random.randrange(len(word) - 1)
    a, b = word[place], word[place + 1]
    slips = a, a + b + b, b + a, a + random.choice(keys_beside(b.lower()))
    return word[:place] + random.choice(slips) + word[place + 2 :]


@cache
def _homophones() -> dict[str, list[str]]:
    """For each common character, the others that an input method offers for the same pinyin."""
    from pypinyin import lazy_pinyin

    # The first level of GB 2312 is the 3,755 commonest. Its last row is not full.
    codes = (bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF))
    by_sound: dict[str, list[str]] = {}
    for character in (code.decode("gb2312") for code in codes if code < b"\xd7\xfa"):
        by_sound.setdefault(lazy_pinyin(character)[0], []).append(character)
    return {c: [other for other in own if other != c] for own in by_sound.values() for c in own}

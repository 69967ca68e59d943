"""Texts as the network's labels, and its scores as texts."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest

import numpy as np
from numpy.typing import NDArray

MAX_WORDS = 1000
MAX_WORD_LENGTH = 100

_RARELY = 0.005  # The chance of a new word below which a vocabulary is closed.
_NEW_WORD = math.exp(-10)  # What a word outside a closed vocabulary is multiplied by.
_BEAM = 12
_UNLIKELY = math.log(1e-5)


def tidy(text: str) -> str:
    """`text` in NFC, with one space between words. Fixed-width exports pad with NUL."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def closed_vocabulary(texts: Iterable[str]) -> list[str]:
    """The words of `texts` if further texts will plainly have no others, or else nothing."""
    counts = Counter(word for text in texts for word in text.split())
    # Good and Turing: the next word is new about as often as a word so far has come only once.
    once = sum(count == 1 for count in counts.values())
    few = len(counts) <= MAX_WORDS and all(len(word) <= MAX_WORD_LENGTH for word in counts)
    repeated = once <= _RARELY * counts.total() and counts.total() >= 5 * len(counts)
    return sorted(counts) if few and repeated else []


class Speller:
    """Label `n` is `alphabet[n - 1]`. With `words`, those are preferred to other spellings."""

    def __init__(self, alphabet: str, words: Sequence[str] = ()) -> None:
        self.alphabet, self.words = alphabet, frozenset(words)
        self._labels = {character: label for label, character in enumerate(alphabet, 1)}
        self._beginnings = {f"{word} "[:end] for word in words for end in range(len(word) + 2)}

    def labels(self, text: str) -> list[int]:
        return [self._labels[character] for character in text]

    def text(self, scores: NDArray[np.float32]) -> str:
        """The reading of log-probabilities [frames, labels]."""
        best = scores.argmax(axis=1)
        spelt = best[(np.diff(best, prepend=0) != 0) & (best != 0)]
        text = "".join(self.alphabet[label - 1] for label in spelt)
        if self.words and not self.words.issuperset(text.split()):
            text = self._search(scores)
        return " ".join(text.split())

    def _search(self, scores: NDArray[np.float32]) -> str:
        """CTC's prefix beam search, in which each word outside the vocabulary pays once."""
        # For each text, the probabilities of its paths that end in a blank and in a character.
        beam = {"": [1.0, 0.0]}
        for frame in scores:
            likely = np.argsort(frame[1:])[-_BEAM:]
            likely = likely[frame[1 + likely] > _UNLIKELY]
            options = [(self.alphabet[n], math.exp(frame[1 + n])) for n in likely]
            blank = math.exp(frame[0]) + 1e-30
            grown: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
            for text, (closed, running) in beam.items():
                grown[text][0] += (closed + running) * blank
                word = text[text.rfind(" ") + 1 :]
                for character, chance in options:
                    repeats = text.endswith(character)
                    if repeats:
                        grown[text][1] += running * chance
                    before = closed if repeats else closed + running
                    grown[text + character][1] += before * chance * self._cost(word, character)
            kept = nlargest(_BEAM, grown.items(), key=lambda item: sum(item[1]))
            top = sum(kept[0][1])
            beam = {text: [chance / top for chance in chances] for text, chances in kept}
        return max(beam, key=lambda t: sum(beam[t]) * self._cost(t[t.rfind(" ") + 1 :], " "))

    def _cost(self, word: str, character: str) -> float:
        strays = word in self._beginnings and word + character not in self._beginnings
        return _NEW_WORD if strays and word + character != " " else 1.0

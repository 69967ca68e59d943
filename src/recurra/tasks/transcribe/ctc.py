"""Connectionist temporal classification: texts as labels, the loss, and decoding."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

MAX_WORDS = 1000
MAX_WORD_LENGTH = 100

_RARELY = 0.005  # The chance of a new word below which a vocabulary is closed.
_NEW_WORD = math.exp(-10)  # What a word outside a closed vocabulary is multiplied by.
_BEAM = 12
_UNLIKELY = math.log(1e-5)


def normalise_text(text: str) -> str:
    """`text` in NFC, with one space between words. Fixed-width exports pad with NUL."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def frames_needed(text: str) -> int:
    """CTC takes a frame for each character, and a blank one between two that are the same."""
    return len(text) + sum(map(str.__eq__, text, text[1:]))


def ctc_losses(scores: Tensor, lengths: Sequence[int], texts: Sequence[Sequence[int]]) -> Tensor:
    """Each text's negative log-probability, summed over all the ways of aligning it."""
    steps = torch.tensor(lengths)
    # [time, batch]. Past its end a sample repeats its last frame, which the loss never reads.
    rows = steps.cumsum(0) - steps + torch.arange(max(lengths))[:, None].minimum(steps - 1)
    padded = scores.index_select(0, rows.flatten().to(scores.device)).unflatten(0, rows.shape)
    labels = torch.tensor([label for text in texts for label in text], dtype=torch.int64)
    sizes = torch.tensor([len(text) for text in texts])
    return nn.functional.ctc_loss(padded, labels.to(scores.device), steps, sizes, reduction="none")


def closed_vocabulary(texts: Iterable[str]) -> list[str]:
    """The words of `texts` if further texts will plainly have no others, or else nothing."""
    counts = Counter(word for text in texts for word in text.split())
    # Good and Turing: the next word is new about as often as a word so far has come only once.
    once = sum(count == 1 for count in counts.values())
    few = len(counts) <= MAX_WORDS and all(len(word) <= MAX_WORD_LENGTH for word in counts)
    repeated = once <= _RARELY * counts.total() and counts.total() >= 5 * len(counts)
    return sorted(counts) if few and repeated else []


class LabelCodec:
    """Label `n` is `alphabet[n - 1]`. With `words`, those are preferred to any others."""

    def __init__(self, alphabet: str, words: Sequence[str] = ()) -> None:
        self.alphabet, self.words = alphabet, frozenset(words)
        self._labels = {character: label for label, character in enumerate(alphabet, 1)}
        self._prefixes = {f"{word} "[:end] for word in words for end in range(len(word) + 2)}

    def encode(self, text: str) -> list[int]:
        return [self._labels[character] for character in text]

    def decode(self, scores: NDArray[np.float32]) -> str:
        """The text of log-probabilities [frames, labels]: greedy, unless that leaves `words`."""
        best = scores.argmax(axis=1)
        collapsed = best[(np.diff(best, prepend=0) != 0) & (best != 0)]
        text = "".join(self.alphabet[label - 1] for label in collapsed)
        if self.words and not self.words.issuperset(text.split()):
            text = self._prefix_beam_search(scores)
        return " ".join(text.split())

    def _prefix_beam_search(self, scores: NDArray[np.float32]) -> str:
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
        strays = word in self._prefixes and word + character not in self._prefixes
        return _NEW_WORD if strays and word + character != " " else 1.0

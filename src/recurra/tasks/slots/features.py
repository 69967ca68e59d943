"""What a slot model is told of each word, and of each sentence.

A feature is a template that names it. Training counts the names and keeps their keys, and from then
on generated code looks them up, in training and predicting alike. To add one of a single word, add
a template to `SPELLINGS`, and for a sentence to `TERMS`. One that looks at a token's neighbours
needs a table of its own, as the pairs of characters have.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress
from sys import intern
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurra.kernels.cpu.program import CompiledProgram
from recurra.modelfile.hashing import sorted_keys
from recurra.program import (
    Gazetteer,
    Input,
    KeyTable,
    Lookup,
    Program,
    ProgramBuilder,
    Template,
    WordKind,
    Words,
)
from recurra.program.words import feature_names
from recurra.text.tokens import Tokens, is_punctuation, is_unspaced

WORD = Template("{word}")
SPELLINGS = (
    Template("digits {length:6}", "digits"),
    Template("digits {length:6} from {prefix:1}", "digits"),
    Template("character", "unspaced"),
    Template("symbol", "symbol"),
    Template("letters {length:8}", "letters"),
    *(Template(f"{{prefix:{size}}}-", "letters", shortest=size + 1) for size in (2, 3, 4)),
    *(Template(f"-{{suffix:{size}}}", "letters", shortest=size + 1) for size in (1, 2, 3, 4)),
)
"""What can be told of a word without knowing it: its kind, its length and its ends."""
WITH_NEXT, WITH_PREVIOUS = Template("{word} {next}"), Template("{previous} {word}")
TERMS = (WORD, WITH_PREVIOUS, WITH_NEXT, Template("{prefix:4}-", shortest=4))
"""The features of a whole sentence, for the intents' SVM: words, bigrams and stems."""


def _phrases(text: str) -> list[tuple[str, ...]]:
    return [tuple(phrase.split("_")) for phrase in text.split()]


HESITATIONS = _phrases(
    "um umm ummm uh uhh uhm er erm ehm eh ah ahh hm hmm hmmm mm mmm 嗯 呃 额 唔 啊 哦 诶"
)
DISCOURSE_MARKERS = _phrases("like well you_know so okay 那_个 这_个 就_是 那_什_么")
EDITING_TERMS = _phrases("not no sorry instead_of")
_FILLERS = HESITATIONS, DISCOURSE_MARKERS, EDITING_TERMS
"""Each kind of filler is a list, so that its fillers share their rows."""

HIDDEN_WORD = "\0"
"""Never a token, so it is an unknown word with no other feature."""

# A spelling that one word has, or a pair seen once, tells nothing that the word does not.
_FEWEST_SHARERS = 2
_CACHED_WORDS, _LONGEST_CACHED_WORD = 16_384, 24


KEYBOARD_ROWS = "qwertyuiop asdfghjkl zxcvbnm"
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|^[b-df-hj-np-tv-xz]{5}$|(.)\1{3}|^(..{1,2})\2\2")


@lru_cache(maxsize=256)
def keys_beside(key: str) -> str:
    """The letters that touch this one. Each row lies about half a key right of the one above."""
    rows = KEYBOARD_ROWS.split()
    places = {k: (n + row / 2, row) for row, keys in enumerate(rows) for n, k in enumerate(keys)}
    if key not in places:
        return ""
    x, y = places[key]
    return "".join(
        k for k, (a, b) in places.items() if k != key and max(abs(a - x), abs(b - y)) <= 1
    )


def _is_mashed(word: str) -> bool:
    """Whether plain letters cannot be spoken, or mostly run along a row of the keyboard."""
    if len(word) < 4 or not (word.isascii() and word.isalpha()):
        return False
    runs = (word[n : n + 4] for n in range(min(len(word), 24) - 3))
    along = sum(run in KEYBOARD_ROWS or run[::-1] in KEYBOARD_ROWS for run in runs)
    # `erty` is such a run too, so one alone must be most of the word.
    return along > 1 or (along == 1 and len(word) < 7) or bool(_UNSPEAKABLE.search(word))


def _kind(word: str) -> int:
    if word.isdigit():
        kind = WordKind.DIGITS
    elif is_unspaced(word):
        kind = WordKind.UNSPACED
    else:
        kind = WordKind.LETTERS if word[0].isalpha() else WordKind.SYMBOL
    kind |= WordKind.STARTS_ALPHABETIC * word[0].isalpha()
    kind |= WordKind.STARTS_ALPHANUMERIC * word[0].isalnum()
    kind |= WordKind.PUNCTUATION * is_punctuation(word)
    return kind | WordKind.MASHED * _is_mashed(word)


class _Kinds(dict[str, int]):
    """A cache that, unlike those of `functools`, keeps no long words."""

    __wrapped__ = staticmethod(_kind)

    def __missing__(self, word: str) -> int:
        kind = _kind(word)
        if len(self) < _CACHED_WORDS and len(word) <= _LONGEST_CACHED_WORD:
            self[word] = kind
        return kind


word_kind = _Kinds({HIDDEN_WORD: 0}).__getitem__
"""The `WordKind` of a word."""


def with_kinds(words: Sequence[str]) -> Words:
    return Words(words, list(map(word_kind, words)))


def readable(tokens: Tokens, knows: Callable[[str], bool]) -> Tokens:
    """The tokens less any punctuation that training never saw, and so says nothing of."""
    kept = [not word_kind(word) & WordKind.PUNCTUATION or knows(word) for word in tokens.words]
    if all(kept):
        return tokens
    words, starts, ends = tokens
    return Tokens(
        list(compress(words, kept)), list(compress(starts, kept)), list(compress(ends, kept))
    )


def terms(words: Sequence[str]) -> list[str]:
    """A sentence's distinct terms."""
    return list(map(intern, feature_names(TERMS, with_kinds(words))))


class Unknown(NamedTuple):
    """What training pretends not to know of some sentences' tokens.

    Attributes:
        words: `[tokens]`, true for a word that passes for unknown. It keeps its spellings.
        value_stops: `[tokens]`, where a value that begins here and is on no list stops, or 0.
        value_lists: `[tokens]`, the list that such a value is taken off, or `ALL_LISTS`.
    """

    words: NDArray[np.bool_]
    value_stops: NDArray[np.int64]
    value_lists: NDArray[np.int64]


ALL_LISTS = -1


class Features:
    """The features of tokens that a training set shows, each of which has a row in a table.

    Pairs are neighbouring characters, which stand in for the words of a script without spaces.
    `lists` has each list's entries, and `marks` counts the marks of regexes and questions.
    With `whole_sentence` come the pairs, and the lists of fillers.

    Attributes:
        size: The rows of the table.
        first_match: The rows from here on are those of lists, regexes and questions.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[str]],
        lists: Sequence[Iterable[Sequence[str]]],
        marks: int,
        *,
        whole_sentence: bool,
    ) -> None:
        words = list(dict.fromkeys(chain.from_iterable(sentences)))
        spellings = (name for t in SPELLINGS for name in t.names(with_kinds(words)))
        self._names = {"words": words, "spellings": _shared(spellings)}
        self._tables = [
            KeyTable("words.keys", (WORD,), unknown=True),
            KeyTable("spellings.keys", SPELLINGS),
        ]
        unspaced = set(filter(is_unspaced, words)) if whole_sentence else set()
        names = (n for own in sentences if unspaced for n in WITH_NEXT.names(with_kinds(own)))
        if pairs := _shared(
            name for name in names if name and unspaced.issuperset(name.split(" "))
        ):
            self._names["pairs"] = pairs
            self._tables += [KeyTable("pairs.keys", (t,)) for t in (WITH_NEXT, WITH_PREVIOUS)]
        lists = [*lists, *_FILLERS] if whole_sentence else lists
        self._lists, self._marks = len(lists), marks
        self._keys = {name: sorted_keys(own)[0] for name, own in self._names.items()}
        entries = [{" ".join(entry) for entry in own} for own in lists]
        self._longest = max((e.count(" ") + 1 for own in entries for e in own), default=1)
        self._keys["gazetteer"], order = sorted_keys(chain.from_iterable(entries))
        self._entry_lists = np.arange(len(entries)).repeat(list(map(len, entries)))[order]

        builder = ProgramBuilder()
        lookup = self.emit(builder)
        program = Program(builder.file("features", {}))
        self._first_rows = lookup.first_rows(program)
        *_, self.first_match, _, self.size = self._first_rows
        inputs = ["words", "marks"] if marks else ["words"]
        self._look_up = CompiledProgram(program).function(inputs, [lookup.name])

    def emit(self, b: ProgramBuilder) -> Lookup:
        """Add the operations from a sentence's words to its tokens' rows."""
        for name in self._names:
            b.tensor(f"{name}.keys", self._keys[name], np.uint64)
        gazetteer = None
        if self._lists:
            keys = b.tensor("gazetteer.keys", self._keys["gazetteer"], np.uint64)
            lists = b.tensor("gazetteer.lists", self._entry_lists, np.int32)
            gazetteer = Gazetteer(keys, lists, self._lists, self._longest)
        words = b(Input("words", "words"))
        marks = b(Input("marks", "ids", self._marks)) if self._marks else None
        b(lookup := Lookup("features", words, tuple(self._tables), gazetteer, marks))
        return lookup

    def rows(
        self,
        lengths: Sequence[int],
        words: Sequence[str],
        marks: Sequence[Sequence[int]],
        unknown: Unknown,
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Every token's rows, token after token, and how many each has."""
        (found,) = self._look_up(lengths, with_kinds(words), *([marks] if self._marks else []))
        token, row, first, stop = found.T
        table = np.searchsorted(self._first_rows, row, "right") - 1
        lost = (table == len(self._tables)) & (unknown.value_stops[first] == stop)
        lost &= (unknown.value_lists[first] == ALL_LISTS) | (
            unknown.value_lists[first] == (row - self.first_match) // 4
        )
        for number, own in enumerate(self._tables):
            if side := {WITH_NEXT: 1, WITH_PREVIOUS: -1}.get(own.templates[0]):
                either = unknown.words | np.roll(unknown.words, -side)
                lost |= (table == number) & either[token]
        row = np.where((table == 0) & unknown.words[token], 0, row)[~lost]
        token = token[~lost]
        return row[token.argsort(kind="stable")], np.bincount(token, minlength=len(words))


def _shared(names: Iterable[str | None]) -> list[str]:
    return [name for name, count in Counter(names).items() if name and count >= _FEWEST_SHARERS]

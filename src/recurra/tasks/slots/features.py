"""The one feature function, which training and predicting share.

A token is the sum of some rows of a table. In order, the table has: one row for an unknown word;
one for each word; one for each spelling; two for each pair of characters (its first and second);
four for each list of values (a match's only, first, inner and last token); and two for each group
of regular expressions (a match's first and later tokens).
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Self

import regex

from recurra.modelfile import ModelFile
from recurra.tasks.slots.regexes import PatternError, Patterns
from recurra.text.tokens import TOKEN_PATTERN, Token, is_punctuation, is_unspaced

LONGEST_VALUE = 24
"""The most tokens in a listed value, which bounds the work of matching."""

_CACHED_WORDS = 16_384
_LONGEST_CACHED_WORD = 40
_IN_NUMBER = regex.compile(
    r"[-−–.,:/'](?=\d)(?:(?<=(\d).)|(?<=(?:^|[\s(]).)(?<=[-−–.])|(?<=\p{Han}[-−]))"
)
_ONLY, _FIRST, _INNER, _LAST = range(4)


def spellings(word: str) -> list[str]:
    """What can be told of a word without knowing it: its kind, its length and its ends."""
    if word.isdigit():
        digits = f"digits {min(len(word), 6)}"
        return [digits, f"{digits} from {word[0]}"]
    if is_unspaced(word):
        return ["character"]
    if not word[:1].isalpha():
        return ["symbol"]
    return [
        f"letters {min(len(word), 8)}",
        *(f"{word[:size]}-" for size in (2, 3, 4) if size < len(word)),
        *(f"-{word[-size:]}" for size in (1, 2, 3, 4) if size < len(word)),
    ]


def number_marks(text: str) -> dict[int, str]:
    """The place of each sign or separator in a number, and its form: `-0` or `0.0`, say."""
    return {m.start(): f"{'0' * bool(m[1])}{m[0]}0" for m in _IN_NUMBER.finditer(text)}


def phrase(words: Iterable[str]) -> str:
    return " ".join(words)


@dataclass(frozen=True)
class Vocabulary:
    """What has a row in the table. Pairs and listed values are words joined by spaces."""

    words: list[str]
    spellings: list[str]
    number_marks: list[str] = field(default_factory=list)
    pairs: list[str] = field(default_factory=list)
    lists: Mapping[str, list[str]] = field(default_factory=dict)
    regexes: Mapping[str, list[str]] = field(default_factory=dict)


class Features:
    """Turns words into rows of the table, which has `size` of them. Threads may share it.

    The rows from `first_match` on are those of lists and regular expressions.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.patterns = Patterns(vocabulary.regexes)
        sizes = [
            1,
            len(vocabulary.words),
            len(vocabulary.spellings),
            2 * len(vocabulary.pairs),
            4 * len(vocabulary.lists),
            2 * len(vocabulary.regexes),
        ]
        words, spelt, pairs, self.first_match, self._first_mark, self.size = accumulate(sizes)
        self._words = {word: words + n for n, word in enumerate(vocabulary.words)}
        self._spellings = {name: spelt + n for n, name in enumerate(vocabulary.spellings)}
        self._pairs = {pair: pairs + 2 * n for n, pair in enumerate(vocabulary.pairs)}
        self._number_marks = set(vocabulary.number_marks)
        self._values = _index_values(vocabulary.lists.values())
        self._cached_rows = lru_cache(_CACHED_WORDS)(self._word_rows)

    def readable(self, text: str, tokens: Sequence[Token]) -> list[Token]:
        """The tokens less any punctuation that training never saw, and so says nothing of.

        A sign or separator that it never saw in a number becomes part of that number's token.
        """
        if _IN_NUMBER.search(text):
            tokens = _with_whole_numbers(text, tokens, self._number_marks)
        return [t for t in tokens if t.word in self._words or not is_punctuation(t.word)]

    def lists_of(self, words: Iterable[str]) -> tuple[int, ...]:
        """The numbers of the lists that have these words as a value."""
        return self._values.get(phrase(words), ())

    def knows(self, word: str) -> bool:
        """Whether the word was in a training sentence."""
        return word in self._words

    def has_match(self, rows: Iterable[tuple[int, ...]]) -> bool:
        """Whether any of these tokens is part of a listed value or of a regex's match."""
        return any(own[-1] >= self.first_match for own in rows)

    def rows(
        self,
        words: Sequence[str],
        marks: Sequence[tuple[int, ...]],
        hidden: Container[int] = (),
        withheld: Container[tuple[int, str]] = (),
    ) -> list[tuple[int, ...]]:
        """Each token's rows, given its `marks` from `patterns`.

        Training pretends not to know the words at the `hidden` positions, nor the `withheld`
        values, each of which comes after its list's number.
        """
        short = max(map(len, words), default=0) <= _LONGEST_CACHED_WORD
        rows = list(map(self._cached_rows if short else self._word_rows, words))
        if hidden:
            rows = [(0, *own[1:]) if n in hidden else own for n, own in enumerate(rows)]
        if self._pairs:
            for first, pair in enumerate(pairwise(words)):
                row = self._pairs.get(phrase(pair))
                if row and first not in hidden and first + 1 not in hidden:
                    rows[first] += (row,)
                    rows[first + 1] += (row + 1,)
        if self._values:
            self._add_matches(rows, words, withheld)
        if self.patterns:
            for position, own in enumerate(marks):
                rows[position] += tuple(self._first_mark + mark for mark in own)
        return rows

    def to_json(self) -> dict[str, Any]:
        return {"token_pattern": TOKEN_PATTERN, **vars(self.vocabulary)}

    @classmethod
    def restore(cls, file: ModelFile) -> Self:
        """The features whose `to_json` is the file's setting `features`."""
        # The pattern is stored for readers in other languages. One from a file is never run.
        if file.setting("features.token_pattern", str) != TOKEN_PATTERN:
            raise file.invalid("its token pattern is not one that this version of Recurra knows")
        vocabulary = Vocabulary(
            file.setting("features.words", list[str]),
            file.setting("features.spellings", list[str]),
            file.setting("features.number_marks", list[str]),
            file.setting("features.pairs", list[str]),
            file.setting("features.lists", dict[str, list[str]]),
            file.setting("features.regexes", dict[str, list[str]]),
        )
        if any(v.count(" ") >= LONGEST_VALUE for vs in vocabulary.lists.values() for v in vs):
            raise file.invalid(f"a listed value has more than {LONGEST_VALUE} tokens")
        try:
            return cls(vocabulary)
        except PatternError as error:
            raise file.invalid(str(error).removesuffix(". Simplify it.")) from None

    def _word_rows(self, word: str) -> tuple[int, ...]:
        known = self._spellings
        return self._words.get(word, 0), *(known[s] for s in spellings(word) if s in known)

    def _add_matches(
        self,
        rows: list[tuple[int, ...]],
        words: Sequence[str],
        withheld: Container[tuple[int, str]],
    ) -> None:
        for first, value in enumerate(words):
            last = first
            while (lists := self._values.get(value)) is not None:
                for number in lists:
                    if (number, value) in withheld:
                        continue
                    row = self.first_match + 4 * number
                    if first == last:
                        rows[first] += (row + _ONLY,)
                        continue
                    rows[first] += (row + _FIRST,)
                    for inner in range(first + 1, last):
                        rows[inner] += (row + _INNER,)
                    rows[last] += (row + _LAST,)
                last += 1
                if last == len(words):
                    break
                value = f"{value} {words[last]}"


def _with_whole_numbers(text: str, tokens: Sequence[Token], known: Container[str]) -> list[Token]:
    """Widen the token of a number's first digits over its marks that are not `known`."""
    new = {place: form for place, form in number_marks(text).items() if form not in known}
    joined: list[Token] = []
    for token in tokens:
        form = new.get(token.start - 1)
        if form is None or not joined:
            joined.append(token)
        elif form[0] != "0" or len(joined) == 1:
            joined[-1] = token._replace(start=joined[-1].start)
        else:
            joined[-2:] = [joined[-2]._replace(end=token.end)]
    return joined


def _index_values(lists: Iterable[Iterable[str]]) -> dict[str, tuple[int, ...]]:
    """The numbers of the lists that hold each value. A mere beginning of a value has none."""
    index: dict[str, tuple[int, ...]] = {}
    for number, values in enumerate(lists):
        for value in dict.fromkeys(values):
            index[value] = (*index.get(value, ()), number)
            beginning = value.rpartition(" ")[0]
            while beginning and beginning not in index:
                index[beginning] = ()
                beginning = beginning.rpartition(" ")[0]
    return index

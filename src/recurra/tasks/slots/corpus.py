"""Labelled examples as the network learns them: words, runs of tokens and numbered labels."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from recurra.tasks.slots.data import DataError, Dataset, Example
from recurra.tasks.slots.features import (
    LONGEST_VALUE,
    Features,
    Vocabulary,
    number_marks,
    phrase,
    spellings,
)
from recurra.tasks.slots.labels import Label, Run
from recurra.text.tokens import TextTooLongError, Token, is_unspaced, tokenize

# A spelling that one word has, or a pair seen once, tells nothing that the word does not.
_FEWEST_SHARERS = 2


class Piece(NamedTuple):
    """Some words, with the marks that regular expressions left on each."""

    words: tuple[str, ...]
    marks: tuple[tuple[int, ...], ...]

    def part(self, first: int, stop: int | None) -> "Piece":
        return Piece(self.words[first:stop], self.marks[first:stop])


class Sentence(NamedTuple):
    piece: Piece
    runs: tuple[Run, ...]
    intent: int | None


class Corpus:
    """Training data with everything that is counted from it.

    Without `whole_sentence`, no feature of a token may depend on another token.

    Attributes:
        entities: For each label, the sort of value that fills it.
        lookups: Each entity's values from the user's lists.
        notices: What the user should know about examples that cannot be learnt as given.
    """

    def __init__(self, data: Dataset, *, whole_sentence: bool) -> None:
        self.notices: list[str] = []
        tokenized = [(example, tokens_of(example)) for example in data.examples]
        blank = [example for example, tokens in tokenized if not tokens]
        self._note(blank, "examples have no visible text, and are left out")
        tokenized = [(example, tokens) for example, tokens in tokenized if tokens]
        self.intents = sorted({e.intent for e, _ in tokenized if e.intent is not None})
        labels = {Label(s.slot, s.role, s.group) for e, _ in tokenized for s in e.slots}
        self.labels = sorted(labels, key=repr)
        self.entities = [data.entity_of(label.slot) for label in self.labels]
        if not self.intents and not self.labels:
            raise DataError(
                f"Expected examples with intents or slots, but none of the {len(data.examples):,} "
                "has either. Label them; docs/data.md shows how."
            )

        self.word_counts = Counter(token.word for _, tokens in tokenized for token in tokens)
        regexes = {name: list(group) for name, group in data.regexes.items() if whole_sentence}
        marks = sorted({form for e, _ in tokenized for form in number_marks(e.text).values()})
        self._reader = Features(Vocabulary(list(self.word_counts), [], marks, regexes=regexes))
        self.sentences = self._sentences(tokenized)
        self.lookups = {name: self._pieces(values) for name, values in data.lookups.items()}
        self.features = Features(
            Vocabulary(
                list(self.word_counts),
                _shared(name for word in self.word_counts for name in spellings(word)),
                marks,
                self._pairs() if whole_sentence else [],
                self._lists() if whole_sentence else {},
                regexes,
            )
        )

    def _sentences(self, tokenized: Sequence[tuple[Example, list[Token]]]) -> list[Sentence]:
        intents = {name: number for number, name in enumerate(self.intents)}
        labels = {label: number for number, label in enumerate(self.labels)}
        sentences, inexact = [], []
        for example, tokens in tokenized:
            starts, ends = [token.start for token in tokens], [token.end for token in tokens]
            runs: list[Run] = []
            taken, exact = 0, True
            for span in example.slots:
                first = max(bisect_right(ends, span.start), taken)
                stop = bisect_left(starts, span.end)
                if first < stop:
                    runs.append(Run(labels[Label(span.slot, span.role, span.group)], first, stop))
                    taken = stop
                exact &= first < stop and (starts[first], ends[stop - 1]) == (span.start, span.end)
            if not exact:
                inexact.append(example)
            intent = None if example.intent is None else intents[example.intent]
            sentences.append(Sentence(self._piece(example.text, tokens), tuple(runs), intent))
        self._note(
            inexact, "examples have a slot that cuts a word or number, and learn it with the whole"
        )
        return sentences

    def _piece(self, text: str, tokens: Sequence[Token]) -> Piece:
        marks = self._reader.patterns.marks(text, tokens)
        return Piece(tuple(token.word for token in tokens), tuple(marks))

    def _pieces(self, values: Iterable[str]) -> list[Piece]:
        pieces = (self._piece(text, self._reader.readable(text, tokenize(text))) for text in values)
        return list(dict.fromkeys(piece for piece in pieces if piece.words))

    def _pairs(self) -> list[str]:
        """Neighbouring characters, which stand in for the words of a script without spaces."""
        unspaced = set(filter(is_unspaced, self.word_counts))
        pairs = (pair for sentence in self.sentences for pair in pairwise(sentence.piece.words))
        return _shared(phrase(pair) for pair in pairs if unspaced.issuperset(pair))

    def _lists(self) -> dict[str, list[str]]:
        """Each entity's values: those that the user listed, and those that the examples show."""
        lists = {name: [piece.words for piece in pieces] for name, pieces in self.lookups.items()}
        for sentence in self.sentences:
            for label, first, stop in sentence.runs:
                lists.setdefault(self.entities[label], []).append(sentence.piece.words[first:stop])
        return {
            name: sorted({phrase(words) for words in values if len(words) <= LONGEST_VALUE})
            for name, values in sorted(lists.items())
        }

    def _note(self, examples: Sequence[Example], what: str) -> None:
        if examples:
            where = f" (first at {examples[0].source})" if examples[0].source else ""
            self.notices.append(f"{len(examples):,} {what}{where}.")


def tokens_of(example: Example) -> list[Token]:
    """The example's tokens, or an error that names its line."""
    try:
        return tokenize(example.text)
    except TextTooLongError as error:
        raise DataError(f"{example.source or 'An example'}: {error}") from None


def _shared(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count >= _FEWEST_SHARERS]

"""Labelled examples as the network learns them: words, spans of tokens and numbered labels."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from recurra.errors import DataError
from recurra.program.operations import LONGEST_ENTRY
from recurra.program.words import TokenSpan
from recurra.tasks.slots.data import Dataset, Example
from recurra.tasks.slots.features import Features, readable, terms
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.regexes import Patterns
from recurra.tasks.slots.tokenizer import Tokenizer
from recurra.text.tokens import TextTooLongError, Tokens, check_length


class Phrase(NamedTuple):
    """Some words, with the marks that regular expressions left on each."""

    words: tuple[str, ...]
    marks: tuple[tuple[int, ...], ...]

    def part(self, first: int, stop: int | None) -> "Phrase":
        return Phrase(self.words[first:stop], self.marks[first:stop])


class Sentence(NamedTuple):
    phrase: Phrase
    spans: tuple[TokenSpan, ...]
    intent: int | None
    terms: list[str]


class Corpus:
    """Training data with everything that is counted from it.

    Without `whole_sentence`, no feature of a token may depend on another token.

    Attributes:
        entities: For each label, the sort of value that fills it.
        lookups: Each entity's values from the user's lists.
        lists: Each entity's values: those that the user listed, and those that the examples show.
        notices: What the user should know about examples that cannot be learnt as given.
    """

    def __init__(self, data: Dataset, *, whole_sentence: bool) -> None:
        self.notices: list[str] = []
        check_lengths(data.examples)
        self.tokenizer = Tokenizer.learn(data)
        tokenized = [(example, self.tokenizer(example.text)) for example in data.examples]
        blank = [example for example, tokens in tokenized if not tokens.words]
        self._note(blank, "examples have no visible text, and are left out")
        tokenized = [(example, tokens) for example, tokens in tokenized if tokens.words]
        self.intents = sorted({e.intent for e, _ in tokenized if e.intent is not None})
        labels = {Label(s.slot, s.role, s.group) for e, _ in tokenized for s in e.slots}
        self.labels = sorted(labels, key=repr)
        self.entities = [data.entity_of(label.slot) for label in self.labels]
        if not self.intents and not self.labels:
            raise DataError(
                f"Expected examples with intents or slots, but none of the {len(data.examples):,} "
                "has either. Label them; docs/data.md shows how."
            )

        self.word_counts = Counter(word for _, tokens in tokenized for word in tokens.words)
        self.regexes = Patterns(data.regexes if whole_sentence else {})
        self.sentences = self._sentences(tokenized)
        self.lookups = {name: self._phrases(values) for name, values in data.lookups.items()}
        self.lists = self._lists() if whole_sentence else {}
        self.features = Features(
            [sentence.phrase.words for sentence in self.sentences],
            list(self.lists.values()),
            2 * len(self.regexes),
            with_pairs=whole_sentence,
        )

    def _sentences(self, tokenized: Sequence[tuple[Example, Tokens]]) -> list[Sentence]:
        intents = {name: number for number, name in enumerate(self.intents)}
        labels = {label: number for number, label in enumerate(self.labels)}
        sentences, inexact = [], []
        for example, tokens in tokenized:
            _, starts, ends = tokens
            spans: list[TokenSpan] = []
            taken, exact = 0, True
            for span in example.slots:
                first = max(bisect_right(ends, span.start), taken)
                stop = bisect_left(starts, span.end)
                if first < stop:
                    label = labels[Label(span.slot, span.role, span.group)]
                    spans.append(TokenSpan(label, first, stop))
                    taken = stop
                exact &= first < stop and (starts[first], ends[stop - 1]) == (span.start, span.end)
            if not exact:
                inexact.append(example)
            intent = None if example.intent is None else intents[example.intent]
            phrase = self._phrase(example.text, tokens)
            sentences.append(Sentence(phrase, tuple(spans), intent, terms(phrase.words)))
        self._note(
            inexact, "examples have a slot that cuts a word or number, and learn it with the whole"
        )
        return sentences

    def _phrase(self, text: str, tokens: Tokens) -> Phrase:
        return Phrase(
            tuple(tokens.words),
            tuple(self.regexes.marks(text, self.tokenizer.simplify(text), tokens)),
        )

    def _phrases(self, values: Iterable[str]) -> list[Phrase]:
        knows = self.word_counts.__contains__
        # `Yahoo!` and `Acme Inc.` are also typed without their last mark.
        texts = dict.fromkeys(text for value in values for text in (value, value.rstrip(".!?")))
        phrases = (self._phrase(text, readable(self.tokenizer(text), knows)) for text in texts)
        return list(dict.fromkeys(phrase for phrase in phrases if phrase.words))

    def _lists(self) -> dict[str, set[tuple[str, ...]]]:
        lists = {name: {phrase.words for phrase in own} for name, own in self.lookups.items()}
        for sentence in self.sentences:
            for label, first, stop in sentence.spans:
                lists.setdefault(self.entities[label], set()).add(sentence.phrase.words[first:stop])
        return {
            name: {words for words in values if len(words) <= LONGEST_ENTRY}
            for name, values in sorted(lists.items())
        }

    def _note(self, examples: Sequence[Example], what: str) -> None:
        if examples:
            where = f" (first at {examples[0].source})" if examples[0].source else ""
            self.notices.append(f"{len(examples):,} {what}{where}.")


def check_lengths(examples: Iterable[Example]) -> None:
    """Refuse a text that is too long, with an error that names its line."""
    for example in examples:
        try:
            check_length(example.text)
        except TextTooLongError as error:
            raise DataError(f"{example.source or 'An example'}: {error}") from None

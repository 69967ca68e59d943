"""Labelled examples as the network learns them: words, spans of tokens and numbered labels."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from copy import copy
from functools import cache
from itertools import chain
from typing import NamedTuple, Self, TypeVar

from recurra.errors import DataError
from recurra.program.operations import LONGEST_ENTRY
from recurra.program.words import TokenSpan
from recurra.tasks.slots.asking import MARKS_A_LABEL, REPLIES, Questions
from recurra.tasks.slots.data import Dataset, Example
from recurra.tasks.slots.features import Features, readable, terms
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.regexes import Patterns
from recurra.tasks.slots.tokenizer import Tokenizer
from recurra.text.tokens import TextTooLongError, Tokens, check_length

T = TypeVar("T")

FEWEST_LINES = 2

# More examples than this have new words and slips of their own, and too few epochs to spare for
# invented ones. `Corpus.scarcity` falls from 1 in proportion, and scales their chances.
_ENOUGH_EXAMPLES = 2500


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
    asked: tuple[int, ...] = ()


class Corpus:
    """Training data with everything that is counted from it.

    Without `whole_sentence`, no feature of a token may depend on another token.

    Attributes:
        examples: The sentences that the user labelled. `sentences` begins with them.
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
        phrases = cache(self._phrases)  # Several slots may have the same long list.
        self.lookups = {name: phrases(tuple(values)) for name, values in data.lookups.items()}
        self.examples = self.sentences
        self.scarcity = min(1.0, _ENOUGH_EXAMPLES / max(len(self.examples), 1))
        self._whole_sentence, self._patterns = whole_sentence, dict(data.regexes)
        self._count([])

    def extended(self, logs: Sequence[Sentence]) -> Self:
        """A copy that also has these sentences, which a model has labelled.

        A word or a value of theirs gets a feature only if two of them have it, so that the model
        has not even the hash of what one person typed.
        """
        twin = copy(self)
        twin.sentences = [*self.examples, *logs]
        counts = Counter(word for sentence in logs for word in dict.fromkeys(sentence.phrase.words))
        twin.word_counts = self.word_counts + Counter(
            {w: n for w, n in counts.items() if n >= FEWEST_LINES or w in self.word_counts}
        )
        twin._count(logs)
        return twin

    def phrase(self, text: str) -> Phrase:
        return self._phrase(text, self.tokenizer(text))

    def identity(self) -> dict[str, str]:
        """The examples, for a checkpoint. As digests, or it would show short ones in full."""
        return {
            "the data": digest(
                [(*s[:3], s.asked) for s in self.examples], self.intents, self.labels
            ),
            "the lists and regexes": digest(self.lookups, self._patterns),
        }

    def _count(self, logs: Sequence[Sentence]) -> None:
        self.lists = self._lists(logs) if self._whole_sentence else {}
        self.features = Features(
            [[w for w in s.phrase.words if w in self.word_counts] for s in self.sentences],
            [*self.lists.values(), *(REPLIES if self.lists else ())],
            2 * len(self.regexes) + MARKS_A_LABEL * len(self.labels),
            whole_sentence=self._whole_sentence,
        )

    def _sentences(self, tokenized: Sequence[tuple[Example, Tokens]]) -> list[Sentence]:
        intents = {name: number for number, name in enumerate(self.intents)}
        labels = {label: number for number, label in enumerate(self.labels)}
        sentences, inexact, questions = [], [], Questions(self.labels)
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
            asked = questions.known(example.asked)
            sentences.append(Sentence(phrase, tuple(spans), intent, terms(phrase.words), asked))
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

    def _lists(self, logs: Sequence[Sentence]) -> dict[str, set[tuple[str, ...]]]:
        def values(sentence: Sentence) -> set[tuple[str, tuple[str, ...]]]:
            return {(self.entities[n], sentence.phrase.words[a:b]) for n, a, b in sentence.spans}

        lists = {name: {phrase.words for phrase in own} for name, own in self.lookups.items()}
        for entity, words in chain(*map(values, self.examples), common(map(values, logs))):
            lists.setdefault(entity, set()).add(words)
        return {
            name: {words for words in values if len(words) <= LONGEST_ENTRY}
            for name, values in sorted(lists.items())
        }

    def _note(self, examples: Sequence[Example], what: str) -> None:
        if examples:
            where = f" (first at {examples[0].source})" if examples[0].source else ""
            self.notices.append(f"{len(examples):,} {what}{where}.")


def common(lines: Iterable[Set[T]]) -> set[T]:
    """What enough of some unlabelled lines have for a model to keep its hash."""
    return {item for item, n in Counter(chain.from_iterable(lines)).items() if n >= FEWEST_LINES}


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def check_lengths(examples: Iterable[Example]) -> None:
    """Refuse a text that is too long, with an error that names its line."""
    for example in examples:
        try:
            check_length(example.text)
        except TextTooLongError as error:
            raise DataError(f"{example.source or 'An example'}: {error}") from None

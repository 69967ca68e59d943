"""A trained slot model, which predicts without PyTorch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple, overload

import numpy as np

from recurra import modelfile
from recurra.errors import RecurraError
from recurra.kernels.cpu.crf_decoder import Decoder, Decoding
from recurra.modelfile import ModelFile
from recurra.tasks.slots.bag import Bag
from recurra.tasks.slots.features import Features
from recurra.tasks.slots.labels import Label, inside_tag, legal_moves, tag_count, to_runs
from recurra.tasks.slots.prediction import Prediction, RankedIntent, Slot, TokenScores
from recurra.tasks.slots.scorer import Floats, Scorer, weight
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.values import Resolver, moment
from recurra.text.tokens import Token, tokenize

TASK = "slots"
OUT_OF_SCOPE = "out_of_scope"

_RANKED = 10
# A batch of this many tokens stays in the cache, and bounds the memory of a long list.
_BATCH_TOKENS = 1024


class Reading(NamedTuple):
    """A text as the model reads it: the tokens that count, their words and rows of the table."""

    text: str
    blank: bool
    tokens: list[Token]
    words: list[str]
    rows: list[tuple[int, ...]]


class SlotModel:
    """Finds the intent and the slots of sentences. Any number of threads may share a model.

    Attributes:
        intents: The names of the intents.
        labels: The slots, once for each role and group that they were seen with.
    """

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.intents = file.setting("intents", list[str])
        self.labels = _labels(file)
        if len(set(self.intents)) < len(self.intents) or len(set(self.labels)) < len(self.labels):
            raise file.invalid("an intent or a slot stands in it twice")
        intents, tags = len(self.intents), tag_count(len(self.labels))
        self.features = Features.restore(file)
        self.scorer = Scorer(file, self.features.size, tags, intents)
        terms = file.setting("terms", list[str])
        self.bag = Bag(
            terms,
            weight(file, "bag.rarity", (len(terms),)),
            weight(file, "bag.weight", (len(terms), intents)),
            weight(file, "bag.bias", (intents,)),
        )
        self._whole_sentence = file.setting("whole_sentence", bool)
        self._intent_tags = weight(file, "intent_tags", (intents, tags))
        transitions = weight(file, "crf.transitions", (tags, tags))
        moves, start = legal_moves(len(self.labels))
        self._decoder = Decoder(
            np.where(moves, transitions, -np.inf),
            np.where(start, weight(file, "crf.start", (tags,)), -np.inf),
            weight(file, "crf.end", (tags,)),
        )
        self._synonyms = Synonyms.restore(file)
        self._resolver = Resolver.restore(file)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file,)

    def __repr__(self) -> str:
        return f"<SlotModel of {len(self.intents)} intents and {len(self.labels)} slots>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's one file. If that fails, a file already there is left as it was."""
        modelfile.write(path, self.file)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        text: str,
        *,
        tokens: bool = False,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
    ) -> Prediction: ...

    @overload
    def predict(
        self,
        text: Iterable[str],
        *,
        tokens: bool = False,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
    ) -> list[Prediction]: ...

    def predict(
        self,
        text: str | Iterable[str],
        *,
        tokens: bool = False,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
    ) -> Prediction | list[Prediction]:
        """Read one text, or each of several. `tokens` adds every token's probabilities.

        Dates and times count from `now` in `timezone`: by default, this moment on this machine.
        A text of more than `recurra.text.tokens.MAX_CHARACTERS` raises a `TextTooLongError`.
        """
        needs_clock = self._resolver.kinds or now is not None or timezone is not None
        clock = moment(now, timezone) if needs_clock else None
        if isinstance(text, str) or not isinstance(text, Iterable):
            return self._predict([self.read(text)], tokens, clock)[0]
        batches = _batched(map(self.read, text))
        return [each for batch in batches for each in self._predict(batch, tokens, clock)]

    def read(self, text: str) -> Reading:
        """The model's view of a text."""
        if not isinstance(text, str):
            raise RecurraError(f"Expected a text as a str, but got {type(text).__name__}.")
        every = tokenize(text)
        tokens = self.features.readable(every)
        words = [token.word for token in tokens]
        rows = self.features.rows(words, self.features.patterns.marks(text, tokens))
        return Reading(text, not every, tokens, words, rows)

    def scores(self, readings: Sequence[Reading]) -> tuple[Floats, Floats]:
        """The tags' scores `[tokens, tags]` and the probabilities `[sentences, intents]`."""
        lengths = [len(reading.words) for reading in readings]
        embedded = self.scorer.embed(
            [word for reading in readings for word in reading.words],
            [rows for reading in readings for rows in reading.rows],
        )
        tags, intents = self.scorer(embedded, lengths)
        if self.intents:
            for own, reading in zip(intents, readings, strict=True):
                own += self.bag.scores(reading.words)
            intents = _softmax(intents)
            tags += intents.dot(self._intent_tags).repeat(lengths, 0)
        return tags, intents

    def _predict(
        self, readings: Sequence[Reading], with_tokens: bool, now: datetime | None
    ) -> list[Prediction]:
        tags, intents = self.scores(readings)
        lengths = [len(reading.words) for reading in readings] if len(readings) > 1 else None
        decoding = self._decoder.decode(tags, lengths)
        path = decoding.tags.tolist()
        if with_tokens:
            # A CRF's marginals would let a token's neighbours in, through the legal moves.
            marginals = decoding.marginals if self._whole_sentence else _softmax(tags)
        predictions, first = [], 0
        for reading, probabilities in zip(readings, intents.tolist(), strict=True):
            stop = first + len(reading.words)
            slots = self._slots(reading, path[first:stop], decoding, first)
            if now:
                self._resolver.resolve(reading.text, slots, now)
            prediction = self._sentence(reading, probabilities, slots)
            if with_tokens:
                prediction.tokens = self._token_scores(reading, marginals[first:stop])
            predictions.append(prediction)
            first = stop
        return predictions

    def _sentence(self, reading: Reading, intents: list[float], slots: list[Slot]) -> Prediction:
        if reading.blank or not intents:
            return Prediction(reading.text, None, None, not reading.blank, slots, [])
        order = sorted(range(len(intents)), key=intents.__getitem__, reverse=True)
        ranking = [RankedIntent(self.intents[n], intents[n]) for n in order[:_RANKED]]
        best = ranking[0]
        in_scope = best.intent != OUT_OF_SCOPE
        return Prediction(reading.text, best.intent, best.confidence, in_scope, slots, ranking)

    def _slots(self, reading: Reading, path: list[int], decoding: Decoding, at: int) -> list[Slot]:
        slots = []
        for label, first, stop in to_runs(path):
            name, role, group = self.labels[label]
            start, end = reading.tokens[first].start, reading.tokens[stop - 1].end
            text = reading.text[start:end]
            value = self._synonyms.value(name, text)
            confidence = decoding.span_probability(at + first, at + stop, inside_tag(label))
            slots.append(Slot(name, start, end, text, value, confidence, role, group))
        return slots

    def _token_scores(self, reading: Reading, marginals: Floats) -> list[TokenScores]:
        names = list(map(str, self.labels))
        by_label = np.minimum(marginals[:, 1::2] + marginals[:, 2::2], 1).tolist()
        return [
            TokenScores(reading.text[start:end], start, end, dict(zip(names, own, strict=True)))
            for (_, start, end), own in zip(reading.tokens, by_label, strict=True)
        ]


def _labels(file: ModelFile) -> list[Label]:
    labels = []
    for label in file.setting("labels", list[dict[str, str | None]]):
        if set(label) != set(Label._fields) or label["slot"] is None:
            raise file.invalid("each of its labels should have a slot, a role and a group")
        labels.append(Label(label["slot"], label["role"], label["group"]))
    return labels


def _batched(readings: Iterable[Reading]) -> Iterator[list[Reading]]:
    batch: list[Reading] = []
    size = 0
    for reading in readings:
        batch.append(reading)
        size += len(reading.words) + 1
        if size >= _BATCH_TOKENS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _softmax(scores: Floats) -> Floats:
    shares: Floats = np.exp(scores - np.maximum.reduce(scores, 1, keepdims=True))
    shares /= np.add.reduce(shares, 1, keepdims=True)
    return shares

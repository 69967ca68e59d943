"""A trained slot model, which predicts without PyTorch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import NamedTuple, Self, overload

import numpy as np

from recurra.errors import RecurraError
from recurra.kernels.cpu.crf_decoder import Decoder, Decoding
from recurra.modelfile import ModelFile
from recurra.tasks.base import Model
from recurra.tasks.batching import filled_batches
from recurra.tasks.slots.calibration import Calibration
from recurra.tasks.slots.features import Features
from recurra.tasks.slots.labels import Label, Run, inside_tag, legal_moves, tag_count, to_runs
from recurra.tasks.slots.prediction import Prediction, RankedIntent, Slot, TokenScores
from recurra.tasks.slots.scope import Scope, check_threshold, is_strange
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


class SlotModel(Model):
    """Finds the intent and the slots of sentences. Any number of threads may share a model.

    Attributes:
        intents: The names of the intents.
        labels: The slots, once for each role and group that they were seen with.
    """

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.intents = file.setting("intents", list[str])
        self.labels = _labels(file)
        if len(set(self.intents)) < len(self.intents) or len(set(self.labels)) < len(self.labels):
            raise file.invalid("an intent or a slot stands in it twice")
        intents, tags = len(self.intents), tag_count(len(self.labels))
        self.features = Features.restore(file)
        self._calibration = Calibration.restore(file)
        self.scorer = Scorer(
            file, self.features.size, tags, intents, self._calibration.intent_scale
        )
        self._whole_sentence = file.setting("whole_sentence", bool)
        transitions = weight(file, "crf.transitions", (tags, tags))
        moves, start = legal_moves(len(self.labels))
        self._decoder = Decoder(
            np.where(moves, transitions, -np.inf),
            np.where(start, weight(file, "crf.start", (tags,)), -np.inf),
            weight(file, "crf.end", (tags,)),
        )
        self._synonyms = Synonyms.restore(file)
        self._resolver = Resolver.restore(file)
        self._scope = Scope.restore(file)

    def __repr__(self) -> str:
        return f"<SlotModel of {len(self.intents)} intents and {len(self.labels)} slots>"

    def with_scope_threshold(self, threshold: float) -> Self:
        """A copy that may mark this share of proper sentences out of scope. 0 accepts them all."""
        scope = {**self.file.settings["scope"], "threshold": float(check_threshold(threshold))}
        return type(self)(replace(self.file, settings={**self.file.settings, "scope": scope}))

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
        batches = filled_batches(map(self.read, text), lambda r: len(r.words) + 1, _BATCH_TOKENS)
        return [each for batch in batches for each in self._predict(batch, tokens, clock)]

    def read(self, text: str) -> Reading:
        """The model's view of a text."""
        if not isinstance(text, str):
            raise RecurraError(f"Expected a text as a str, but got {type(text).__name__}.")
        every = tokenize(text)
        tokens = self.features.readable(text, every)
        words = [token.word for token in tokens]
        rows = self.features.rows(words, self.features.patterns.marks(text, tokens))
        return Reading(text, not every, tokens, words, rows)

    def probabilities(self, reading: Reading) -> tuple[Floats, Floats]:
        """Those of each token's tags `[tokens, tags]`, and of the intents `[intents]`."""
        tags, intents = self.scorer([reading.words], reading.rows)
        return self._marginals(tags, self._decoder.decode(tags)), intents[0, 0]

    def _marginals(self, tags: Floats, decoding: Decoding) -> Floats:
        # A CRF's marginals would let a token's neighbours in, through the legal moves.
        return decoding.marginals if self._whole_sentence else _softmax(tags)

    def _predict(
        self, readings: Sequence[Reading], with_tokens: bool, now: datetime | None
    ) -> list[Prediction]:
        words = [reading.words for reading in readings]
        tags, intents = self.scorer(words, [rows for reading in readings for rows in reading.rows])
        decoding = self._decoder.decode(tags, list(map(len, words)) if len(words) > 1 else None)
        path = decoding.tags.tolist()
        if with_tokens:
            marginals = self._marginals(tags, decoding)
        predictions, first = [], 0
        for reading, (chances, margins) in zip(readings, intents.tolist(), strict=True):
            stop = first + len(reading.words)
            runs = list(to_runs(path[first:stop]))
            slots = [self._slot(reading, run, decoding, first) for run in runs]
            if now:
                self._resolver.resolve(reading.text, slots, now)
            familiar = self._familiarity(reading, runs, margins) >= self._scope.threshold
            prediction = self._sentence(reading, chances, slots, familiar)
            if with_tokens:
                prediction.tokens = self._token_scores(reading, marginals[first:stop])
            predictions.append(prediction)
            first = stop
        return predictions

    def _sentence(
        self, reading: Reading, chances: list[float], slots: list[Slot], familiar: bool
    ) -> Prediction:
        if reading.blank or not chances:
            return Prediction(reading.text, None, None, familiar and not reading.blank, slots, [])
        order = sorted(range(len(chances)), key=chances.__getitem__, reverse=True)
        ranking = [RankedIntent(self.intents[n], chances[n]) for n in order[:_RANKED]]
        best = ranking[0]
        in_scope = familiar and best.intent != OUT_OF_SCOPE
        return Prediction(reading.text, best.intent, best.confidence, in_scope, slots, ranking)

    def _familiarity(self, reading: Reading, runs: list[Run], margins: list[float]) -> float:
        features = self.features
        if is_strange(reading.words, features.knows) and not (
            features.has_match(reading.rows) or self._scope.has_seen(reading.words, runs)
        ):
            return self._scope.strange_share
        fit = self._scope.fit(reading.words, runs, max(margins, default=0.0))
        return self._scope.familiarity(fit)

    def _slot(self, reading: Reading, run: Run, decoding: Decoding, at: int) -> Slot:
        label, first, stop = run
        name, role, group = self.labels[label]
        start, end = reading.tokens[first].start, reading.tokens[stop - 1].end
        text = reading.text[start:end]
        value = self._synonyms.value(name, text)
        probability = decoding.span_probability(at + first, at + stop, inside_tag(label))
        return Slot(name, start, end, text, value, self._calibration.slot(probability), role, group)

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


def _softmax(scores: Floats) -> Floats:
    shares: Floats = np.exp(scores - np.maximum.reduce(scores, 1, keepdims=True))
    shares /= np.add.reduce(shares, 1, keepdims=True)
    return shares

"""A trained slot model, which predicts without PyTorch."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.kernels.cpu.program import CompiledProgram, Function
from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import KeySet
from recurra.program import Program, ValueType
from recurra.tasks.base import Model, Standalone
from recurra.tasks.batching import filled_batches
from recurra.tasks.slots.asking import (
    LONGEST_ANSWER,
    MARKS_A_LABEL,
    Asked,
    Questions,
    is_gibberish,
    is_short_answer,
    with_question,
)
from recurra.tasks.slots.features import readable, with_kinds
from recurra.tasks.slots.labels import Label, tag_count
from recurra.tasks.slots.negation import CUE_WORDS, Negation, blanked
from recurra.tasks.slots.prediction import OUT_OF_SCOPE, Prediction, RankedIntent, Slot, TokenScores
from recurra.tasks.slots.regexes import PatternError, Patterns
from recurra.tasks.slots.settings import check_threshold
from recurra.tasks.slots.synonyms import Synonyms
from recurra.tasks.slots.tokenizer import Tokenizer
from recurra.tasks.slots.values import Resolver
from recurra.text.clock import moment
from recurra.text.tokens import Tokens
from recurra.text.vectors.table import MAX_WORD, Vectors

if TYPE_CHECKING:
    from recurra.tasks.slots.lists import Lists, Lookups
    from recurra.tasks.slots.matching import Matcher
    from recurra.tasks.slots.spotting import Spotter

TASK = "slots"

# How sure the rest of a sentence must be of its intent to stand beside a refusal.
_STANDS_ALONE = 0.8
# In a model that never learnt of questions, what an asked slot gains to begin at the first word.
_ASKED_SCORE = 5.0
_LISTED = "gazetteer.keys"
# Enough tokens to share among threads, and few enough to bound the memory of a long list.
_BATCH_TOKENS = 4096


class Reading(NamedTuple):
    """A text as the model reads it: its tokens, their regexes' marks, and the labels asked for."""

    text: str
    blank: bool
    tokens: Tokens
    marks: Sequence[tuple[int, ...]]
    asked: tuple[int, ...] = ()


class SlotModel(Model):
    """Finds the intent and the slots of sentences. Any number of threads may share a model.

    Attributes:
        intents: The names of the intents.
        labels: The slots, once for each role and group that they were seen with.
        slots: Their names, and those of the slots that only a rule finds.
        lists: The closed lists, with any that `with_lookups` added. None if there are none.
        matcher: The rules for slots that need no examples, or None.
        vocabulary: Tells whether a word was in a training sentence.
        listed: Tells whether words, joined by spaces, are a listed value. None without lists.
        fallback: The thresholds of the Rasa project that it learnt from, for `/model/parse`.
        kinds: The kind of each slot that has one.
        slotless_intents: Those that no example gives a slot, such as `greet`, though others have.
        knows_asked: Whether the network takes `asked`, as those from version 0.3 on do.
        ranking_length: How many intents a prediction ranks.
    """

    program: Program
    ranking_length = 10

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.intents = file.setting("intents", list[str])
        self.labels = _labels(file)
        if len(set(self.intents)) < len(self.intents) or len(set(self.labels)) < len(self.labels):
            raise file.invalid("an intent or a slot stands in it twice")
        self.questions = Questions(self.labels)
        self.knows_asked = "knows_asked" in file.settings and file.setting("knows_asked", bool)
        self.tokenizer = Tokenizer.restore(file)
        try:
            self.regexes = Patterns(file.setting("regexes", dict[str, list[str]]))
        except PatternError as error:
            raise file.invalid(str(error).removesuffix(". Simplify it.")) from None
        self.vocabulary = KeySet(file.keys("words.keys"))
        self.listed = KeySet(file.keys(_LISTED)) if _LISTED in file.tensors else None
        self._knows_mark = lru_cache(256)(self.vocabulary.__contains__)
        self.vectors = Vectors.restore(file)
        self.synonyms = Synonyms.restore(file, self.tokenizer)
        self.lists = self._own_lists if file.settings.keys() & {"closed", "matched"} else None
        self.matcher: Matcher | None = None
        if "matched" in file.settings:
            from recurra.tasks.slots import matching

            self.matcher = matching.Matcher.restore(file, self.tokenizer)
        matched = self.matcher.rules if self.matcher else ()
        self.slots = sorted({label.slot for label in self.labels}.union(matched))
        self.questions.numbers = {name: [] for name in matched} | self.questions.numbers
        self._resolver = Resolver.restore(file)
        self.kinds = self._resolver.kinds
        knows_slotless = "slotless_intents" in file.settings
        self.slotless_intents = (
            file.setting("slotless_intents", list[str]) if knows_slotless else []
        )
        has_fallback = "fallback" in file.settings
        self.fallback = file.setting("fallback", dict[str, float]) if has_fallback else {}
        threshold = file.setting("scope_threshold", float, minimum=0)
        if threshold > 1:
            raise file.invalid("its scope threshold should be at most 1")
        self._scope_threshold = float(np.float32(threshold))  # rounded as a familiarity is
        self._negation = Negation.restore(file)

        self.program = Program(file)
        inputs = {"words": ValueType("words", 0)}
        self._first_asked = 2 * len(self.regexes)
        if marks := self._first_asked + self.knows_asked * MARKS_A_LABEL * len(self.labels):
            inputs["marks"] = ValueType("ids", marks)
        if self.vectors:
            inputs["pieces"] = ValueType("ids", len(self.vectors))
        results = {
            "slots": ValueType("spans", len(self.labels)),
            "familiarity": ValueType("floats", 1, per_sentence=True),
        }
        if self.intents:
            results["intents"] = ValueType("floats", len(self.intents), per_sentence=True)
        tags = ValueType("floats", tag_count(len(self.labels)))
        self.program.expect(inputs | results | {"scores": tags, "marginals": tags})
        self.exported = [name for name in ("intents", "slots") if name in results] + ["scores"]
        self.inputs, self._results = tuple(inputs), tuple(results)
        self._function = lru_cache(None)(CompiledProgram(self.program).function)
        self._answer = self.function(self._results)

    def __repr__(self) -> str:
        return f"<SlotModel of {len(self.intents)} intents and {len(self.labels)} slots>"

    def with_scope_threshold(self, threshold: float) -> Self:
        """A copy that may mark this share of proper sentences out of scope. 0 accepts them all."""
        settings = {**self.file.settings, "scope_threshold": float(check_threshold(threshold))}
        twin = type(self)(replace(self.file, settings=settings))
        twin.lists = self.lists
        return twin

    def with_lookups(self, lookups: "Lookups") -> Self:
        """A copy that also knows these names, for as many calls as you like. No file keeps them."""
        lists, twin = (self.lists or self._own_lists).with_lookups(lookups, self.slots), copy(self)
        twin.lists, twin._spotter = lists, self._spotter
        return twin

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        text: str,
        *,
        asked: Asked = None,
        tokens: bool = False,
        lookups: "Lookups | None" = None,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
    ) -> Prediction: ...

    @overload
    def predict(
        self,
        text: Iterable[str],
        *,
        asked: Asked = None,
        tokens: bool = False,
        lookups: "Lookups | None" = None,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
    ) -> list[Prediction]: ...

    def predict(
        self,
        text: str | Iterable[str],
        *,
        asked: Asked = None,
        tokens: bool = False,
        lookups: "Lookups | None" = None,
        now: datetime | str | None = None,
        timezone: tzinfo | str | None = None,
    ) -> Prediction | list[Prediction]:
        """Read one text, or each of several. `tokens` adds every token's probabilities.

        `asked` names the slots that the bot has just asked for, so that `Denver` can be an answer.
        Dates and times count from `now` in `timezone`: by default, this moment on this machine.
        `lookups` adds to slots' lists for this call: each is some names, or `{name: id}`.
        A text of more than `recurra.text.tokens.MAX_CHARACTERS` raises a `TextTooLongError`.
        """
        self = self if lookups is None else self.with_lookups(lookups)
        needs_clock = self._resolver.kinds or now is not None or timezone is not None
        clock = moment(now, timezone) if needs_clock else None
        labels = self.questions.checked(asked)
        if isinstance(text, str) or not isinstance(text, Iterable):
            return self._predict([self.read(text, labels)], tokens, clock)[0]
        readings = (self.read(each, labels) for each in text)
        batches = filled_batches(readings, lambda r: len(r.tokens.words) + 1, _BATCH_TOKENS)
        return [each for batch in batches for each in self._predict(batch, tokens, clock)]

    def read(self, text: str, asked: tuple[int, ...] = ()) -> Reading:
        """The model's view of a text that answers a question about the labels of these numbers."""
        if not isinstance(text, str):
            raise RecurraError(f"Expected a text as a str, but got {type(text).__name__}.")
        tokens = every = self.tokenizer(text)
        if not "".join(tokens.words).isalnum():
            tokens = readable(every, self._knows_mark)
        marks: Sequence[tuple[int, ...]] = ()
        if self.regexes.sources:
            marks = self.regexes.marks(text, self.tokenizer.simplify(text), tokens)
        return Reading(text, not every.words, tokens, marks, asked)

    def function(self, outputs: Sequence[str], given: Sequence[str] = ()) -> Function:
        """The native function from `arguments`, and any `given` values, to these of the program."""
        return self._function((*self.inputs, *given), tuple(outputs))

    def results(self, with_tokens: bool) -> tuple[str, ...]:
        """The values of the program that a prediction is made from."""
        return (*self._results, "marginals") if with_tokens else self._results

    def arguments(self, readings: Sequence[Reading]) -> list[Any]:
        """The sentences' lengths, and then the program's inputs."""
        lengths: list[int] = []
        words: list[str] = []
        for reading in readings:
            lengths.append(len(reading.tokens.words))
            words += reading.tokens.words
        arguments: list[Any] = [lengths, with_kinds(words)]
        if "marks" in self.inputs:
            arguments.append([marks for reading in readings for marks in self._marks(reading)])
        if self.vectors:
            arguments.append(list(map(self.vectors.numbers, words)))
        return arguments

    def export_metadata(self) -> dict[str, Any]:
        metadata = {
            "intents": self.intents,
            "labels": [label._asdict() for label in self.labels],
            "max_characters": self.max_characters,
            **self.tokenizer.export_metadata(),
            "corrections": self._negation and self._negation.export_metadata(),
            "regexes": list(self.regexes.sources.values()),
            "longest_answer": LONGEST_ANSWER,
            "asked": {
                name: [self._first_asked + MARKS_A_LABEL * label for label in labels]
                for name, labels in self.questions.numbers.items()
                if self.knows_asked
            },
        }
        if self.vectors:
            metadata |= {"pieces": self.vectors.keys, "longest_word": MAX_WORD}
        return metadata

    def export_warnings(self) -> list[str]:
        listed = self.lists.by_slot if self.lists else ()
        matched = self.matcher.rules if self.matcher else ()
        differences = [
            (listed, "gives only the network's spans, with no ids and no check against a list"),
            (matched, "has no matches of regexes, lists or kinds"),
        ]
        return [
            f"For {', '.join(sorted(slots))}, the export {what}. For those, use `recurra serve`."
            for slots, what in differences
            if slots
        ]

    def standalone(self) -> Standalone:
        from recurra.tasks.slots.standalone import standalone

        return standalone(self)

    def _marks(self, reading: Reading) -> Sequence[tuple[int, ...]]:
        marks = reading.marks or [()] * len(reading.tokens.words)
        return with_question(marks, reading.asked, self._first_asked) if self.knows_asked else marks

    @cached_property
    def _own_lists(self) -> "Lists":
        from recurra.tasks.slots.lists import Lists  # Most models never wait for this import.

        return Lists.restore(self.file, self.tokenizer, self.synonyms)

    @cached_property
    def _spotter(self) -> "Spotter":
        from recurra.tasks.slots.spotting import Spotter

        return Spotter(self, self._own_lists)

    def _predict(
        self, readings: Sequence[Reading], with_tokens: bool, now: datetime | None
    ) -> list[Prediction]:
        predictions = self._literally(readings, with_tokens)
        for number, reading in enumerate(readings):
            if self._negation and not CUE_WORDS.isdisjoint(reading.tokens.words):
                predictions[number] = self._negated(
                    self._negation, predictions[number], reading.asked, with_tokens
                )
            if self.lists:
                self.lists.resolve(predictions[number].slots)
            if now:
                self._resolver.resolve(predictions[number].text, predictions[number].slots, now)
            predictions[number].text = reading.text
        return predictions

    def _literally(self, readings: Sequence[Reading], with_tokens: bool) -> list[Prediction]:
        """What the program, the lists and the rules make of the sentences."""
        if not (lists := self.lists):
            return self.decoded(with_tokens, readings)
        predictions = self._spotter.predict(readings, lists, with_tokens)
        if self.matcher:
            for reading, found in zip(readings, predictions, strict=True):
                self.matcher.add(found, lists, partial(self._alone, reading.asked), self._is_sure)
        return predictions

    def _alone(self, asked: tuple[int, ...], text: str) -> Prediction:
        """What the program alone makes of a text."""
        return self.decoded(False, [self.read(text, asked)])[0]

    def _is_sure(self, slot: Slot) -> bool:
        """Whether a slot's text is one of the values that the model knows for that slot."""
        is_trained = self._spotter.knows(slot.slot, self.read(slot.text).tokens.words)
        return is_trained or bool(self.lists and self.lists.has(slot))

    def decoded(
        self,
        with_tokens: bool,
        readings: Sequence[Reading],
        changed: list[NDArray[Any]] | None = None,
    ) -> list[Prediction]:
        """What the program makes of the sentences, or what these `changed` results say."""
        answer = self.function(self.results(True)) if with_tokens else self._answer
        if changed:
            results = changed
        elif self.knows_asked or not any(reading.asked for reading in readings):
            results = answer(*self.arguments(readings))
        else:
            results = self._favouring_asked(readings, with_tokens)
        spans, familiarities = results[0].tolist(), results[1].tolist()
        chances = results[2].tolist() if self.intents else [[]] * len(readings)
        predictions, first = [], 0
        for reading, (familiarity,), own in zip(readings, familiarities, chances, strict=True):
            stop = first + len(reading.tokens.words)
            slots = self._slots(reading, spans[first:stop])
            familiar = familiarity >= self._scope_threshold
            if reading.asked and self._scope_threshold:
                familiar = familiar or is_short_answer(reading.tokens, slots)
                familiar = familiar and not is_gibberish(reading.tokens)
            prediction = self._sentence(reading, own, slots, familiar)
            if with_tokens:
                prediction.tokens = self._token_scores(reading, results[-1][first:stop])
            predictions.append(prediction)
            first = stop
        return predictions

    def _favouring_asked(self, readings: Sequence[Reading], with_tokens: bool) -> list[Any]:
        """The results of a network that does not take `asked`, after a change to its scores."""
        arguments, first = self.arguments(readings), 0
        (scores,) = self.function(("scores",))(*arguments)
        for reading in readings:
            for label in reading.asked if reading.tokens.words else ():
                scores[first][2 * label + 1] += _ASKED_SCORE
            first += len(reading.tokens.words)
        return self.function(self.results(with_tokens), given=("scores",))(*arguments, scores)

    def _negated(
        self, negation: Negation, found: Prediction, asked: tuple[int, ...], with_tokens: bool
    ) -> Prediction:
        """The prediction after corrections, whose text is blank where they took something back."""
        text, simplify = found.text, self.tokenizer.simplify
        for corrections in negation.corrections(simplify(text), found.slots):
            rest = blanked(text, [each for own in corrections for each in own.stretches])
            (again,) = self._literally([self.read(rest, asked)], with_tokens)
            found.approximate = again.approximate = found.approximate or again.approximate
            kept = [slot for slot in found.slots if rest[slot.start] != " "]
            needed = {own.replaced for own in corrections} - {None}
            if not rest.strip():  # All that was said is what is not meant.
                found.slots = []
            elif needed <= {slot.slot for slot in again.slots}:
                found = again
            elif needed <= {slot.slot for slot in kept}:  # The new value needs the old context.
                found.slots = kept
            else:
                continue
            break
        if found.in_scope and found.intent is not None and self._scope_threshold:
            text = found.text
            if clauses := negation.refusals(simplify(text), found.slots, found.intent):
                parts = blanked(text, clauses), " ".join(text[start:end] for start, end in clauses)
                rest_alone, refused = self._literally(list(map(self.read, parts)), False)
                found.in_scope = _stands(rest_alone, refused, found.intent)
                found.approximate |= rest_alone.approximate or refused.approximate
        return found

    def _sentence(
        self, reading: Reading, chances: list[float], slots: list[Slot], familiar: bool
    ) -> Prediction:
        if reading.blank or not chances:
            return Prediction(reading.text, None, None, familiar and not reading.blank, slots, [])
        order = sorted(range(len(chances)), key=chances.__getitem__, reverse=True)
        ranking = [RankedIntent(self.intents[n], chances[n]) for n in order[: self.ranking_length]]
        best = ranking[0]
        in_scope = familiar and best.intent != OUT_OF_SCOPE
        return Prediction(reading.text, best.intent, best.confidence, in_scope, slots, ranking)

    def _slots(self, reading: Reading, spans: list[list[float]]) -> list[Slot]:
        slots, (_, starts, ends) = [], reading.tokens
        for first, (label, length, confidence) in enumerate(spans):
            if length:
                name, role, group = self.labels[int(label)]
                start, end = starts[first], ends[first + int(length) - 1]
                text = reading.text[start:end]
                value = self.synonyms.value(name, text)
                slots.append(Slot(name, start, end, text, value, confidence, role, group))
        return slots

    def _token_scores(self, reading: Reading, marginals: NDArray[Any]) -> list[TokenScores]:
        names = list(map(str, self.labels))
        by_label = np.minimum(marginals[:, 1::2] + marginals[:, 2::2], 1).tolist()
        return [
            TokenScores(reading.text[start:end], start, end, dict(zip(names, own, strict=True)))
            for _, start, end, own in zip(*reading.tokens, by_label, strict=True)
        ]


def _stands(rest: Prediction, refused: Prediction, intent: str) -> bool:
    """Whether the intent comes from beside a refusal: `Book a seat to Oslo, I don't want a bus`."""
    by_rest, by_refused = (
        each.ranking[0].confidence if each.intent == intent else 0.0 for each in (rest, refused)
    )
    if rest.slots:  # Any confidence will do, if the refusal is about something else.
        return rest.in_scope and (by_rest >= _STANDS_ALONE or by_rest > by_refused == 0)
    return rest.in_scope and by_rest >= _STANDS_ALONE and by_rest > by_refused


def _labels(file: ModelFile) -> list[Label]:
    labels = []
    for label in file.setting("labels", list[dict[str, str | None]]):
        if set(label) != set(Label._fields) or label["slot"] is None:
            raise file.invalid("each of its labels should have a slot, a role and a group")
        labels.append(Label(label["slot"], label["role"], label["group"]))
    return labels

"""A slot model's page: each token's slot, the intent, and what they rest on."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np

from recurra.explain import check_tokens, gates
from recurra.explain.influence import answers, likeliest, log_odds
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.program import Function, numpy_layer
from recurra.program import Recurrent
from recurra.tasks.slots.asking import Asked
from recurra.tasks.slots.features import HIDDEN_WORD
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.model import Reading, SlotModel

_SLOTS, _INTENTS = 3, 5
_READ_AT_EVERY_TOKEN = ("projection.", "dense.", "recurrent.", "tags.", "crf.")


def describe(
    model: SlotModel, text: str, now: datetime | str | None = None, asked: Asked = None
) -> dict[str, Any]:
    reading = model.read(text, model.questions.checked(asked))
    names = [str(model.labels[label]) for label in reading.asked]
    tensors = model.file.tensors.items()
    weights = sum(each.size for name, each in tensors if name.startswith(_READ_AT_EVERY_TOKEN))
    check_tokens(len(reading.tokens.words), weights)
    prediction = model.predict(text, now=now, asked=names)

    spans, decoded = [], np.zeros(len(reading.tokens.words), np.intp)
    for slot in prediction.slots:
        label = Label(slot.slot, slot.role, slot.group)
        own = [n for n, start in enumerate(reading.tokens.starts) if slot.start <= start < slot.end]
        if not own:  # A regex may match within a token.
            continue
        decoded[own] = model.labels.index(label) + 1 if label in model.labels else 0
        value = None if slot.value == slot.text else str(slot.value)
        spans.append({"first": own[0], "stop": own[-1] + 1, "name": str(label), "value": value})

    layer = next((each for each in model.program.operations if isinstance(each, Recurrent)), None)
    encoder = layer and numpy_layer(model.program, layer)
    content = {
        "facts": ["slot model", *(gates.facts(encoder) if encoder else ["no recurrent cell"])],
        "notes": list(_notes(model, reading, prediction.in_scope)),
        "hiding": "A hidden token is read as an unknown word, with no spelling and no vector.",
        "tokens": [
            {"text": text[start:end], "unknown": word not in model.vocabulary}
            for word, start, end in zip(*reading.tokens, strict=True)
        ],
        "spans": spans,
        **_answers(model, reading, decoded.tolist()),
    }
    if layer and encoder:
        (inputs,) = model.function([layer.x])(*model.arguments([reading]))
        return content | {"panels": gates.watch(encoder, inputs)}
    return content | {"stateless": "This model has no cell: it reads each token by itself."}


def _each_hidden(model: SlotModel, reading: Reading) -> Iterator[Reading]:
    """The reading without each token in turn, which its neighbours' pairs and matches lose too."""
    for position in range(len(reading.tokens.words)):
        words = [
            *reading.tokens.words[:position],
            HIDDEN_WORD,
            *reading.tokens.words[position + 1 :],
        ]
        marks = reading.marks and _without_matches(reading.marks, position)
        yield reading._replace(tokens=reading.tokens._replace(words=words), marks=marks)


def _without_matches(matched: Sequence[tuple[int, ...]], position: int) -> list[tuple[int, ...]]:
    """Erase the matches that hold a token. A slow regex must not run again for every token."""
    marks = list(matched)
    for begins in {mark - mark % 2 for mark in marks[position]}:
        first, stop = position, position + 1
        while begins not in marks[first]:
            first -= 1
        while stop < len(marks) and begins + 1 in marks[stop]:
            stop += 1
        for n in range(first, stop):
            marks[n] = tuple(mark for mark in marks[n] if mark - mark % 2 != begins)
    return marks


def _answers(model: SlotModel, reading: Reading, decoded: list[int]) -> dict[str, Any]:
    function = model.function(["marginals", "intents"] if model.intents else ["marginals"])
    slots, intents = _shares(model, function, reading)
    best_slots = likeliest(slots, decoded, _SLOTS)
    best_intents = np.argsort(-intents, kind="stable")[:, :_INTENTS]
    slot_odds, intent_odds = [], []
    for each in chain([reading], _each_hidden(model, reading)):
        slots, intents = _shares(model, function, each)
        slot_odds.append(log_odds(slots, best_slots))
        if model.intents:
            intent_odds.append(log_odds(intents, best_intents)[0])
    found: dict[str, Any] = {"places": [], "intent": None}
    if model.labels:
        names, odds = [None, *map(str, model.labels)], np.array(slot_odds)
        found["places"] = [
            answers([names[n] for n in picks], odds[0, place], odds[1:, place])
            for place, picks in enumerate(best_slots)
        ]
    if model.intents:
        chosen = [model.intents[n] for n in best_intents[0]]
        found["intent"] = answers(chosen, intent_odds[0], np.array(intent_odds[1:]))
    return found


def _shares(model: SlotModel, function: Function, reading: Reading) -> tuple[Floats, Floats]:
    """The probabilities `[tokens, 1 + labels]`, of no slot first, and `[1, intents]`."""
    tags, *intents = function(*model.arguments([reading]))
    return np.hstack([tags[:, :1], tags[:, 1::2] + tags[:, 2::2]]), intents[0] if intents else tags[
        :1, :0
    ]


def _notes(model: SlotModel, reading: Reading, in_scope: bool) -> Iterator[str]:
    if names := ", ".join(str(model.labels[label]) for label in reading.asked):
        yield f"The text is read as the answer to a question about {names}."
        if not model.knows_asked:
            yield "This model was trained without questions, so the probabilities ignore it."
    if not in_scope:
        yield "The model marks this text as out of scope."
    read = "".join(reading.text[start:end] for _, start, end in zip(*reading.tokens, strict=True))
    if read != "".join(reading.text.split()):
        yield "Marks that never occurred in training are not read, so they are left out here."

"""A language model's page: its guess at every token and after the last, and what each rests on.

Place `p` is the guess at token `p`, which is made from the tokens before it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recurra.explain import ExplainError, check_tokens, gates
from recurra.explain.influence import answers, likeliest, log_odds
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.program import numpy_layer
from recurra.tasks.lm.model import LanguageModel
from recurra.tasks.lm.ngram import NgramScorer
from recurra.tasks.lm.scorer import RecurrentScorer
from recurra.tasks.lm.vocabulary import END, UNKNOWN, Ids

_LISTED = 5
# Readings that run as one batch, so that a large layer's weights are fetched once for them all.
_TOGETHER = 12
# A logit's exponential takes about as long as this many multiplications.
_EXPONENTIAL = 100
_CUT_SHORT = (
    "This page stops at the blank, because the model reads from left to right. "
    "The predict command also weighs the text after it."
)


def describe(model: LanguageModel, text: str) -> dict[str, Any]:
    vocabulary, scorer = model.vocabulary, model.scorer
    tokens, after, has_blank = model.split_at_blank(text)
    if has_blank and not tokens:
        raise ExplainError("Expected some text before the blank, as only that can be explained.")
    ids = vocabulary.typed(tokens)
    reader: _Recurrent | _Ngram
    if isinstance(scorer, RecurrentScorer):
        reader = _Recurrent(scorer, ids)
    else:
        assert isinstance(scorer, NgramScorer)
        reader = _Ngram(scorer, ids)
    check_tokens(len(ids), reader.weights + _EXPONENTIAL * len(vocabulary))

    shares = _shares(reader.logits())
    picks = likeliest(shares, [*ids, shares[-1].argmax()], _LISTED)
    odds = log_odds(shares, picks)
    hidden = np.tile(odds, (len(ids), 1, 1))  # [hidden token, place, answer]
    for position, logits in enumerate(reader.each_hidden()):
        places = slice(position + 1, position + 1 + len(logits))
        hidden[position, places] = log_odds(_shares(logits), picks[places])

    content = reader.describe()
    unit = "words" if vocabulary.tokenizer.unit == "word" else "characters"
    return content | {
        "facts": [f"language model of {unit}", *content["facts"]],
        "notes": [_CUT_SHORT] if after else [],
        "tokens": [
            {"text": token, "unknown": number == UNKNOWN}
            for token, number in zip(tokens, ids.tolist(), strict=True)
        ],
        "places": [
            answers([vocabulary.tokens[n] for n in own], odds[place], hidden[:place, place])
            for place, own in enumerate(picks)
        ],
    }


class _Recurrent:
    def __init__(self, scorer: RecurrentScorer, ids: Ids) -> None:
        self._scorer, self._layer = scorer, numpy_layer(scorer.program, scorer.layer)
        embed = scorer.compiled.function(["ids"], ["embedded"])
        (self._inputs,) = embed([len(ids) + 1], [END, *ids])  # [places, features]
        self.weights = sum(tensor.size for tensor in scorer.program.tensors.values())

    def logits(self) -> Floats:
        """`[places, vocabulary]`"""
        return self._scorer.log_probabilities(self._layer.ragged(self._inputs)[0])

    def each_hidden(self) -> Iterator[Floats]:
        """For each token, the logits of the places after it when it is hidden."""
        inputs = self._inputs[:, None]
        _, state = self._layer(inputs[:1])
        for first in range(1, len(inputs), _TOGETHER):
            count = min(_TOGETHER, len(inputs) - first)
            copies = inputs[first:].repeat(count, 1)
            copies[range(count), range(count)] = 0
            outputs, _ = self._layer(copies, _repeated(state, count))
            for copy in range(count):
                yield self._scorer.log_probabilities(outputs[copy:, copy])
            _, state = self._layer(inputs[first : first + count], state)

    def describe(self) -> dict[str, Any]:
        return {
            "facts": gates.facts(self._layer),
            "hiding": "A hidden token’s embedding is set to zero.",
            "panels": gates.watch(self._layer, self._inputs, skip=1),
        }


class _Ngram:
    weights = 0

    def __init__(self, scorer: NgramScorer, ids: Ids) -> None:
        self._scorer, self._ids = scorer, ids

    def logits(self) -> Floats:
        return self._guesses(self._ids, 0)

    def each_hidden(self) -> Iterator[Floats]:
        """As above, but only for the places that still have the token in view."""
        order = self._scorer.order
        for position in range(len(self._ids)):
            ids = self._ids[: position + max(order - 1, 1)].copy()
            ids[position] = UNKNOWN
            yield self._guesses(ids, position + 1)

    def describe(self) -> dict[str, Any]:
        order = self._scorer.order
        view = {1: "no token", 2: "only the last token"}.get(
            order, f"only the last {order - 1} tokens"
        )
        return {
            "facts": [f"{order}-gram"],
            "hiding": "A hidden token is read as an unknown one.",
            "stateless": f"An n-gram model has no gates and no memory. This one sees {view}.",
        }

    def _guesses(self, ids: Ids, first: int) -> Floats:
        scorer, start = self._scorer, self._scorer.start()
        places = range(first, len(ids) + 1)
        return np.stack(
            [scorer.next(scorer.advance(start, ids[:p]) if p else start) for p in places]
        )


def _repeated(state: Floats | tuple[Floats, ...], count: int) -> Any:
    if isinstance(state, tuple):
        return tuple(each.repeat(count, 1) for each in state)
    return state.repeat(count, 1)


def _shares(logits: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):  # `log_odds` reports an overflow
        shifted: Floats = logits - logits.max(1, keepdims=True)
    return np.exp(shifted, out=shifted)

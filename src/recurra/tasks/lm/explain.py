"""A language model's page: its guess at every token and after the last, and what each rests on.

Place `p` is the guess at token `p`, which is made from the tokens before it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recurra.explain import ExplainError, check_tokens, gates
from recurra.explain.influence import Odds, answers, likeliest, log_odds
from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.program import numpy_layer
from recurra.tasks.lm.decoding import Probabilities, score_choices
from recurra.tasks.lm.model import LanguageModel
from recurra.tasks.lm.ngram import NgramScorer
from recurra.tasks.lm.scorer import RecurrentScorer
from recurra.tasks.lm.vocabulary import END, UNKNOWN, Ids, Vocabulary

_LISTED = 5
# Keeps a ratio of two probabilities finite.
_LEAST = 1e-100
# Readings that run as one batch, so that a large layer's weights are fetched once for them all.
_TOGETHER = 12
# A logit's exponential takes about as long as this many multiplications.
_EXPONENTIAL = 100
_CUT_SHORT = (
    "Guessing stops at the blank, because the model reads from left to right. "
    "The text after it counts in ranking the fillers."
)
_HIDING_FOR_FILLERS = (
    " For the blank it is read as an unknown token, and the fillers are ranked again."
)


def describe(
    model: LanguageModel, text: str, choices: Sequence[str] | None = None
) -> dict[str, Any]:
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
    check_tokens(len(ids) + len(after), reader.weights + _EXPONENTIAL * len(vocabulary))

    shares = _shares(reader.logits())
    # As in `predict`, the unknown token is never the answer.
    best = int(np.where(np.arange(len(vocabulary)) == UNKNOWN, -1, shares[-1]).argmax())
    picks = likeliest(shares, [*ids, best], _LISTED)
    odds = log_odds(shares, picks)
    hidden = np.tile(odds, (len(ids), 1, 1))  # [hidden token, place, answer]
    for position, logits in enumerate(reader.each_hidden()):
        places = slice(position + 1, position + 1 + len(logits))
        hidden[position, places] = log_odds(_shares(logits), picks[places])

    content = reader.describe()
    guesses = [
        answers([vocabulary.tokens[n] for n in own], odds[place], hidden[:place, place])
        for place, own in enumerate(picks)
    ]
    if has_filler := has_blank or choices is not None:
        guesses[-1] = _fillers(model, text, choices, reader.weights)
        content["hiding"] += _HIDING_FOR_FILLERS
    unit = "words" if vocabulary.tokenizer.unit == "word" else "characters"
    return content | {
        "facts": [f"language model of {unit}", *content["facts"]],
        "notes": [_CUT_SHORT] if after else [],
        "tokens": _listed(vocabulary, tokens),
        "after": _listed(vocabulary, after) if has_filler else None,
        "places": guesses,
    }


def _listed(vocabulary: Vocabulary, tokens: list[str]) -> list[dict[str, Any]]:
    numbers = vocabulary.typed(tokens).tolist()
    return [{"text": t, "unknown": n == UNKNOWN} for t, n in zip(tokens, numbers, strict=True)]


def _fillers(
    model: LanguageModel, text: str, choices: Sequence[str] | None, weights: int
) -> list[dict[str, Any]]:
    """The answers that `predict` ranks, with the influence of the tokens on both sides."""
    vocabulary, scorer = model.vocabulary, model.scorer
    before, after, _ = model.split_at_blank(text)
    ranking = model.predict(text, choices=choices).ranking
    if choices is None:  # A token of punctuation is shown without its space.
        numbers = {vocabulary.tokenizer.detokenize(t): n for n, t in enumerate(vocabulary.tokens)}
        fillers: list[Ids] = [np.array([numbers[filler.text]]) for filler in ranking]
    else:
        fillers = [vocabulary.encode(filler.text) for filler in ranking]
    ids = vocabulary.typed([*before, *after])
    # Each reading goes through every filler, and through the text after it.
    rows = len(fillers) * (max(map(len, fillers)) + len(after))
    check_tokens(len(ids), (weights + _EXPONENTIAL * len(vocabulary)) * max(rows // len(ids), 1))
    picks = np.arange(min(len(ranking), _LISTED))[None]
    shown = np.array([filler.probability for filler in ranking])

    def scored(ids: Ids) -> Probabilities:
        state = scorer.advance(scorer.start(), ids[: len(before)])
        return score_choices(scorer, state, ids[len(before) :], fillers, [0] * len(fillers))

    def odds(shares: Probabilities) -> Odds:
        """The fillers that are not listed keep their share."""
        rest = max(1 - shown.sum(), 0)
        found: Odds = log_odds(np.append(shares * shown.sum() / shares.sum(), rest)[None], picks)[0]
        return found

    # What `predict` adds to the scores, such as a penalty for unknown words, is the same each time.
    weight = (shown + _LEAST) / (scored(ids) + _LEAST)
    hidden = [np.where(np.arange(len(ids)) == place, UNKNOWN, ids) for place in range(len(ids))]
    without = np.array([odds((scored(each) + _LEAST) * weight) for each in hidden])
    return answers([ranking[n].text for n in picks[0]], odds(shown + _LEAST), without)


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

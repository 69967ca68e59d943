"""A trained language model of either kind. It needs no PyTorch, and threads may share it."""

import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from typing import Any, overload

import numpy as np

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.program import Program
from recurra.tasks.base import Model, check_whole
from recurra.tasks.lm import decoding, metrics
from recurra.tasks.lm.data import string_blocks, with_plain_line_ends
from recurra.tasks.lm.ngram import NgramScorer
from recurra.tasks.lm.scorer import RecurrentScorer, Scorer
from recurra.tasks.lm.vocabulary import END, LINE_END, UNKNOWN, Ids, Vocabulary
from recurra.text.tokens import check_length

TASK = "lm"
MAX_FILLERS = 1000
MAX_LENGTH = 100_000_000

_BLANK = re.compile(r"[_＿]{3,}")
_USUAL_TOP = 10
# The unknown token stands for many, so any one of them has only a part of its probability.
_FEWEST_UNKNOWN_KINDS = 10_000


@dataclass(frozen=True)
class Filler:
    """What may stand in the blank. `unknown` says that it holds a token the model does not know."""

    text: str
    probability: float
    unknown: bool = False


@dataclass(frozen=True)
class Prediction:
    """The fillers for a text's blank, best first, and the text's tokens that were `unknown`."""

    text: str
    ranking: list[Filler]
    unknown: list[str]

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra predict --json` prints."""
        return asdict(self)


class LanguageModel(Model):
    """Fills blanks, continues texts and scores them."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.vocabulary = Vocabulary.from_file(file)
        self.scorer: Scorer[Any]
        if "ngram" in file.settings:
            self.scorer = NgramScorer(file, len(self.vocabulary))
        else:
            self.program, self.exported = Program(file), ("log_probabilities", "final")
            self.scorer = RecurrentScorer(self.program, len(self.vocabulary))

    def export_metadata(self) -> dict[str, Any]:
        return self.vocabulary.to_json()

    @overload
    def predict(
        self, texts: str, *, choices: Sequence[str] | None = None, top: int | None = None
    ) -> Prediction: ...

    @overload
    def predict(
        self, texts: list[str], *, choices: Sequence[str] | None = None, top: int | None = None
    ) -> list[Prediction]: ...

    def predict(
        self,
        texts: str | list[str],
        *,
        choices: Sequence[str] | None = None,
        top: int | None = None,
    ) -> Prediction | list[Prediction]:
        """Rank the fillers for the `___` in a text, or with no blank what comes after the text.

        The fillers are `choices`, of any length, or else single tokens. `top` keeps the best: by
        default all choices, or ten tokens.
        """
        check_whole("top", top, 1, MAX_FILLERS)
        distinct = None if choices is None else _distinct(choices)
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            return self._predict(texts, distinct, top)
        return [self._predict(text, distinct, top) for text in texts]

    def generate(
        self,
        prompt: str = "",
        *,
        length: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> Iterator[str]:
        """The `length` tokens after `prompt`, each with its spacing, as soon as each is drawn.

        A `temperature` of 0 takes the likeliest token. `top_k` keeps that many of the likeliest,
        and `top_p` the fewest that have that probability. Without a `seed` each call differs.
        """
        check_whole("length", length, 0, MAX_LENGTH)
        sampling = decoding.Sampling(temperature, top_k, top_p, seed)
        tokenizer, tokens = self.vocabulary.tokenizer, self.vocabulary.tokens
        typed = tokenizer.tokenize(_checked(prompt))
        drawn = decoding.sample(self.scorer, self._after(typed), self._allowed_tokens, sampling)

        def pieces(previous: str) -> Iterator[str]:
            for number in islice(drawn, length):
                yield tokenizer.detokenize(tokens[number], previous)
                previous = tokens[number]

        return pieces(typed[-1] if prompt[-1:].strip() else LINE_END)

    def evaluate(self, text: str) -> metrics.Evaluation:
        """The perplexity of a text of any length, with a last line end added if it has none."""
        return metrics.evaluate(self.scorer, self.vocabulary, string_blocks(text))

    @cached_property
    def _allowed_tokens(self) -> Ids:
        return decoding.allowed_tokens(self.vocabulary)

    def _after(self, tokens: Sequence[str]) -> Any:
        start = self.scorer.start()
        return self.scorer.advance(start, self.vocabulary.typed(tokens)) if tokens else start

    def split_at_blank(self, text: str) -> tuple[list[str], list[str], bool]:
        """The tokens before the blank and after it, and whether the text has a blank at all."""
        left, *right = _BLANK.split(_checked(text))
        if len(right) > 1:
            raise RecurraError(
                f"Expected one blank (___), but the text has {len(right)}. Fill them one by one."
            )
        return *self.vocabulary.tokenizer.tokenize_around(left, "".join(right)), bool(right)

    def _predict(self, text: str, choices: list[str] | None, top: int | None) -> Prediction:
        before, after, has_blank = self.split_at_blank(text)
        state, tail = self._after(before), self.vocabulary.typed(after)
        if choices is None:
            ranking = self._tokens(state, tail if has_blank else None, top or _USUAL_TOP)
        else:
            ranking = self._choices(state, tail, choices)[:top]
        return Prediction(text, ranking, self.vocabulary.unknown([*before, *after]))

    def _tokens(self, state: Any, after: Ids | None, top: int) -> list[Filler]:
        """The best fillers, or with no blank the likeliest next tokens, a line end among them."""
        tokens = self.vocabulary.tokens
        candidates: Ids = np.arange(UNKNOWN + 1, len(tokens))
        if after is None:
            candidates = np.append(END, candidates)
            shares = np.exp(self.scorer.next(state)[candidates], dtype=np.float64)
        else:
            candidates, shares = decoding.search_fillers(self.scorer, state, after, candidates, top)
        best = np.argsort(-shares, kind="stable")[:top]
        detokenize = self.vocabulary.tokenizer.detokenize
        return [Filler(detokenize(tokens[candidates[n]]), float(shares[n])) for n in best]

    def _choices(self, state: Any, after: Ids, choices: list[str]) -> list[Filler]:
        vocabulary = self.vocabulary
        tokenized = [vocabulary.tokenizer.tokenize(choice) for choice in choices]
        unknown = [
            sum(bool(vocabulary.unknown([token])) for token in tokens) for tokens in tokenized
        ]
        penalty = math.log(max(len(vocabulary), _FEWEST_UNKNOWN_KINDS))
        ids = list(map(vocabulary.typed, tokenized))
        penalties = [count * penalty for count in unknown]
        shares = decoding.score_choices(self.scorer, state, after, ids, penalties)
        fillers = map(Filler, choices, shares.tolist(), map(bool, unknown))
        return sorted(fillers, key=lambda filler: -filler.probability)


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise RecurraError(f"Expected a text as a string, but got {reprlib.repr(text)}.")
    check_length(text)
    return with_plain_line_ends(text)


def _distinct(choices: Sequence[str]) -> list[str]:
    """The choices without the spaces round them, each once."""
    if isinstance(choices, str) or not 0 < len(choices) <= MAX_FILLERS:
        raise RecurraError(
            f"Expected a list of 1 to {MAX_FILLERS:,} choices, but got {reprlib.repr(choices)}."
        )
    stripped = [_checked(choice).strip() for choice in choices]
    check_length("".join(stripped))
    if not all(stripped):
        raise RecurraError("Expected choices such as a,b,c, but one of them is empty.")
    return list(dict.fromkeys(stripped))

"""The best tags of a linear-chain CRF and their probabilities, without PyTorch."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from recurra.kernels.cpu.crf import (
    ARRIVAL,
    FILTERED,
    MARGINAL,
    SCORE,
    SPARE,
    CRFError,
    Floats,
    Integers,
    Layout,
    Passes,
    scalar,
    sentence_bounds,
    tag_count,
    token_records,
    transition_table,
)
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.memory import address
from recurra.kernels.cpu.target import Target, host
from recurra.kernels.cpu.values import F32, Int, Pointer, Vector

# What a call wants: the best path alone, that and both passes, or the forward pass alone.
_PATH, _EVERYTHING, _FORWARD = range(3)


class Decoding:
    """The best tags of some sentences, `tags [tokens]`, and how sure they are."""

    def __init__(
        self, tags: Integers, records: Floats, table: Floats, bounds: list[int], size: int
    ):
        self.tags = tags
        self._records = records
        self._table = table
        self._bounds = bounds
        self._size = size

    @cached_property
    def marginals(self) -> Floats:
        """`[tokens, tags]`: the probability of each tag, given the token's whole sentence."""
        return np.minimum(self._records[:, MARGINAL, : self._size], np.float32(1))

    def span_probability(self, first: int, stop: int, not_followed_by: int | None = None) -> float:
        """The probability that the tokens from `first` up to `stop` all have their decoded tags.

        In BIO a slot's tags are also the beginning of any longer slot. To leave those out, give
        the slot's inside tag as `not_followed_by`.
        """
        if not 0 <= first < stop <= len(self.tags):
            raise CRFError(
                f"Expected a span within {len(self.tags)} tokens, but got {first} to {stop}."
            )
        sentence_stop = self._bounds[bisect_right(self._bounds, first)]
        if stop > sentence_stop:
            raise CRFError(f"Expected a span within one sentence, but got {first} to {stop}.")
        if not_followed_by is not None and not 0 <= not_followed_by < self._size:
            raise CRFError(f"Expected a tag from 0 to {self._size - 1}, but got {not_followed_by}.")
        tag, cell = self.tags.item, self._records.item
        probability = cell(stop - 1, MARGINAL, tag(stop - 1))
        if not_followed_by is not None and stop < sentence_stop:
            longer = cell(stop, MARGINAL, not_followed_by)
            probability -= longer * self._given_next(stop - 1, not_followed_by)
        for token in range(first, stop - 1):
            probability *= self._given_next(token, tag(token + 1))
        return min(max(probability, 0.0), 1.0)

    def _given_next(self, token: int, next_tag: int) -> float:
        """The probability of `token`'s decoded tag, given the tag after it."""
        tag, cell = self.tags.item(token), self._records.item
        through = cell(token, SCORE, tag) + self._table.item(next_tag, tag)
        if through == -math.inf:
            return 0.0
        return math.exp(min(through - cell(token + 1, ARRIVAL, next_tag), 0))


class Decoder:
    """A CRF's `transitions [from, to]`, `start [tags]` and `end [tags]`, prepared for decoding.

    Each method takes float32 `emissions [tokens, tags]` of sentences laid end to end, and their
    `lengths`; without lengths they are one sentence. A score of -inf forbids a tag or a move. A
    sentence with no legal path gets arbitrary tags with probability zero.

    Sentences never affect each other's results, and any number of threads may share a decoder.
    """

    def __init__(
        self,
        transitions: ArrayLike,
        start: ArrayLike,
        end: ArrayLike,
        target: Target | None = None,
    ) -> None:
        target = target or host()
        self._layout = Layout.of(tag_count(transitions, start, end), target)
        self._table = transition_table(self._layout, transitions, start, end)
        self._kernel = _compiled(self._layout, target)

    def viterbi(self, emissions: Floats, lengths: ArrayLike | None = None) -> Integers:
        """`[tokens]`: the tags of each sentence's best path."""
        return self._run(emissions, lengths, _PATH)[0]

    def decode(self, emissions: Floats, lengths: ArrayLike | None = None) -> Decoding:
        """The best paths, with the probabilities of their tags and spans."""
        tags, records, bounds = self._run(emissions, lengths, _EVERYTHING)
        return Decoding(tags, records, self._table, bounds, self._layout.tags)

    def filtered(self, emissions: Floats, lengths: ArrayLike | None = None) -> Floats:
        """`[tokens, tags]`: each tag's probability given no later token, nor the sentence's end."""
        records = self._run(emissions, lengths, _FORWARD)[1]
        return records[:, FILTERED, : self._layout.tags].copy()

    def _run(
        self, emissions: Floats, lengths: ArrayLike | None, wanted: int
    ) -> tuple[Integers, Floats, list[int]]:
        records = token_records(self._layout, emissions)
        bounds = sentence_bounds(lengths, len(records))
        firsts, tags = np.array(bounds, np.int64), np.empty(len(records), np.int64)
        addresses = address(self._table), address(records), address(tags), address(firsts)
        self._kernel(*addresses, len(bounds) - 1, wanted)
        return tags, records, bounds


@lru_cache(maxsize=8)  # Each is a megabyte, and a server goes through many models.
def _compiled(layout: Layout, target: Target) -> Callable[..., None]:
    return Library(generate(layout, target)).function("decode")


def generate(layout: Layout, target: Target) -> Module:
    """The module with `decode(table, records, tags, bounds, sentences, wanted)`."""
    module = Module(target)
    passes = Passes(module, layout, counting=False)
    with module.function("viterbi", Pointer, Pointer, Int, Pointer) as viterbi:
        _viterbi(viterbi, passes)
    with module.function("decode", *[Pointer] * 4, Int, Int) as code:
        table, records, tags, bounds, sentences, wanted = code.arguments
        with code.flushing_denormals(), code.loop(0, sentences) as sentence:
            first = bounds.integer(sentence)
            length = bounds.integer(sentence + 1) - first
            own = records + first * layout.record
            with code.when(length > 0):
                # Viterbi goes first, because the forward pass overwrites the emissions.
                with code.when(wanted < _FORWARD):
                    code.call(viterbi, table, own, length, tags.after_integers(first))
                with code.when(wanted > _PATH):
                    code.call(passes.forward, table, own, length)
                with code.when(wanted.equals(_EVERYTHING)):
                    mass, no_moves = Pointer(code.builder, code.stack_slot(F32)), table
                    mass.store(code.vector(1, 1))
                    code.call(passes.backward, table, own, length, mass, no_moves)
    return module


def _viterbi(code: Code, passes: Passes) -> None:
    """Stores scores but no back pointers: only one a token is needed, and is found afterwards."""
    table, records, length, tags = code.arguments
    layout, row = passes.layout, passes.row

    arriving = code.variable(row(table, layout.start))
    with code.loop(0, length) as token:
        here = records + token * layout.record
        top = passes.add_rows(code, row(here, SCORE), arriving.get(), row(here, SPARE))
        with code.when(token < length - 1):
            arriving.set(row(here, ARRIVAL))
            moves = row(table, layout.scores_from)
            for column, best in passes.product(
                code, row(here, SPARE), moves, layout.tags, neutral=-math.inf, combine=_best_sum
            ):
                # Scores that grew with the sentence would round away the differences between them.
                (row(here, ARRIVAL) + column).store(best - top.spread(layout.lanes))

    following = code.variable(code.integer(layout.end))
    with code.loop(length - 1, -1, -1) as token:
        scores, moves = row(records + token * layout.record, SPARE), row(table, following.get())
        leader, lead = code.variable(code.integer(0)), code.variable(code.vector(-math.inf, 1))
        with code.loop(0, layout.tags) as tag:
            score = (scores + tag).load(1) + (moves + tag).load(1)
            leader.set(scalar(score > lead.get()).select(tag, leader.get()))
            lead.set(lead.get().at_least(score))
        tags.set_integer(token, leader.get())
        following.set(leader.get())


def _best_sum(score: Vector, move: Vector, best: Vector) -> Vector:
    return best.at_least(score + move)

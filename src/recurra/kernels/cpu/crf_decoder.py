"""The best tags of a linear-chain CRF and their probabilities, without PyTorch."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recurra.kernels.cpu.crf import (
    ARRIVAL,
    MARGINAL,
    SCORE,
    SPARE,
    CrfLayout,
    Floats,
    Integers,
    Passes,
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


class Decoding(NamedTuple):
    """The best tags of some sentences, and each tag's probability given its whole sentence."""

    tags: Integers  # [tokens]
    marginals: Floats  # [tokens, tags]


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
        self._layout = CrfLayout.of(tag_count(transitions, start, end), target)
        self._table = transition_table(self._layout, transitions, start, end)
        self._kernel = _compiled(self._layout, target)

    def viterbi(self, emissions: Floats, lengths: ArrayLike | None = None) -> Integers:
        """`[tokens]`: the tags of each sentence's best path."""
        return self._run(emissions, lengths, with_marginals=False)[0]

    def decode(self, emissions: Floats, lengths: ArrayLike | None = None) -> Decoding:
        """The best paths, with the probabilities of all tags."""
        tags, records = self._run(emissions, lengths, with_marginals=True)
        return Decoding(tags, np.minimum(records[:, MARGINAL, : self._layout.tags], np.float32(1)))

    def _run(
        self, emissions: Floats, lengths: ArrayLike | None, *, with_marginals: bool
    ) -> tuple[Integers, Floats]:
        records = token_records(self._layout, emissions)
        bounds = np.array(sentence_bounds(lengths, len(records)), np.int64)
        tags = np.empty(len(records), np.int64)
        addresses = address(self._table), address(records), address(tags), address(bounds)
        self._kernel(*addresses, len(bounds) - 1, with_marginals)
        return tags, records


@lru_cache(maxsize=8)  # Each is a megabyte.
def _compiled(layout: CrfLayout, target: Target) -> Callable[..., None]:
    return Library(generate(layout, target)).function("decode")


def generate(layout: CrfLayout, target: Target) -> Module:
    """The module with `decode(table, records, tags, bounds, sentences, with_marginals)`."""
    module = Module(target)
    decode_sentence = decoding_function(module, layout)
    with module.function("decode", *[Pointer] * 4, Int, Int) as code:
        table, records, tags, bounds, sentences, with_marginals = code.arguments
        with code.flushing_denormals(), code.loop(0, sentences) as sentence:
            first = bounds.integer(sentence)
            own = records + first * layout.record, tags.after_integers(first)
            length = bounds.integer(sentence + 1) - first
            code.call(decode_sentence, table, *own, length, with_marginals)
    return module


def decoding_function(module: Module, layout: CrfLayout) -> Code:
    """`decode_sentence(table, records, tags, length, with_marginals)`"""
    passes = Passes(module, layout, counting=False)
    with module.function("viterbi", Pointer, Pointer, Int, Pointer) as viterbi:
        _viterbi(viterbi, passes)
    with module.function("decode_sentence", *[Pointer] * 3, Int, Int) as code:
        table, records, tags, length, with_marginals = code.arguments
        with code.when(length > 0):
            # Viterbi goes first, because the forward pass overwrites the emissions.
            code.call(viterbi, table, records, length, tags)
            with code.when(with_marginals > 0):
                code.call(passes.forward, table, records, length)
                mass, no_moves = Pointer(code.builder, code.stack_slot(F32)), table
                mass.store(code.vector(1, 1))
                code.call(passes.backward, table, records, length, mass, no_moves)
    return code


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
        # Each lane finds the first best of its own tags, and then the first best lane wins.
        lanes = layout.lanes
        numbers = code.variable(code.lane_numbers(lanes))
        leaders, leads = code.variable(numbers.get()), code.variable(code.vector(-math.inf, lanes))
        with passes.columns(code) as column:
            score = (scores + column).load(lanes) + (moves + column).load(lanes)
            leaders.set((score > leads.get()).select(numbers.get(), leaders.get()))
            leads.set(leads.get().at_least(score))
            numbers.set(numbers.get() + lanes)
        is_best = leads.get().equals(leads.get().max().spread(lanes))
        leader = (-is_best.select(-leaders.get(), -math.inf).max()).to_integer()
        tags.set_integer(token, leader)
        following.set(leader)


def _best_sum(score: Vector, move: Vector, best: Vector) -> Vector:
    return best.at_least(score + move)

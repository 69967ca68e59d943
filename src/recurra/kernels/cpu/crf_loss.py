"""A linear-chain CRF's negative log-likelihood and its gradients."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recurra.kernels.cpu import threads
from recurra.kernels.cpu.crf import (
    ARRIVAL,
    FILTERED,
    MARGINAL,
    RATIO,
    SCORE,
    SPARE,
    CRFError,
    CrfLayout,
    Floats,
    Integers,
    Passes,
    add_to,
    aligned,
    integers,
    sentence_bounds,
    tag_count,
    token_records,
    transition_table,
)
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.memory import address
from recurra.kernels.cpu.target import Target, host
from recurra.kernels.cpu.values import Int, Pointer, Vector

# Tokens whose rows stay in the first-level cache while their expected moves are added up.
_BLOCK = 32
# Multiply-adds of one pass below which another thread costs more to wake than it saves.
_WORK_FOR_A_THREAD = 500_000


class Gradients(NamedTuple):
    emissions: Floats
    transitions: Floats
    start: Floats
    end: Floats


class Likelihood:
    """The forward pass over sentences laid end to end, kept so that gradients can follow.

    `losses [sentences]` is the negative log-likelihood of `tags [tokens]`: zero for an empty
    sentence, and infinite where the tags take a score of -inf. The arguments are copied, so
    changing them later changes nothing here.
    """

    def __init__(
        self,
        emissions: Floats,
        tags: ArrayLike,
        lengths: ArrayLike | None,
        transitions: ArrayLike,
        start: ArrayLike,
        end: ArrayLike,
        target: Target | None = None,
    ) -> None:
        target = target or host()
        self._layout = layout = CrfLayout.of(tag_count(transitions, start, end), target)
        self._records = token_records(layout, emissions)
        self._tags = _checked_tags(tags, len(emissions), layout.tags)
        bounds = sentence_bounds(lengths, len(emissions))
        self._bounds = np.array(bounds, np.int64)
        self._shares = _shares(bounds, layout.tags)
        self._table = transition_table(layout, transitions, start, end)
        forward, self._backward = _compiled(layout, target)
        self.losses: Floats = np.zeros(len(bounds) - 1, np.float32)
        self._run(forward, self.losses)

    def gradients(self, weights: ArrayLike) -> Gradients:
        """The gradients of `weights @ losses`."""
        layout, tags = self._layout, self._layout.tags
        weights = np.array(weights, np.float32)
        if weights.shape != self.losses.shape:
            raise CRFError(
                f"Expected a weight for each of {len(self.losses)} sentences, "
                f"but got the shape {list(weights.shape)}."
            )
        # Each share has its own sums, so the order of additions never depends on timing.
        shares = len(self._shares) - 1
        moves = aligned(shares, layout.shifts * layout.width).reshape(shares, -1, layout.width)
        moves.fill(0)
        self._run(self._backward, weights, address(moves))
        total = moves.sum(axis=0)[:, :tags]
        emissions = self._records[:, MARGINAL, :tags].copy()
        return Gradients(emissions, total[:tags].T.copy(), total[layout.start], total[layout.end])

    def _run(self, kernel: Callable[[int], None], per_sentence: Floats, moves: int = 0) -> None:
        addresses = [address(self._shares), address(self._bounds), address(self._table)]
        addresses += [address(self._records), address(self._tags), address(per_sentence), moves]
        tickets_drawn, shares = 0, len(self._shares) - 1
        job = np.array([tickets_drawn, shares, *addresses], np.int64)
        threads.run(kernel, address(job), shares)


def _checked_tags(tags: ArrayLike, tokens: int, size: int) -> Integers:
    given = integers("tags", tags)
    if len(given) != tokens:
        raise CRFError(f"Expected a tag for each of {tokens} tokens, but got {len(given)}.")
    if tokens and not 0 <= given.min() <= given.max() < size:
        token = np.flatnonzero((given < 0) | (given >= size))[0]
        raise CRFError(f"Expected tags from 0 to {size - 1}, but token {token} has {given[token]}.")
    return given.astype(np.int64)


def _shares(bounds: list[int], tags: int) -> Integers:
    """Cut the sentences into runs of about as many tokens, one for each thread."""
    tokens, sentences = bounds[-1], len(bounds) - 1
    count = max(1, min(threads.available(), sentences, tokens * tags**2 // _WORK_FOR_A_THREAD))
    firsts = [bisect_left(bounds, tokens * share // count) for share in range(count)]
    return np.array([*firsts, sentences], np.int64)


@cache
def _compiled(layout: CrfLayout, target: Target) -> tuple[Callable[..., None], Callable[..., None]]:
    library = Library(generate(layout, target))
    return library.function("losses"), library.function("gradients")


class _Share:
    """One thread's run of sentences, read from the job that `Likelihood._run` lays out."""

    def __init__(self, code: Code, layout: CrfLayout) -> None:
        job, number = code.arguments
        self._code, self._layout = code, layout
        shares, self._bounds, self.table, self.records, self._tags, self._floats, moves = (
            job.pointer(index) for index in range(2, 9)
        )
        self._first, self._stop = shares.integer(number), shares.integer(number + 1)
        self.tokens = self._bounds.integer(self._first), self._bounds.integer(self._stop)
        self.moves = moves + number * (layout.shifts * layout.width)

    @contextmanager
    def sentences(self) -> Iterator[tuple[Pointer, Pointer, Int, Pointer]]:
        """Loop over those that are not empty: records, tags, length, and the loss or weight."""
        with self._code.loop(self._first, self._stop) as sentence:
            first = self._bounds.integer(sentence)
            length = self._bounds.integer(sentence + 1) - first
            with self._code.when(length > 0):
                records = self.records + first * self._layout.record
                yield records, self._tags.after_integers(first), length, self._floats + sentence


def generate(layout: CrfLayout, target: Target) -> Module:
    """The module with `losses(job)` and `gradients(job)`, for any number of threads to call."""
    module = Module(target)
    passes = Passes(module, layout, counting=True)
    for name, write in {"losses": _losses, "gradients": _gradients}.items():
        with module.function(f"share_of_{name}", Pointer, Int) as share:
            write(share, passes, _Share(share, layout))
        with module.function(name, Pointer) as code:
            (job,) = code.arguments
            with code.flushing_denormals(), code.tickets(job, 0, job.integer(1)) as number:
                code.call(share, job, number)
    return module


def _losses(code: Code, passes: Passes, share: _Share) -> None:
    """Sums -log P(tag | next tag) over the tokens.

    No term is negative, so a long sentence keeps the precision that the difference of its
    partition function and its path's score would lose.
    """
    layout, row = passes.layout, passes.row
    with share.sentences() as (records, tags, length, loss):
        code.call(passes.forward, share.table, records, length)
        last = records + (length - 1) * layout.record
        spare, ending = row(last, SPARE), row(last, RATIO)
        code.call(
            passes.softmax, row(last, SCORE), row(share.table, layout.end), spare, spare, ending
        )
        following, arrival = code.variable(code.integer(layout.end)), code.variable(ending.load(1))
        with code.loop(length - 1, -1, -1) as token:
            here, tag = records + token * layout.record, tags.integer(token)
            move = (row(share.table, following.get()) + tag).load(1)
            through = (row(here, SCORE) + tag).load(1) + move
            surprise: Vector = (arrival.get() - through).at_least(0)
            add_to(loss, (through.equals(-math.inf)).scalar().select(math.inf, surprise))
            following.set(tag)
            arrival.set((row(here, ARRIVAL) + tag).load(1))


def _gradients(code: Code, passes: Passes, share: _Share) -> None:
    """Expected counts of tags and moves, less those of the given tags."""
    layout, row, lanes = passes.layout, passes.row, passes.layout.lanes
    with share.sentences() as (records, tags, length, weight):
        code.call(passes.backward, share.table, records, length, weight, share.moves)
        passes.clear(code, row(records, RATIO))  # No move leads here from the sentence before.
        following = code.variable(code.integer(layout.end))
        with code.loop(length - 1, -1, -1) as token:
            tag = tags.integer(token)
            add_to(row(records + token * layout.record, MARGINAL) + tag, -weight.load(1))
            add_to(row(share.moves, following.get()) + tag, -weight.load(1))
            following.set(tag)
        with passes.columns(code) as column:
            opening = (row(records, MARGINAL) + column).load(lanes)
            add_to(row(share.moves, layout.start) + column, opening)

    # The move from i to j is expected FILTERED[t - 1, i] * factor[i, j] * RATIO[t, j] times.
    first, stop = share.tokens
    with code.loop(first + 1, stop, _BLOCK) as token, code.loop(0, layout.tags) as tag:
        here = share.records + token * layout.record
        for column, total in passes.product(
            code,
            row(here, RATIO) + tag,
            row(here + -layout.record, FILTERED),
            (stop - token).at_most(_BLOCK),
            strides=(layout.record, layout.record),
        ):
            factor = (row(share.table, tag + layout.factors_to) + column).load(lanes)
            add_to(row(share.moves, tag) + column, total * factor)

"""A CRF's memory, and its forward and backward passes, for decoding and training alike.

A step is one product of probabilities with the transition factors, and the probabilities are
normalised at every token. That is exact unless a tag can be reached only from tags so unlikely
that float32 drops them, while later tokens may still make it the best. Such a *faint* tag shows
by its tiny inflow, and it alone is worked out again from logarithms.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recurra.errors import RecurraError
from recurra.kernels.buffers import ceiling
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.functions import exp, log
from recurra.kernels.cpu.memory import allocate
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import Condition, Int, Pointer, Vector

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

# Each token has a record of these rows, with one float for each tag. An odd number of rows
# spreads the records over the cache's sets.
SCORE = 0  # the emissions, which the forward pass turns into the log of FILTERED
FILTERED = 1  # the probability of each tag, given this token and those before it
INFLOW = 2  # the previous token's FILTERED times the transition factors
ARRIVAL = 3  # the log of that with the shifts put back, exact even where INFLOW underflows
MARGINAL = 4  # the probability of each tag, given the whole sentence
RATIO = 5  # MARGINAL / INFLOW
SPARE = 6
ROWS = 7

_SPARE_REGISTERS = 4

# Underflow takes at most 1e-38 from each term of an inflow, which is lost in rounding above this.
_FAINT = 1e-28
# Stands in for the maximum of a row of -inf, since subtracting that would give NaN.
_LOWEST = float(np.finfo(np.float32).min)


class CRFError(RecurraError, ValueError):
    """Scores, tags or lengths that do not fit a CRF or each other."""


@dataclass(frozen=True)
class CrfLayout:
    """Sizes in floats, and the first row of each block in the table of transitions."""

    tags: int
    lanes: int
    panel: int
    """The columns of a product that stay in registers together."""
    width: int
    """The length of every row: `tags`, padded to whole panels."""

    @classmethod
    def of(cls, tags: int, target: Target) -> "CrfLayout":
        vectors = ceiling(tags, target.lanes)
        # In WebAssembly each sum's operand waits in a register too.
        panels = ceiling(vectors, (target.registers - _SPARE_REGISTERS) // (1 + target.is_wasm))
        panel = ceiling(vectors, panels) * target.lanes
        return cls(tags, target.lanes, panel, panels * panel)

    @property
    def record(self) -> int:
        return ROWS * self.width

    # The table begins with the scores as [to, from]. The end of the sentence is one more place to
    # go to, so its scores are the next row.

    @property
    def end(self) -> int:
        return self.tags

    @property
    def start(self) -> int:
        return self.tags + 1

    @property
    def shifts(self) -> int:
        """The best score into each tag. A factor is `exp(score - shift)`, so at most one."""
        return self.tags + 2

    @property
    def factors_to(self) -> int:
        return self.tags + 3

    @property
    def factors_from(self) -> int:
        return 2 * self.tags + 3

    @property
    def scores_from(self) -> int:
        return 3 * self.tags + 3


def tag_count(transitions: ArrayLike, start: ArrayLike, end: ArrayLike) -> int:
    shapes = [list(np.shape(scores)) for scores in (transitions, start, end)]
    tags = shapes[0][0] if shapes[0] else 0
    if not tags or shapes != [[tags, tags], [tags], [tags]]:
        raise CRFError(
            "Expected transitions [tags, tags], start [tags] and end [tags] for one tag or more, "
            f"but got {shapes[0]}, {shapes[1]} and {shapes[2]}."
        )
    return tags


def transition_table(
    layout: CrfLayout, transitions: ArrayLike, start: ArrayLike, end: ArrayLike
) -> Floats:
    """The scores and their factors in both orientations. Padding stands for forbidden tags."""
    tags = layout.tags
    table = aligned(layout.scores_from + tags, layout.width)
    table[:, tags:] = -np.inf
    table[layout.shifts : layout.scores_from, tags:] = 0
    rows = table[:, :tags]
    scores = rows[layout.scores_from :]
    factors = rows[layout.factors_from : layout.scores_from]
    scores[:], rows[layout.start], rows[layout.end] = transitions, start, end
    rows[:tags] = scores.T
    rows[layout.shifts] = scores.max(axis=0, initial=np.finfo(np.float32).min)
    with np.errstate(all="ignore"):  # NaN and infinity are passed on, to show in the results.
        np.exp(scores - rows[layout.shifts], out=factors)
    rows[layout.factors_to : layout.factors_from] = factors.T
    return table


def aligned(rows: int, width: int) -> Floats:
    """An uninitialised matrix that starts on a cache line."""
    return allocate(rows * width)[0].reshape(rows, width)


def token_records(layout: CrfLayout, emissions: NDArray[Any]) -> Floats:
    """`[tokens, ROWS, width]`, holding a copy of the emissions. Kernels never see the original."""
    tags = layout.tags
    if not isinstance(emissions, np.ndarray):
        raise CRFError(f"Expected emissions as a NumPy array, but got {type(emissions).__name__}.")
    if emissions.dtype != np.float32 or emissions.ndim != 2 or emissions.shape[1] != tags:
        raise CRFError(
            f"Expected emissions as float32 [tokens, {tags}], with the sentences laid end to end, "
            f"but got {emissions.dtype} {list(emissions.shape)}."
        )
    records = np.empty((len(emissions), ROWS, layout.width), np.float32)
    records[:, SCORE, :tags] = emissions
    records[:, SCORE, tags:] = -np.inf
    return records


def sentence_bounds(lengths: ArrayLike | None, tokens: int) -> list[int]:
    """Each sentence's first token, then `tokens`. No lengths means one sentence."""
    if lengths is None:
        return [0, tokens]
    sizes = integers("lengths", lengths).tolist()
    if min(sizes, default=0) < 0:
        raise CRFError(f"Expected lengths of zero or more, but got {min(sizes)}.")
    if sum(sizes) != tokens:
        raise CRFError(
            f"Expected lengths that add up to the {tokens} rows of the emissions, but they add "
            f"up to {sum(sizes)}. Lay the sentences end to end, without padding."
        )
    return [0, *accumulate(sizes)]


def integers(name: str, values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise CRFError(
            f"Expected {name} as one row of integers, but got {array.dtype} {list(array.shape)}."
        )
    return array


def add_to(address: Pointer, vector: Vector) -> None:
    address.store(address.load(vector.lanes) + vector)


class Passes:
    """Writes the passes into `module`. Both take a sentence of at least one token.

    `forward(table, records, length)` fills SCORE, FILTERED, INFLOW and ARRIVAL.
    `backward(table, records, length, mass, moves)` then fills MARGINAL and RATIO, with every
    probability multiplied by the float at `mass`. With `counting`, it adds to `moves`, which is
    laid out like the table's scores, the expected moves into faint tags and into the end.
    """

    def __init__(self, module: Module, layout: CrfLayout, *, counting: bool) -> None:
        self.layout = layout
        self._counting = counting
        with module.function("softmax", *[Pointer] * 5) as self.softmax:
            self._softmax(self.softmax)
        with module.function("multiply", *[Pointer] * 3) as self._multiply:
            self._multiply_row(self._multiply)
        with module.function("trace_back", *[Pointer] * 4) as self._trace:
            self._trace_back(self._trace)
        with module.function("forward", Pointer, Pointer, Int) as self.forward:
            self._forward(self.forward)
        with module.function("backward", Pointer, Pointer, Int, Pointer, Pointer) as self.backward:
            self._backward(self.backward)

    def row(self, first: Pointer, number: Int | int) -> Pointer:
        """A row of a record or of the table."""
        return first + number * self.layout.width

    def columns(self, code: Code) -> AbstractContextManager[Int]:
        return code.loop(0, self.layout.width, self.layout.lanes)

    def product(
        self,
        code: Code,
        factors: Pointer,
        matrix: Pointer,
        count: Int | int,
        *,
        strides: tuple[int, int] | None = None,
        neutral: float = 0,
        combine: Callable[[Vector, Vector, Vector], Vector] = Vector.fma,
    ) -> Iterator[tuple[Int, Vector]]:
        """`count` factors times as many rows, as each vector of the result with its column."""
        lanes, panel = self.layout.lanes, self.layout.panel
        factor_stride, row_stride = strides or (1, self.layout.width)
        with code.loop(0, self.layout.width, panel) as first:
            totals = {n: code.variable(code.vector(neutral, lanes)) for n in range(0, panel, lanes)}
            with code.loop(0, count) as index:
                factor = (factors + index * factor_stride).broadcast(lanes)
                row = matrix + (index * row_stride + first)
                for offset, total in totals.items():
                    total.set(combine(factor, (row + offset).load(lanes), total.get()))
            for offset, total in totals.items():
                yield first + offset, total.get()

    def add_rows(self, code: Code, left: Pointer, right: Pointer, out: Pointer) -> Vector:
        """Store the sum of two rows, and give its maximum."""
        lanes = self.layout.lanes
        top = code.variable(code.vector(_LOWEST, lanes))
        with self.columns(code) as column:
            both = (left + column).load(lanes) + (right + column).load(lanes)
            (out + column).store(both)
            top.set(top.get().at_least(both))
        return top.get().max()

    def clear(self, code: Code, row: Pointer) -> None:
        with self.columns(code) as column:
            (row + column).store(code.vector(0, self.layout.lanes))

    def _softmax(self, code: Code) -> None:
        """Normalise `left + right` into `logs` and `shares`, and store its log-sum-exp.

        A caller that does not need `logs` may pass `shares` for it.
        """
        left, right, logs, shares, log_total = code.arguments
        lanes = self.layout.lanes
        top = self.add_rows(code, left, right, logs)
        tops, sums = top.spread(lanes), code.variable(code.vector(0, lanes))
        with self.columns(code) as column:
            below = (logs + column).load(lanes) - tops
            share = exp(below)
            (logs + column).store(below)
            (shares + column).store(share)
            sums.set(sums.get() + share)
        total = sums.get().sum()
        excess = log(total)
        # The total is at least one, or zero if every tag is forbidden. Then the shares stay zero.
        scale, drop = (1 / total.at_least(1)).spread(lanes), excess.at_least(0).spread(lanes)
        with self.columns(code) as column:
            share = (shares + column).load(lanes) * scale
            (logs + column).store((logs + column).load(lanes) - drop)
            (shares + column).store(share)
        log_total.store(top + excess)

    def _multiply_row(self, code: Code) -> None:
        factors, matrix, out = code.arguments
        for column, vector in self.product(code, factors, matrix, self.layout.tags):
            (out + column).store(vector)

    def _forward(self, code: Code) -> None:
        table, records, length = code.arguments
        layout, row = self.layout, self.row
        with self.columns(code) as column:
            start = (row(table, layout.start) + column).load(layout.lanes)
            (row(records, ARRIVAL) + column).store(start)
        with code.loop(0, length) as token:
            here = records + token * layout.record
            with code.when(token > 0):
                self._arrive(code, table, here + -layout.record, here)
            score, filtered, unused = row(here, SCORE), row(here, FILTERED), row(here, SPARE)
            code.call(self.softmax, score, row(here, ARRIVAL), score, filtered, unused)

    def _arrive(self, code: Code, table: Pointer, before: Pointer, here: Pointer) -> None:
        layout, row, lanes = self.layout, self.row, self.layout.lanes
        inflows, arrivals, spare = row(here, INFLOW), row(here, ARRIVAL), row(here, SPARE)
        code.call(self._multiply, row(before, FILTERED), row(table, layout.factors_from), inflows)

        def is_faint(column: Int, lanes: int) -> Condition:
            possible = (row(here, SCORE) + column).load(lanes) > -math.inf
            return possible & ((inflows + column).load(lanes) < _FAINT)

        found = code.variable(code.vector(0, lanes))
        with self.columns(code) as column:
            found.set(is_faint(column, lanes).select(1, found.get()))
            shift = (row(table, layout.shifts) + column).load(lanes)
            (arrivals + column).store(log((inflows + column).load(lanes)) + shift)
        with (
            code.when((found.get().sum() > 0).scalar()),
            code.loop(0, layout.tags) as tag,
            code.when((is_faint(tag, 1)).scalar()),
        ):
            sources = row(before, SCORE), row(table, tag)
            code.call(self.softmax, *sources, spare, spare, arrivals + tag)

    def _backward(self, code: Code) -> None:
        """Hand each tag's probability back to the tags before it, in proportion to their inflow."""
        table, records, length, mass, moves = code.arguments
        layout, row, lanes = self.layout, self.row, self.layout.lanes
        last = records + (length - 1) * layout.record
        self.clear(code, row(last, MARGINAL))
        code.call(self._trace, last, row(table, layout.end), mass, row(moves, layout.end))
        with code.loop(length - 1, 0, -1) as token:
            here = records + token * layout.record
            before = here + -layout.record
            marginals, inflows, ratios = row(here, MARGINAL), row(here, INFLOW), row(here, RATIO)
            left_over = code.variable(code.vector(0, lanes))
            with self.columns(code) as column:
                marginal, inflow = (marginals + column).load(lanes), (inflows + column).load(lanes)
                (ratios + column).store((inflow < _FAINT).select(0, marginal / inflow))
                left_over.set(left_over.get() + (inflow < _FAINT).select(marginal, 0))
            earlier = row(before, MARGINAL)
            code.call(self._multiply, ratios, row(table, layout.factors_to), earlier)
            with self.columns(code) as column:
                filtered = (row(before, FILTERED) + column).load(lanes)
                (earlier + column).store((earlier + column).load(lanes) * filtered)
            with (
                code.when((abs(left_over.get().sum()) > 0).scalar()),
                code.loop(0, layout.tags) as tag,
                code.when(
                    (
                        ((inflows + tag).load(1) < _FAINT) & (abs((marginals + tag).load(1)) > 0)
                    ).scalar()
                ),
            ):
                code.call(self._trace, before, row(table, tag), marginals + tag, row(moves, tag))
            self._rescale(code, earlier, mass.load(1))

    def _rescale(self, code: Code, marginals: Pointer, mass: Vector) -> None:
        """Rounding would otherwise let the total drift over thousands of tokens."""
        lanes = self.layout.lanes
        sums = code.variable(code.vector(0, lanes))
        with self.columns(code) as column:
            sums.set(sums.get() + (marginals + column).load(lanes))
        total = sums.get().sum()
        scale = total.equals(0).select(0, mass / total).spread(lanes)
        with self.columns(code) as column:
            (marginals + column).store((marginals + column).load(lanes) * scale)

    def _trace_back(self, code: Code) -> None:
        """Share one tag's probability among the tags of the token before, from logarithms."""
        before, scores, mass, moves = code.arguments
        lanes, shares = self.layout.lanes, self.row(before, SPARE)
        unused = self.row(before, RATIO)
        code.call(self.softmax, self.row(before, SCORE), scores, shares, shares, unused)
        with self.columns(code) as column:
            share = (shares + column).load(lanes) * mass.broadcast(lanes)
            add_to(self.row(before, MARGINAL) + column, share)
            if self._counting:
                add_to(moves + column, share)

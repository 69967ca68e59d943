"""Generates the forward and backward passes over one sentence, for decoding and training alike.

A step is one product of probabilities with the transition factors, and the probabilities are
normalised at every token. That is exact unless a tag can be reached only from tags so unlikely
that float32 drops them, while later tokens may still make it the best. Such a *faint* tag shows
by its tiny inflow, and it alone is worked out again from logarithms.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from recurra.kernels.cpu.crf_layout import (
    ARRIVAL,
    FILTERED,
    INFLOW,
    MARGINAL,
    RATIO,
    SCORE,
    SPARE,
    Layout,
)
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.functions import exp, log
from recurra.kernels.cpu.values import I32, Condition, Int, Pointer, Vector

# Underflow takes at most 1e-38 from each term of an inflow, which is lost in rounding above this.
_FAINT = 1e-28
# Stands in for the maximum of a row of -inf, since subtracting that would give NaN.
_LOWEST = float(np.finfo(np.float32).min)


def scalar(condition: Condition) -> Condition:
    """A comparison of one-lane vectors as something to branch on."""
    return condition.like(condition.builder.extract_element(condition.value, I32(0)))


def largest(vector: Vector) -> Vector:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = vector.shuffle(range(half)).at_least(vector.shuffle(range(half, 2 * half)))
    return vector


def add_to(address: Pointer, vector: Vector) -> None:
    address.store(address.load(vector.lanes) + vector)


class Passes:
    """Writes the passes into `module`. Both take a sentence of at least one token.

    `forward(table, records, length)` fills SCORE, FILTERED, INFLOW and ARRIVAL.
    `backward(table, records, length, mass, moves)` then fills MARGINAL and RATIO, with every
    probability multiplied by the float at `mass`. With `counting`, it adds to `moves`, which is
    laid out like the table's scores, the expected moves into faint tags and into the end.
    """

    def __init__(self, module: Module, layout: Layout, *, counting: bool) -> None:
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
        return largest(top.get())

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
            code.when(scalar(found.get().sum() > 0)),
            code.loop(0, layout.tags) as tag,
            code.when(scalar(is_faint(tag, 1))),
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
                code.when(scalar(abs(left_over.get().sum()) > 0)),
                code.loop(0, layout.tags) as tag,
                code.when(
                    scalar(
                        ((inflows + tag).load(1) < _FAINT) & (abs((marginals + tag).load(1)) > 0)
                    )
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

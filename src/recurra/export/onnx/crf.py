"""A linear-chain CRF in ONNX: Viterbi, and the probabilities along its path.

The end of a sentence is one more tag, which padding must have and nothing else may. So the loops
need no masks. Arrays are `[time, batch, ...]`, and each sentence has at least one step of padding.
"""

from typing import NamedTuple

import numpy as np

from recurra.export.onnx.builder import INT64, Builder, Shape
from recurra.kernels.cpu.memory import Floats

# Infinity would turn into NaN where two forbidden scores are subtracted.
_FORBIDDEN = -1e30
_TINY = 1e-37


class Moves(NamedTuple):
    """A CRF's `transitions [from, to]`, `start [tags]` and `end [tags]`. -inf forbids."""

    transitions: Floats
    start: Floats
    end: Floats


class Chain:
    """The tags of sentences with `scores [time, batch, tags]` where `real [time, batch]`."""

    def __init__(self, g: Builder, moves: Moves, scores: str, real: str) -> None:
        self._g, self._end = g, len(moves.start)
        self._row: Shape = ["batch", self._end + 1]
        table = np.full((self._end + 1, self._end + 1), _FORBIDDEN, np.float32)  # [from, to]
        table[:-1, :-1], table[:-1, -1], table[-1, -1] = moves.transitions, moves.end, 0
        self._table = np.maximum(table, _FORBIDDEN)
        self._into = g.constant(self._table.T)
        rows = g("Concat", g.size(scores, 1), [1], axis=0)
        self._start = g("Expand", g.constant(np.append(moves.start, 0).clip(_FORBIDDEN)), rows)
        widened = g("Pad", g("Max", scores, _FORBIDDEN), [0, 0, 0, 0, 0, 1], _FORBIDDEN)
        ended = g.constant([_FORBIDDEN] * self._end + [0])
        self._scores = g("Where", g("Unsqueeze", real, [2]), widened, ended)

    def viterbi(self) -> str:
        """`[time, batch]`: the best path. Padding has the number after the last tag."""
        g = self._g
        ahead = Builder(g)
        best = _lowered(ahead, ahead("Add", ahead.input(self._row), ahead.input(self._row)))
        routes = ahead("Add", ahead("Unsqueeze", best, [2]), g.constant(self._table))
        ahead.output(ahead("ReduceMax", routes, axes=[1], keepdims=0), self._row)
        ahead.output(best, self._row)
        _, (bests,) = g.scan(ahead, [self._start], [self._scores])

        # Only one back pointer a token is ever needed, so it is found on the way back.
        back = Builder(g)
        moves = back("Gather", self._into, back.input(["batch"], INT64))
        tag = back("ArgMax", back("Add", back.input(self._row), moves), axis=1, keepdims=0)
        back.output(tag, ["batch"], INT64)
        back.output(tag, ["batch"], INT64)
        last = g("Expand", self._end, g.size(self._scores, 1))
        return g.scan(back, [last], [bests], reverse=True)[1][0]

    def chances(self, tags: str, successors: str) -> tuple[str, str]:
        """`[time, batch]`: each tag's probability, and given it, that of its successor next."""
        g = self._g
        before, _ = self._sweep(self._start, self._table, reverse=False)
        after, rest = self._sweep(g("Mul", self._start, 0.0), self._table.T, reverse=True)

        def at(values: str, columns: str) -> str:
            return g("GatherElements", values, g("Unsqueeze", columns, [2]), axis=2)

        marginals = g("Softmax", g("Sum", before, self._scores, after))
        following = g("Pad", g("Slice", rest, [1], [2**62], [0]), [0, 0, 0, 1, 0, 0])
        move = at(g("Gather", self._into, successors), tags)
        onward = g("Exp", g("Sub", g("Add", move, at(following, successors)), at(after, tags)))
        return g("Squeeze", at(marginals, tags), [2]), g("Squeeze", g("Min", onward, 1.0), [2])

    def _sweep(self, first: str, table: Floats, reverse: bool) -> list[str]:
        """The log of the mass that reaches each tag from one side, without and with its score."""
        g = self._g
        # A product of probabilities is far quicker than a log-sum-exp over every pair of tags.
        shifts = table.max(0)
        body = Builder(g)
        arriving = body.input(self._row)
        leaving = _lowered(body, body("Add", arriving, body.input(self._row)))
        inflow = body("MatMul", body("Exp", leaving), g.constant(np.exp(table - shifts)))
        onward = body("Add", body("Log", body("Max", inflow, _TINY)), g.constant(shifts))
        for value in (onward, arriving, leaving):
            body.output(value, self._row)
        return g.scan(body, [first], [self._scores], reverse)[1]


def crf_graph(moves: Moves) -> Builder:
    """A CRF by itself: from padded emissions to the best tags, with -1 in the padding."""
    g = Builder()
    emissions = g.input(["time", "batch", len(moves.start)], name="emissions")
    scores = g("Pad", g.nonempty(emissions), [0, 0, 0, 1, 0, 0])
    steps = g("Unsqueeze", g.positions(scores, 0), [1])
    lengths = g.nonempty(g.input(["batch"], INT64, "lengths"))
    real = g("Less", steps, g("Min", lengths, g.size(emissions, 0)))
    # With no legal path the tags are arbitrary, but they must still be tags.
    best = g("Min", Chain(g, moves, scores, real).viterbi(), len(moves.start) - 1)
    tags = g("Where", real, best, -1)
    g.output(g.cut(tags, emissions, 2), ["time", "batch"], INT64, "tags")
    return g


def _lowered(g: Builder, scores: str) -> str:
    """Scores that grew with the sentence would round away the differences between them."""
    return g("Sub", scores, g("ReduceMax", scores, axes=[1]))

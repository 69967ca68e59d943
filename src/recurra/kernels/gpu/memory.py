"""Where a pass's buffers lie.

The kernels' own buffers with a row for each token stand side by side in a few arenas, each a
tensor [tokens, directions, width]. STEP buffers have no memory: they are registers.
"""

from typing import NamedTuple

from recurra.kernels.buffers import Buffer, Kind, Pass, Product, View, round_up, views
from recurra.kernels.plan import Plan

# Rows and buffers start on multiples of this many numbers, for the sake of wide loads.
ALIGNMENT = 16


def power_of_two(number: int) -> int:
    """The smallest that is at least `number`."""
    return 1 << (number - 1).bit_length()


class Arena(NamedTuple):
    kind: Kind
    multiplied: bool  # in the dtype of products if so, else in float32


GRADIENTS = Arena(Kind.GRADIENT, multiplied=True)


class Place(NamedTuple):
    """A view's first column in the arena or the caller's buffer that is known as `key`."""

    key: Arena | str
    column: int
    stride: int  # from one row to the next
    shared: bool  # whether both directions read the same row


class Memory:
    def __init__(self, plan: Plan, sweep: Pass) -> None:
        terms = [term for gradient in plan.gradients for term in gradient.terms]
        bulk = [s for p in (plan.forward, plan.backward) if p for s in p.before + p.after]
        multiplied = {view.buffer for s in bulk if isinstance(s, Product) for view in views(s)}
        multiplied |= {view.buffer for term in terms for view in term}
        # The gradients of vectors come first, so that one sum over adjacent columns takes them all.
        summed = [term[0].buffer for term in terms if len(term) == 1 and sweep is plan.backward]
        own = [*summed, *plan.forward.buffers(Kind.TAPE), *sweep.buffers(Kind.GRADIENT, Kind.BLOCK)]

        self.widths: dict[Arena, int] = {}
        self._starts: dict[Buffer, tuple[Arena, int]] = {}
        for buffer in dict.fromkeys(own):
            arena = Arena(buffer.kind, buffer in multiplied or buffer.kind is Kind.GRADIENT)
            start = self.widths.get(arena, 0)
            self._starts[buffer] = arena, start
            self.widths[arena] = start + round_up(buffer.width, ALIGNMENT)

    def place(self, view: View) -> Place:
        buffer = view.buffer
        if buffer not in self._starts:
            return Place(buffer.name, view.start, buffer.width, buffer.kind is Kind.INPUT)
        arena, start = self._starts[buffer]
        return Place(arena, start + view.start, self.widths[arena], shared=False)

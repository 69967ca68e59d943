"""The vocabulary of a plan: buffers, and the three kinds of stage that work on their rows."""

from dataclasses import dataclass
from enum import Enum, auto

from recurra.graph.nodes import Node


class Kind(Enum):
    """Who owns a buffer, what it has a row for, and how long it lasts."""

    INPUT = auto()  # the caller's; a row for each token, the same for both directions
    TOKEN = auto()  # the caller's; a row for each token and direction
    SEQUENCE = auto()  # the caller's; a row for each direction and sequence
    VECTOR = auto()  # a weight; one row for all
    TAPE = auto()  # a row for each token; written forward, read backward
    GRADIENT = auto()  # a row for each token; written backward, read for the weights' gradients
    BLOCK = auto()  # a row for each token; lasts from `before` to `after`
    STEP = auto()  # a row for each running sequence; a carried state, or scratch within a step


CALLERS = (Kind.INPUT, Kind.TOKEN, Kind.SEQUENCE)


@dataclass(frozen=True)
class Buffer:
    name: str
    kind: Kind
    width: int

    @property
    def whole(self) -> "View":
        return View(self, 0, self.width)


@dataclass(frozen=True)
class View:
    """Some adjacent columns of a buffer."""

    buffer: Buffer
    start: int
    width: int

    def part(self, start: int, width: int) -> "View":
        return View(self.buffer, self.start + start, width)


@dataclass(frozen=True)
class Product:
    """`target = operand @ M.T`, or `operand @ M` if `transposed`, for M the stacked `weights`.

    Each of the matrices is block-diagonal if there are several `heads`.
    The target is a whole buffer, and neither it nor the operand is the caller's.
    """

    target: View
    operand: View
    weights: tuple[str, ...]
    transposed: bool
    heads: int = 1


@dataclass(frozen=True)
class Reduction:
    """`target`, one column wide, is `scale` times the "sum" or the "max" of the operand's row."""

    target: View
    operand: View
    scale: float
    op: str


@dataclass(frozen=True)
class Region:
    """Pointwise work on `width` columns.

    Beside constants and pointwise operations, `nodes` has the operation `load`, whose label is a
    position in `loads`. A view of one column is spread over all. A column's loads must all come
    before its stores, because a state is updated in place.
    """

    width: int
    loads: tuple[View, ...]
    nodes: tuple[Node, ...]
    stores: tuple[tuple[View, int], ...]


Stage = Product | Reduction | Region


def views(stage: Stage) -> tuple[View, ...]:
    if isinstance(stage, Region):
        return (*stage.loads, *(view for view, _ in stage.stores))
    return (stage.operand, stage.target)


@dataclass(frozen=True)
class Pass:
    """One sweep over time, forward or backward.

    `step` runs once for each step, on the sequences that are still running. `before` and `after`
    do not depend on the order of time, so they run on many steps' tokens at once, or on all.
    Each pair of `carried` is a SEQUENCE buffer and the STEP buffer that works in its place:
    it is copied in before the first step and back after the last.
    """

    before: tuple[Stage, ...]
    step: tuple[Stage, ...]
    after: tuple[Stage, ...]
    carried: tuple[tuple[Buffer, Buffer], ...]

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.before + self.step + self.after

    def buffers(self, *kinds: Kind) -> list[Buffer]:
        used = [view.buffer for stage in self.stages for view in views(stage)]
        carried = [buffer for pair in self.carried for buffer in pair]
        return [buffer for buffer in dict.fromkeys(carried + used) if buffer.kind in kinds]


@dataclass(frozen=True)
class WeightGradient:
    """A weight's gradient: a sum over all tokens and over `terms`, which may be none.

    A matrix's term is `(rows, columns)` and adds `rows.T @ columns`. A vector's is `(rows,)`.
    Of a matrix with several `heads`, only the blocks on the diagonal count.
    """

    weight: str
    shape: tuple[int, ...]
    terms: tuple[tuple[View, ...], ...]
    heads: int


def ceiling(number: int, divisor: int) -> int:
    return -(-number // divisor)


def round_up(number: int, multiple: int) -> int:
    return ceiling(number, multiple) * multiple

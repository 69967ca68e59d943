"""The memory that the CRF kernels work on, and the checks that keep them inside it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recurra.errors import RecurraError
from recurra.kernels.cpu.memory import allocate
from recurra.kernels.cpu.target import Target
from recurra.kernels.rounding import ceiling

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


class CRFError(RecurraError, ValueError):
    """Scores, tags or lengths that do not fit a CRF or each other."""


@dataclass(frozen=True)
class Layout:
    """Sizes in floats, and the first row of each block in the table of transitions."""

    tags: int
    lanes: int
    panel: int
    """The columns of a product that stay in registers together."""
    width: int
    """The length of every row: `tags`, padded to whole panels."""

    @classmethod
    def of(cls, tags: int, target: Target) -> "Layout":
        vectors = ceiling(tags, target.lanes)
        panels = ceiling(vectors, target.registers - _SPARE_REGISTERS)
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
    layout: Layout, transitions: ArrayLike, start: ArrayLike, end: ArrayLike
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


def token_records(layout: Layout, emissions: NDArray[Any]) -> Floats:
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

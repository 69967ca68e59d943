"""What a back end is, and what it is handed."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from recurra.cells import RIGHT
from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.batches import Batch, Levels

PLAIN_TYPES = frozenset([Tensor, nn.Parameter])


class Arrangement(NamedTuple):
    """How sequences lie in the rows of an input, in plain values that `torch.compile` can pass."""

    form: str  # "padded", "batch_first", "ragged" or "packed"
    size: int
    rows: int
    lengths: Tensor | None = None  # for "packed", the batch sizes
    ranks: Tensor | None = None  # for "packed", the unsorted indices

    def batch(self) -> Batch:
        # Through lists, because a tensor under a `torch.func` transform has no NumPy view.
        lengths = None if self.lengths is None else self.lengths.tolist()
        if self.form == "ragged":
            return batches.end_to_end(self.rows, lengths)
        if self.form == "packed":
            ranks = None if self.ranks is None else self.ranks.tolist()
            return batches.packed(self.rows, lengths or [], ranks)
        steps = self.rows // max(self.size, 1)
        return batches.padded(steps, self.size, lengths, batch_first=self.form == "batch_first")


class Request(NamedTuple):
    """What a back end is told of a call when it is asked whether it can run it."""

    layouts: Sequence[Layout]  # one for each layer
    directions: int
    tensors: Sequence[Tensor]  # the inputs, the states and, last, the parameters
    trees: bool = False
    arrangement: Arrangement | None = None  # of a `Recurrent`'s sequences


class Call(NamedTuple):
    """Everything about one layer's run but its tensors.

    With `levels`, the batch is the joins of some trees, as sequences of one step each. The states
    that go in are then the leaves', and those that come out have all rows of the levels. The back
    end takes each join's states and right inputs from its children.
    """

    layout: Layout
    directions: int
    batch: Batch
    levels: Levels | None = None
    dtype: str = "float32"  # to which the kernels round the factors of products

    @property
    def inputs(self) -> Sequence[tuple[str, int]]:
        """The names and widths of the inputs that are operands."""
        graph = self.layout.graph
        if self.levels is None:
            return graph.inputs
        rights = [name + RIGHT for name, _ in graph.states]
        return [(name, width) for name, width in graph.inputs if name not in rights]


class Operands(NamedTuple):
    """A run's tensors, or their gradients."""

    inputs: Sequence[Tensor]  # each [..., width], with the batch's rows in the leading axes
    states: Sequence[Tensor]  # each [directions, batch, width]
    masks: Sequence[Tensor]  # each [directions, batch, width]
    parameters: Sequence[Tensor]  # in the layout's order, one direction's and then the other's

    def flat(self) -> list[Tensor]:
        return [*self.inputs, *self.states, *self.masks, *self.parameters]

    @classmethod
    def from_flat(cls, layout: Layout, directions: int, tensors: Sequence[Tensor]) -> "Operands":
        rest = len(tensors) - directions * len(layout.shapes)
        masks = rest - len(layout.graph.masks)
        states = masks - len(layout.graph.states)
        return cls(tensors[:states], tensors[states:masks], tensors[masks:rest], tensors[rest:])

    def to(self, dtype: torch.dtype) -> "Operands":
        return Operands(*([t if t.dtype == dtype else t.to(dtype) for t in g] for g in self))


class Backend(Protocol):
    """A module that runs layers."""

    NAME: str
    """What a layer shows as `last_path`."""

    def obstacle(self, request: Request) -> str | None:
        """Why it cannot run the call, if it cannot."""

    def run(self, call: Call, operands: Operands) -> Sequence[Tensor]:
        """One layer's results, which autograd can differentiate.

        They are the output [..., directions * width], zero in rows of no sequence, followed by
        the final states.
        """


def is_tracing() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def is_exporting() -> bool:
    # Under `torch.compile`, PyTorch 2.11's `torch.compiler.is_exporting()` is always true.
    return torch.compiler._is_exporting_flag


def plain(tensor: Tensor) -> Tensor:
    """The tensor with its numbers in order in memory, and their signs too."""
    return (tensor.resolve_neg() if tensor.is_neg() else tensor).contiguous()

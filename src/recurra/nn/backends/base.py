"""One layer's run over a batch, as every path receives it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.batches import Batch


class Arrangement(NamedTuple):
    """How sequences lie in the rows of an input, in plain values that `torch.compile` can pass."""

    form: str  # "padded", "batch_first", "ragged" or "packed"
    size: int
    rows: int
    lengths: Tensor | None = None  # for "packed", the batch sizes
    ranks: Tensor | None = None  # for "packed", the unsorted indices

    def batch(self) -> Batch:
        # Through lists, because a tensor under a `torch.func` transform has no NumPy view.
        lengths, ranks = (None if t is None else t.tolist() for t in (self.lengths, self.ranks))
        if self.form == "ragged":
            return batches.end_to_end(self.rows, lengths)
        if self.form == "packed":
            return batches.packed(self.rows, lengths or [], ranks)
        steps = self.rows // max(self.size, 1)
        return batches.padded(steps, self.size, lengths, batch_first=self.form == "batch_first")


class Call(NamedTuple):
    """Everything about a run but its tensors."""

    layout: Layout
    directions: int
    batch: Batch


class Operands(NamedTuple):
    """A run's tensors, or their gradients."""

    inputs: Sequence[Tensor]  # each [..., width], with the batch's rows in the leading axes
    states: Sequence[Tensor]  # each [directions, batch, width]
    masks: Sequence[Tensor]  # each [directions, batch, width]
    parameters: Sequence[Tensor]  # in the layout's order, one direction's and then the other's

    def flat(self) -> list[Tensor]:
        return [*self.inputs, *self.states, *self.masks, *self.parameters]

    @classmethod
    def from_flat(cls, layout: Layout, tensors: Sequence[Tensor]) -> "Operands":
        states = len(layout.graph.inputs)
        masks = states + len(layout.graph.states)
        rest = masks + len(layout.graph.masks)
        return cls(tensors[:states], tensors[states:masks], tensors[masks:rest], tensors[rest:])


class Backend(Protocol):
    """Generated kernels for one kind of device. Nothing here is recorded by autograd.

    Results are the output [..., directions * width], zero in rows of no sequence, followed by
    the final states.
    """

    def infer(self, call: Call, operands: Operands) -> list[Tensor]: ...

    def forward(
        self, call: Call, operands: Operands, input_gradients: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The results, and tensors to save for `backward`."""

    def backward(
        self,
        call: Call,
        operands: Operands,
        input_gradients: bool,
        saved: Sequence[Tensor],
        d_results: Sequence[Tensor],
    ) -> Operands:
        """The gradients: none for masks, and for inputs only with `input_gradients`.

        Those of the parameters may be left out if none of them requires one.
        """

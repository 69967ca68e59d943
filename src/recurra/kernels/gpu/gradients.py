"""The parameters' gradients: a few large products and one sum, after the backward pass."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor

from recurra.graph.layouts import Layout
from recurra.kernels.buffers import Buffer, View, WeightGradient
from recurra.kernels.gpu.bulk import Tensors, window
from recurra.kernels.gpu.memory import GRADIENTS, Memory, Place

_Term = tuple[View, ...]


class Gradients:
    def __init__(self, layout: Layout, gradients: Sequence[WeightGradient], memory: Memory) -> None:
        # Terms that differ only in their columns of one buffer are one product.
        groups: dict[tuple[Buffer, View] | None, dict[_Term, None]] = defaultdict(dict)
        for term in (term for gradient in gradients for term in gradient.terms):
            groups[(term[0].buffer, term[1]) if len(term) == 2 else None][term] = None

        # Each group's result is split into pieces, which are numbered through all groups.
        self._groups: list[tuple[Place, list[int], tuple[Place, int] | None]] = []
        numbers: dict[_Term, int] = {}
        count = 0
        for key, terms in groups.items():
            starts = {term: memory.place(term[0]).column for term in terms}
            cuts = sorted({*starts.values(), *(s + term[0].width for term, s in starts.items())})
            numbers |= {term: count + cuts.index(start) for term, start in starts.items()}
            count += len(cuts) - 1
            self._groups.append(
                (
                    Place(GRADIENTS, cuts[0], memory.widths[GRADIENTS], shared=False),
                    [stop - start for start, stop in pairwise(cuts)],
                    key and (memory.place(key[1]), key[1].width),
                )
            )

        # For each parameter, the shape and the pieces of each weight in it.
        self._parameters: list[list[tuple[tuple[int, ...], list[int]]]] = [
            [] for _ in layout.shapes
        ]
        by_name = {gradient.weight: gradient for gradient in gradients}
        for name, (parameter, _) in layout.places.items():
            pieces = [numbers[term] for term in by_name[name].terms]
            self._parameters[parameter].append((by_name[name].shape, pieces))

    def __call__(self, tensors: Tensors, direction: int, like: Tensor) -> list[Tensor]:
        """One direction's gradients, in the dtype of `like`. No two of them overlap."""
        pieces: list[Tensor] = []
        for place, sizes, operand in self._groups:
            rows = window(tensors, place, sum(sizes), direction)
            if operand is None:
                whole = rows.sum(0, dtype=like.dtype)
            elif rows.dtype == like.dtype:
                whole = torch.mm(rows.T, window(tensors, *operand, direction))
            else:
                whole = torch.mm(rows.T, window(tensors, *operand, direction), like.dtype)
            pieces += whole.split_with_sizes(sizes)

        given: set[int] = set()
        found = []
        for weights in self._parameters:
            parts = [
                reduce(torch.add, [pieces[n] for n in numbers])
                if numbers
                else like.new_zeros(shape)
                for shape, numbers in weights
            ]
            is_free = len(parts) == 1 and id(parts[0]) not in given
            found.append(parts[0] if is_free else torch.cat(parts))
            given.add(id(found[-1]))
        return found

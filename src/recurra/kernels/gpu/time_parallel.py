"""Work on all time steps at once: the stages outside the loop, and the weights' gradients."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from recurra.graph.layouts import Layout
from recurra.kernels.buffers import (
    Buffer,
    Kind,
    Product,
    Reduction,
    Region,
    Stage,
    View,
    WeightGradient,
    ceiling,
)
from recurra.kernels.gpu.codegen import TritonCode, emit_region
from recurra.kernels.gpu.memory import (
    GRADIENTS,
    MATRICES,
    VECTORS,
    Memory,
    Place,
    Weights,
    power_of_two,
)

Tensors = Mapping[Any, Tensor]
# Takes the call's tensors, its tokens and its directions.
Work = Callable[[Tensors, int, int], None]

_Term = tuple[View, ...]

_TILE = 2048


def _window(tensors: Tensors, place: Place, width: int, direction: int) -> Tensor:
    """One direction's [tokens, width] of a contiguous tensor, in one operation."""
    tensor = tensors[place.key]
    if place.shared:
        return tensor
    start = tensor.storage_offset() + direction * place.stride + place.column
    return tensor.as_strided((len(tensor), width), (tensor.shape[1] * place.stride, 1), start)


def prepare(stage: Stage, memory: Memory, weights: Weights) -> Work:
    if isinstance(stage, Region):
        return _region(stage, memory, weights)
    places = memory.place(stage.operand), memory.place(stage.target)
    if isinstance(stage, Reduction):
        return partial(_reduce, stage, *places)
    return partial(_multiply, stage, *places, weights.stacked(stage.weights))


def _multiply(
    stage: Product,
    operand: Place,
    target: Place,
    start: int,
    tensors: Tensors,
    tokens: int,
    directions: int,
) -> None:
    matrices = tensors[MATRICES]
    shape = terms, width = stage.operand.width, stage.target.width
    strides = (width, 1) if stage.transposed else (1, terms)
    for direction in range(directions):
        matrix = matrices.as_strided(shape, strides, direction * matrices.shape[1] + start)
        rows = _window(tensors, operand, terms, direction)
        result = _window(tensors, target, width, direction)
        if result.dtype == matrix.dtype:
            torch.mm(rows, matrix, out=result)
        else:
            result.copy_(torch.mm(rows, matrix))


def _reduce(
    stage: Reduction, operand: Place, target: Place, tensors: Tensors, tokens: int, directions: int
) -> None:
    for direction in range(directions):
        rows = _window(tensors, operand, stage.operand.width, direction)
        total = rows.sum(1, keepdim=True, dtype=torch.float32)
        torch.mul(total, stage.scale, out=_window(tensors, target, 1, direction))


def _region(region: Region, memory: Memory, weights: Weights) -> Work:
    columns = min(power_of_two(region.width), 128)
    rows = _TILE // columns
    code = TritonCode("pointwise", "tokens", "directions", "vectors_size")
    code.line("direction = tl.program_id(2)")
    code.line(f"token = (tl.program_id(0).to(tl.int64) * {rows} + tl.arange(0, {rows}))[:, None]")
    code.line(f"column = (tl.program_id(1) * {columns} + tl.arange(0, {columns}))[None, :]")
    code.line(f"inside = (token < tokens) & (column < {region.width})")

    def address(view: View) -> str:
        column = "column" if view.width == region.width else "0 * column"
        if view.buffer.kind is Kind.VECTOR:
            start = weights.vector(view.buffer.name.removeprefix("vector."))
            row = "0 * token + direction * vectors_size"
            return f"{code.tensor(VECTORS)} + {row} + {start} + {column}"
        key, start, stride, shared = memory.place(view)
        row = "token" if shared else "(token * directions + direction)"
        return f"{code.tensor(key)} + {row} * {stride} + {start} + {column}"

    def load(view: View) -> str:
        return f"tl.load({address(view)}, inside, 0.0).to(tl.float32)"

    for view, value in emit_region(code, region, [rows, columns], load):
        code.line(f"tl.store({address(view)}, {value}, inside)")
    kernel = code.load()

    def run(tensors: Tensors, tokens: int, directions: int) -> None:
        grid = ceiling(tokens, rows), ceiling(region.width, columns), directions
        arguments = [tensors[key] for key in code.tensors]
        kernel[grid](*arguments, tokens, directions, weights.sizes[VECTORS], enable_fp_fusion=True)

    return run


class Gradients:
    """The parameters' gradients: a few large products and one sum, after the backward pass."""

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
            rows = _window(tensors, place, sum(sizes), direction)
            if operand is None:
                whole = rows.sum(0, dtype=like.dtype)
            elif rows.dtype == like.dtype:
                whole = torch.mm(rows.T, _window(tensors, *operand, direction))
            else:
                whole = torch.mm(rows.T, _window(tensors, *operand, direction), like.dtype)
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

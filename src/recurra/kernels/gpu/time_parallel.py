"""Work on all time steps at once: the stages outside the loop, and the weights' gradients."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from recurra.graph.layouts import Layout
from recurra.kernels.buffers import (
    Buffer,
    Kind,
    Product,
    Region,
    Stage,
    View,
    WeightGradient,
    ceiling,
)
from recurra.kernels.gpu.codegen import TritonCode, emit_region
from recurra.kernels.gpu.host import HostCode
from recurra.kernels.gpu.memory import (
    GRADIENTS,
    MATRICES,
    VECTORS,
    Memory,
    Place,
    Weights,
    power_of_two,
)

_Term = tuple[View, ...]

_TILE = 2048


def write_stage(
    host: HostCode, stage: Stage, memory: Memory, weights: Weights, mixed: bool
) -> None:
    """`mixed` says that the caller's tensors have another dtype than products."""
    if isinstance(stage, Region):
        _write_region(host, stage, memory, weights)
        return
    terms, width = stage.operand.width, stage.target.width
    for direction in range(host.directions):
        rows = host.window(memory.place(stage.operand), terms, direction)
        result = host.window(memory.place(stage.target), width, direction)
        if not isinstance(stage, Product):
            total = f"{rows}.float().{'amax' if stage.op == 'max' else 'sum'}(1, keepdim=True)"
            host.line(f"torch.mul({total}, {stage.scale!r}, out={result})")
            continue
        start = weights.stacked(stage.weights) + direction * weights.sizes[MATRICES]
        strides = (width, 1) if stage.transposed else (1, terms)
        matrix = host.view(MATRICES, f"({terms}, {width})", strides, start)
        if mixed and stage.target.buffer.kind is Kind.TOKEN:
            host.line(f"{result}.copy_(torch.mm({rows}, {matrix}))")
        else:
            host.line(f"torch.mm({rows}, {matrix}, out={result})")


def _write_region(host: HostCode, region: Region, memory: Memory, weights: Weights) -> None:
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
    grid = f"-(-tokens // {rows}), {ceiling(region.width, columns)}, {host.directions}"
    host.launch(code, grid, f"tokens, {host.directions}, {weights.sizes[VECTORS]}")


def write_gradients(
    host: HostCode,
    layout: Layout,
    gradients: Sequence[WeightGradient],
    memory: Memory,
    direction: int,
    mixed: bool,
) -> list[str]:
    """One direction's parameters' gradients, of which no two overlap.

    They take a few large products and one sum, after the backward pass.
    """
    # Terms that differ only in their columns of one buffer are one product.
    groups: dict[tuple[Buffer, View] | None, dict[_Term, None]] = defaultdict(dict)
    for term in (term for gradient in gradients for term in gradient.terms):
        groups[(term[0].buffer, term[1]) if len(term) == 2 else None][term] = None

    pieces: dict[_Term, str] = {}
    for key, terms in groups.items():
        starts = {term: memory.place(term[0]).column for term in terms}
        cuts = sorted({*starts.values(), *(s + term[0].width for term, s in starts.items())})
        place = Place(GRADIENTS, cuts[0], memory.widths[GRADIENTS], shared=False)
        rows = host.window(place, cuts[-1] - cuts[0], direction, transposed=key is not None)
        if key is None:
            whole = f"{rows}.sum(0, dtype=like.dtype)"
        else:
            operand = host.window(memory.place(key[1]), key[1].width, direction)
            # `mm` gives only its factors' dtype or float32, and not the other one of 16 bits.
            ending = ", torch.float32).to(like.dtype)" if mixed else ")"
            whole = f"torch.mm({rows}, {operand}{ending}"
        sizes = [stop - start for start, stop in pairwise(cuts)]
        split = host.let(f"{whole}.split_with_sizes({sizes})" if sizes[1:] else f"[{whole}]")
        pieces |= {term: f"{split}[{cuts.index(start)}]" for term, start in starts.items()}

    by_name = {gradient.weight: gradient for gradient in gradients}
    stacks: list[list[str]] = [[] for _ in layout.shapes]
    for name, (parameter, _) in layout.places.items():
        total = " + ".join(pieces[term] for term in by_name[name].terms)
        (height, *columns), heads = by_name[name].shape, by_name[name].heads
        if total and heads > 1:
            blocks = f"({total}).view({heads}, {height // heads}, {heads}, -1).diagonal(0, 0, 2)"
            total = f"{blocks}.permute(2, 0, 1).contiguous().view({height}, {columns[0]})"
        stacks[parameter].append(total or f"like.new_zeros({by_name[name].shape})")
    found: list[str] = []
    for parts in stacks:
        is_free = len(parts) == 1 and parts[0] not in found
        found.append(parts[0] if is_free else f"torch.cat([{', '.join(parts)}])")
    return found

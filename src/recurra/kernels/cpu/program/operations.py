"""Each operation of a program as a function, and the workspace that some of them need together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from recurra import program as op
from recurra.kernels.buffers import round_up
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.program import layers, words
from recurra.kernels.cpu.program.shard import Constant, Scratch, Shard, width
from recurra.kernels.cpu.values import LINE, Int, Pointer
from recurra.program import Program


def _emit_input(own: Shard, given: op.Input) -> None:
    """It runs only for a state that the caller left out."""
    own.floats(given.name).clear(own.sentences * given.size)


_EMITTERS: Mapping[type, Callable[[Shard, Any], None]] = {
    op.Input: _emit_input,
    op.Lookup: words.emit_lookup,
    op.Embed: layers.emit_embed,
    op.Linear: layers.emit_linear,
    op.Add: layers.emit_add,
    op.Concat: layers.emit_concat,
    op.Slice: layers.emit_slice,
    op.Pointwise: layers.emit_pointwise,
    op.Recurrent: layers.emit_recurrent,
    op.Pool: layers.emit_pool,
    op.Softmax: layers.emit_softmax,
    op.Crf: layers.emit_crf,
    op.Scope: words.emit_scope,
}


def with_code(program: Program) -> list[op.Operation]:
    """The operations that have a function. Ids are worked out by whichever one reads them."""
    read = set().union(*program.arguments.values())
    given = [o for o in program.operations if isinstance(o, op.Input) and o.kind != "state"]
    return [
        operation
        for operation in program.operations
        if (width(program.values[operation.name]) and operation not in given)
        or (isinstance(operation, op.Lookup) and operation.name not in read)
    ]


def needed(program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> list[op.Operation]:
    """The operations that lead from these values to those, if compiled code can."""
    operations, coded = program.needed(outputs, inputs), {o.name for o in with_code(program)}
    absent = {o.name for o in operations if isinstance(o, op.Input)}
    absent |= {name for name in outputs if not width(program.values[name])}
    looked_up = [name for name in inputs if isinstance(program.operation(name), op.Lookup)]
    if looked_up or not absent <= coded:
        raise program.file.invalid(f"its program cannot give {outputs} for {inputs}")
    return operations


def operation_function(
    module: Module, program: Program, operation: op.Operation, constants: list[Constant]
) -> tuple[Code, Scratch]:
    """`operation(table, workspace, first sentence, stop)`, which adds to `constants`."""
    if _is_rounded_later(program, operation):
        module = module.with_target(replace(module.target, fuses=False))
    with module.function(type(operation).__name__.lower(), Pointer, Pointer, Int, Int) as code:
        own = Shard(code, program, constants)
        _EMITTERS[type(operation)](own, operation)
    return code, own.scratch_size


def _is_rounded_later(program: Program, operation: op.Operation) -> bool:
    rounded = [
        name
        for each in program.operations
        if (isinstance(each, op.Recurrent) and program.dtype == "int8")
        or (isinstance(each, op.Linear) and layers.linear_dtype(program, each) == "int8")
        for name in program.arguments[each.name]
    ]
    return operation in program.needed(rounded)


def multiplications(program: Program, operation: op.Operation) -> int:
    """For each token."""
    if isinstance(operation, op.Recurrent):
        shapes = (s for graph in operation.graphs(program) for s in graph.weights.values())
        return operation.directions * sum(map(prod, shapes))
    if isinstance(operation, op.Linear) and not program.values[operation.name].per_sentence:
        return program.tensors[operation.weight].size
    return 0


class WorkspaceLayout(NamedTuple):
    """In floats. A row has the values that the caller does not hold, and then scratch."""

    offsets: list[int]  # of the scratch, and then of each value
    per_row: int
    fixed: int

    @classmethod
    def of(
        cls,
        program: Program,
        operations: Sequence[op.Operation],
        outputs: Sequence[str],
        scratch: Mapping[str, Scratch],
    ) -> "WorkspaceLayout":
        running = {operation.name for operation in operations}
        kept = [
            round_up(width(value), LINE)
            if program.operation(name).name in running and name not in outputs
            else 0
            for name, value in program.values.items()
        ]
        *offsets, row = accumulate(kept, initial=0)
        needs = [size for name, size in scratch.items() if name in running]
        per_row = row + round_up(max((size.per_row for size in needs), default=0), LINE)
        fixed = round_up(max((size.fixed for size in needs), default=0), LINE)
        return cls([row, *offsets], per_row, fixed)

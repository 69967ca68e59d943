"""A program with its kernels and constants inside a module, for code that runs without Python."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recurra.kernels.cpu import processor
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import Block
from recurra.kernels.cpu.program import shard
from recurra.kernels.cpu.program.operations import (
    WorkspaceLayout,
    multiplications,
    needed,
    operation_function,
    with_code,
)
from recurra.kernels.cpu.program.shard import SLOTS, Scratch, first_slot, width
from recurra.kernels.cpu.values import Int, Pointer
from recurra.program import Operation, Program

# A variant with other vectors needs its own copy of the packed weights, so they must be few.
_FEW_WEIGHTS = 2**16


class Entry(NamedTuple):
    """`code(tokens, workspace, slots)` runs one sequence, and gives 0, or 1 for an overflow.

    `slots` is int64, with `shard.SLOTS` entries for each input and then for each output. The
    workspace starts on 64 bytes, may hold anything, and has `fixed_bytes + bytes_per_token *
    max(tokens, 1)` bytes.
    """

    code: Code
    fixed_bytes: int
    bytes_per_token: int


def embed(module: Module, program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> Entry:
    """The part of a program that leads from these values to those. Parts share code and data."""
    operations = needed(program, inputs, outputs)
    coded = [operation for operation in with_code(program) if operation in operations]
    targets = processor.variants(replace(module.target, embedded=True))
    if sum(multiplications(program, operation) for operation in program.operations) > _FEW_WEIGHTS:
        targets = [target for target in targets if target.lanes == module.target.lanes]
    variants = [
        {each.name: module.with_target(target).once(_function, program, each) for each in coded}
        for target in targets
    ]
    # A value of the whole sequence needs only one row, which comes first in the workspace.
    single = Block.of(
        (name, width(value))
        for name, value in program.values.items()
        if value.per_sentence and program.operation(name) in coded and name not in outputs
    )
    held = [*outputs, *single.starts]
    layouts = [
        WorkspaceLayout.of(program, operations, held, {n: size for n, (_, size) in own.items()})
        for own in variants
    ]
    places = {name: first_slot(number) for number, name in enumerate(program.values)}

    with module.function("program", Int, Pointer, Pointer, result=Int) as code:
        tokens, workspace, slots = code.arguments
        table = code.array([0] * first_slot(len(program.values)))
        table.set_integer(shard.CAPACITY, tokens.at_least(1))
        table.set_integer(shard.BOUNDS, code.array([0, tokens]))
        offsets = module.data(np.array(layouts[0].offsets, np.int64))  # the same in all
        table.set_integer(shard.SCHEDULE, code.address(offsets))
        for name, start in single.starts.items():
            table.set_integer(places[name], workspace + start)
        for number, name in enumerate((*inputs, *outputs)):
            for entry in range(SLOTS):
                table.set_integer(places[name] + entry, slots.integer(SLOTS * number + entry))
        variant = code.integer(0)
        if module.target.dispatches:
            variant = code.call(module.once(processor.best_variant)).at_most(len(variants) - 1)
        with code.flushing_denormals():
            for number in code.cases(variant, range(len(variants))):
                for function, _ in variants[number].values():
                    code.call(function, table, workspace + single.size, 0, 1)
        for number, name in enumerate(outputs, len(inputs)):
            if not width(program.values[name]):  # the count of a lookup's ids
                slots.set_integer(SLOTS * number + 2, table.integer(places[name] + 2))
        code.result = table.integer(shard.OVERFLOW)
    code.function.attributes.add("noinline")
    fixed, per_row = max(own.fixed for own in layouts), max(own.per_row for own in layouts)
    return Entry(code, 4 * (single.size + fixed), 4 * per_row)


def _function(module: Module, program: Program, operation: Operation) -> tuple[Code, Scratch]:
    code, scratch = operation_function(module, program, operation, [])
    code.function.attributes.add("noinline")  # as `flushing_denormals` needs
    return code, scratch

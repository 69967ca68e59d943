"""A pass over time as one function: shards, blocks of steps, and the stages within them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from recurra.graph.nodes import Node
from recurra.kernels.buffers import CALLERS, Buffer, Kind, Pass, Product, Region, Stage, View, views
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import BLOCK_ROWS, Memory, tape_rows
from recurra.kernels.cpu.products import Shape, product_function
from recurra.kernels.cpu.regions import emit_reduction, emit_region
from recurra.kernels.cpu.values import Int, Pointer

# The argument is a table of int64: these, then the address of each of the caller's buffers.
(
    WORK,  # counts the shards taken
    WORKER,  # counts the threads that have come
    SCRATCH,
    WEIGHTS,
    TAPE,
    GRADIENTS,
    DIRECTIONS,
    SIZE,
    TOKENS,
    SHARDS,  # from here on, the fields of `Packing`
    FIRST_SEQUENCE,
    SEQUENCES,
    FIRST_STEP,
    FIRST_TOKEN,
    ROWS,
    BUFFERS,
) = range(16)


def emit_sweep(module: Module, sweep: Pass, memory: Memory, *, backward: bool) -> None:
    """`sweep(table)`, which any number of threads may run together."""
    with module.function("shard", Pointer, Pointer, Int, Int) as shard:
        _Shard(module, shard, sweep, memory).emit(backward)
    with module.function("sweep", Pointer) as code:
        (table,) = code.arguments
        scratch = table.pointer(SCRATCH) + table.take_ticket(WORKER) * memory.scratch(sweep).size
        shards = table.integer(SHARDS)
        items = shards * table.integer(DIRECTIONS)
        with code.flushing_denormals(), code.tickets(table, WORK, items) as item:
            code.call(shard, table, scratch, item // shards, item % shards)


@dataclass(frozen=True)
class _Rows:
    """The `count` tokens from `first` that a stage works on, and their block's first token."""

    first: Int
    count: Int
    block: Int


class _Shard:
    """Writes `shard(table, scratch, direction, shard)`."""

    def __init__(self, module: Module, code: Code, sweep: Pass, memory: Memory) -> None:
        self.code, self.sweep, self.memory = code, sweep, memory
        self.product = cache(partial(product_function, module))
        table, scratch, direction, shard = code.arguments
        tokens = table.integer(TOKENS)
        self.directions = table.integer(DIRECTIONS)

        first_sequence, first_step = table.pointer(FIRST_SEQUENCE), table.pointer(FIRST_STEP)
        self.size = first_sequence.integer(shard + 1) - first_sequence.integer(shard)
        self.steps = first_step.integer(shard + 1) - first_step.integer(shard)
        self.sequences = table.pointer(SEQUENCES).after_integers(first_sequence.integer(shard))
        self.first_token = table.pointer(FIRST_TOKEN).after_integers(first_step.integer(shard))
        self.token_rows = table.pointer(ROWS).after_integers(direction * tokens)

        weights = memory.weights(sweep)
        packed = table.pointer(WEIGHTS) + direction * weights.size
        self.bases: dict[Any, Pointer] = {
            **{key: packed + start for key, start in weights.starts.items()},
            **{buffer: scratch + start for buffer, start in memory.scratch(sweep).starts.items()},
            **token_buffers(
                memory, table.pointer(TAPE), table.pointer(GRADIENTS), direction, tokens
            ),
        }
        rows_before = {
            Kind.INPUT: 0,
            Kind.TOKEN: direction,
            Kind.SEQUENCE: direction * table.integer(SIZE),
        }
        for number, buffer in enumerate(sweep.buffers(*CALLERS)):
            start = rows_before[buffer.kind] * buffer.width
            self.bases[buffer] = table.pointer(BUFFERS + number) + start

    def emit(self, backward: bool) -> None:
        code, sweep = self.code, self.sweep
        every_sequence = _Rows(code.integer(0), self.size, code.integer(0))
        self.run([_copy(outside, inside) for outside, inside in sweep.carried], every_sequence)

        block_steps = code.integer(BLOCK_ROWS) // self.size
        blocks = (self.steps + block_steps - 1) // block_steps
        with code.loop(0, blocks) as count:
            start = (blocks - 1 - count if backward else count) * block_steps
            stop = (start + block_steps).at_most(self.steps)
            first = self.first_token.integer(start)
            block = _Rows(first, self.first_token.integer(stop) - first, first)
            self.run(sweep.before, block)
            with code.loop(stop - 1, start - 1, -1) if backward else code.loop(start, stop) as step:
                first = self.first_token.integer(step)
                running = self.first_token.integer(step + 1) - first
                self.run(sweep.step, replace(block, first=first, count=running))
            self.run(sweep.after, block)

        self.run([_copy(inside, outside) for outside, inside in sweep.carried], every_sequence)

    def run(self, stages: Sequence[Stage], rows: _Rows) -> None:
        code = self.code
        for stage in stages:
            if isinstance(stage, Product):
                target, operand = stage.target, stage.operand
                strides = map(self.memory.stride, (operand.buffer, target.buffer))
                function = self.product(Shape(operand.width, target.width, *strides))
                corners = [self.address(view, rows, code.integer(0)) for view in (target, operand)]
                code.call(function, *corners, self.bases[stage.weights], rows.count)
                continue
            with code.loop(0, rows.count) as row:
                addresses = {view: self.address(view, rows, row) for view in views(stage)}
                if isinstance(stage, Region):
                    emit_region(code, stage, addresses)
                else:
                    emit_reduction(code, stage, addresses)

    def address(self, view: View, rows: _Rows, row: Int) -> Pointer:
        """Where `view` starts in the `row`-th of `rows`."""
        buffer = view.buffer
        match buffer.kind:
            case Kind.VECTOR:
                offset = self.code.integer(0)
            case Kind.INPUT:
                offset = self.token_rows.integer(rows.first + row) * buffer.width
            case Kind.TOKEN:
                offset = self.token_rows.integer(rows.first + row) * self.directions * buffer.width
            case Kind.SEQUENCE:
                offset = self.sequences.integer(row) * buffer.width
            case Kind.TAPE | Kind.GRADIENT:
                offset = (rows.first + row) * self.memory.stride(buffer)
            case Kind.BLOCK:
                offset = (rows.first - rows.block + row) * self.memory.stride(buffer)
            case Kind.STEP:
                offset = row * self.memory.stride(buffer)
        return self.bases[buffer] + offset + view.start


def token_buffers(
    memory: Memory, tape: Pointer, gradients: Pointer, direction: Int, tokens: Int
) -> dict[Buffer, Pointer]:
    """Where each TAPE and GRADIENT buffer of a direction starts."""
    rows = tape_rows(tokens)
    return {
        buffer: base + (direction * block.size + start) * rows
        for base, block in zip((tape, gradients), memory.by_token.values(), strict=True)
        for buffer, start in block.starts.items()
    }


def _copy(source: Buffer, target: Buffer) -> Region:
    load = Node("load", (), source.width, 0)
    return Region(source.width, (source.whole,), (load,), ((target.whole, 0),))

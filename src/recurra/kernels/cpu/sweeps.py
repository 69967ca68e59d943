"""A pass over time as one function: shards, blocks of steps, and the stages within them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from recurra.graph.nodes import Node
from recurra.kernels.buffers import Buffer, Kind, Pass, Product, Region, Stage, View, views
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu import teams
from recurra.kernels.cpu.dots import TILE_ROWS
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.memory import CACHED_WEIGHTS, Memory, products, tape_rows
from recurra.kernels.cpu.packing import Stack, packing_level, slice_function
from recurra.kernels.cpu.products import IN_PLACE, LAST_FIRST, Shape, product_function
from recurra.kernels.cpu.regions import emit_reduction, emit_region
from recurra.kernels.cpu.rounding import rounding_function
from recurra.kernels.cpu.table import Parameters
from recurra.kernels.cpu.values import Condition, Int, Pointer


def emit_sweep(module: Module, sweep: Pass, memory: Memory, *, backward: bool, kept: bool) -> None:
    """`sweep(table)`, which any number of threads may run together.

    Unless the weights are `kept`, and so always packed, it can also read them in place.
    """
    with module.function("shard", Pointer, Pointer, Pointer, Int, Int) as shard:
        _Shard(shard, sweep, memory, kept).emit(backward)
    with module.function("sweep", Pointer) as code:
        (table,) = code.arguments
        block, worker = memory.scratch(sweep), table.take_ticket(field.WORKER)
        scratch = table.pointer(field.SCRATCH) + worker * block.size
        shards, parts = table.integer(field.SHARDS), table.integer(field.PARTS)
        items = shards * table.integer(field.DIRECTIONS)
        with code.flushing_denormals():
            ticket = code.variable(table.take_ticket(field.WORK))
            with code.while_(lambda: ticket.get() < items * parts):
                item, part = ticket.get() % items, ticket.get() // items
                board = teams.board_of(table.pointer(field.BOARDS), item, parts)
                with code.when(part.equals(0)):
                    code.call(shard, table, scratch, board, item // shards, item % shards)
                    with code.when(parts > 1):
                        teams.close(board)
                with code.when(part > 0):
                    teams.assist(code, board, scratch + block.starts["spare"], part, parts)
                ticket.set(table.take_ticket(field.WORK))


def embedded_sweep(module: Module, sweep: Pass, memory: Memory) -> Code:
    """`sweep(table)` for one sequence on one thread, with kept weights."""
    with module.function("sweep", Pointer, Pointer, Pointer, Int, Int) as shard:
        _Shard(shard, sweep, memory, kept=True).emit(backward=False)
    with module.function("directions", Pointer) as code:
        (table,) = code.arguments
        scratch, no_board = table.pointer(field.SCRATCH), table
        with code.loop(0, table.integer(field.DIRECTIONS)) as direction:
            code.call(shard, table, scratch, no_board, direction, 0)
    return code


@dataclass(frozen=True)
class _Rows:
    """The `count` tokens from `first` that a stage works on, and their block's first token."""

    first: Int
    count: Int
    block: Int
    turn: Int | int = 0  # the number of the step or block


class _Shard:
    """Writes `shard(table, scratch, board, direction, shard)`."""

    def __init__(self, code: Code, sweep: Pass, memory: Memory, kept: bool) -> None:
        self.code, self.sweep, self.memory, self.kept = code, sweep, memory, kept
        table, scratch, self.board, direction, shard = code.arguments
        self.parts, self.packed = table.integer(field.PARTS), table.integer(field.PACKED)
        tokens = table.integer(field.TOKENS)
        self.directions = table.integer(field.DIRECTIONS)

        first_sequence, first_step = (
            table.pointer(field.FIRST_SEQUENCE),
            table.pointer(field.FIRST_STEP),
        )
        self.size = first_sequence.integer(shard + 1) - first_sequence.integer(shard)
        if code.target.embedded:
            self.size = code.integer(1)
        self.steps = first_step.integer(shard + 1) - first_step.integer(shard)
        self.sequences = table.pointer(field.SEQUENCES).after_integers(
            first_sequence.integer(shard)
        )
        self.first_token = table.pointer(field.FIRST_TOKEN).after_integers(
            first_step.integer(shard)
        )
        self.token_rows = table.pointer(field.ROWS).after_integers(direction * tokens)

        weights = memory.weights(sweep)
        packed = table.pointer(field.WEIGHTS) + direction * weights.size
        self.bases: dict[Any, Pointer] = {
            **{key: packed + start for key, start in weights.starts.items()},
            **{buffer: scratch + start for buffer, start in memory.scratch(sweep).starts.items()},
            **token_buffers(
                memory, table.pointer(field.TAPE), table.pointer(field.GRADIENTS), direction, tokens
            ),
        }
        rows_before = {
            Kind.INPUT: 0,
            Kind.TOKEN: direction,
            Kind.SEQUENCE: direction * table.integer(field.SIZE),
        }
        callers = memory.callers(sweep)
        for number, buffer in enumerate(callers):
            start = rows_before[buffer.kind] * buffer.width
            self.bases[buffer] = table.pointer(field.BUFFERS + number) + start

        # For weights that are read in place, a vector's address or an array of the matrices'.
        parameters = Parameters(table, len(callers), memory.shapes)
        levels = {p.weights: packing_level(p, sweep) for p in products(sweep)}
        for key in () if kept else weights.starts:
            base = code.variable(self.bases[key])
            with code.when(self.packed < levels.get(key, field.RECURRENT)):
                if isinstance(key, Buffer):
                    base.set(parameters.weight(key.name.removeprefix("vector."), direction))
                else:
                    base.set(code.array([parameters.weight(name, direction) for name in key]))
            self.bases[key] = base.get()

    def emit(self, backward: bool) -> None:
        code, sweep = self.code, self.sweep
        every_sequence = _Rows(code.integer(0), self.size, code.integer(0))
        self.run([_copy(outside, inside) for outside, inside in sweep.carried], every_sequence)

        block_steps = code.integer(self.memory.block_rows) // self.size
        blocks = (self.steps + block_steps - 1) // block_steps
        with code.loop(0, blocks) as count:
            start = (blocks - 1 - count if backward else count) * block_steps
            stop = (start + block_steps).at_most(self.steps)
            first = self.first_token.integer(start)
            block = _Rows(first, self.first_token.integer(stop) - first, first, count)
            self.run(sweep.before, block)
            with code.loop(stop - 1, start - 1, -1) if backward else code.loop(start, stop) as step:
                first = self.first_token.integer(step)
                following = self.first_token.integer(step + 1)
                running = self.size if code.target.embedded else following - first
                self.run(sweep.step, replace(block, first=first, count=running, turn=step))
            self.run(sweep.after, block)

        self.run([_copy(inside, outside) for outside, inside in sweep.carried], every_sequence)

    def run(self, stages: Sequence[Stage], rows: _Rows) -> None:
        code = self.code
        for stage in stages:
            if isinstance(stage, Product):
                self.multiply(stage, rows)
                continue
            with code.loop(0, rows.count) as row:
                addresses = {view: self.address(view, rows, row) for view in views(stage)}
                if isinstance(stage, Region):
                    emit_region(code, stage, addresses)
                else:
                    emit_reduction(code, stage, addresses)

    def multiply(self, product: Product, rows: _Rows) -> None:
        sides = product.operand, product.target
        shape = Shape(*(v.width for v in sides), *(self.memory.stride(v.buffer) for v in sides))
        operand, target = (self.address(view, rows, self.code.integer(0)) for view in sides)
        if product.heads == 1:
            self.call_product(product, rows, shape, target, operand, self.bases[product.weights])
        else:
            self.multiply_heads(product, rows, shape, target, operand)

    def multiply_heads(
        self, product: Product, rows: _Rows, whole: Shape, target: Pointer, operand: Pointer
    ) -> None:
        """One product a head. They go in order, because each writes past its own columns."""
        code, heads, stack = self.code, product.heads, Stack.of(product, self.memory.shapes)
        copy, stride = self.bases["head"], self.memory.head_stride(product)
        shape = whole._replace(depth=whole.depth // heads, columns=whole.columns // heads)
        panels, first = stack.panels(code.target), self.bases[product.weights]

        def pieces(stacked: Pointer, own: int, head: Int) -> Iterator[tuple[Pointer, Pointer, int]]:
            """The same few columns in the copy and in the stacked side, and their number."""
            with code.loop(0, rows.count) as row:
                for start, height in zip(
                    accumulate((0, *stack.heights)), stack.heights, strict=False
                ):
                    for column, lanes in code.chunks(height, 2 * code.target.lanes):
                        place = stacked + (row * own + head * height + start * heads)
                        yield copy + (row * stride + start + column), place + column, lanes

        with code.loop(0, heads) as head:
            weights = code.variable(first + head * (panels.number * panels.size))
            if not self.kept:
                with code.when(self.is_in_place(product)):
                    matrices = [first.pointer(n) for n in range(len(stack.heights))]
                    weights.set(stack.of_head(code, matrices, head))
            if product.transposed:
                for inside, outside, lanes in pieces(operand, whole.operand_stride, head):
                    inside.store(outside.load(lanes))
                arrays = target + head * shape.columns, copy, weights.get()
                self.call_product(product, rows, shape._replace(operand_stride=stride), *arrays)
            else:
                arrays = copy, operand + head * shape.depth, weights.get()
                self.call_product(product, rows, shape._replace(target_stride=stride), *arrays)
                for inside, outside, lanes in pieces(target, whole.target_stride, head):
                    outside.store(inside.load(lanes))

    def is_in_place(self, product: Product) -> Condition:
        is_in_place: Condition = self.packed < packing_level(product, self.sweep)
        return is_in_place

    def call_product(
        self,
        product: Product,
        rows: _Rows,
        shape: Shape,
        target: Pointer,
        operand: Pointer,
        weights: Pointer,
    ) -> None:
        code, once = self.code, self.code.module.once
        if code.target.per_word > 1:
            round_rows = once(rounding_function, shape.depth, shape.operand_stride)
            code.call(round_rows, self.bases["rounded"], operand, rows.count)
            operand = self.bases["rounded"]
        pack_slice, mode = None, code.integer(rows.turn) & LAST_FIRST
        if not self.kept:
            pack_slice = once(slice_function, Stack.of(product, self.memory.shapes))
            mode = self.is_in_place(product).select(mode + IN_PLACE, mode)
        elif code.target.embedded and shape.depth * shape.columns <= CACHED_WEIGHTS:
            mode = code.integer(0)  # a fixed order is faster, and costs these no miss
        arguments: list[Pointer | Int] = [target, operand, weights, rows.count, mode]
        if code.target.embedded:
            tallest = 1 if product in self.sweep.step else min(self.memory.block_rows, TILE_ROWS)
            function = once(product_function, shape, None, tallest)
            code.call(function, *arguments, self.bases["spare"], 0, 1)
            return
        words = shape.depth // code.target.per_word
        teams.share(
            code,
            self.board,
            once(product_function, shape, pack_slice),
            arguments,
            self.bases["spare"],
            teams.is_worth_sharing(rows.count, words, shape.columns).select(self.parts, 1),
        )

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

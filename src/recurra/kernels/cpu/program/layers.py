"""The code of the operations on floats. Products, cells and the CRF are those of the layers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from recurra.graph.nodes import Graph
from recurra.kernels.buffers import Buffer, round_up
from recurra.kernels.cpu import crf
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu.crf_decoder import decoding_function
from recurra.kernels.cpu.dots import TILE_ROWS
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.functions import exp, log, sigmoid
from recurra.kernels.cpu.kernel import Kernel, for_inference, layer_weights, pack_layer
from recurra.kernels.cpu.memory import Floats, Memory, shard_rows
from recurra.kernels.cpu.packing import packed_panels, packed_weights
from recurra.kernels.cpu.products import (
    IN_PLACE,
    SLICE,
    Panels,
    Shape,
    panel_width,
    product_function,
)
from recurra.kernels.cpu.program.shard import OVERFLOW, Shard
from recurra.kernels.cpu.program.tensors import Tensor, as_int8
from recurra.kernels.cpu.program.words import emit_ids
from recurra.kernels.cpu.regions import OPERATIONS
from recurra.kernels.cpu.rounding import rounded_stride, rounding_function
from recurra.kernels.cpu.sweeps import embedded_sweep
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import LINE, Int, Pointer, Vector
from recurra.kernels.plan import plan_inference
from recurra.modelfile.quantisation import SHORTEST_ROW
from recurra.program import (
    Add,
    Concat,
    Crf,
    Embed,
    Linear,
    Pointwise,
    Pool,
    Program,
    Recurrent,
    Slice,
    Softmax,
)
from recurra.program.operations import SURE

_OVERFLOW = 1e20
_LARGE, _LARGE_IN_INT8 = 2**16, 2**13


def _columns(code: Code, size: int) -> Iterator[tuple[Int, int]]:
    return code.chunks(size, code.target.lanes)


def emit_embed(shard: Shard, embed: Embed) -> None:
    code, value = shard.code, shard.program.values[embed.name]
    size, rows, output = value.size, shard.rows(embed.name), shard.floats(embed.name)
    table = Tensor(shard, embed.table)
    scales, columns = (
        Tensor(shard, name) if name else table for name in (embed.scales, embed.columns)
    )
    addresses, norms = [each.address for each in (table, scales, columns)], shard.scratch(per_row=2)

    with shard.module.function("add_row", *[Pointer] * 5, Int) as add:
        total, norm, own_table, own_scales, own_columns, row = add.arguments
        scale = scales.floats(add, own_scales, row) if embed.scales else add.vector(1, 1)
        norm.store(norm.load(1) + (scale * scale if embed.norm == "l2" else 1))
        stored = shard.program.tensors[embed.table].shape[1]
        for column, lanes in add.chunks(stored, 1 if embed.columns else add.target.lanes):
            weights = table.floats(add, own_table, row, column, lanes)
            place = total + (columns.integer(own_columns, row, column) if embed.columns else column)
            place.store(weights.fma(scale.spread(lanes), place.load(lanes)))

    output.clear(rows * size)
    norms.clear(rows)
    with shard.each_sentence() as (sentence, first, stop):

        def add_row(token: Int, row: Int, *_: Int) -> None:
            item = sentence if value.per_sentence else token
            code.call(add, output + item * size, norms + item, *addresses, row)

        emit_ids(shard, embed.ids, first, stop, add_row)

    if embed.norm != "sum" or embed.bias:
        with code.loop(0, rows) as item:
            divisor = (norms + item).load(1).at_least(1e-30)
            divisor = {"sum": divisor.filled(1), "mean": divisor, "l2": divisor.sqrt()}[embed.norm]
            for column, lanes in _columns(code, size):
                place = output + item * size + column
                bias = (shard.tensor(embed.bias) + column).load(lanes) if embed.bias else 0
                place.store(place.load(lanes) / divisor.spread(lanes) + bias)


def _with_products(target: Target, dtype: str) -> Target:
    """Rounding to int8 would turn a difference in a last bit into one of a whole step."""
    return replace(target, dtype=dtype, fuses=target.fuses and dtype != "int8")


def linear_dtype(program: Program, linear: Linear) -> str:
    """int8 only where it gains, and where the file has the scale for each output that it needs."""
    depth, columns = linear.matrix(program).shape
    suits = linear.transposed and depth >= SHORTEST_ROW and depth * columns >= _LARGE_IN_INT8
    return program.dtype if suits else "float32"


def _panels(program: Program, target: Target, linear: Linear) -> Floats:
    own = _with_products(target, linear_dtype(program, linear))
    return packed_panels(own, [linear.matrix(program).T], heads=1)


def _unpacking_function(module: Module, program: Program, linear: Linear) -> Code | None:
    """A product's `pack_slice`, for embedded float32 weights that can be stored as int8."""
    target = module.target
    rounded = target.embedded and target.per_word == 1 and as_int8(program.tensors[linear.weight])
    if not rounded:
        return None
    integers, scales = (rounded[0].T, rounded[1].T) if linear.transposed else rounded
    panels, by_row = Panels.of(target, *integers.shape), len(scales) > 1
    padding = (0, 0), (0, -integers.shape[1] % panels.width)
    integers, scales = np.pad(integers, padding), scales if by_row else np.pad(scales, padding)
    with module.function("unpack_slice", Pointer, Pointer, Int, Int) as code:
        packed, _, panel, start = code.arguments
        numbers, factors = (code.address(module.data(each)) for each in (integers, scales))
        with code.loop(start, (start + SLICE).at_most(panels.words)) as k:
            for offset in range(0, panels.width, target.lanes):
                column, lanes = panel * panels.width + offset, target.lanes
                scale = (factors + k).broadcast(lanes) if by_row else (factors + column).load(lanes)
                line = numbers.load_int8(k * integers.shape[1] + column, lanes) * scale
                (packed + ((k - start) * panels.width + offset)).store(line)
    return code


def emit_linear(shard: Shard, linear: Linear) -> None:
    """Also notes an overflow: no check of a stored cell can tell what it will compute."""
    code, values, rows = shard.code, shard.program.values, shard.rows(linear.name)
    module = shard.module.with_target(
        _with_products(code.target, linear_dtype(shard.program, linear))
    )
    depth, size = values[linear.x].size, values[linear.name].size
    stride = round_up(round_up(size, panel_width(code.target, size)), LINE)
    # A small product would take longer to compile for tall tiles than it ever saves with them.
    tallest = TILE_ROWS if depth * size >= _LARGE else 1 if values[linear.name].per_sentence else 5
    if code.target.embedded:
        tallest = 1 if values[linear.name].per_sentence else TILE_ROWS
    unpack = _unpacking_function(module, shard.program, linear)
    product = product_function(module, Shape(depth, size, depth, stride), unpack, tallest)
    spare = shard.scratch(round_up(SLICE * panel_width(code.target, size), LINE) if unpack else 0)
    x, products = shard.floats(linear.x), shard.scratch(per_row=stride)
    if module.target.per_word > 1:
        x, exact = shard.scratch(per_row=rounded_stride(module.target, depth)), x
        code.call(rounding_function(module, depth, depth), x, exact, rows)
    with code.when(rows > 0):
        weights, mode = (spare, IN_PLACE) if unpack else (shard.constant(_panels, linear), 0)
        code.call(product, products, x, weights, rows, mode, spare, 0, 1)
    output = shard.floats(linear.name)
    faults = code.variable(code.vector(0, code.target.lanes))
    with code.loop(0, rows) as row:
        for column, lanes in _columns(code, size):
            bias = (shard.tensor(linear.bias) + column).load(lanes) if linear.bias else 0
            y = (products + row * stride + column).load(lanes).fma(linear.scale, bias)
            own = (abs(y) < _OVERFLOW).select(y.filled(0), 1)
            faults.set(faults.get() + own.widened(code.target.lanes, 0))
            (output + row * size + column).store(y.at_least(0) if linear.relu else y)
    with code.when((faults.get().sum() > 0).scalar()):
        shard.table.set_integer(OVERFLOW, 1)


def emit_add(shard: Shard, add: Add) -> None:
    code, values = shard.code, shard.program.values
    size, (output, x, y) = values[add.name].size, map(shard.floats, (add.name, add.x, add.y))
    with shard.each_sentence() as (sentence, first, stop):
        rows = (sentence, sentence + 1) if values[add.x].per_sentence else (first, stop)
        with code.loop(*rows) as row:
            other = y + (sentence if values[add.y].per_sentence else row) * size
            for column, lanes in _columns(code, size):
                total = (x + row * size + column).load(lanes) + (other + column).load(lanes)
                (output + row * size + column).store(total)


def _copy(code: Code, target: Pointer, source: Pointer, size: int) -> None:
    for column, lanes in _columns(code, size):
        (target + column).store((source + column).load(lanes))


def emit_concat(shard: Shard, concat: Concat) -> None:
    left, right = (shard.program.values[name].size for name in (concat.x, concat.y))
    output, x, y = map(shard.floats, (concat.name, concat.x, concat.y))
    with shard.code.loop(0, shard.tokens) as token:
        row = output + token * (left + right)
        _copy(shard.code, row, x + token * left, left)
        _copy(shard.code, row + left, y + token * right, right)


def emit_slice(shard: Shard, part: Slice) -> None:
    whole, size = (shard.program.values[name].size for name in (part.x, part.name))
    output, x = map(shard.floats, (part.name, part.x))
    with shard.code.loop(0, shard.tokens) as token:
        _copy(shard.code, output + token * size, x + (token * whole + part.start), size)


def emit_pointwise(shard: Shard, pointwise: Pointwise) -> None:
    code, size = shard.code, shard.program.values[pointwise.name].size
    widths, output = pointwise.widths(shard.program), shard.floats(pointwise.name)
    operands = [
        (shard.tensor(name), 0, own)
        if name in pointwise.tensors
        else (shard.floats(name), own, own)
        for name, own in zip(pointwise.operands, widths, strict=True)
    ]
    with code.loop(0, shard.tokens) as token:
        rows = [(first + token * stride, own) for first, stride, own in operands]
        for column, lanes in _columns(code, size):
            given = [
                r.broadcast(lanes) if own == 1 else (r + column).load(lanes) for r, own in rows
            ]
            (output + token * size + column).store(OPERATIONS[pointwise.function](*given))


def emit_pool(shard: Shard, pool: Pool) -> None:
    (_emit_maxima if pool.reduction == "max" else _emit_direction)(shard, pool)


def _emit_direction(shard: Shard, pool: Pool) -> None:
    code, size, full = shard.code, shard.program.values[pool.name].size, shard.code.target.lanes
    output, x = map(shard.floats, (pool.name, pool.x))
    with shard.each_sentence() as (sentence, first, stop):
        row, squares = output + sentence * size, code.variable(code.vector(0, full))
        for column, lanes in _columns(code, size):
            total = code.variable(code.vector(0, lanes))
            with code.loop(first, stop) as token:
                total.set(total.get() + (x + token * size + column).load(lanes))
            (row + column).store(total.get())
            squares.set(squares.get() + (total.get() * total.get()).widened(full, 0))
        length = squares.get().sum().at_least(1e-30).sqrt()
        for column, lanes in _columns(code, size):
            (row + column).store((row + column).load(lanes) / length.spread(lanes))


def _emit_maxima(shard: Shard, pool: Pool) -> None:
    code, size = shard.code, shard.program.values[pool.name].size
    output, x = map(shard.floats, (pool.name, pool.x))
    with shard.each_sentence() as (sentence, first, stop):
        for column, lanes in _columns(code, size):
            top = code.variable((first < stop).select(code.vector(-math.inf, lanes), 0))
            with code.loop(first, stop) as token:
                top.set(top.get().at_least((x + token * size + column).load(lanes)))
            (output + sentence * size + column).store(top.get())


def emit_softmax(shard: Shard, softmax: Softmax) -> None:
    code, size, full = shard.code, shard.program.values[softmax.name].size, shard.code.target.lanes
    scale = shard.tensor(softmax.scale).load(1) if softmax.scale else code.vector(1, 1)
    first_output, first_x = map(shard.floats, (softmax.name, softmax.x))
    with code.loop(0, shard.rows(softmax.name)) as row:
        output, x = first_output + row * size, first_x + row * size
        tops, sums = (
            code.variable(code.vector(-math.inf, full)),
            code.variable(code.vector(0, full)),
        )
        for column, lanes in _columns(code, size):
            tops.set(tops.get().at_least((x + column).load(lanes).widened(full, -math.inf)))
        top = tops.get().max()
        for column, lanes in _columns(code, size):
            below = ((x + column).load(lanes) - top.spread(lanes)) * scale.spread(lanes)
            # A whole vector, since LLVM makes scalars of a ragged one.
            shares = exp(below.widened(full, -math.inf))
            sums.set(sums.get() + shares)
            (output + column).store(below if softmax.log else shares.shuffle(range(lanes)))
        total = log(sums.get().sum()) if softmax.log else sums.get().sum()
        for column, lanes in _columns(code, size):
            own, whole = (output + column).load(lanes), total.spread(lanes)
            (output + column).store(own - whole if softmax.log else own / whole)


def _cell_kernel(program: Program, target: Target, layer: Recurrent, number: int) -> Any:
    """The addresses of a layer's `sweep` and of its packed weights, and what keeps them valid."""
    graph = layer.graphs(program)[number]
    kernel = for_inference(graph, _with_products(target, program.dtype))
    packed = pack_layer(kernel, graph, layer.weights(program), number, layer.directions)
    addresses = [kernel.sweep.address, packed.address]  # type: ignore[attr-defined]
    return np.array(addresses, np.int64), packed


def _embedded_weights(program: Program, target: Target, layer: Recurrent, number: int) -> Floats:
    graph = layer.graphs(program)[number]
    plan, own = plan_inference(graph), _with_products(target, program.dtype)
    sides = layer_weights(graph, layer.weights(program), number, layer.directions)
    return packed_weights(Memory(own, plan), plan.forward, sides)[0]


class _EmbeddedKernel(NamedTuple):
    sweep: Code
    buffers: list[Buffer]
    scratch_size: int


def _embedded_kernel(module: Module, graph: Graph) -> _EmbeddedKernel:
    plan = plan_inference(graph)
    sweep, places = plan.forward, Memory(module.target, plan)
    code = embedded_sweep(module, sweep, places)
    return _EmbeddedKernel(code, places.callers(sweep), places.scratch(sweep).size)


def emit_recurrent(shard: Shard, layer: Recurrent) -> None:
    code, graphs, directions = shard.code, layer.graphs(shard.program), layer.directions
    module = shard.module.with_target(_with_products(code.target, shard.program.dtype))
    kernels: list[Kernel | _EmbeddedKernel] = [
        module.once(_embedded_kernel, graph)
        if code.target.embedded
        else for_inference(graph, module.target)
        for graph in graphs
    ]
    table = shard.scratch(round_up(2 * (field.BUFFERS + len(kernels[0].buffers)), LINE))
    table.set_integer(field.SCRATCH, shard.scratch(max(k.scratch_size for k in kernels)))
    table.set_integer(field.DIRECTIONS, directions)
    _emit_packing(shard, table)

    # A kernel takes each state as [directions, sentences, width], and updates it in place.
    count, widths = len(graphs) * directions, dict(graphs[0].states)
    *starts, state_size = accumulate((count * size for size in widths.values()), initial=0)
    states = shard.scratch(round_up(shard_rows(code.target) * state_size, LINE))

    def copy_states(name: str, *, inwards: bool) -> None:
        rows = shard.floats(name)
        with code.loop(0, shard.sentences) as sentence, code.loop(0, count) as side:
            for start, size in zip(starts, widths.values(), strict=True):
                outside = rows + sentence * state_size + side * size + start
                inside = states + (side * size + start) * shard.sentences + sentence * size
                _copy(code, *((inside, outside) if inwards else (outside, inside)), size)

    if layer.initial:
        copy_states(layer.initial, inwards=True)
    else:
        states.clear(shard.sentences * state_size)
    x, output = shard.floats(layer.x), shard.floats(layer.name)
    # A lower layer's output may be wider than the last one's.
    between = directions * max((graph.output_width for graph in graphs[:-1]), default=0)
    spares = [shard.scratch(per_row=round_up(between, LINE)) for _ in graphs[:-1][:2]]
    for number, (graph, kernel) in enumerate(zip(graphs, kernels, strict=True)):
        y = output if number == len(graphs) - 1 else spares[number % 2]
        inputs = zip(graph.inputs, [x, *map(shard.floats, layer.further)], strict=True)
        buffers = {f"input.{name}": rows for (name, _), rows in inputs} | {"output": y}
        for start, (name, size) in zip(starts, widths.items(), strict=True):
            before = start + number * directions * size
            buffers[f"state.{name}"] = states + shard.sentences * before
        for place, buffer in enumerate(kernel.buffers, field.BUFFERS):
            table.set_integer(place, buffers[buffer.name])
        if isinstance(kernel, _EmbeddedKernel):
            table.set_integer(field.WEIGHTS, shard.constant(_embedded_weights, layer, number))
            code.call(kernel.sweep, table)
        else:
            addresses = shard.constant(_cell_kernel, layer, number)
            table.set_integer(field.WORK, 0)
            table.set_integer(field.WORKER, 0)
            table.set_integer(field.WEIGHTS, addresses.pointer(1))
            code.call_address(addresses.integer(0), table)
        x = y
    if layer.final:
        copy_states(layer.final, inwards=False)


def _emit_packing(shard: Shard, table: Pointer) -> None:
    """Give a sweep the shard as a `Packing` of one shard."""
    code, size, tokens = shard.code, shard.sentences, shard.tokens
    ends, sequences = (
        shard.scratch(LINE),
        shard.scratch(round_up(2 * shard_rows(code.target), LINE)),
    )
    first_token, rows = shard.scratch(LINE, per_row=LINE), shard.scratch(per_row=LINE)

    def length(sentence: Int) -> Int:
        return shard.start(sentence + 1) - shard.start(sentence)

    with code.loop(0, size) as sentence:
        rank = code.variable(code.integer(0))
        with code.loop(0, size) as other:
            ahead = length(other) + (other < sentence).select(code.integer(1), 0) > length(sentence)
            rank.set(rank.get() + ahead.select(code.integer(1), 0))
        sequences.set_integer(rank.get(), sentence)
    steps, done = length(sequences.integer(0)), code.variable(code.integer(0))
    with code.loop(0, steps + 1) as time:
        first_token.set_integer(time, done.get())
        with code.loop(0, size) as place, code.when(length(sequences.integer(place)) > time):
            own = sequences.integer(place)
            rows.set_integer(done.get(), shard.start(own) + time)
            rows.set_integer(tokens + done.get(), shard.start(own + 1) - 1 - time)
            done.set(done.get() + 1)
    for number, end in enumerate((code.integer(0), size, code.integer(0), steps)):
        ends.set_integer(number, end)
    fields: dict[int, Int | Pointer | int] = {
        field.PARTS: 1,
        field.SIZE: size,
        field.TOKENS: tokens,
        field.SHARDS: 1,
        field.FIRST_SEQUENCE: ends,
        field.SEQUENCES: sequences,
        field.FIRST_STEP: ends.after_integers(2),
        field.FIRST_TOKEN: first_token,
        field.ROWS: rows,
    }
    for number, value in fields.items():
        table.set_integer(number, value)


def _transitions(program: Program, target: Target, chain: Crf) -> Floats:
    layout = crf.CrfLayout.of(program.values[chain.x].size, target)
    return crf.transition_table(layout, *chain.scores(program))


def emit_crf(shard: Shard, chain: Crf) -> None:
    code, size = shard.code, shard.program.values[chain.x].size
    layout = crf.CrfLayout.of(size, code.target)
    decode, table = decoding_function(shard.module, layout), shard.constant(_transitions, chain)
    records, tags = shard.scratch(per_row=round_up(layout.record, LINE)), shard.scratch(per_row=2)
    x, spans = map(shard.floats, (chain.x, chain.name))
    spans.clear(shard.tokens * 3)
    with shard.each_sentence() as (_, first, stop):
        length = stop - first
        with code.loop(0, length) as token:
            scores = records + token * layout.record + crf.SCORE * layout.width
            for column, lanes in _columns(code, layout.width):
                (scores + column).store(code.vector(-math.inf, lanes))
            _copy(code, scores, x + (first + token) * size, size)
        code.call(decode, table, records, tags, length, 1)
        _emit_spans(shard, chain, layout, table, records, tags, length, spans + first * 3)
        if chain.marginals:
            marginals = shard.floats(chain.marginals) + first * size
            with code.loop(0, length) as token:
                own = records + token * layout.record + crf.MARGINAL * layout.width
                _copy(code, marginals + token * size, own, size)


def _emit_spans(
    shard: Shard,
    chain: Crf,
    layout: crf.CrfLayout,
    table: Pointer,
    records: Pointer,
    tags: Pointer,
    length: Int,
    spans: Pointer,
) -> None:
    """From the last token back: the probability of a span's tags from here on, and of no more."""
    code, calibration = shard.code, shard.tensor(chain.calibration)

    def entry(token: Int, row: int, tag: Int) -> Vector:
        return (records + token * layout.record + row * layout.width + tag).load(1)

    chance, words = code.variable(code.vector(0, 1)), code.variable(code.integer(0))
    with code.loop(length - 1, -1, -1) as token, code.when(tags.integer(token) > 0):
        tag, has_next = tags.integer(token), token + 1 < length
        inside, following = tag + (tag & 1), has_next.select(token + 1, token)
        # The probability of this tag, given that the next token is inside its span.
        through = entry(token, crf.SCORE, tag) + (table + inside * layout.width + tag).load(1)
        given = exp((through - entry(following, crf.ARRIVAL, inside)).at_most(0))
        given = (has_next & (through > -math.inf).scalar()).select(given, 0)
        goes_on = has_next & tags.integer(following).equals(inside)
        stops = entry(token, crf.MARGINAL, tag) - entry(following, crf.MARGINAL, inside) * given
        chance.set(goes_on.select(chance.get() * given, stops))
        words.set(goes_on.select(words.get() + 1, 1))
        with code.when((tag & 1) > 0):
            right = chance.get().at_least(1 - SURE).at_most(SURE)
            log_odds = log(right / (1 - right)).fma(calibration.load(1), (calibration + 1).load(1))
            row = (tag // 2).to_float(), words.get().to_float(), sigmoid(log_odds)
            for column, number in enumerate(row):
                (spans + token * 3 + column).store(number)

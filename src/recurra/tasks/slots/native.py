"""Generated code for the two ends of the predictor, before and after its encoder.

As NumPy calls they took longer than the encoder itself. The code has no bounds checks: `Scorer`
checks the weights' shapes, and the numbers come from tables of the same sizes.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.functions import exp
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import Int, Pointer, Vector

# Columns that are summed at once: enough registers' worth to hide the latency of an addition.
_COLUMNS = 32
# A product keeps this many sums for each of three tokens, which fits sixteen registers.
_REGISTERS = 3


class Sizes(NamedTuple):
    embedding: int
    state: int
    tags: int
    intents: int


class Kernels(NamedTuple):
    embed: Callable[..., None]
    heads: Callable[..., None]


@lru_cache(maxsize=8)  # Each is a megabyte, and a server goes through many models.
def compiled(sizes: Sizes, target: Target) -> Kernels:
    module = Module(target)
    with module.function("embed", Pointer, Pointer, Int, Pointer) as code:
        _embed(code, sizes.embedding)
    with module.function("heads", Pointer, Pointer, Pointer, Int, Pointer, Pointer) as code:
        _heads(code, sizes)
    library = Library(module)
    return Kernels(library.function("embed"), library.function("heads"))


def _embed(code: Code, width: int) -> None:
    """`numbers` has `tokens + 1` bounds, then the rows. `output` is `[tokens, width]`."""
    table, numbers, tokens, output = code.arguments
    rows = numbers.after_integers(tokens + 1)
    # The rows lie all over a table that is larger than the cache, so ask for them all at once.
    with code.loop(0, numbers.integer(tokens)) as entry, code.loop(0, width, 16) as column:
        (table + rows.integer(entry) * width + column).prefetch()
    with code.loop(0, tokens) as token:
        for column, lanes in code.chunks(width, _COLUMNS):
            total = code.variable(code.vector(0, lanes))
            with code.loop(numbers.integer(token), numbers.integer(token + 1)) as entry:
                total.set(total.get() + (table + rows.integer(entry) * width + column).load(lanes))
            (output + token * width + column).store(total.get())


def _heads(code: Code, sizes: Sizes) -> None:
    """From `states [tokens, state]` to `tags [tokens, tags]` and `intents [sentences, 2, intents]`.

    `numbers` has `sentences + 1` bounds of tokens, as many of terms, then the terms. A sentence's
    two rows are its intents' calibrated probabilities and the linear scorer's margins. After the
    last come `state + intents + tags` floats of working space.
    """
    weights, states, numbers, sentences, tags, intents = code.arguments
    tag_weight, tag_bias, intent_weight, intent_bias, intent_tags, *bag, scale = (
        weights.pointer(number) for number in range(9)
    )
    term_bounds = numbers.after_integers(sentences + 1)
    terms = term_bounds.after_integers(sentences + 1)
    with code.loop(0, sentences) as sentence:
        first, stop = numbers.integer(sentence), numbers.integer(sentence + 1)
        bias = tag_bias
        if sizes.intents:
            chances = intents + sentence * (2 * sizes.intents)
            margins = chances + sizes.intents
            own = term_bounds.integer(sentence), term_bounds.integer(sentence + 1)
            _margins(code, margins, bag, terms, own, sizes.intents)
            pooled = intents + sentences * (2 * sizes.intents)
            scores = pooled + sizes.state
            bias = scores + sizes.intents
            _maxima(code, pooled, states, first, stop, sizes.state)
            _affine(code, scores, pooled, sizes.state, intent_weight, intent_bias, sizes.intents)
            for column, lanes in code.chunks(sizes.intents, _COLUMNS):
                total = (scores + column).load(lanes) + (margins + column).load(lanes)
                (scores + column).store(total)
            _softmax(code, chances, scores, code.vector(1, 1), sizes.intents)
            _affine(code, bias, chances, sizes.intents, intent_tags, tag_bias, sizes.tags)
            _softmax(code, chances, scores, scale.load(1), sizes.intents)
        # Tokens go in threes while they last, so that the weights are read a third as often.
        odd = stop - (stop - first) % 3
        for start, end, count in ((first, odd, 3), (odd, stop, 1)):
            with code.loop(start, end, count) as token:
                output, state = tags + token * sizes.tags, states + token * sizes.state
                _affine(code, output, state, sizes.state, tag_weight, bias, sizes.tags, count)


def _affine(
    code: Code,
    output: Pointer,
    x: Pointer,
    size: int,
    matrix: Pointer,
    bias: Pointer,
    width: int,
    count: int = 1,
) -> None:
    """`x [count, size] @ matrix [size, width] + bias [width]`"""
    lanes = min(code.target.lanes, width)
    for first, columns in code.chunks(width, _REGISTERS * lanes):
        # Whole registers load far faster than a ragged end, so the last one reaches back.
        starts = [first + min(column, columns - lanes) for column in range(0, columns, lanes)]
        totals = [[code.variable((bias + at).load(lanes)) for at in starts] for _ in range(count)]
        with code.loop(0, size) as row:
            weights = [(matrix + row * width + at).load(lanes) for at in starts]
            for number, own in enumerate(totals):
                factor = (x + number * size + row).broadcast(lanes)
                for weight, total in zip(weights, own, strict=True):
                    total.set(weight.fma(factor, total.get()))
        for number, own in enumerate(totals):
            for at, total in zip(starts, own, strict=True):
                (output + number * width + at).store(total.get())


def _margins(
    code: Code,
    output: Pointer,
    bag: list[Pointer],
    terms: Pointer,
    bounds: tuple[Int, Int],
    width: int,
) -> None:
    """What `Bag.scores` computes."""
    rarities, matrix, bias = bag
    squares = code.variable(code.vector(1e-30, 1))
    with code.loop(*bounds) as entry:
        rarity = (rarities + terms.integer(entry)).load(1)
        squares.set(rarity.fma(rarity, squares.get()))
    for column, lanes in code.chunks(width, _COLUMNS):
        total = code.variable(code.vector(0, lanes))
        with code.loop(*bounds) as entry:
            term = terms.integer(entry)
            weights = (matrix + term * width + column).load(lanes)
            total.set(weights.fma((rarities + term).broadcast(lanes), total.get()))
        length = squares.get().sqrt().spread(lanes)
        (output + column).store(total.get() / length + (bias + column).load(lanes))


def _maxima(code: Code, output: Pointer, rows: Pointer, first: Int, stop: Int, width: int) -> None:
    """Each column's maximum, or zeros if there are no rows."""
    output.clear(code.integer(width))
    with code.when(first < stop):
        for column, lanes in code.chunks(width, _COLUMNS):
            top = code.variable(code.vector(-math.inf, lanes))
            with code.loop(first, stop) as row:
                top.set(top.get().at_least((rows + row * width + column).load(lanes)))
            (output + column).store(top.get())


def _softmax(code: Code, output: Pointer, scores: Pointer, scale: Vector, size: int) -> None:
    top, total = code.variable(scores.load(1)), code.variable(code.vector(0, 1))
    with code.loop(0, size) as number:
        top.set(top.get().at_least((scores + number).load(1)))
    with code.loop(0, size) as number:
        share = exp(((scores + number).load(1) - top.get()) * scale)
        (output + number).store(share)
        total.set(total.get() + share)
    with code.loop(0, size) as number:
        (output + number).store((output + number).load(1) / total.get())

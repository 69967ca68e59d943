"""One row of a pointwise region or of a reduction."""

import math
import operator
from collections.abc import Callable, Mapping

from recurra.kernels.buffers import Reduction, Region, View
from recurra.kernels.cpu import functions
from recurra.kernels.cpu.emit import Code
from recurra.kernels.cpu.values import LINE, Pointer, Vector

OPERATIONS: Mapping[str, Callable[..., Vector]] = {
    "neg": operator.neg,
    "abs": operator.abs,
    "sqrt": Vector.sqrt,
    "exp": functions.exp,
    "log": functions.log,
    "sigmoid": functions.sigmoid,
    "tanh": functions.tanh,
    "relu": lambda a: a.at_least(0),
    "softplus": functions.softplus,
    "sin": functions.sin,
    "cos": functions.cos,
    "normal_cdf": functions.normal_cdf,
    "detach": lambda a: a,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "greater": lambda a, b: (a > b).select(a.filled(1), 0),
    "at_least": lambda a, b: (a >= b).select(a.filled(1), 0),
    "where": lambda condition, a, b: condition.equals(0).select(b, a),
}


def emit_region(code: Code, region: Region, rows: Mapping[View, Pointer]) -> None:
    """`rows` gives the address of the row in each of the region's views."""
    # Two vectors at a time, because a chain of sigmoids and tanhs leaves one waiting on itself.
    for column, lanes in code.chunks(region.width, 2 * code.target.lanes):
        values: list[Vector] = []
        for node in region.nodes:
            if node.op == "constant":
                value = code.vector(float(str(node.label)), lanes)
            elif node.op == "load":
                view = region.loads[int(str(node.label))]
                row = rows[view]
                value = row.broadcast(lanes) if view.width == 1 else (row + column).load(lanes)
            else:
                value = OPERATIONS[node.op](*(values[arg] for arg in node.args))
            values.append(value)
        for view, position in region.stores:
            (rows[view] + column).store(values[position])


def emit_reduction(code: Code, reduction: Reduction, rows: Mapping[View, Pointer]) -> None:
    if reduction.op == "max":
        rows[reduction.target].store(
            _maximum(code, rows[reduction.operand], reduction.operand.width)
        )
        return
    # For the same bits on every processor, the order must not depend on its vectors.
    width, lanes = reduction.operand.width, code.target.lanes if code.target.fuses else LINE
    whole = width - width % lanes
    partial = code.variable(code.vector(0, lanes))
    with code.loop(0, whole, lanes) as column:
        partial.set(partial.get() + (rows[reduction.operand] + column).load(lanes))
    total = partial.get().sum()
    if whole < width:
        total = total + (rows[reduction.operand] + whole).load(width - whole).sum()
    rows[reduction.target].store(total * reduction.scale)


def _maximum(code: Code, row: Pointer, width: int) -> Vector:
    lanes = code.target.lanes
    largest, nan = (
        code.variable(code.vector(-math.inf, lanes)),
        code.variable(code.vector(0, lanes)),
    )
    for column, count in code.chunks(width, lanes):
        numbers = (row + column).load(count).widened(lanes, -math.inf)
        largest.set(largest.get().at_least(numbers))
        nan.set(numbers.equals(numbers).select(nan.get(), numbers))
    return largest.get().max() + nan.get().sum()

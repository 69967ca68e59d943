"""The functions that a cell's equations may use, beside Python's arithmetic and comparisons."""

from recurra.graph.mistakes import fail
from recurra.graph.tracing import Operand, Term, Value, pointwise


def sigmoid(value: Term) -> Value:
    return pointwise("sigmoid", value)


def tanh(value: Term) -> Value:
    return pointwise("tanh", value)


def relu(value: Term) -> Value:
    return pointwise("relu", value)


def exp(value: Term) -> Value:
    return pointwise("exp", value)


def log(value: Term) -> Value:
    return pointwise("log", value)


def sqrt(value: Term) -> Value:
    return pointwise("sqrt", value)


def softplus(value: Term) -> Value:
    """log(1 + exp(value)), without overflow."""
    return pointwise("softplus", value)


def where(condition: Term, yes: Term, no: Term) -> Value:
    """`yes` where `condition` is not zero, else `no`. A comparison gives 1 or 0."""
    return pointwise("where", condition, yes, no)


def maximum(first: Term, second: Term) -> Value:
    """The larger of the two in each column, or NaN if either is."""
    return _larger_or_smaller(pointwise("at_least", first, second), first, second)


def minimum(first: Term, second: Term) -> Value:
    """The smaller of the two in each column, or NaN if either is."""
    return _larger_or_smaller(pointwise("at_least", second, first), first, second)


def _larger_or_smaller(first_wins: Value, first: Term, second: Term) -> Value:
    if isinstance(first, Operand):  # a NaN loses every comparison, also with itself
        second = where(first >= first, second, first)
    return where(first_wins, first, second)


def row_sum(value: Term) -> Value:
    """The sum of the row's numbers. It combines with a value of any size."""
    return _reduce("sum", value)


def mean(value: Term) -> Value:
    """The mean of the row's numbers. It combines with a value of any size."""
    return _reduce("mean", value)


def _reduce(op: str, value: Term) -> Value:
    if not isinstance(value, Operand):
        fail(f"{op} needs a value of the cell, got {value!r}")
    return value.trace.reduce(op, value.trace.value(value))


def layer_norm(value: Operand, epsilon: float = 1e-5) -> Value:
    """The row at mean 0 and variance 1. Multiply and add weights for a gain and a shift."""
    centred = value - mean(value)
    return centred / sqrt(mean(centred * centred) + epsilon)

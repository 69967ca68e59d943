"""`@cell`, a function that states one step's equations, and the functions that those may use."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

from recurra.graph.nodes import Builder, CellError, Graph
from recurra.graph.tracing import (
    Operand,
    Term,
    Trace,
    Value,
    Weights,
    error_at,
    fail,
    pointwise,
    reporting_mistakes_in,
)
from recurra.graph.validation import check

Equations = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Cell:
    """One step of a recurrence, at any size. Made by `@cell`."""

    function: Equations
    inputs: tuple[str, ...]
    states: Mapping[str, int | str]
    init: Mapping[str, float]

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    def trace(self, input_size: int, hidden_size: int, **sizes: int) -> Graph:
        """The step's graph, for these sizes and any others that the cell names."""
        if taken := sizes.keys() & {"input", "hidden"}:
            raise CellError(f"the {taken.pop()} size is an argument of its own, not one of `sizes`")
        sizes |= {"input": input_size, "hidden": hidden_size}
        for name, size in sizes.items():
            if not isinstance(size, Integral) or size < 1:
                raise CellError(f"the {name} size must be a positive integer, got {size!r}")
        return _trace(self, **{name: int(size) for name, size in sizes.items()})

    def outline(self) -> Graph:
        """The step's graph with every named size the same, for reading rather than running."""
        return _graph(self, defaultdict(lambda: 2, input=2, hidden=2))

    def __repr__(self) -> str:
        return f"<cell {self.name}>"


def cell(
    state: str | Sequence[str] | Mapping[str, int | str] = "h",
    *,
    init: Mapping[str, float] | None = None,
) -> Callable[[Equations], Cell]:
    """Make a cell of a function `(w, x, *states)` that returns the next states.

    `state` names the parameters that are carried from step to step; the first is also the
    output. Each has the hidden size, unless a mapping gives it a number or a size's name.
    `init` gives weights that start at a constant, such as `{"b_f": 1}`.
    """
    if callable(state):
        raise _at_definition(state, 'name the states, as in @cell(state="h")')
    if not isinstance(state, Mapping):
        state = dict.fromkeys([state] if isinstance(state, str) else state, "hidden")
    states = dict(state)

    def decorate(function: Equations) -> Cell:
        if not inspect.isfunction(function):
            raise CellError(f"@cell takes a function, made with def or lambda, got {function!r}")
        if not all(isinstance(start, Real) for start in (init or {}).values()):
            raise _at_definition(function, "init takes numbers; for more, use torch.nn.init")
        parameters = dict(list(inspect.signature(function).parameters.items())[1:])
        inputs = tuple(n for n, p in parameters.items() if n not in states and p.default is p.empty)
        if not (inputs and states and set(states) <= set(parameters)):
            expected = ", ".join(["w", "x", *(states or ["h"])])
            raise _at_definition(
                function, f"expected the weights, an input and the states as parameters: {expected}"
            )
        return Cell(function, inputs, states, dict(init or {}))

    return decorate


def _at_definition(function: Equations, message: str) -> CellError:
    return error_at(function.__code__.co_filename, function.__code__.co_firstlineno, message)


@lru_cache(maxsize=256)
def _trace(cell: Cell, **sizes: int) -> Graph:
    return _graph(cell, sizes)


def _graph(cell: Cell, sizes: Mapping[str, int], scalars: Collection[str] = ()) -> Graph:
    trace = Trace(cell.function, sizes, scalars)
    # Further inputs, such as a second child's state in a tree, are as wide as their use requires,
    # unless a size has their name.
    given = {name: sizes.get(name) for name in cell.inputs} | {cell.inputs[0]: "input"}
    inputs, states = (
        {name: trace.record(op, (), trace.width(size, name), name) for name, size in own.items()}
        for op, own in (("input", given), ("state", cell.states))
    )
    try:
        with reporting_mistakes_in(cell.function.__code__.co_filename):
            returned = cell.function(Weights(trace), **inputs, **states)
        results = _results(cell, trace, states, returned)
    except CellError:
        if len(trace.scalars) == len(scalars):
            raise
    if len(trace.scalars) > len(scalars):
        # Some values proved to be of width 1 only after they had been joined with wider ones.
        return _graph(cell, sizes, trace.scalars)

    builder = Builder()
    moved = trace.build(builder)

    def declared(values: Mapping[str, Value]) -> tuple[tuple[str, int], ...]:
        return tuple((name, builder.nodes[moved[v.position]].width) for name, v in values.items())

    graph = Graph(
        cell.name,
        tuple(builder.nodes),
        declared(inputs),
        declared(states),
        tuple(moved[result.position] for result in results),
        tuple((name, moved[position]) for position, name in sorted(trace.names.items())),
    ).pruned()
    if unknown := sorted(set(cell.init) - set(graph.weights)):
        weights = ", ".join(graph.weights)
        raise _at_definition(cell.function, f"init names {unknown[0]!r}; the weights are {weights}")
    check(graph)
    return graph


def _results(cell: Cell, trace: Trace, states: Mapping[str, Value], returned: Any) -> list[Value]:
    trace.note_names()

    def mistake(message: str) -> CellError:
        if trace.frame is None:
            return _at_definition(cell.function, message)
        return error_at(trace.frame.f_code.co_filename, trace.frame.f_lineno, message)

    items = returned if isinstance(returned, tuple | list) else [returned]
    count = 0 if returned is None else len(items)
    if count != len(states):
        raise mistake(
            f"expected a value for each state ({', '.join(states)}), but {count} "
            f"{'was' if count == 1 else 'were'} returned"
        )
    results = []
    for (name, state), item in zip(states.items(), items, strict=True):
        if not isinstance(item, Operand):
            raise mistake(f"the next {name} must be a value of the cell, got {item!r}")
        assert state.width
        result = trace.broadcast(trace.value(item), state.width)
        assert result.width
        if not trace.match(state, result):
            raise mistake(
                f"the state {name} has {state.width.size} numbers, "
                f"but its next value has {result.width.size}"
            )
        results.append(result)
    return results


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

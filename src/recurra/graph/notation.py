"""`@cell`, a function that states one step's equations, and the functions that those may use."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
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
    Width,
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
    output: str | None = None
    static: tuple[str, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)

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
        sizes = {**self.sizes, **sizes, "input": input_size, "hidden": hidden_size}
        for name, size in sizes.items():
            if not isinstance(size, Integral) or size < 1:
                raise CellError(f"the {name} size must be a positive integer, got {size!r}")
        return _trace(self, **{name: int(size) for name, size in sizes.items()})

    def outline(self) -> Graph:
        """The step's graph with every named size the same, for reading rather than running."""
        size = 48  # so that a cell's `size_of(h) // 4` is still a size
        sizes = defaultdict(lambda: size, self.sizes, input=size, hidden=size)
        return _graph(self, sizes, outline=True)

    def __repr__(self) -> str:
        return f"<cell {self.name}>"


def cell(
    state: str | Sequence[str] | Mapping[str, int | str] = "h",
    *,
    init: Mapping[str, float] | None = None,
    output: str | None = None,
    static: str | Sequence[str] = (),
    sizes: Mapping[str, int] | None = None,
) -> Callable[[Equations], Cell]:
    """Make a cell of a function `(w, x, *states)` that returns the next states.

    Args:
        state: The parameters that are carried from step to step. Each has the hidden size, unless a
            mapping gives it a number or a size's name.
        init: Weights that start at a constant, such as `{"b_f": 1}`.
        output: A name for an output that is returned before the states. By default the first state
            is the output.
        static: Further inputs that are given once for each sequence, and not at each step.
        sizes: Defaults for the sizes that the cell names.
    """
    if callable(state):
        raise _at_definition(state, 'name the states, as in @cell(state="h")')
    if not isinstance(state, Mapping):
        state = dict.fromkeys([state] if isinstance(state, str) else state, "hidden")
    states, once = dict(state), (static,) if isinstance(static, str) else tuple(static)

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
        if not set(once) <= set(inputs[1:]):
            further = ", ".join(inputs[1:]) or "none"
            raise _at_definition(function, f"static names inputs after the first; it has {further}")
        if output is not None and (not isinstance(output, str) or output in parameters):
            raise _at_definition(function, "output is a name that no input or state has")
        return Cell(function, inputs, states, dict(init or {}), output, once, dict(sizes or {}))

    return decorate


def _at_definition(function: Equations, message: str) -> CellError:
    return error_at(function.__code__.co_filename, function.__code__.co_firstlineno, message)


@lru_cache(maxsize=256)
def _trace(cell: Cell, **sizes: int) -> Graph:
    return _graph(cell, sizes)


def _graph(
    cell: Cell, sizes: Mapping[str, int], scalars: Collection[str] = (), *, outline: bool = False
) -> Graph:
    trace = Trace(cell.function, sizes, scalars, outline)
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
        return _graph(cell, sizes, trace.scalars, outline=outline)
    if taken := trace.asked & trace.arrays.keys():
        raise _at_definition(
            cell.function, f"{min(taken)} is the name of a constant array: rename the weight"
        )

    builder = Builder()
    moved = trace.build(builder)

    def declared(values: Mapping[str, Value]) -> tuple[tuple[str, int], ...]:
        return tuple((name, builder.nodes[moved[v.position]].width) for name, v in values.items())

    graph = Graph(
        cell.name,
        tuple(builder.nodes),
        declared(inputs),
        declared(states),
        tuple(moved[result.position] for result in results[bool(cell.output) :]),
        tuple((name, moved[position]) for position, name in sorted(trace.names.items())),
        (cell.output, moved[results[0].position]) if cell.output else None,
        cell.static,
        tuple(trace.arrays.items()),
    ).pruned()
    if unknown := sorted(set(cell.init) - set(graph.weights)):
        weights = ", ".join(graph.weights)
        raise _at_definition(cell.function, f"init names {unknown[0]!r}; the weights are {weights}")
    check(graph)
    return graph


def _results(cell: Cell, trace: Trace, states: Mapping[str, Value], returned: Any) -> list[Value]:
    """The output, if it is no state, and then the next states."""
    trace.note_names()

    def mistake(message: str) -> CellError:
        if trace.frame is None:
            return _at_definition(cell.function, message)
        return error_at(trace.frame.f_code.co_filename, trace.frame.f_lineno, message)

    items = returned if isinstance(returned, tuple | list) else [returned]
    count = 0 if returned is None else len(items)
    if count != len(states) + bool(cell.output):
        first = f"the output {cell.output}, then " if cell.output else ""
        raise mistake(
            f"expected {first}a value for each state ({', '.join(states)}), but {count} "
            f"{'was' if count == 1 else 'were'} returned"
        )
    results = []
    if cell.output:
        output, *items = items
        if not isinstance(output, Operand):
            raise mistake(f"the output {cell.output} must be a value of the cell, got {output!r}")
        results.append(trace.spread(trace.value(output), Width(1)))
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


def sin(value: Term) -> Value:
    return pointwise("sin", value)


def cos(value: Term) -> Value:
    return pointwise("cos", value)


def gelu(value: Term) -> Value:
    """The exact form: the value times the normal distribution function of it."""
    return pointwise("mul", value, pointwise("normal_cdf", value))


def detach(value: Term) -> Value:
    """The same numbers, through which no gradient flows."""
    return pointwise("detach", value)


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


def row_max(value: Term) -> Value:
    """The largest of the row's numbers, or NaN if any is. It combines with a value of any size."""
    return _reduce("max", value)


def softmax(value: Operand) -> Value:
    # The shift only prevents overflow, and cancels in the gradient.
    shares = exp(value - detach(row_max(value)))
    return shares / row_sum(shares)


def size_of(value: Operand) -> int:
    """How many numbers a value has. If nothing has decided that yet, this does."""
    if not isinstance(value, Operand):
        fail(f"size_of needs a value of the cell, got {value!r}")
    width = value.trace.value(value).width or Width(1)
    size = width.decided(value.trace.sizes)
    width.join(Width(size))
    return size


def _reduce(op: str, value: Term) -> Value:
    if not isinstance(value, Operand):
        fail(f"{op} needs a value of the cell, got {value!r}")
    return value.trace.reduce(op, value.trace.value(value))


def layer_norm(value: Operand, epsilon: float = 1e-5) -> Value:
    """The row at mean 0 and variance 1. Multiply and add weights for a gain and a shift."""
    centred = value - mean(value)
    return centred / sqrt(mean(centred * centred) + epsilon)

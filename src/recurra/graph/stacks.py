"""What deep and bidirectional layers agree on, whichever library holds their arrays."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from recurra.errors import ShapeError
from recurra.graph.nodes import CellError, Graph

MAX_LAYERS = 64


def suffixes(layer: int, directions: int) -> list[str]:
    """What follows a weight's name in each direction of a layer, as in PyTorch."""
    return [f"_l{layer}", f"_l{layer}_reverse"][:directions]


def check_stack(graphs: Sequence[Graph], directions: int) -> None:
    """Raise a `CellError` unless each layer can read the one below, and their states can stack."""
    for below, above in pairwise(graphs):
        if above.inputs[0][1] != directions * below.output_width:
            raise CellError(
                f"the cell {above.name!r} cannot be stacked: a layer above the first must take "
                f"the {directions * below.output_width} numbers that the layer below gives"
            )
        if (above.inputs[1:], above.static) != (below.inputs[1:], below.static):
            raise CellError(
                f"the cell {above.name!r} cannot be stacked: all layers get the same further "
                f"inputs, but one takes {dict(below.inputs[1:])} and the next "
                f"{dict(above.inputs[1:])}"
            )
        if above.states != below.states:
            raise CellError(
                f"the cell {above.name!r} cannot be stacked: its states differ from layer to "
                f"layer, {dict(below.states)} and {dict(above.states)}"
            )


def as_tuple(kind: str, given: Any, declared: Sequence[tuple[str, int]]) -> tuple[Any, ...]:
    """A cell's inputs or states, which are passed bare where it has only one."""
    if len(declared) == 1:
        return (given,)
    items = tuple(given) if isinstance(given, tuple | list) else (given,)
    if len(items) != len(declared):
        names = ", ".join(name for name, _ in declared)
        raise ShapeError(f"expected a tuple of the {kind} ({names}), got {len(items)} array(s)")
    return items


def bare(states: Sequence[Any]) -> Any:
    return states[0] if len(states) == 1 else tuple(states)


def check_shape(name: str, got: Sequence[int], expected: Sequence[int]) -> None:
    if tuple(got) != tuple(expected):
        raise ShapeError(f"expected {name} of shape {list(expected)}, got {list(got)}")


def check_states(states: Sequence[Any], graph: Graph, count: int, size: int) -> None:
    """Each of the cell's states has `count` layers and directions of a batch of `size`."""
    for (name, width), item in zip(graph.states, states, strict=True):
        check_shape(f"the state {name}", item.shape, (count, size, width))


def with_static_repeated(
    graph: Graph, inputs: Sequence[Any], size: int, repeat: Callable[[Any], Any]
) -> list[Any]:
    """The inputs, where `repeat` has made a row for each token of each static [size, width]."""
    repeated = list(inputs)
    for number, (name, width) in enumerate(graph.inputs):
        if name in graph.static:
            check_shape(f"the static input {name}", inputs[number].shape, (size, width))
            repeated[number] = repeat(inputs[number])
    return repeated


def check_inputs(
    inputs: Sequence[Any],
    declared: Sequence[tuple[str, int]],
    axes: Sequence[str],
    static: Sequence[str] = (),
) -> None:
    """Each input that is not static has its width, after the same leading `axes`."""
    leading = inputs[0].shape[: len(axes)]
    for (name, width), item in zip(declared, inputs, strict=True):
        if name not in static and item.shape != (*leading, width):
            raise ShapeError(
                f"expected {name} of shape [{', '.join(axes)}, {width}], got {list(item.shape)}"
            )

"""A cell names its weights; a layout says where in a layer's parameters each one lies."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Any

from recurra.graph import serialisation
from recurra.graph.nodes import Graph

# Each parameter's name, and the weights that are stacked along its first axis.
Table = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Layout:
    """A graph and the parameters that hold one direction's weights."""

    graph: Graph
    shapes: dict[str, tuple[int, ...]]  # of each parameter
    places: dict[str, tuple[int, slice]]  # each weight's parameter, by position, and its rows
    key: str  # the layout as text, for calls that can only pass plain values

    @classmethod
    def of(cls, graph: Graph, table: Table | None = None) -> "Layout":
        """Without a table, each weight is a parameter."""
        table = table or {name: [name] for name in graph.weights}
        shapes, places = {}, {}
        for position, (parameter, names) in enumerate(table.items()):
            rows = 0
            for name in names:
                places[name] = position, slice(rows, rows + graph.weights[name][0])
                rows += graph.weights[name][0]
            shapes[parameter] = (rows, *graph.weights[names[0]][1:])
        return cls(graph, shapes, places, json.dumps([serialisation.to_json(graph), table]))

    def with_graph(self, graph: Graph) -> "Layout":
        """The same parameters for a variant of the graph."""
        return Layout.of(graph, json.loads(self.key)[1])

    @cached_property
    def offsets(self) -> dict[str, tuple[int, int]]:
        """Each weight's parameter, by position, and how many numbers come before it there."""
        return {
            name: (position, rows.start * prod(self.graph.weights[name][1:]))
            for name, (position, rows) in self.places.items()
        }

    def weights(self, parameters: Sequence[Any], directions: int) -> list[dict[str, Any]]:
        """Each direction's weights, out of `parameters`, which has one direction's first."""
        # A slice of all rows would still cost autograd a copy of the gradient.
        stacked = len(self.places) > len(self.shapes)
        return [
            {
                name: parameters[first + p][rows] if stacked else parameters[first + p]
                for name, (p, rows) in self.places.items()
            }
            for first in (0, len(self.shapes))[:directions]
        ]


@lru_cache(maxsize=64)
def from_key(key: str) -> Layout:
    graph, table = json.loads(key)
    return Layout.of(serialisation.from_json(graph), table)

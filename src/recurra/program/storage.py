"""A network in a model file: its cells' graphs, its named tensors and any program over them."""

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from recurra.graph import serialisation
from recurra.graph.nodes import CellError, Graph
from recurra.modelfile import ModelFile
from recurra.modelfile.contents import is_a
from recurra.program.operations import Operation, ProgramError, Recurrent, ValueType, require

PRODUCTS = "products"
"""The setting that holds a program's `dtype`. Without it, that is float32."""

_OPERATIONS = {kind.__name__.lower(): kind for kind in Operation.__subclasses__()}
_MOST_OPERATIONS = 100
# Sums and products of weights within this size stay finite in float32.
_LARGEST_WEIGHT = 1e4


def store_graphs(graphs: Mapping[str, Graph]) -> dict[str, Any]:
    """The setting `cell`, from which `load_graphs` gives these back."""
    return {key: serialisation.to_json(graph) for key, graph in graphs.items()}


def load_graphs(file: ModelFile) -> dict[str, Graph]:
    """The checked graphs of the file's cell, one for each size that the network uses it at."""
    try:
        return {key: serialisation.from_json(g) for key, g in file.setting("cell", dict).items()}
    except CellError as error:
        raise file.invalid(f"its network cannot be built: {error}") from None


class ProgramBuilder:
    """A program in the making. `b(Pool("pooled", x))` adds an operation, and gives its name."""

    def __init__(self) -> None:
        self._operations: list[Operation] = []
        self._tensors: dict[str, NDArray[Any]] = {}
        self._graphs: dict[str, Graph] = {}

    def __call__(self, operation: Operation) -> str:
        self._operations.append(operation)
        return operation.name

    def tensor(self, name: str, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        """Keep a copy of `values` under `name`."""
        self._tensors[name] = np.array(values, dtype, order="C")
        return name

    def recurrent(
        self,
        name: str,
        x: str,
        graphs: Sequence[Graph],
        weights: Mapping[str, ArrayLike],
        **options: Any,
    ) -> str:
        """Add a `Recurrent` with a layer for each of `graphs`."""
        cells = {f"{name}.{number}": graph for number, graph in enumerate(graphs)}
        self._graphs |= cells
        for weight, values in weights.items():
            self.tensor(f"{name}.{weight}", values)
        return self(Recurrent(name, x, tuple(cells), **options))

    def file(self, task: str, settings: Mapping[str, Any]) -> ModelFile:
        """A model of the program, with its task's own `settings`."""
        operations = list(map(_to_json, self._operations))
        network = {"program": operations, "cell": store_graphs(self._graphs)}
        return ModelFile(task, {**settings, **network}, dict(self._tensors))


class Program:
    """The program in a model file. Loading checks it, and refuses it with a `ModelFileError`.

    Attributes:
        values: The type of every value, by its name.
        arguments: The values that each operation reads, by the operation's name.
        tensors: Those that the operations read.
        dtype: What compiled code rounds the factors of large products to, `float32` or `int8`.
    """

    def __init__(self, file: ModelFile, largest_weight: float = _LARGEST_WEIGHT) -> None:
        self.file, self._largest_weight = file, largest_weight
        self.graphs: Mapping[str, Graph] = load_graphs(file)
        self.dtype: str = file.settings.get(PRODUCTS, "float32")
        if self.dtype not in ("float32", "int8"):
            raise file.invalid(f"its setting {PRODUCTS!r} should be 'float32' or 'int8'")
        self.values: dict[str, ValueType] = {}
        self.arguments: dict[str, set[str]] = {}
        self.tensors: dict[str, NDArray[Any]] = {}
        self._makers: dict[str, Operation] = {}
        self._read: set[str] = set()
        stored = file.setting("program", list[dict[str, Any]])
        if len(stored) > _MOST_OPERATIONS:
            raise file.invalid(f"its program has more than {_MOST_OPERATIONS} operations")
        self.operations = tuple(map(self._add, stored))
        self._read = set()

    def _add(self, stored: Mapping[str, Any]) -> Operation:
        try:
            operation = _operation_from_json(stored)
            self._read = self.arguments[operation.name] = set()
            results = operation.check(self)
            fresh = self.values.keys().isdisjoint(results) and "" not in results
            own = [vars(operation).get(name) for name in ("final", "marginals")]
            require(fresh and operation.name not in own, "its result has no name of its own")
        except (ProgramError, CellError) as error:
            place = reprlib.repr(stored.get("name"))
            raise self.file.invalid(f"in the operation {place}, {error}") from None
        self.values |= results
        self._makers |= dict.fromkeys(results, operation)
        return operation

    def value(self, name: str, *kinds: str, per_sentence: bool | None = None) -> ValueType:
        found = self.values.get(name)
        if not found or found.kind not in kinds or per_sentence not in (None, found.per_sentence):
            each = {None: "", True: " for each sentence", False: " for each token"}[per_sentence]
            raise ProgramError(f"{reprlib.repr(name)} should be {' or '.join(kinds)}{each}")
        self._read.add(name)
        return found

    def operation(self, name: str) -> Operation:
        """The operation that gives the value `name`."""
        require(name in self._makers, f"nothing gives {reprlib.repr(name)}")
        return self._makers[name]

    def tensor(
        self, name: str, shape: Sequence[int | None], dtype: DTypeLike = np.float32
    ) -> NDArray[Any]:
        known = name in self.tensors
        tensor = self.file.tensor(name, shape, dtype, finite=not known)
        if not known:
            if tensor.dtype == np.float32:
                largest = max(tensor.max(initial=0), -tensor.min(initial=0))
                limit = self._largest_weight
                require(largest <= limit, f"{name!r} has weights above {limit:g}")
            self.tensors[name] = np.ascontiguousarray(tensor)
        return self.tensors[name]

    def keys(self, name: str) -> NDArray[np.uint64]:
        if name not in self.tensors:
            self.file.keys(name)
        return self.tensor(name, (None,), np.uint64)

    def expect(self, values: Mapping[str, ValueType]) -> None:
        """Refuse a program that lacks any of the values which its task gives or takes."""
        for name, value in values.items():
            if self.values.get(name) != value:
                raise self.file.invalid(f"its program's {name!r} should be {value}")

    def needed(self, outputs: Iterable[str], given: Collection[str] = ()) -> list[Operation]:
        """The operations that lead from the `given` values to `outputs`, in order."""
        wanted, found = set(outputs), []
        for operation in reversed(self.operations):
            if any(self._makers[name] is operation for name in wanted.difference(given)):
                found.append(operation)
                wanted |= self.arguments[operation.name]
        return found[::-1]


def _to_json(operation: Operation) -> dict[str, Any]:
    def listed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: listed(item) for key, item in value.items()}
        return list(map(listed, value)) if isinstance(value, tuple) else value

    return {"op": type(operation).__name__.lower(), **listed(asdict(operation))}


def _operation_from_json(stored: Mapping[str, Any]) -> Operation:
    rest = dict(stored)
    name = rest.pop("op", None)
    require(isinstance(name, str) and name in _OPERATIONS, f"{reprlib.repr(name)} is unknown")
    operation: Operation = _from_json(rest, _OPERATIONS[name])
    return operation


def _from_json(value: Any, kind: Any) -> Any:
    """`value` as the type `kind`: a dataclass, a tuple, an option, a choice or a plain value."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _from_json(value, arguments[0])
    if origin is tuple and isinstance(value, list):
        return tuple(_from_json(item, arguments[0]) for item in value)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        types = {field.name: field.type for field in fields(kind)}
        try:
            return kind(**{key: _from_json(item, types[key]) for key, item in value.items()})
        except (KeyError, TypeError):
            raise ProgramError(f"a {kind.__name__} has the fields {', '.join(types)}") from None
    fits = value in arguments if origin is Literal else is_a(value, kind)
    require(fits, f"{reprlib.repr(value)} is not what a field should hold")
    return value

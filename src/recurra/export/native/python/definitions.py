"""What the compiler reads from Python's functions and classes: syntax trees and fields."""

import ast
import builtins
import inspect
import textwrap
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache, cached_property
from typing import Any

from recurra.errors import ExportError

_PACKAGE = __name__.rpartition(".")[0]
_RUN_TIME = {
    f"{_PACKAGE}.{name}"
    for name in ("machine", "objects", "library", "json", "programs", "patterns", "unicode")
}


class Unsupported(ExportError):
    """Python that is not in the subset. Its notes say where."""


@dataclass(frozen=True, eq=False)
class Definition:
    """A function's source, and the names that it can see.

    Attributes:
        is_machine: Its operators are single instructions.
        is_run_time: CPython cannot run it, and what it allocates belongs to its caller.
    """

    name: str
    node: ast.FunctionDef | ast.Lambda
    signature: inspect.Signature
    scope: Mapping[str, Any]
    module: str
    is_machine: bool

    @property
    def is_run_time(self) -> bool:
        return self.module in _RUN_TIME

    @cached_property
    def assignments(self) -> Counter[str]:
        """In how many places each local variable gets a value."""
        counts = Counter(list(self.signature.parameters))
        for node in ast.walk(self.node):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                counts[node.id] += 1
            elif isinstance(node, ast.FunctionDef) and node is not self.node:
                counts[node.name] += 1
        return counts

    @cached_property
    def is_generator(self) -> bool:
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(self.node))

    def inner(self, node: ast.FunctionDef | ast.Lambda, captured: Sequence[str]) -> "Definition":
        """A function within this one, which takes the variables that it captures first."""
        names = [*captured, *(argument.arg for argument in node.args.args)]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
        return replace(self, node=node, signature=signature)


def is_run_time(function: object) -> bool:
    """Whether CPython cannot run it."""
    return getattr(function, "__module__", None) in _RUN_TIME


@cache
def definition_of(function: Callable[..., Any]) -> Definition:
    if not inspect.isfunction(function):
        raise Unsupported(f"{function!r} has no stand-in")
    lines, first = inspect.getsourcelines(function)
    (node,) = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first - 1).body
    assert isinstance(node, ast.FunctionDef)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    captured = {name: cell.cell_contents for name, cell in cells}
    return Definition(
        function.__qualname__,
        node,
        inspect.signature(function),
        ChainMap(captured, function.__globals__, vars(builtins)),
        function.__module__,
        hasattr(function, "is_machine"),
    )


def fields_of(kind: type) -> list[str]:
    """Those of a named tuple or a dataclass, or else the attributes that `__init__` sets."""
    if issubclass(kind, tuple):
        return list(kind._fields)  # type: ignore[attr-defined]
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    nodes = ast.walk(definition_of(vars(kind)["__init__"]).node)
    stored = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return list(dict.fromkeys(node.attr for node in stored))


def is_plain_data(value: object) -> bool:
    """Whether it is an instance whose fields are stored, so that its class is compiled once."""
    if isinstance(value, tuple):
        return hasattr(value, "_fields")
    return type(value).__module__ == f"{_PACKAGE}.patterns"

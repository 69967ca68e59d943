"""Calls, attributes and instances. What is known at export is worked out then.

Anything else goes through a *dispatcher*: a function that has a case for each class of the program.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from functools import partial
from types import BuiltinMethodType, GenericAlias, MethodDescriptorType, MethodType
from types import MethodWrapperType as SlotMethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import regex
from llvmlite import ir

from recurra.export.native.python import machine, objects
from recurra.export.native.python.constants import Class, Closure, Static
from recurra.export.native.python.definitions import (
    Definition,
    Unsupported,
    definition_of,
    fields_of,
    is_run_time,
)
from recurra.export.native.python.frames import Frame, Value
from recurra.export.native.python.library import METHODS
from recurra.export.native.python.patterns import translated
from recurra.kernels.cpu.emit import Code
from recurra.kernels.cpu.values import I64

if TYPE_CHECKING:
    from recurra.export.native.python.compiler import Compiler


class Argument(NamedTuple):
    """`name` is a keyword, `*` for a value to unpack, or empty."""

    value: Value
    name: str = ""


@dataclass(frozen=True)
class Method:
    """A function that calls the method of this name on its first argument."""

    name: str


class Misfit(Unsupported):
    """Arguments that do not fit a signature."""


class Caller(Frame):
    def __init__(self, compiler: "Compiler", code: Code, *, is_machine: bool) -> None:
        super().__init__(code, compiler.constants, is_machine=is_machine)
        self.compiler = compiler

    def run(self, function: object, *values: Value) -> Value:
        return self.call(Static(function), list(map(Argument, values)))

    def call(self, callee: Value, arguments: Sequence[Argument]) -> Value:
        if not isinstance(callee, Static):
            return self.dispatch("call", "__call__", [Argument(callee), *arguments])
        function = callee.value
        if function is partial:
            return self.closure([value for value, _ in arguments])
        if inspect.isfunction(function) and function.__module__ == machine.__name__:
            return getattr(self, f"emit_{function.__name__}")(*(value for value, _ in arguments))
        if folded := _folded(function, arguments):
            return folded
        if inner := self._inner(function):
            return self.call(inner[0], [*map(Argument, inner[1:]), *arguments])
        if isinstance(function, Method):
            return self.dispatch("call", function.name, arguments)
        if isinstance(function, type):
            return self._instance(function, arguments)
        if not (callable(function) or isinstance(function, Definition)):
            raise Misfit(f"a {type(function).__name__} cannot be called")
        definition = function if isinstance(function, Definition) else definition_of(function)
        values = self._bound(definition.signature, arguments)
        return self.compiler.call(self, definition, values)

    def _inner(self, function: Any) -> Sequence[Static] | None:
        """What to call instead, and its first arguments."""
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        found: Sequence[object]
        if replacement := self.compiler.replacement(function):
            found = replacement
        elif isinstance(function, Closure):
            return [part for part in function.parts if part]
        elif isinstance(function, partial):
            found = function.func, *function.args
        elif isinstance(function, GenericAlias):
            found = [function.__origin__]
        elif isinstance(function, MethodType):
            found = function.__func__, owner
        elif isinstance(function, MethodDescriptorType):
            found = [Method(name)]
        elif isinstance(owner, re.Pattern | regex.Pattern):
            found = [getattr(translated(owner), name)]
        elif hasattr(function, "__wrapped__") or hasattr(owner, "__wrapped__"):  # a cache
            found = [getattr(owner or function, "__wrapped__", None)]
        elif isinstance(function, BuiltinMethodType | SlotMethodType) and Static(owner).is_data:
            methods = METHODS.get(self.constants.word(owner) >> 56)
            found = getattr(methods, name, Method(name)), owner
        elif inspect.isfunction(method := getattr(type(function), "__call__", None)):  # noqa: B004
            found = (method, function) if not isinstance(function, type) else ()
        else:
            found = ()
        return list(map(Static, found))

    def _bound(self, signature: inspect.Signature, arguments: Sequence[Argument]) -> list[Value]:
        """A value for each parameter."""
        parameters = list(signature.parameters.values())
        ordered = [each for each in arguments if each.name in ("", "*")]
        keywords = {name: value for value, name in arguments if name not in ("", "*")}
        kinds, values = [each.kind for each in parameters], []
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            first = kinds.index(inspect.Parameter.VAR_POSITIONAL)
            ordered[first:] = [Argument(self.new_tuple(ordered[first:]))]
            parameters[first] = parameters[first].replace(
                kind=inspect.Parameter.POSITIONAL_OR_KEYWORD
            )
        required = sum(p.default is p.empty and p.name not in keywords for p in parameters)
        for value, name in ordered:
            values += self.unpacked(value, max(required - len(ordered) + 1, 0)) if name else [value]
        try:
            given = signature.replace(parameters=parameters).bind(*values, **keywords).arguments
        except TypeError as error:
            raise Misfit(str(error)) from None
        return [given.get(each.name, Static(each.default)) for each in parameters]

    def unpacked(self, value: Value, count: int) -> list[Value]:
        if isinstance(value, Static) and isinstance(value.value, tuple):
            return list(map(Static, value.value))
        items = self.run(objects.unpacked, value, Static(count))
        return [self.run(objects.item, items, Static(place)) for place in range(count)]

    def filled(self, header: int, values: Sequence[Value]) -> Value:
        """A new tuple or instance, whose word is `header` but for its offset."""
        result = self.builder.or_(self.run(objects.allocate, Static(8 * len(values))), I64(header))
        start = self.builder.sub(self.workspace, I64(machine.HEAP))
        start = self.builder.add(start, self.builder.and_(result, I64(objects.LOWER_HALF)))
        for place, value in enumerate(values):
            self.emit_store(self.builder.add(start, I64(8 * place)), Static(8), value)
        return result

    def new_list(self, items: Sequence[Argument]) -> Value:
        if items and not any(name for _, name in items):
            room = self.filled(machine.TUPLE << 56 | len(items) << 32, [v for v, _ in items])
            return self.run(objects.as_list, room, Static(len(items)))
        result = self.run(objects.new_list)
        for value, name in items:
            self.run(objects.extend if name else objects.append, result, value)
        return result

    def new_tuple(self, items: Sequence[Argument]) -> Value:
        if any(name for _, name in items):
            return self.run(objects.view, self.new_list(items))
        if all(isinstance(value, Static) for value, _ in items):
            return Static(tuple(value.value for value, _ in items))
        return self.filled(machine.TUPLE << 56 | len(items) << 32, [value for value, _ in items])

    def _instance(self, kind: type, arguments: Sequence[Argument]) -> Value:
        header = self.constants.instance(kind, len(fields_of(kind)))
        if issubclass(kind, tuple) or is_dataclass(kind):
            return self.filled(header, self._bound(inspect.signature(kind), arguments))
        instance = self.filled(header, [Static(None)] * len(fields_of(kind)))
        self.call(Static(vars(kind)["__init__"]), [Argument(instance), *arguments])
        return instance

    def closure(self, parts: Sequence[Value]) -> Value:
        """The first of these, which will be called with the others before its own arguments."""
        kind = Closure(tuple(part if isinstance(part, Static) else None for part in parts))
        fields = [part for part in parts if not isinstance(part, Static)]
        if not fields:
            return Static(kind)
        return self.filled(self.constants.instance(kind, len(fields)), fields)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Static):
            return Static(getattr(owner.value, name))
        return self.dispatch("get", name, [Argument(owner)])

    def dispatch(self, action: str, name: str, arguments: Sequence[Argument]) -> Value:
        """`get`, `set` or `call` the attribute `name` of the first argument."""
        return self.compiler.dispatch(self, action, name, arguments)

    def case(
        self, kind: Class | int, action: str, name: str, arguments: Sequence[Argument]
    ) -> Callable[[], Value] | None:
        """What writes a dispatcher's case for a class or a tag, if it has this attribute."""
        (owner, _), *rest = arguments
        attribute: Callable[[], Value]
        if isinstance(kind, Closure):
            if name != "__call__":
                return None

            def call_parts() -> Value:
                numbers = iter(range(len(kind.parts)))
                parts = [own or self._field(owner, next(numbers)) for own in kind.parts]
                return self.call(parts[0], [*map(Argument, parts[1:]), *rest])

            return call_parts
        if isinstance(kind, Static):
            if name == "__call__" and isinstance(kind.value, Closure | Definition | Method):
                return partial(self.call, kind, rest)
            if action == "set" or not hasattr(kind.value, name):
                return None
            attribute = (
                (lambda: kind) if name == "__call__" else partial(self.attribute, kind, name)
            )
        elif isinstance(kind, type) and name in fields_of(kind):
            number = fields_of(kind).index(name)
            if action == "set":
                return partial(self.run, objects.set_field, owner, Static(number), rest[0].value)
            attribute = partial(self._field, owner, number)
        else:
            method = getattr(METHODS.get(kind) if isinstance(kind, int) else kind, name, None)
            if action == "set" or not inspect.isfunction(method):
                return None
            if action == "call":
                return partial(self.call, Static(method), arguments)
            attribute = partial(self.closure, [Static(method), owner])
        return attribute if action == "get" else lambda: self.call(attribute(), rest)

    def _field(self, instance: ir.Value, number: int) -> Value:
        return self.run(objects.field, instance, Static(number))


def _folded(function: Any, arguments: Sequence[Argument]) -> Static | None:
    """The result of a call that CPython can make now, unless its caller might change it."""
    kind = getattr(function, "__origin__", function)
    is_mutable = isinstance(kind, type) and not issubclass(
        kind, tuple | str | int | range | frozenset
    )
    if is_mutable or function is sorted or is_run_time(function) or not callable(function):
        return None
    if not all(isinstance(value, Static) and name != "*" for value, name in arguments):
        return None
    keywords = {name: value.value for value, name in arguments if name}
    try:
        result = function(*(value.value for value, name in arguments if not name), **keywords)
    except (ArithmeticError, LookupError, NotImplementedError, TypeError):
        return None  # It may well stand on a branch that is never taken.
    return Static(tuple(result) if isinstance(result, Iterator) else result)

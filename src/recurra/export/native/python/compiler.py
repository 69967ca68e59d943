"""Compiles a Python function and all that it calls into a module.

Globals, the attributes of known objects, and calls on known values are worked out at export. So a
method is specialised on its model, and a branch that the model never takes may hold any Python.
docs/architecture.md lists the subset.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from recurra.export.native.python import machine, objects
from recurra.export.native.python.calls import Argument, Caller, Misfit
from recurra.export.native.python.constants import Class, Constants, Static
from recurra.export.native.python.definitions import Definition
from recurra.export.native.python.frames import Frame, Value
from recurra.export.native.python.library import REPLACEMENTS
from recurra.export.native.python.machine import Status
from recurra.export.native.python.syntax import Body
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.values import I64, Int

Replace = Callable[[Any], Sequence[object]]
"""Gives the function to compile in place of an object's call, and its first arguments."""


_REPLACEMENTS = {Static(original): own for original, own in REPLACEMENTS.items()}


@dataclass
class _Dispatcher:
    frame: Caller
    action: str
    name: str
    arguments: list[Argument]
    switch: ir.SwitchInstr
    classes_done: int = 0


class Compiler:
    """`statuses` is what each exception becomes, and `stand_ins` serve the instances of a class."""

    def __init__(
        self,
        module: Module,
        statuses: Mapping[type, Status],
        stand_ins: Mapping[type, Replace],
    ) -> None:
        self.module, self.statuses, self._stand_ins = module, statuses, stand_ins
        name = module.ir.get_unique_name("constants")
        self.constants = Constants(ir.Function(module.ir, ir.FunctionType(I64, []), name))
        self._functions: dict[Hashable, Frame] = {}
        self._unfinished: set[Frame] = set()
        self._dispatchers: dict[Hashable, _Dispatcher] = {}

    def compile(self, function: Callable[..., Any], *arguments: object, words: int) -> Code:
        """`code(workspace, ...)` calls `function` with these arguments and then so many words.

        The workspace must be aligned, and begin as `machine` says. A compiler serves only once.
        """
        with self.module.function("python", *[Int] * (1 + words), result=Int) as code:
            frame = Caller(self, code, is_machine=True)
            result = frame.run(function, *map(Static, arguments), *frame.parameters)
            code.result = Int(code.builder, frame.word(result))
        while any([self._add_cases(each) for each in list(self._dispatchers.values())]):  # noqa: C419
            pass
        builder = ir.IRBuilder(self.constants.start.append_basic_block())
        data = self.module.data(bytes(self.constants.data))
        builder.ret(builder.ptrtoint(data, I64))
        return code

    def replacement(self, function: Any) -> Sequence[object]:
        if stand_in := self._stand_ins.get(type(function)):
            return stand_in(function)
        return [own] if (own := _REPLACEMENTS.get(Static(function))) else []

    def call(self, caller: Frame, definition: Definition, values: Sequence[Value]) -> Value:
        """Call the version of a function that is specialised on some of these values."""
        known = _specialised(values, flags=not definition.is_machine)
        if definition.module == objects.__name__:  # To these, any value is a word.
            known = (None,) * len(values)
        words = [value for value, own in zip(values, known, strict=True) if not own]
        key = definition, known
        if key not in self._functions:
            with self.module.function(
                definition.name, *[Int] * (1 + len(words)), result=Int
            ) as code:
                body = self._functions[key] = Body(self, code, definition)
                self._unfinished.add(body)
                code.result = Int(code.builder, body.write(_merged(known, body)))
                self._unfinished.remove(body)
        callee = self._functions[key]
        can_fail = callee.can_fail or callee in self._unfinished
        return caller.call_frame(callee, words, can_fail=can_fail)

    def dispatch(
        self, caller: Frame, action: str, name: str, arguments: Sequence[Argument]
    ) -> Value:
        values, names = zip(*arguments, strict=True)
        known = None, *_specialised(values[1:], flags=action == "call")
        words = [value for value, own in zip(values, known, strict=True) if not own]
        key = action, name, names, known
        if key not in self._dispatchers:
            parameters = [Int] * (1 + len(words))
            with self.module.function(f"{action}.{name}", *parameters, result=Int) as code:
                frame = Caller(self, code, is_machine=False)
                own = list(map(Argument, _merged(known, frame), names))
                number, otherwise = frame.run(objects.class_of, own[0].value), frame.block()
                switch = code.builder.switch(number, otherwise)
                code.builder.position_at_end(otherwise)
                code.result = Int(code.builder, frame.word(frame.emit_fail()))
            self._dispatchers[key] = _Dispatcher(frame, action, name, own, switch)
        return caller.call_frame(self._dispatchers[key].frame, words, can_fail=True)

    def _add_cases(self, dispatcher: _Dispatcher) -> bool:
        """Whether there were new classes. Their cases may bring more, and more dispatchers."""
        kinds: list[Class | int] = [*range(machine.FIRST_CLASS), *self.constants.classes]
        frame, first, dispatcher.classes_done = (
            dispatcher.frame,
            dispatcher.classes_done,
            len(kinds),
        )
        for number, kind in enumerate(kinds[first:], first):
            if write := frame.case(kind, dispatcher.action, dispatcher.name, dispatcher.arguments):
                frame.builder.position_at_end(block := frame.block())
                dispatcher.switch.add_case(I64(number), block)
                try:
                    result = write()
                except Misfit as error:  # Another class's method of the same name.
                    if hasattr(error, "__notes__"):  # It arose within the method.
                        raise
                    result = frame.emit_fail()
                frame.builder.ret(frame.word(result))
        return first < len(kinds)


def _specialised(values: Sequence[Value], *, flags: bool) -> tuple[Static | None, ...]:
    """Those of the values that a function's code depends on: objects, and perhaps flags."""

    def counts(value: Value) -> bool:
        if not isinstance(value, Static):
            return False
        return not value.is_data or (flags and isinstance(value.value, bool | None))

    return tuple(value if counts(value) else None for value in values)


def _merged(known: Sequence[Static | None], frame: Frame) -> list[Value]:
    parameters = iter(frame.parameters)
    return [value or next(parameters) for value in known]

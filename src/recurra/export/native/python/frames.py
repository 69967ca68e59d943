"""The machine level of one compiled function: its words, branches, failures and intrinsics."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from recurra.export.native.python import machine
from recurra.export.native.python.constants import Constants, Static
from recurra.kernels.cpu.emit import Code
from recurra.kernels.cpu.values import F32, I32, I64, POINTER, Int

Value = Any
"""A `Static`, or LLVM's value for a word that is known only at run time."""
Truth = Any
"""A bool, or LLVM's value for one bit."""

BIT = ir.IntType(1)


class Frame:
    """Writes a function of words, whose first argument is the workspace's address.

    Attributes:
        can_fail: Whether it may set the status, which its callers must then check.
    """

    def __init__(self, code: Code, constants: Constants, *, is_machine: bool) -> None:
        self.code, self.builder, self.constants = code, code.builder, constants
        self.workspace, *self.parameters = code.function.args
        self.is_machine, self.can_fail = is_machine, False
        self._failed: ir.Block | None = None
        if not is_machine:  # Most of the code, and little of the time.
            code.function.attributes.add("minsize")
            code.function.attributes.add("optsize")

    def word(self, value: Value) -> ir.Value:
        if not isinstance(value, Static):
            return value
        is_raw = self.is_machine and type(value.value) is int
        number = value.value if is_raw else self.constants.word(value.value)
        return I64((number + 2**63) % 2**64 - 2**63)

    def as_bool(self, truth: Truth) -> Value:
        if isinstance(truth, bool):
            return Static(truth)
        return self.builder.or_(self.builder.zext(truth, I64), self.word(Static(False)))

    def slot(self, kind: ir.Type = I64) -> ir.Value:
        return self.code.stack_slot(kind)

    def get(self, slot: ir.Value, kind: ir.Type = I64) -> ir.Value:
        return self.builder.load(slot, typ=kind)

    def put(self, slot: ir.Value, value: Value) -> None:
        self.builder.store(self.word(value), slot)

    def block(self) -> ir.Block:
        return self.code.function.append_basic_block()

    def go_on_at(self, block: ir.Block) -> None:
        self.builder.branch(block)
        self.builder.position_at_end(block)

    def jump(self, block: ir.Block) -> None:
        """Whatever is written next is unreachable."""
        self.builder.branch(block)
        self.builder.position_at_end(self.block())

    def jump_if(self, truth: Truth, block: ir.Block) -> None:
        following = self.block()
        self.builder.cbranch(BIT(truth) if isinstance(truth, bool) else truth, block, following)
        self.builder.position_at_end(following)

    def negated(self, truth: Truth) -> Truth:
        return not truth if isinstance(truth, bool) else self.builder.not_(truth)

    def chain(self, tests: Sequence[Callable[[], Truth]], *, stops_at: bool) -> Truth:
        """`or` if it stops at True, and `and` otherwise."""
        result, done, outcome, is_known = self.slot(BIT), self.block(), not stops_at, True
        for test in tests:
            truth = test()
            if truth is stops_at:
                outcome, is_known = stops_at, True
                break
            if not isinstance(truth, bool):
                self.builder.store(truth, result)
                self.jump_if(truth if stops_at else self.negated(truth), done)
                is_known = False
        self.builder.store(BIT(outcome), result)
        self.go_on_at(done)
        return outcome if is_known else self.get(result, BIT)

    @contextmanager
    def counting(self, count: ir.Value) -> Iterator[tuple[ir.Value, ir.Block, ir.Block]]:
        """A loop's index, and the blocks for `continue` and for `break`."""
        following, done = self.block(), self.block()
        with self.code.loop(0, Int(self.builder, count)) as index:
            yield index.value, following, done
            self.go_on_at(following)
        self.go_on_at(done)

    def call_frame(self, callee: "Frame", words: Sequence[Value], *, can_fail: bool) -> ir.Value:
        result = self.builder.call(callee.code.function, [self.workspace, *map(self.word, words)])
        if can_fail:
            status = self.builder.load(self._pointer(self.workspace), typ=I32)
            self.jump_if(self.builder.icmp_unsigned("!=", status, I32(0)), self._failure())
        return result

    def _failure(self) -> ir.Block:
        if self._failed is None:
            self._failed, self.can_fail = self.block(), True
            with self.builder.goto_block(self._failed):
                self.builder.ret(I64(0))
        return self._failed

    def _pointer(self, address: Value) -> ir.Value:
        return self.builder.inttoptr(self.word(address), POINTER)

    def _float(self, bits: Value) -> ir.Value:
        return self.builder.bitcast(self.builder.trunc(self.word(bits), I32), F32)

    def _bits(self, number: ir.Value) -> ir.Value:
        return self.builder.zext(self.builder.bitcast(number, I32), I64)

    # The intrinsics of `machine`, by their names.

    def emit_load(self, address: Value, size: Static) -> Value:
        loaded = self.builder.load(self._pointer(address), typ=ir.IntType(8 * size.value))
        return self.builder.zext(loaded, I64)

    def emit_store(self, address: Value, size: Static, value: Value) -> Value:
        narrow = self.builder.trunc(self.word(value), ir.IntType(8 * size.value))
        self.builder.store(narrow, self._pointer(address))
        return Static(None)

    def emit_workspace(self) -> Value:
        return self.workspace

    def emit_address_size(self) -> Value:
        return Static(self.code.target.pointer_bits // 8)

    def emit_constants(self) -> Value:
        return self.builder.call(self.constants.start, [])

    def emit_fail(self, status: Value = Static(machine.Status.FAILED)) -> Value:  # noqa: B008
        self.emit_store(self.workspace, Static(8), status)
        self.jump(self._failure())
        return Static(None)

    def emit_call(self, function: Static, *arguments: Value) -> Value:
        kinds, words = function.value.function.ftype.args, map(self.word, arguments)
        pairs = zip(kinds, words, strict=True)
        values = [self._pointer(word) if kind == POINTER else word for kind, word in pairs]
        return self.builder.call(function.value.function, values)

    def emit_to_float(self, number: Value) -> Value:
        return self._bits(self.builder.sitofp(self.builder.trunc(self.word(number), I32), F32))

    def emit_to_integer(self, bits: Value) -> Value:
        return self.builder.sext(self.builder.fptosi(self._float(bits), I32), I64)

    def emit_float_sum(self, bits: Value, other: Value) -> Value:
        return self._bits(self.builder.fadd(self._float(bits), self._float(other)))

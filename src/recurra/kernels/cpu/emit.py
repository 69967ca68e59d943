"""Functions, loops and variables of generated code."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, Generic, TypeVar

from llvmlite import ir
from numpy.typing import NDArray

from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import (
    F32,
    I8,
    I32,
    I64,
    POINTER,
    Builder,
    Condition,
    Int,
    Pointer,
    Value,
    Vector,
    intrinsic,
)

T = TypeVar("T")
V = TypeVar("V", bound=Value)

_X86_FLUSH_DENORMALS = 0x8040  # MXCSR: flush-to-zero and denormals-are-zero
_ARM_FLUSH_DENORMALS = 1 << 24  # FPCR.FZ
_ROUNDS_A_YIELD = 256


class Size:
    """C's `size_t`, as a parameter or a result. Inside the function it is an `Int`."""


class CInt:
    """C's `int`, as a result or as a parameter that is not negative."""


def set_attribute(function: ir.Function, name: str, value: str = "") -> None:
    """Set one of LLVM's string attributes, which llvmlite's own `add` refuses."""
    set.add(function.attributes, f'"{name}"="{value}"')


class Variable(Generic[V]):
    """A value that changes from one round of a loop to the next. It ends up in a register."""

    def __init__(self, code: "Code", initial: V) -> None:
        self._initial = initial
        self._slot = code.stack_slot(initial.value.type)
        self.set(initial)

    def get(self) -> V:
        kind = self._initial.value.type
        return self._initial.like(self._initial.builder.load(self._slot, typ=kind))

    def set(self, value: V) -> None:
        value.builder.store(value.value, self._slot)


class Code:
    """The body of one function, as it is being written."""

    def __init__(self, function: ir.Function, module: "Module") -> None:
        self.function, self.module, self.target = function, module, module.target
        self._slots = ir.IRBuilder(function.append_basic_block())
        self._body = function.append_basic_block()
        self.builder = Builder(self._body)
        self.builder.fuses = module.target.fuses
        self.arguments: list[Any] = [
            Pointer(self.builder, argument) if argument.type == POINTER else self._widened(argument)
            for argument in function.args
        ]
        self.result: Int | None = None

    def finish(self) -> None:
        self._slots.branch(self._body)
        if self.result is None:
            self.builder.ret_void()
        else:
            self.builder.ret(self._narrowed(self.result, self.function.ftype.return_type))

    def _widened(self, value: ir.Value) -> Int:
        if value.type == POINTER:
            return Pointer(self.builder, value).as_integer()
        return Int(self.builder, self.builder.zext(value, I64) if value.type == I32 else value)

    def _narrowed(self, number: Int | int, kind: ir.Type) -> ir.Value:
        if kind == POINTER:
            return self.integer(number).as_pointer().value
        return self.builder.trunc(self.integer(number).value, kind)

    def address(self, data: ir.GlobalVariable) -> Pointer:
        return Pointer(self.builder, data)

    def stack_slot(self, kind: ir.Type) -> ir.Value:
        slot = self._slots.alloca(kind)
        slot.type = POINTER
        return slot

    def array(self, entries: Sequence[Pointer | Int | int]) -> Pointer:
        """An int64 array of these, which lasts until the function returns."""
        array = Pointer(self.builder, self.stack_slot(ir.ArrayType(I64, len(entries))))
        for number, entry in enumerate(entries):
            array.set_integer(number, entry)
        return array

    def integer(self, number: Int | int) -> Int:
        return number if isinstance(number, Int) else Int(self.builder, I64(number))

    def vector(self, number: float, lanes: int) -> Vector:
        return Vector(self.builder, ir.Constant(ir.VectorType(F32, lanes), float(number)))

    def lane_numbers(self, lanes: int) -> Vector:
        """0, 1, 2 and so on."""
        numbers = list(map(float, range(lanes)))
        return Vector(self.builder, ir.Constant(ir.VectorType(F32, lanes), numbers))

    def variable(self, initial: V) -> Variable[V]:
        return Variable(self, initial)

    @contextmanager
    def loop(self, start: Int | int, stop: Int | int, step: int = 1) -> Iterator[Int]:
        """`for index in range(start, stop, step)`."""
        builder = self.builder
        first, end = self.integer(start), self.integer(stop)
        before, body, after = builder.block, self._block(), self._block()
        builder.cbranch((first < end if step > 0 else first > end).value, body, after)
        builder.position_at_end(body)
        index = builder.phi(I64)
        index.add_incoming(first.value, before)
        yield Int(builder, index)
        following = Int(builder, index) + step
        index.add_incoming(following.value, builder.block)
        builder.cbranch((following < end if step > 0 else following > end).value, body, after)
        builder.position_at_end(after)

    @contextmanager
    def tickets(self, counters: Pointer, index: int, count: Int | int) -> Iterator[Int]:
        """Loop over the numbers below `count` that no other thread has drawn from a counter."""
        ticket = self.variable(counters.take_ticket(index))
        with self.while_(lambda: ticket.get() < count):
            yield ticket.get()
            ticket.set(counters.take_ticket(index))

    @contextmanager
    def while_(self, condition: Callable[[], Condition]) -> Iterator[None]:
        test, body, after = self._block(), self._block(), self._block()
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().value, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def chunks(self, width: int, lanes: int) -> Iterator[tuple[Int, int]]:
        """Cover `width` columns, giving each chunk's first column and its number of lanes.

        The body of the Python loop is emitted twice: in a loop over whole vectors, and for the
        narrower one at the end. LLVM never touches memory beyond a narrow vector's lanes.
        """
        whole = width - width % lanes
        if whole:
            with self.loop(0, whole, lanes) as column:
                yield column, lanes
        if width > whole:
            yield self.integer(whole), width - whole

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        with self.builder.if_then(condition.value):
            yield

    def cases(self, number: Int, values: Sequence[int]) -> Iterator[int]:
        """Emit the body of the Python loop for each of `values`; `number` picks one to run."""
        after = self._block()
        switch = self.builder.switch(number.value, after)
        for value in values:
            block = self._block()
            switch.add_case(I64(value), block)
            self.builder.position_at_end(block)
            yield value
            self.builder.branch(after)
        self.builder.position_at_end(after)

    def call(self, function: "Code", *arguments: Pointer | Int | int) -> Int:
        """Call a function of this module. The result means something only if it has one."""
        values = [
            argument.value if isinstance(argument, Pointer) else self._narrowed(argument, kind)
            for argument, kind in zip(arguments, function.function.ftype.args, strict=True)
        ]
        return self._widened(self.builder.call(function.function, values))

    def address_of(self, function: "Code") -> Int:
        return Int(self.builder, self.builder.ptrtoint(function.function, I64))

    def call_address(self, address: Int, *arguments: Pointer | Int) -> None:
        """Call a function that is known only at run time."""
        values = [argument.value for argument in arguments]
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        self.builder.call(self.builder.inttoptr(address.value, ir.PointerType(signature)), values)

    def wait(self, until: Callable[[], Condition], rounds: int = 2**62) -> None:
        """Spin until another thread makes this true, or for so many rounds of about 20 ns."""
        count = self.variable(self.integer(0))
        with self.while_(lambda: ~until() & (count.get() < rounds)):
            count.set(count.get() + 1)
            if self.target.is_x86:
                intrinsic(self.builder, "llvm.x86.sse2.pause", ir.VoidType())
            elif self.target.is_arm:
                intrinsic(self.builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))
            if self.target.is_posix:  # the other thread may be waiting for this very core
                with self.when((count.get() % _ROUNDS_A_YIELD).equals(0)):
                    intrinsic(self.builder, "sched_yield", I32)

    @contextmanager
    def flushing_denormals(self) -> Iterator[None]:
        """Treat denormals as zero on this thread, then restore the caller's mode.

        LLVM may move arithmetic across the switch, but not a call: do the work in calls.
        """
        builder, void = self.builder, ir.VoidType()
        if self.target.is_x86:
            saved, changed = self.stack_slot(I32), self.stack_slot(I32)
            intrinsic(builder, "llvm.x86.sse.stmxcsr", void, saved)
            mode = builder.or_(builder.load(saved, typ=I32), I32(_X86_FLUSH_DENORMALS))
            builder.store(mode, changed)
            intrinsic(builder, "llvm.x86.sse.ldmxcsr", void, changed)
            yield
            intrinsic(builder, "llvm.x86.sse.ldmxcsr", void, saved)
        elif self.target.is_arm:
            saved = intrinsic(builder, "llvm.aarch64.get.fpcr", I64)
            mode = builder.or_(saved, I64(_ARM_FLUSH_DENORMALS))
            intrinsic(builder, "llvm.aarch64.set.fpcr", void, mode)
            yield
            intrinsic(builder, "llvm.aarch64.set.fpcr", void, saved)
        else:
            yield

    def _block(self) -> ir.Block:
        return self.function.append_basic_block()


class Module:
    """Functions that are compiled together."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._features = target.features
        self.ir = ir.Module()
        self.ir.triple = target.triple
        self._written: dict[Hashable, Any] = {}
        self._data: dict[bytes, ir.GlobalVariable] = {}

    def data(self, content: NDArray[Any] | bytes) -> ir.GlobalVariable:
        """Add read-only data. Equal contents are stored once."""
        stored = content if isinstance(content, bytes) else content.tobytes()
        if stored not in self._data:
            kind = ir.ArrayType(I8, len(stored))
            variable = ir.GlobalVariable(self.ir, kind, self.ir.get_unique_name("data"))
            variable.initializer = ir.Constant(kind, bytearray(stored))
            variable.type, variable.linkage, variable.global_constant = POINTER, "private", True
            variable.align = 64
            self._data[stored] = variable
        return self._data[stored]

    def once(self, write: Callable[..., T], *arguments: Hashable) -> T:
        """The function that `write(module, *arguments)` adds when it is first asked for."""
        key = write, arguments, self.target
        if key not in self._written:
            self._written[key] = write(self, *arguments)
        written: T = self._written[key]
        return written

    def with_target(self, target: Target) -> "Module":
        """This same module, for adding functions for another target of its architecture."""
        other = copy(self)
        other.target = target
        return other

    def machine_code(self, name: str, signature: ir.FunctionType, digits: str) -> ir.Function:
        """A function of these hexadecimal bytes, since llvmlite assembles only for its own host."""
        function = ir.Function(self.ir, signature, self.ir.get_unique_name(name))
        content = bytearray.fromhex(digits)
        prologue = ir.Constant(ir.ArrayType(I8, len(content)), content)
        set.update(function.attributes, ["naked", "noinline", "nounwind", f"prologue {prologue}"])
        ir.IRBuilder(function.append_basic_block()).unreachable()
        return function

    @contextmanager
    def function(
        self,
        name: str,
        *parameters: type[Pointer | Int | Size | CInt],
        result: type[Pointer | Int | Size | CInt] | None = None,
    ) -> Iterator[Code]:
        """Write a function. Its parameters are in `code.arguments`, and it sets `code.result`."""
        size = ir.IntType(self.target.pointer_bits)
        types = {Pointer: POINTER, Int: I64, Size: size, CInt: I32, None: ir.VoidType()}
        signature = ir.FunctionType(types[result], [types[each] for each in parameters])
        function = ir.Function(self.ir, signature, self.ir.get_unique_name(name))
        function.attributes.add("nounwind")
        if self.target.features != self._features:
            set_attribute(function, "target-cpu", self.target.cpu)
            set_attribute(function, "target-features", self.target.features)
        code = Code(function, self)
        yield code
        code.finish()

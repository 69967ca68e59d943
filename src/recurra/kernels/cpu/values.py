"""Integers, float vectors and pointers of generated code, with Python's operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from llvmlite import ir

I8 = ir.IntType(8)
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
POINTER = ir.PointerType()

LINE = 16  # floats in a cache line


def intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a function of the C library, declaring it on first use."""
    module = builder.module
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, [value.type for value in arguments]), name)
    return builder.call(module.globals[name], arguments)


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """One that tells its values whether their target `fuses`."""

    fuses = True


@dataclass(frozen=True, eq=False)
class Value:
    builder: ir.IRBuilder
    value: ir.Value

    def like(self, value: ir.Value) -> Self:
        return type(self)(self.builder, value)

    def operand(self, other: "Value | float") -> ir.Value:
        """`other` as an LLVM value, where a Python number takes this value's type."""
        return other.value if isinstance(other, Value) else ir.Constant(self.value.type, other)

    def shuffle(self, indices: Sequence[int], other: Self | None = None) -> Self:
        """A vector's lanes at `indices`, where those of `other` are numbered after its own."""
        mask = ir.Constant(ir.VectorType(I32, len(indices)), list(indices))
        second = self if other is None else other
        return self.like(self.builder.shuffle_vector(self.value, second.value, mask))

    def __bool__(self) -> bool:
        raise TypeError("known only at run time: use Code.when or Condition.select")


class Condition(Value):
    """One truth value, or one for each lane."""

    def __and__(self, other: "Condition") -> "Condition":
        return self.like(self.builder.and_(self.value, other.value))

    def __or__(self, other: "Condition") -> "Condition":
        return self.like(self.builder.or_(self.value, other.value))

    def __invert__(self) -> "Condition":
        return self.like(self.builder.not_(self.value))

    def scalar(self) -> "Condition":
        """A comparison of one-lane vectors as something to branch on."""
        return self.like(self.builder.extract_element(self.value, I32(0)))

    def select(self, yes: Any, no: Any) -> Any:
        """`yes` where this holds, else `no`. One of the two may be a Python number."""
        typed = yes if isinstance(yes, Value) else no
        return typed.like(self.builder.select(self.value, typed.operand(yes), typed.operand(no)))


class Int(Value):
    """A signed 64-bit integer, or a vector of narrower ones."""

    def __add__(self, other: "Int | int") -> "Int":
        return self.like(self.builder.add(self.value, self.operand(other)))

    def __sub__(self, other: "Int | int") -> "Int":
        return self.like(self.builder.sub(self.value, self.operand(other)))

    def __rsub__(self, other: int) -> "Int":
        return self.like(self.builder.sub(self.operand(other), self.value))

    def __mul__(self, other: "Int | int") -> "Int":
        return self.like(self.builder.mul(self.value, self.operand(other)))

    def __floordiv__(self, other: "Int | int") -> "Int":
        """Division of numbers that are not negative."""
        return self.like(self.builder.udiv(self.value, self.operand(other)))

    def __mod__(self, other: "Int | int") -> "Int":
        return self.like(self.builder.urem(self.value, self.operand(other)))

    def __and__(self, other: "Int | int") -> "Int":
        return self.like(self.builder.and_(self.value, self.operand(other)))

    def __xor__(self, other: "Int | int") -> "Int":
        return self.like(self.builder.xor(self.value, self.operand(other)))

    def __lshift__(self, bits: "Int | int") -> "Int":
        return self.like(self.builder.shl(self.value, self.operand(bits)))

    def __rshift__(self, bits: int) -> "Int":
        return self.like(self.builder.ashr(self.value, self.operand(bits)))

    def top_bits(self, count: "Int") -> "Int":
        """The number in the highest 1 to 63 bits."""
        return self.like(self.builder.lshr(self.value, (64 - count).value))

    __radd__ = __add__
    __rmul__ = __mul__

    def _compare(self, sign: str, other: "Int | int") -> Condition:
        value = self.builder.icmp_signed(sign, self.value, self.operand(other))
        return Condition(self.builder, value)

    def __lt__(self, other: "Int | int") -> Condition:
        return self._compare("<", other)

    def __gt__(self, other: "Int | int") -> Condition:
        return self._compare(">", other)

    def equals(self, other: "Int | int") -> Condition:
        return self._compare("==", other)

    def at_most(self, other: "Int | int") -> "Int":
        least: Int = (self < other).select(self, other)
        return least

    def at_least(self, other: "Int | int") -> "Int":
        most: Int = (self > other).select(self, other)
        return most

    def max(self) -> "Int":
        """The largest of the lanes, whose number is a power of two, as a vector of one."""
        half = self.value.type.count // 2
        if not half:
            return self
        return self.shuffle(range(half)).at_least(self.shuffle(range(half, 2 * half))).max()

    def resized(self, kind: ir.IntType) -> "Int":
        """Each lane with its sign extended, or its lowest bits."""
        wider = kind.width > self.value.type.element.width
        cast = self.builder.sext if wider else self.builder.trunc
        return self.like(cast(self.value, ir.VectorType(kind, self.value.type.count)))

    def as_pointer(self) -> "Pointer":
        return Pointer(self.builder, self.builder.inttoptr(self.value, POINTER))

    def to_float(self) -> "Vector":
        value = self.value
        if value.type == I64:
            value = self.builder.bitcast(value, ir.VectorType(I64, 1))
        return Vector(
            self.builder, self.builder.sitofp(value, ir.VectorType(F32, value.type.count))
        )

    def bits_as_float(self) -> "Vector":
        floats = ir.VectorType(F32, self.value.type.count * self.value.type.element.width // 32)
        return Vector(self.builder, self.builder.bitcast(self.value, floats))


class Vector(Value):
    """Any number of float32 lanes. A scalar is a vector of one."""

    @property
    def lanes(self) -> int:
        return int(self.value.type.count)

    def operand(self, other: "Value | float") -> ir.Value:
        return super().operand(other if isinstance(other, Value) else float(other))

    def filled(self, number: float) -> "Vector":
        return self.like(self.operand(number))

    @property
    def _flags(self) -> list[str]:
        return ["contract"] if self.builder.fuses else []

    def __add__(self, other: "Vector | float") -> "Vector":
        return self.like(self.builder.fadd(self.value, self.operand(other), flags=self._flags))

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self.like(self.builder.fsub(self.value, self.operand(other), flags=self._flags))

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self.like(self.builder.fmul(self.value, self.operand(other), flags=self._flags))

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self.like(self.builder.fdiv(self.value, self.operand(other)))

    def __rsub__(self, other: float) -> "Vector":
        return self.filled(other) - self

    def __rtruediv__(self, other: float) -> "Vector":
        return self.filled(other) / self

    def __neg__(self) -> "Vector":
        return self.like(self.builder.fneg(self.value))

    __radd__ = __add__
    __rmul__ = __mul__

    def _call(self, name: str, *others: "Vector | float") -> "Vector":
        arguments = [self.value, *map(self.operand, others)]
        name = f"llvm.{name}.v{self.lanes}f32"
        return self.like(intrinsic(self.builder, name, self.value.type, *arguments))

    def fma(self, factor: "Vector | float", addend: "Vector | float") -> "Vector":
        """`self * factor + addend`, in one instruction where the processor has it."""
        if not self.builder.fuses:
            return self * factor + addend
        return self._call("fmuladd", factor, addend)

    def __abs__(self) -> "Vector":
        return self._call("fabs")

    def sqrt(self) -> "Vector":
        return self._call("sqrt")

    def _compare(self, sign: str, other: "Vector | float") -> Condition:
        value = self.builder.fcmp_ordered(sign, self.value, self.operand(other))
        return Condition(self.builder, value)

    def __lt__(self, other: "Vector | float") -> Condition:
        return self._compare("<", other)

    def __gt__(self, other: "Vector | float") -> Condition:
        return self._compare(">", other)

    def __ge__(self, other: "Vector | float") -> Condition:
        return self._compare(">=", other)

    def equals(self, other: "Vector | float") -> Condition:
        return self._compare("==", other)

    def at_most(self, limit: "Vector | float") -> "Vector":
        """The smaller of the two. A NaN in `self` stays."""
        least: Vector = (self > limit).select(limit, self)
        return least

    def at_least(self, limit: "Vector | float") -> "Vector":
        """The larger of the two. A NaN in `self` stays."""
        most: Vector = (self < limit).select(limit, self)
        return most

    def spread(self, lanes: int) -> "Vector":
        """The first lane, `lanes` times."""
        return self.shuffle([0] * lanes)

    def widened(self, lanes: int, fill: float) -> "Vector":
        """These lanes, and `fill` in the rest of `lanes`."""
        if lanes == self.lanes:
            return self
        return self.shuffle([min(lane, self.lanes) for lane in range(lanes)], self.filled(fill))

    def max(self) -> "Vector":
        """The largest of the lanes, whose number is a power of two, as a vector of one."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        return self.shuffle(range(half)).at_least(self.shuffle(range(half, 2 * half))).max()

    def to_integer(self) -> Int:
        """The first lane, which is a whole number."""
        first = self.builder.extract_element(self.value, I32(0))
        return Int(self.builder, self.builder.fptosi(first, I64))

    def sum(self) -> "Vector":
        """The sum of the lanes, as a vector of one."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        total = (self.shuffle(range(half)) + self.shuffle(range(half, 2 * half))).sum()
        return total + self.shuffle([2 * half]) if self.lanes % 2 else total

    def bits(self, kind: ir.Type = I32) -> Int:
        """The same bits, as lanes of another type."""
        lanes = ir.VectorType(kind, self.lanes * 32 // kind.width)
        return Int(self.builder, self.builder.bitcast(self.value, lanes))


class Pointer(Value):
    """An address. Adding moves it by float32 elements."""

    def __add__(self, floats: Int | int) -> "Pointer":
        return self.like(self._element(floats, F32))

    def as_integer(self) -> Int:
        return Int(self.builder, self.builder.ptrtoint(self.value, I64))

    def _element(self, index: Int | int, kind: ir.Type) -> ir.Value:
        offset = index.value if isinstance(index, Int) else I64(index)
        # A load of WebAssembly's has room for an offset, but only for one that cannot wrap around.
        is_wasm = self.builder.module.triple.startswith("wasm")
        is_inside = is_wasm and isinstance(index, int) and index >= 0
        return self.builder.gep(self.value, [offset], is_inside, source_etype=kind)

    def load(self, lanes: int) -> Vector:
        # Left to itself, LLVM would assume that the address is aligned to the whole vector.
        value = self.builder.load(self.value, typ=ir.VectorType(F32, lanes), align=4)
        return Vector(self.builder, value)

    def broadcast(self, lanes: int) -> Vector:
        return self.load(1).spread(lanes)

    def store(self, vector: Vector) -> None:
        self.builder.store(vector.value, self.value, align=4)

    def clear(self, floats: Int) -> None:
        zero, volatile = I8(0), ir.IntType(1)(0)
        arguments = self.value, zero, (floats * 4).value, volatile
        intrinsic(self.builder, "llvm.memset.p0.i64", ir.VoidType(), *arguments)

    def copy_from(self, source: "Pointer", floats: Int) -> None:
        arguments = self.value, source.value, (floats * 4).value, ir.IntType(1)(0)
        intrinsic(self.builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), *arguments)

    def prefetch(self) -> None:
        """Start bringing this line into the cache. Any address is safe."""
        read, nearest, data = I32(0), I32(3), I32(1)
        intrinsic(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.value, read, nearest, data)

    def integer(self, index: Int | int) -> Int:
        """Element `index` of the int64 array at this address."""
        return Int(self.builder, self.builder.load(self._element(index, I64), typ=I64))

    def set_integer(self, index: Int | int, value: "Int | Pointer | int") -> None:
        if isinstance(value, Pointer):  # which takes all 8 bytes, however wide addresses are
            value = value.as_integer()
        stored = value.value if isinstance(value, Int) else I64(value)
        self.builder.store(stored, self._element(index, I64))

    def unsigned(self, index: Int | int, bits: int) -> Int:
        """Element `index` of the array of narrower integers at this address."""
        kind = ir.IntType(bits)
        narrow = self.builder.load(self._element(index, kind), typ=kind, align=1)
        return Int(self.builder, self.builder.zext(narrow, I64))

    def set_byte(self, index: Int | int, value: Int) -> None:
        self.builder.store(self.builder.trunc(value.value, I8), self._element(index, I8))

    def after_bytes(self, count: Int | int) -> "Pointer":
        return self.like(self._element(count, I8))

    def load_int8(self, index: Int | int, lanes: int) -> Vector:
        """The elements from `index` on of the int8 array at this address, as floats."""
        address = self._element(index, I8)
        narrow = self.builder.load(address, typ=ir.VectorType(I8, lanes), align=1)
        return Int(self.builder, narrow).resized(I32).to_float()

    def after_integers(self, count: Int | int) -> "Pointer":
        return self.like(self._element(count, I64))

    def pointer(self, index: Int | int) -> "Pointer":
        """Element `index` of the array of addresses at this address."""
        return self.like(self.builder.load(self._element(index, I64), typ=POINTER))

    def take_ticket(self, index: Int | int) -> Int:
        """Atomically add one to the int64 at `index`, and give its old value."""
        old = self.builder.atomic_rmw("add", self._element(index, I64), I64(1), "monotonic")
        return Int(self.builder, old)

    def update(self, index: Int | int, operation: str, operand: Int | int) -> Int:
        """Atomically apply LLVM's `add`, `max` or the like to an int64, and give its old value."""
        value = operand.value if isinstance(operand, Int) else I64(operand)
        old = self.builder.atomic_rmw(operation, self._element(index, I64), value, "acq_rel")
        return Int(self.builder, old)

    def publish(self, index: Int | int, value: Int | int) -> None:
        """Set an int64. A thread that sees it `published` also sees all that was written before."""
        address, stored = (
            self._element(index, I64),
            value.value if isinstance(value, Int) else I64(value),
        )
        # llvmlite's own `store_atomic` refuses opaque pointers.
        self.builder._insert(ir.StoreAtomicInstr(self.builder.block, stored, address, "release", 8))

    def published(self, index: Int | int) -> Int:
        value = self.builder.load_atomic(self._element(index, I64), "acquire", 8, typ=I64)
        return Int(self.builder, value)

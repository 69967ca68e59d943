"""Recording a cell's operations and their widths, and reporting mistakes at the user's line."""

import inspect
import linecache
import math
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from numbers import Real
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from recurra.graph.nodes import POINTWISE, Builder, CellError, Label, Node
from recurra.graph.validation import MAX_NODES

_PACKAGE = str(Path(__file__).parent)
_MATRIX_LETTERS = "WUVPQRST"


class Width:
    """A width that may not be known yet. Widths that must be equal are joined into one.

    `meets_input` marks the input's width and those that it is broadcast to.
    """

    def __init__(self, size: int | None = None, *, meets_input: bool = False) -> None:
        self._size, self._meets_input = size, meets_input
        self._same: Width | None = None

    def _root(self) -> "Width":
        width = self
        while width._same:
            width = width._same
        return width

    @property
    def size(self) -> int | None:
        return self._root()._size

    def decided(self, sizes: Mapping[str, int]) -> int:
        """The size, or the default. A gate on the input is as wide as the input, even at 1."""
        return self.size or sizes["input" if self._root()._meets_input else "hidden"]

    def broadcast_to(self, other: "Width") -> None:
        other._root()._meets_input |= self._root()._meets_input

    def join(self, other: "Width") -> bool:
        """Make the two equal, unless they are known to differ."""
        first, second = self._root(), other._root()
        if first._size and second._size and first._size != second._size:
            return False
        if first is not second:
            first._size = first._size or second._size
            first._meets_input |= second._meets_input
            second._same = first
        return True


class Trace:
    """The values of one run of a cell's function, in the order they were made.

    `scalars` names the weights and inputs that have turned out to be of width 1.
    """

    def __init__(
        self, function: Callable[..., Any], sizes: Mapping[str, int], scalars: Collection[str]
    ) -> None:
        self.sizes, self.scalars = sizes, set(scalars)
        self.values: list[Value] = []
        self.frame: FrameType | None = None
        self.names: dict[int, str] = {}
        self._code = function.__code__
        self._weights: dict[str, Value] = {}

    def record(
        self, op: str, args: tuple["Value", ...], width: Width | None, label: Label = None
    ) -> "Value":
        if len(self.values) > 2 * MAX_NODES:  # repeats are merged later, so there is some slack
            fail(f"the cell has too many operations: the limit is {MAX_NODES:,}")
        self.note_names()
        self.values.append(Value(self, len(self.values), op, args, width, label))
        return self.values[-1]

    def note_names(self) -> None:
        """Name values after the variables of the cell and its helpers, before those change."""
        frames, frame = [], inspect.currentframe()
        while frame and frame.f_code is not self._code:
            if _is_users(frame):
                frames.append(frame)
            frame = frame.f_back
        # Once the cell has returned, only its own frame is still of interest.
        self.frame, helpers = (frame, frames[::-1]) if frame else (self.frame, [])
        for each in [self.frame, *helpers] if self.frame else ():
            for name, value in each.f_locals.items():
                if isinstance(value, Value) and value.trace is self and value.args:
                    self.names.setdefault(value.position, name)

    def value(self, operand: object) -> "Value":
        """`operand` as a value of this trace: it may also be a number or a weight."""
        if isinstance(operand, Weight):
            return self.vector(operand.name, self.width(None, operand.name))
        if isinstance(operand, Real) and not math.isnan(operand):
            return self.record("constant", (), None, float(operand))
        if not isinstance(operand, Value) or operand.trace is not self:
            fail(f"expected a value of this cell, a weight or a number, got {_describe(operand)}")
        return operand

    def width(self, size: int | str | None, label: str) -> Width:
        """The width of the weight, input or state `label`, whose `size` may be left open."""
        if size is None and label in self.scalars:
            return Width(1)
        if isinstance(size, str):
            try:
                return Width(self.sizes[size], meets_input=size == "input")
            except KeyError:
                fail(f"no size is called {size!r}: pass sizes={{{size!r}: N}} to the layer")
        if size is not None and (not isinstance(size, int) or size < 1):
            fail(f"a size is a positive integer or a size's name, got {size!r}")
        return Width(size)

    def vector(self, name: str, width: Width) -> "Value":
        return self._declared(self.record("vector", (), width, name))

    def matmul(self, name: str, operand: "Value", width: Width) -> "Value":
        if operand.op == "constant":
            fail("a matrix multiplies a value of the cell, not a number")
        return self._declared(self.record("matmul", (self.spread(operand, Width(1)),), width, name))

    def reduce(self, op: str, operand: "Value") -> "Value":
        """One number for each row. Like a constant, it has no width until it is used."""
        return self.record(op, (self.spread(operand, Width(1)),), None)

    def spread(self, value: "Value", width: Width) -> "Value":
        """A copy of a number for each row that fills `width` columns. Other values stay."""

        @cache
        def copy(position: int) -> Value:
            item = self.values[position]
            if item.width or not item.args:
                return item
            made = self.record(item.op, tuple(copy(arg.position) for arg in item.args), width)
            if position in self.names:
                self.names[made.position] = self.names[position]
            return made

        return copy(value.position)

    def broadcast(self, value: "Value", width: Width) -> "Value":
        """`value` in `width` columns, if it is one number for each row. Other values stay."""
        if not value.width or value.width.size != 1:
            return self.spread(value, width)
        value.width.broadcast_to(width)
        return self.record("broadcast", (value,), width)

    def match(self, first: "Value", second: "Value") -> bool:
        """Make two values equally wide, unless they are known to differ."""
        assert first.width
        assert second.width
        if (first.width.size == 1) != (second.width.size == 1):
            self._note_scalars(first if second.width.size == 1 else second)
        return first.width.join(second.width)

    def _note_scalars(self, value: "Value") -> None:
        """`value` must have width 1, and so must all that it is made of column by column."""
        needed = {value.position}
        for item in reversed(self.values):
            if item.position in needed and item.op in POINTWISE:
                needed.update(arg.position for arg in item.args)
            elif item.position in needed and isinstance(item.label, str):
                self.scalars.add(item.label)

    def _declared(self, use: "Value") -> "Value":
        first = self._weights.setdefault(str(use.label), use)
        if first.op != use.op or not all(map(self.match, (first, *first.args), (use, *use.args))):
            fail(
                f"the weight {use.label} is used with two different shapes: "
                "give one use another name"
            )
        return use

    def build(self, builder: Builder) -> list[int]:
        """Add all values to `builder`."""
        moved: list[int] = []
        for value in self.values:
            width = value.width.decided(self.sizes) if value.width else 0
            args = tuple(moved[arg.position] for arg in value.args)
            if value.op != "broadcast":
                moved.append(builder.add(Node(value.op, args, width, value.label)))
            else:
                # A reduction fills a row of any width, so the sum of one number broadcasts it.
                moved.append(args[0] if width == 1 else builder.add(Node("sum", args, width)))
        return moved


def _describe(operand: object) -> str:
    return repr(operand) if isinstance(operand, Real) else f"a {type(operand).__name__}"


def pointwise(op: str, *operands: object) -> "Value":
    trace = next((item.trace for item in operands if isinstance(item, Operand)), None)
    if trace is None:
        fail(f"{op} needs a value of the cell, got {' and '.join(map(_describe, operands))}")
    args = tuple(map(trace.value, operands))
    if not any(arg.width for arg in args):
        return trace.record(op, args, None)
    widths = [arg.width for arg in args if arg.width]
    width, *others = [each for each in widths if each.size != 1] or [Width(1)]
    for other in others:
        if not width.join(other):
            fail(
                f"sizes do not match: one side has {width.size} numbers and the other "
                f"{other.size}. Map one to the other's size first, as in w.name(value)"
            )
    return trace.record(op, tuple(trace.broadcast(arg, width) for arg in args), width)


def _operator(op: str, *, swapped: bool = False) -> Callable[["Operand", "Term"], "Value"]:
    def method(self: "Operand", other: "Term") -> "Value":
        return pointwise(op, other, self) if swapped else pointwise(op, self, other)

    return method


def _refusal(message: str) -> Callable[..., Any]:
    def method(*_arguments: object, **_keywords: object) -> NoReturn:
        fail(message)

    return method


class Operand:
    """Python's operators, for values and weights."""

    trace: Trace

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __gt__, __lt__ = _operator("greater"), _operator("greater", swapped=True)
    __ge__, __le__ = _operator("at_least"), _operator("at_least", swapped=True)

    def __neg__(self) -> "Value":
        return pointwise("neg", self)

    def __abs__(self) -> "Value":
        return pointwise("abs", self)

    def __pow__(self, exponent: float) -> "Term":
        if not isinstance(exponent, Real) or abs(exponent) not in (0.5, *range(1, 9)):
            fail("an exponent is 0.5 or a whole number up to 8, or minus that; use exp and log")
        if exponent < 0:
            return 1 / self**-exponent
        if exponent == 0.5:
            return pointwise("sqrt", self)
        return self if exponent == 1 else self * self ** (exponent - 1)

    __bool__ = _refusal(
        "Python's `if`, `and`, `or`, `min` and `max` cannot see a value, which differs at every "
        "step. Use where(condition, a, b), minimum or maximum"
    )
    __eq__ = __ne__ = _refusal("values are compared with <, <=, > or >=")
    __getitem__ = __iter__ = __len__ = _refusal(
        "a value cannot be indexed or unpacked. Give each gate its own map, as in w.i(x, h)"
    )
    __matmul__ = __rmatmul__ = _refusal("write a matrix product as a call: w.name(value)")
    __float__ = __array__ = _refusal(
        "functions of math, NumPy and PyTorch cannot be compiled. Use those of recurra.graph"
    )
    __torch_function__: Any = classmethod(__float__)
    __array_priority__ = 1  # so that a NumPy scalar leaves `scalar * value` to the value


class Value(Operand):
    """A row of numbers for each sequence: an input, a state, or something made of them."""

    def __init__(
        self,
        trace: Trace,
        position: int,
        op: str,
        args: tuple["Value", ...],
        width: Width | None,
        label: Label,
    ) -> None:
        self.trace, self.position = trace, position
        self.op, self.args, self.width, self.label = op, args, width, label


class Weight(Operand):
    """`w.name`: a learnt vector where it is used as a value, an affine map where it is called."""

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    def __call__(
        self, *operands: "Term", bias: bool = True, size: int | str | None = None
    ) -> Value:
        """`W_name a + U_name b + ... + b_name`, as wide as `size` or as its use requires."""
        if not 1 <= len(operands) <= len(_MATRIX_LETTERS):
            fail(f"w.{self.name}(...) takes 1 to {len(_MATRIX_LETTERS)} values")
        trace = self.trace
        width = trace.width(size, f"W_{self.name}")
        total, *terms = [
            trace.matmul(f"{letter}_{self.name}", trace.value(operand), width)
            for letter, operand in zip(_MATRIX_LETTERS, operands, strict=False)
        ]
        for term in terms:
            total = total + term
        if bias:
            total = total + trace.vector(f"b_{self.name}", width)
        return total


class Weights:
    """The `w` of a cell. Any attribute is a weight, made on first use."""

    def __init__(self, trace: Trace) -> None:
        self.__trace = trace

    def __getattr__(self, name: str) -> Weight:
        if not name.isidentifier() or name.startswith("__"):
            raise AttributeError(name)
        return Weight(self.__trace, name)


Term = Operand | float


def _is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_PACKAGE)


def error_at(file: str, line: int, message: str) -> CellError:
    source = linecache.getline(file, line).strip()
    return CellError(f"{file}:{line}: {message}" + (f"\n    {source}" if source else ""))


@contextmanager
def reporting_mistakes_in(file: str) -> Iterator[None]:
    """Turn whatever a user's code raises into a `CellError` at its line."""
    try:
        yield
    except CellError:
        raise
    except SyntaxError as error:
        raise error_at(error.filename or file, error.lineno or 1, error.msg) from error
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        line = lines[-1] if lines else None
        raise error_at(file, line or 1, f"{type(error).__name__}: {error}") from error


def _user_frame() -> FrameType:
    frame = inspect.currentframe()
    while frame and frame.f_back and not _is_users(frame):
        frame = frame.f_back
    assert frame
    return frame


def fail(message: str) -> NoReturn:
    """Report a mistake at the line of the cell that is being traced."""
    frame = _user_frame()
    raise error_at(frame.f_code.co_filename, frame.f_lineno, message)

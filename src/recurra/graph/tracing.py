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
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from recurra.graph.nodes import POINTWISE, Builder, CellError, Label, Node
from recurra.graph.validation import MAX_NODES

_PACKAGE = str(Path(__file__).parent)
_MATRIX_LETTERS = "WUVPQRST"
_FOREIGN = "functions of math, NumPy and PyTorch cannot be compiled"
_OWN_MAPS = "Give each gate its own map, as in i = sigmoid(w.i(x, h))"
_NO_AXES = "A value is one row of numbers, with no other axes. For heads, write w.name(h, heads=4)"
_AS_FUNCTIONS = "sigmoid tanh relu softplus gelu exp log sqrt sin cos mean softmax detach"
# What to write in place of a tensor's attribute or one of PyTorch's functions.
_INSTEAD = {
    **{name: f"Write {name}(value), from recurra.graph" for name in _AS_FUNCTIONS.split()},
    **dict.fromkeys(["chunk", "split", "unbind", "narrow"], _OWN_MAPS),
    **dict.fromkeys(["view", "reshape", "unflatten", "flatten", "transpose", "T"], _NO_AXES),
    **dict.fromkeys(["squeeze", "unsqueeze", "expand", "expand_as", "repeat"], _NO_AXES),
    **dict.fromkeys(["cat", "concat", "stack"], "A map takes several values, as in w.name(x, h)"),
    **dict.fromkeys(["mm", "matmul", "linear", "einsum"], "Write a map as w.name(value)"),
    **dict.fromkeys(["clamp", "clip"], "Write minimum(maximum(value, low), high)"),
    **dict.fromkeys(["max", "amax"], "Write row_max(value), or maximum(a, b)"),
    **dict.fromkeys(["min", "amin"], "Write -row_max(-value), or minimum(a, b)"),
    **dict.fromkeys(["size", "shape"], "Write size_of(value)"),
    **dict.fromkeys(["pow", "square"], "Write value ** 2"),
    **dict.fromkeys(["float", "to", "type_as"], "Leave it out: a comparison gives 1 or 0"),
    "abs": "Write abs(value)",
    "sum": "Write row_sum(value)",
    "silu": "Write value * sigmoid(value)",
    "log_sigmoid": "Write -softplus(-value)",
}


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

    `scalars` names the weights and inputs that have turned out to be of width 1. The sizes of an
    `outline` mean nothing, so heads and arrays need not fit them.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        sizes: Mapping[str, int],
        scalars: Collection[str],
        outline: bool,
    ) -> None:
        self.sizes, self.scalars, self.outline = sizes, set(scalars), outline
        self.arrays: dict[str, NDArray[np.float64]] = {}
        self.asked: set[str] = set()  # the attributes of `w`
        self._heads: dict[int, tuple[int, str, str, int]] = {}  # with what an error would say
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
        """`operand` as a value of this trace: it may also be a number, an array or a weight."""
        if isinstance(operand, Weight):
            return self.vector(operand.name, self.width(None, operand.name))
        if isinstance(operand, Real) and not math.isnan(operand):
            return self.record("constant", (), None, float(operand))
        if isinstance(operand, np.ndarray | list | tuple):
            name, (width,) = self._array(operand, 1)
            return self.vector(name, width)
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

    def matmul(self, name: str, operand: "Value", width: Width, heads: int | str = 1) -> "Value":
        if operand.op == "constant":
            fail("a matrix multiplies a value of the cell, not a number")
        product = self.record("matmul", (self.spread(operand, Width(1)),), width, name)
        count, frame = self.width(heads, name).size, _user_frame()
        if count and count > 1 and not self.outline:
            advice = f"; pass sizes={{{heads!r}: N}} to the layer" if isinstance(heads, str) else ""
            self._heads[product.position] = count, advice, frame.f_code.co_filename, frame.f_lineno
        return self._declared(product)

    def constant_product(self, matrix: object, operand: "Value", *, transposed: bool) -> "Value":
        if not isinstance(matrix, np.ndarray | list | tuple):
            fail("write a matrix product as a call: w.name(value). Only a NumPy array takes @")
        name, (outputs, inputs) = self._array(np.transpose(matrix) if transposed else matrix, 2)
        operand = self.spread(operand, inputs)
        if operand.width and not inputs.join(operand.width):
            fail(f"the array takes {inputs.size} numbers, but the value has {operand.width.size}")
        return self.matmul(name, operand, outputs)

    def _array(self, given: Any, axes: int) -> tuple[str, list[Width]]:
        """The name of the weight that holds these constants, and the width of each axis."""
        array = np.array(given)
        has_shape = array.ndim == axes and (array.size or self.outline)
        if array.dtype.kind not in "fiub" or not has_shape or np.isnan(array).any():
            kind = "vector" if axes == 1 else "matrix"
            fail(f"expected a {kind} of numbers, got {array.dtype} of shape {list(array.shape)}")
        known = (name for name, other in self.arrays.items() if np.array_equal(other, array))
        name = next(known, f"constant{len(self.arrays) + 1}")
        self.arrays[name] = array.astype(np.float64)
        return name, [Width(None if self.outline else size) for size in array.shape]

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
            if value.position in self._heads:
                heads, advice, file, line = self._heads[value.position]
                for size in (width, builder.nodes[args[0]].width):
                    if size % heads:
                        raise error_at(
                            file, line, f"{heads} heads cannot share {size} numbers equally{advice}"
                        )
                moved.append(builder.add(Node(value.op, args, width, value.label, heads)))
            elif value.op != "broadcast":
                moved.append(builder.add(Node(value.op, args, width, value.label)))
            else:
                # A reduction fills a row of any width, so the sum of one number broadcasts it.
                moved.append(args[0] if width == 1 else builder.add(Node("sum", args, width)))
        return moved


def _describe(operand: object) -> str:
    if isinstance(operand, Real):
        return repr(operand)
    hint = ". For constants, use a NumPy array" if hasattr(type(operand), "numpy") else ""
    return f"a {type(operand).__name__}{hint}"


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
        f"a value cannot be indexed or unpacked. {_OWN_MAPS}"
    )
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = _refusal(
        "a cell has no % or //. Compute that before the layer, and pass it as a further input"
    )
    __and__ = __or__ = __invert__ = _refusal(
        "a comparison gives 1 or 0: write a * b for &, maximum(a, b) for | and 1 - a for ~"
    )
    __rpow__ = _refusal("a value is no exponent: for 2 ** value, write exp(value * math.log(2))")
    __float__ = __array__ = _refusal(f"{_FOREIGN}. Use those of recurra.graph")
    __array_priority__ = 1  # so that NumPy leaves `array * value` to the value

    def __matmul__(self, matrix: object) -> "Value":
        return self.trace.constant_product(matrix, self.trace.value(self), transposed=True)

    def __rmatmul__(self, matrix: object) -> "Value":
        return self.trace.constant_product(matrix, self.trace.value(self), transposed=False)

    @classmethod
    def __torch_function__(
        cls, function: Any, *_arguments: object, **_keywords: object
    ) -> NoReturn:
        otherwise = "Use those of recurra.graph, and NumPy arrays for constants"
        fail(f"{_FOREIGN}. {_INSTEAD.get(getattr(function, '__name__', ''), otherwise)}")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            otherwise = "The operations are Python's operators and the functions of recurra.graph"
            fail(f"a value has no .{name}. {_INSTEAD.get(name, otherwise)}")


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
        self,
        *operands: "Term",
        bias: bool = True,
        size: int | str | None = None,
        heads: int | str = 1,
    ) -> Value:
        """`W_name a + U_name b + ... + b_name`, as wide as `size` or as its use requires.

        With `heads` the matrices are block-diagonal. With only a `size`, it is the learnt vector.
        """
        trace = self.trace
        if size is not None and not operands:
            return trace.vector(self.name, trace.width(size, self.name))
        if not 1 <= len(operands) <= len(_MATRIX_LETTERS):
            fail(f"w.{self.name}(...) takes 1 to {len(_MATRIX_LETTERS)} values, or only a size")
        width = trace.width(size, f"W_{self.name}")
        total, *terms = [
            trace.matmul(f"{letter}_{self.name}", trace.value(operand), width, heads)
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
        self.__trace.asked.add(name)
        return Weight(self.__trace, name)


Term = Operand | float | NDArray[Any]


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

"""Writing a Triton function, with a region's arithmetic in it, and launching it.

Generated text holds only numbers and names made up here: nothing that a cell or a model file has
named ever becomes code.
"""

import atexit
import hashlib
import math
import os
import runpy
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from torch import Tensor

from recurra.kernels.buffers import Region, View

_HEADER = """\
import triton
import triton.language as tl

from recurra.kernels.gpu.primitives import (
    add_slices, arrive, copy_matrix, copy_vector, largest, sigmoid, softplus, store_as_held, tanh,
    wait,
)
"""
_DTYPE = attrgetter("dtype")

_OPERATIONS = {
    "neg": "-{}",
    "abs": "tl.abs({})",
    "sqrt": "tl.sqrt_rn({})",
    "exp": "tl.exp({})",
    "log": "tl.log({})",
    "sigmoid": "sigmoid({})",
    "tanh": "tanh({})",
    "relu": "tl.where({0} < 0, 0.0, {0})",  # not tl.maximum, which hides NaN
    "softplus": "softplus({})",
    "sin": "tl.sin({})",
    "cos": "tl.cos({})",
    "normal_cdf": "0.5 + 0.5 * tl.erf({} * 0.7071067811865476)",
    "detach": "{}",
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "greater": "({} > {}).to(tl.float32)",
    "at_least": "({} >= {}).to(tl.float32)",
    "where": "tl.where({0} == 0, {2}, {1})",
}
# Each one's function of a tile and an axis, and the number that leaves its result as it is.
REDUCTIONS = {"sum": ("tl.sum", "0.0"), "max": ("largest", "float('-inf')")}


class Code:
    """The text of one function."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tensors: dict[object, str] = {}
        self._lines: list[str] = []
        self._depth = 1

    def tensor(self, key: object) -> str:
        """The variable for the tensor that is known as `key`."""
        return self.tensors.setdefault(key, f"tensor{len(self.tensors)}")

    def line(self, statement: str) -> None:
        self._lines.append("    " * self._depth + statement)

    def let(self, expression: str, role: str = "v") -> str:
        """A new variable that holds `expression`."""
        name = f"{role}{len(self._lines)}"
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def definition(self, arguments: Iterable[str]) -> str:
        return "\n".join([f"def {self.name}({', '.join(arguments)}):", *self._lines, ""])


class TritonCode(Code):
    """A kernel. It takes its tensors in the order of their first use, then the `numbers`."""

    def __init__(self, name: str, *numbers: str) -> None:
        super().__init__(name)
        self.numbers = numbers

    def text(self) -> str:
        # Triton would otherwise compile again whenever a number became 1 or a multiple of 16.
        decorator = f"@triton.jit(do_not_specialize={list(self.numbers)})"
        definition = self.definition([*self.tensors.values(), *self.numbers])
        return "\n".join([_HEADER, "", decorator, definition])


class Launcher:
    """Compiles and runs a kernel on the current device and stream.

    Triton works out afresh for every launch which compiled variant its arguments need, and that
    takes longer than a small kernel runs. Here only dtypes and alignment can differ.
    """

    def __init__(self, code: TritonCode, **options: object) -> None:
        self.code, self._function = code, _load(code.name, code.text())
        self._options = {"enable_fp_fusion": True, **options}
        self._compiled: dict[tuple[object, ...], Any] = {}

    def __call__(self, grid: tuple[int, int, int], tensors: list[Tensor], *numbers: int) -> None:
        addresses = [*map(Tensor.data_ptr, tensors)]
        is_usual = math.gcd(16, *addresses) == 16 and max(numbers) < 2**31
        variant = tensors[0].get_device(), *map(_DTYPE, tensors)
        if is_usual and (compiled := self._compiled.get(variant)):
            compiled[grid](*addresses, *numbers)
            return
        compiled = self._function[grid](*tensors, *numbers, **self._options)
        if is_usual:
            self._compiled[variant] = compiled  # None in Triton's interpreter


def filled(shape: Sequence[int], number: float) -> str:
    text = repr(number) if math.isfinite(number) else f"float('{number}')"
    return f"tl.full({list(shape)}, {text}, tl.float32)"


def emit_region(
    code: TritonCode, region: Region, shape: Sequence[int], load: Callable[[View], str]
) -> list[tuple[View, str]]:
    """Compute the region on a float32 tile of `shape`. Gives the variable for each store."""
    values: list[str] = []
    for node in region.nodes:
        if node.op == "constant":
            expression = filled(shape, float(str(node.label)))
        elif node.op == "load":
            loaded = load(region.loads[int(str(node.label))])
            expression = f"tl.broadcast_to({loaded}, {list(shape)})"
        else:
            expression = _OPERATIONS[node.op].format(*(values[arg] for arg in node.args))
        values.append(code.let(expression))
    return [(view, values[position]) for view, position in region.stores]


# Unbounded, like Triton's own cache: a user's CUDA graph may launch a kernel at any later time.
@cache
def _load(name: str, text: str) -> Any:
    # Triton reads a function's source from its file.
    path = _folder(os.getpid()) / f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:16]}.py"
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)
    return runpy.run_path(str(path), run_name="recurra_generated")[name]


@cache
def _folder(process: int) -> Path:
    """A folder that only this user can read, and that lasts as long as the process."""
    folder = Path(tempfile.mkdtemp(prefix="recurra-"))

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # and not in a child that was forked later
            shutil.rmtree(folder, ignore_errors=True)

    return folder

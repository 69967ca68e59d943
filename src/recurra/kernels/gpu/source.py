"""Writing a Triton function, and loading it.

Generated text holds only numbers and names made up here: nothing that a cell or a model file has
named ever becomes code.
"""

import atexit
import hashlib
import os
import runpy
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

_HEADER = """\
import triton
import triton.language as tl

from recurra.kernels.gpu.primitives import (
    add_slices, arrive, copy_matrix, copy_vector, sigmoid, softplus, store_as_held, tanh, wait
)
"""


class Source:
    """The text of one kernel. It takes tensors, then the integers named in `numbers`."""

    def __init__(self, name: str, *numbers: str) -> None:
        self.name, self.numbers = name, numbers
        self.tensors: dict[object, str] = {}  # what the caller passes, in order
        self._lines: list[str] = []
        self._depth = 1

    def tensor(self, key: object) -> str:
        """The argument that points to the tensor which the caller knows as `key`."""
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

    def text(self) -> str:
        # Triton would otherwise compile again whenever a number became 1 or a multiple of 16.
        decorator = f"@triton.jit(do_not_specialize={list(self.numbers)})"
        arguments = ", ".join([*self.tensors.values(), *self.numbers])
        return "\n".join(
            [_HEADER, "", decorator, f"def {self.name}({arguments}):", *self._lines, ""]
        )

    def load(self) -> Any:
        return _load(self.name, self.text())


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

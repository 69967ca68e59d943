"""Writing the Python function that allocates a pass's memory and launches its work.

It is generated, as one straight run of calls, because on a small batch the GPU waits for Python.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from recurra.kernels.gpu.codegen import Code, Launcher, TritonCode
from recurra.kernels.gpu.memory import Place


class HostCode(Code):
    """Its arguments are a `DeviceBatch`, a tensor `like` the caller's, and then `given`."""

    def __init__(self, name: str, given: Sequence[object], directions: int) -> None:
        super().__init__(name)
        self.directions = directions
        self.launchers: dict[str, Launcher] = {}
        self._arguments = ["batch", "like", *map(self.tensor, given)]
        self._own: dict[object, int] = {}  # the widths of the tensors that it has allocated
        self._views: dict[str, str] = {}
        self.line("tokens, size = batch.tokens, batch.size")

    def allocate(
        self, key: object, like: str, rows: int | str, width: int, dtype: str = ""
    ) -> None:
        options = f", dtype={dtype}" if dtype else ""
        self.line(f"{self.tensor(key)} = {like}.new_empty(({rows}, {width}){options})")
        self._own[key] = width

    def view(self, key: object, shape: str, strides: tuple[int, int], start: int) -> str:
        """Part of a contiguous tensor as a matrix."""
        tensor = self.tensor(key)
        offset = start if key in self._own else f"{tensor}.storage_offset() + {start}"
        view = f"{tensor}.as_strided({shape}, {strides}, {offset})"
        if view not in self._views:
            self._views[view] = self.let(view, "view")
        return self._views[view]

    def window(self, place: Place, width: int, direction: int, *, transposed: bool = False) -> str:
        """One direction's [tokens, width], or its transpose."""
        start, stride = place.column, place.stride
        if not place.shared:
            start, stride = start + direction * stride, self.directions * stride
        if transposed:
            return self.view(place.key, f"({width}, tokens)", (1, stride), start)
        if self._own.get(place.key) == width:
            return self.tensor(place.key)
        return self.view(place.key, f"(tokens, {width})", (stride, 1), start)

    def launch(self, kernel: TritonCode, grid: str, numbers: str, **options: object) -> None:
        name = f"{kernel.name}{len(self.launchers)}"
        self.launchers[name] = Launcher(kernel, **options)
        tensors = ", ".join(self.tensors[key] for key in kernel.tensors)
        self.line(f"{name}(({grid}), [{tensors}], {numbers})")

    def text(self) -> str:
        return self.definition(self._arguments)

    def load(self) -> Callable[..., Any]:
        names: dict[str, Any] = {"torch": torch, **self.launchers}
        exec(compile(self.text(), f"<recurra {self.name}>", "exec"), names)
        function: Callable[..., Any] = names[self.name]
        return function

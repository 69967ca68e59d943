"""What a model file holds, and the checks with which a task's loader takes it out."""

import reprlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recurra.errors import RecurraError


class ModelFileError(RecurraError):
    """A model file cannot be read, cannot be written, or does not hold what its task needs."""


T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A task's name, its settings as JSON values, and its tensors.

    The checksum shows that a file is as it was written, not that its writer was right. Native
    kernels have no bounds checks, so loaders go through `setting` and `tensor`.
    """

    task: str
    settings: dict[str, Any]
    tensors: dict[str, NDArray[Any]]
    source: str = "The model"
    """What error messages call this model. `read` sets it to the path."""
    int8: bool = False
    """Whether the file stores its matrices in eight bits. In `tensors` they are float32 anyway."""
    migrated: bool = False
    """Whether it was read from an older format."""

    @overload
    def setting(
        self,
        name: str,
        kind: type[T],
        *,
        minimum: float | None = None,
        maximum: float | None = None,
    ) -> T: ...

    @overload
    def setting(self, name: str, kind: UnionType, *, minimum: float | None = None) -> Any: ...

    def setting(
        self, name: str, kind: Any, *, minimum: float | None = None, maximum: float | None = None
    ) -> Any:
        """The setting `name`, in which dots lead into nested objects, checked to be a `kind`.

        A kind is `bool`, `int`, `float`, `str`, `list`, `dict`, `list[X]`, `dict[str, X]` or a
        union such as `str | None`. `minimum` and `maximum` bound a number.
        """
        value: Any = self.settings
        for key in name.split("."):
            if not isinstance(value, dict) or key not in value:
                raise self.invalid(f"the setting {name!r} is missing")
            value = value[key]
        if not is_a(value, kind):
            wanted = kind.__name__ if isinstance(kind, type) else kind
            raise self.invalid(
                f"the setting {name!r} should be {wanted}, but is {reprlib.repr(value)}"
            )
        if minimum is not None and value is not None and value < minimum:
            raise self.invalid(f"the setting {name!r} should be at least {minimum}, but is {value}")
        if maximum is not None and value is not None and value > maximum:
            raise self.invalid(f"the setting {name!r} should be at most {maximum}, but is {value}")
        return value

    def tensor(
        self,
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike = np.float32,
        *,
        finite: bool = True,
    ) -> NDArray[Any]:
        """The tensor `name`, checked for its dtype, its shape (`None` is any size) and NaN."""
        if name not in self.tensors:
            raise self.invalid(f"the tensor {name!r} is missing")
        tensor = self.tensors[name]
        fits = tensor.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, tensor.shape, strict=True)
        )
        if tensor.dtype != dtype or not fits:
            raise self.invalid(
                f"the tensor {name!r} should be {_describe(dtype, shape)}, "
                f"but is {_describe(tensor.dtype, tensor.shape)}"
            )
        if finite and not np.isfinite(tensor).all():
            raise self.invalid(f"the tensor {name!r} holds NaN or infinity")
        return tensor

    def keys(self, name: str) -> NDArray[np.uint64]:
        """The tensor `name`, checked to hold the sorted keys of some texts."""
        keys = self.tensor(name, (None,), np.uint64)
        if (keys[1:] < keys[:-1]).any():
            raise self.invalid(f"the keys in {name!r} are out of order")
        return keys

    def invalid(self, reason: str) -> ModelFileError:
        """The error for a loader to raise when the contents do not fit together."""
        return ModelFileError(f"{self.source} cannot be used: {reason}. Train the model again.")


def is_a(value: Any, kind: Any) -> bool:
    """Whether a JSON value has a type of those that `ModelFile.setting` takes."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(is_a(value, option) for option in arguments)
    if origin is list:
        return isinstance(value, list) and _all_are(value, arguments[0])
    if origin is dict:
        return isinstance(value, dict) and _all_are(list(value.values()), arguments[1])
    if kind is float:  # JSON has integers of any size, and NaN fails the comparison.
        return type(value) in (float, int) and bool(abs(value) <= sys.float_info.max)
    # Not `isinstance`, to which True is an int.
    return kind is Any or type(value) is kind


def _all_are(values: list[Any], kind: Any) -> bool:
    if kind in (str, int):  # Vocabularies are long, and are checked on every cold start.
        return set(map(type, values)) <= {kind}
    return all(is_a(value, kind) for value in values)


def _describe(dtype: DTypeLike, shape: Sequence[int | None]) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in shape)
    return f"{np.dtype(dtype).name} [{sizes}]"

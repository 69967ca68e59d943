"""What compiled Python can do beyond the language: work on machine words and on memory."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def machine(function: F) -> F:
    """Compile this function's operators to single instructions. They must only meet integers."""
    vars(function)["is_machine"] = True
    return function

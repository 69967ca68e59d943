"""Recurrent cells written as equations, compiled into fast code.

Everything is imported when it is first used, so that predicting never loads PyTorch.
"""

from importlib import import_module

from recurra.errors import RecurraError

# Importing `typing` would lengthen the moment in which the command cannot yet catch Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from recurra import nn as nn
    from recurra.api import cross_validate, evaluate, load, train
    from recurra.graph import cell
    from recurra.tasks.slots.form import Form
    from recurra.values import resolve

__all__ = ["Form", "RecurraError", "cell", "cross_validate", "evaluate", "load", "resolve", "train"]


def __getattr__(name: str) -> "Any":
    if name == "nn":
        return import_module("recurra.nn")
    if name not in __all__:
        raise AttributeError(f"module 'recurra' has no attribute {name!r}")
    module = {"Form": "tasks.slots.form", "cell": "graph", "resolve": "values"}.get(name, "api")
    value = getattr(import_module(f"recurra.{module}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

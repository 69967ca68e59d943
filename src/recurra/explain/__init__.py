"""One self-contained HTML page that shows what a model makes of one input, and why."""

from datetime import datetime
from importlib import import_module

from recurra.explain.document import is_page, policy, render
from recurra.explain.limits import ExplainError, check_text
from recurra.tasks.base import Model

__all__ = ["TASKS", "ExplainError", "is_page", "page", "policy"]

TASKS = ("slots", "lm", "translate", "tree")
"""The tasks that have a page. Each has a module of its name here, whose `describe` fills it."""


def page(model: Model, text: str, *, now: datetime | str | None = None) -> str:
    """The page for `text`. It needs PyTorch only if the model does, and threads may share a model.

    A slot model's dates count from `now`. A text that is empty, or too long to explain in a few
    seconds, raises an `ExplainError`.
    """
    if not isinstance(model, Model):
        raise ExplainError(f"Expected a model from recurra.load, but got {type(model).__name__}.")
    if model.task not in TASKS:
        raise ExplainError(
            f"Expected a model for one of {', '.join(TASKS)}, but this one is for {model.task}, "
            "which has no page. `recurra predict` gives its answer and confidence."
        )
    check_text(text)
    clock = {"now": now} if model.task == "slots" else {}
    content = import_module(f"recurra.tasks.{model.task}.explain").describe(model, text, **clock)
    return render({"task": model.task, "text": text, **content})

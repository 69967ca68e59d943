"""The jobs that Recurra trains models for, one package each. Start reading at `base.Task`."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from recurra.errors import RecurraError

if TYPE_CHECKING:
    from recurra.tasks.base import Task

# Classes are named and not imported, so that a prediction pays only for its own task.
TASKS = {
    "slots": "recurra.tasks.slots.task:SlotTask",
    "lm": "recurra.tasks.lm.task:LanguageTask",
    "ocr": "recurra.tasks.transcribe.task:OcrTask",
    "speech": "recurra.tasks.transcribe.task:SpeechTask",
    "translate": "recurra.tasks.translate.task:TranslationTask",
    "tree": "recurra.tasks.tree.task:TreeTask",
}


def find(name: str) -> "Task[Any]":
    """The task of this name. Finding one imports no optional library."""
    if name not in TASKS:
        raise RecurraError(f"Expected one of the tasks {', '.join(TASKS)}, but got {name!r}.")
    task: Task[Any] = resolve_name(TASKS[name])(name)
    return task


def every() -> "Iterator[Task[Any]]":
    """All the tasks, each imported as its turn comes."""
    return map(find, TASKS)

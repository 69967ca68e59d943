"""The jobs that Recurra trains models for, one package each.

A package's `entry` module has the three functions that `recurra.load`, `recurra.train` and
`recurra.evaluate` call. It is imported only when its task is asked for.
"""

from typing import NamedTuple


class Task(NamedTuple):
    """Where a task is implemented, and the extras that it needs to train and to predict."""

    package: str
    training_extra: str
    predicting_extra: str | None


TASKS = {
    "slots": Task("slots", "train", None),
    "lm": Task("lm", "train", None),
    "ocr": Task("transcribe", "ocr", "ocr"),
    "speech": Task("transcribe", "speech", "speech"),
    "translate": Task("translate", "translate", "translate"),
    "tree": Task("tree", "train", "train"),
}

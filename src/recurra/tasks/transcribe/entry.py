"""`ocr` and `speech`, as `recurra.load`, `train` and `evaluate` call them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source
from recurra.tasks.transcribe.metrics import Evaluation
from recurra.tasks.transcribe.model import Transcriber

if TYPE_CHECKING:
    from recurra.training import Run


def load(file: ModelFile) -> Transcriber:
    return Transcriber(file)


def train(
    task: str,
    data: Source,
    valid: Source | None,
    settings: Mapping[str, Any],
    run: "Run",
    notify: Notify,
) -> Transcriber:
    from recurra.tasks.transcribe import training

    return training.train(task, data, valid, training.Settings.of(settings), run, notify)


def evaluate(model: Transcriber, data: Source, notify: Notify) -> Evaluation:
    return model.evaluate(data, notify)

"""Translation, as `recurra.load`, `train` and `evaluate` call it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source
from recurra.tasks.translate import data as corpus
from recurra.tasks.translate.model import Translator

if TYPE_CHECKING:
    from recurra.tasks.translate.metrics import Evaluation
    from recurra.training import Run


def load(file: ModelFile) -> Translator:
    return Translator(file)


def train(
    task: str,
    data: Source,
    valid: Source | None,
    settings: Mapping[str, Any],
    run: "Run",
    notify: Notify,
) -> Translator:
    from recurra.tasks.translate import training
    from recurra.tasks.translate.settings import Settings

    chosen = Settings.of(settings)
    pairs, held = corpus.read(data, notify), corpus.read(valid, notify) if valid else None
    return training.train(pairs, held, chosen, run, notify)


def evaluate(model: Translator, data: Source, notify: Notify) -> "Evaluation":
    from recurra.tasks.translate.metrics import Scorer

    pairs = corpus.read(data, notify)
    found = model.predict([pair.left for pair in pairs])
    return Scorer([pair.right for pair in pairs]).score([each.translation for each in found])

"""What `recurra.load`, `recurra.train` and `recurra.evaluate` call for a language model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source
from recurra.tasks.lm import data as corpus
from recurra.tasks.lm import metrics, ngram
from recurra.tasks.lm.model import TASK, LanguageModel
from recurra.tasks.lm.settings import Settings

if TYPE_CHECKING:
    from recurra.training import Run


def load(file: ModelFile) -> LanguageModel:
    return LanguageModel(file)


def train(
    task: str,
    data: Source,
    valid: Source | None,
    settings: Mapping[str, Any],
    run: "Run",
    notify: Notify,
) -> LanguageModel:
    from recurra.tasks.lm import training
    from recurra.training import is_leader

    chosen = Settings.of(settings)
    text = corpus.read_corpus(
        corpus.text_blocks(data, notify), chosen.unit, chosen.vocabulary, notify
    )
    held = corpus.encode(corpus.text_blocks(valid, notify), text.vocabulary) if valid else None
    if held is not None and not len(held):
        raise DataError("Expected text to validate on, but it is empty. Leave out --valid.")
    if run.progress:
        notify(text.describe())
    if chosen.ngram is None:
        return training.train(text, held, chosen, run, notify)
    description, tensors = ngram.fit(text.ids, len(text.vocabulary), chosen.ngram)
    stored = {"vocabulary": text.vocabulary.to_json(), "ngram": description}
    model = LanguageModel(ModelFile(TASK, stored, tensors))
    if run.output and is_leader():
        model.save(run.output)
    if held is not None and run.progress:
        loss = -float(model.scorer.read(model.scorer.start(), held)[0].mean(dtype=float))
        notify(f"valid loss {loss:.2f}  perplexity {metrics.perplexity(loss):.2f}")
    return model


def evaluate(model: LanguageModel, data: Source, notify: Notify) -> metrics.Evaluation:
    return metrics.evaluate(model.scorer, model.vocabulary, corpus.text_blocks(data, notify))

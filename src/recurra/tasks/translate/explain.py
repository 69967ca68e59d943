"""A translation model's page: the attention behind each piece of the translation."""

from typing import Any

from recurra.explain import check_tokens
from recurra.tasks.translate.model import Translator
from recurra.tasks.translate.subwords import as_source


def describe(model: Translator, text: str) -> dict[str, Any]:
    check_tokens(len(model.source_units.split(as_source(text))) - 1)
    alignment = model.align(text)
    return {
        "facts": ["translation model"],
        "translation": alignment.translation,
        "source": alignment.source,
        "target": alignment.target,
        "weights": alignment.weights,
    }

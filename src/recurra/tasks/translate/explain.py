"""A translation model's page: the attention behind each piece of the translation."""

from typing import Any

from recurra.explain import check_tokens
from recurra.tasks.translate.model import Translator


def describe(model: Translator, text: str) -> dict[str, Any]:
    check_tokens(sum(len(model.source_units.split(source)) for source in model.sources(text)) - 1)
    alignment = model.align(text)
    return {
        "facts": ["translation model"],
        "translation": alignment.translation,
        "source": alignment.source,
        "target": alignment.target,
        "weights": alignment.weights,
    }

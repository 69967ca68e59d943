"""A tree model's page: the tree, with the label of every node."""

from typing import Any

from recurra.explain import check_tokens
from recurra.tasks.tree.model import TreeModel

_LISTED = 5


def describe(model: TreeModel, text: str) -> dict[str, Any]:
    check_tokens(len(model.read(text).words))
    prediction = model.predict(text, top=_LISTED)
    return {
        "facts": ["tree model"],
        "labels": model.labels,
        "words": prediction.words,
        "nodes": [node.to_json() for node in prediction.nodes],
    }

"""Labelled trees from files, or from strings given in Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from recurra.errors import DataError
from recurra.tasks.shared.source import Notify, Source
from recurra.tasks.tree.brackets import NO_LABEL, BracketError, Tree, labelled_trees
from recurra.text.files import TextFile, read_text

MAX_LABELS = 5_000
# A treebank has a few labels that are also words, such as `TO`; it does not have this many.
_SUSPECT_LABELS = 20


def read(source: Source, notify: Notify) -> list[Tree]:
    """Every tree that has a label. A string in brackets is trees, and any other a path."""
    trees: list[Tree] = []
    for number, item in enumerate(source.items, 1):
        if isinstance(item, str) and item.lstrip().startswith("(") and item.rstrip().endswith(")"):
            trees += _trees(TextFile(f"example {number}", item))
        elif isinstance(item, str | os.PathLike):
            file = read_text(Path(item), encoding=source.encoding)
            for notice in file.notices:
                notify(notice)
            trees += _trees(file)
        else:
            raise DataError(
                f"example {number}: expected a path or a tree in brackets, as a string, "
                f"but got a {type(item).__name__}."
            )
    labelled = [tree for tree in trees if any(tree.labels)]
    if not labelled:
        raise DataError("Expected trees with labels, such as (3 (2 quite) (4 good)), but got none.")
    if len(labelled) < len(trees):
        notify(f"Left out {len(trees) - len(labelled):,} of {len(trees):,} trees, with no label.")
    return labelled


def labels_of(trees: Sequence[Tree]) -> list[str]:
    """The labels to learn, sorted. Brackets that start with words instead are refused."""
    labels = sorted({label for tree in trees for label in tree.labels if label})
    words = {word for tree in trees for word in tree.words}
    suspects = [label for label in labels if label in words and label.isalpha()]
    if len(labels) > MAX_LABELS or len(suspects) >= max(_SUSPECT_LABELS, len(labels) / 3):
        examples = ", ".join(repr(label[:20]) for label in (suspects or labels)[:3])
        raise DataError(
            f"Expected at most {MAX_LABELS:,} labels, which are not words of the text, but "
            f"brackets start with {len(labels):,} different ones, such as {examples}. Start each "
            f"bracket with its label, or with {NO_LABEL} for none: (3 ({NO_LABEL} very good))."
        )
    return labels


def _trees(file: TextFile) -> list[Tree]:
    try:
        trees = list(labelled_trees(file.text))
    except BracketError as error:
        line = file.text.count("\n", 0, error.offset) + 1
        raise DataError(f"{file.name}:{line}: {error}") from None
    if not trees:
        raise DataError(f"{file.name}: expected trees in brackets, but there are none.")
    return trees

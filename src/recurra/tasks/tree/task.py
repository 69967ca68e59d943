"""Labelling trees as a `Task`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from recurra.graph import Cell
from recurra.modelfile import ModelFile
from recurra.tasks import base
from recurra.tasks.base import Notify, Source, Task
from recurra.tasks.options import TOP, VECTORS, OptionTable, setting
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.tree.data import Tree
    from recurra.tasks.tree.metrics import Evaluation
    from recurra.tasks.tree.model import Prediction, TreeModel
    from recurra.training import Run


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """What is None is fitted to the data and the time."""

    cell: Annotated[
        str | Cell, setting("tree-lstm (default), recursive, or FILE.py:NAME.", "NAME")
    ] = "tree-lstm"
    vectors: Annotated[str | os.PathLike[str] | None, VECTORS] = None


# Past this depth a number stands for the indent, which would make the output quadratic.
_DEEPEST_INDENT = 30


class TreeTask(Task["TreeModel"]):
    """A label for every node of a bracketed tree."""

    noun = "tree"
    summary = "Learn the label of every node from bracketed trees."
    data_help = "Files of trees such as (3 (2 quite) (4 good))."
    predicting_extra = "train"

    settings = Settings
    prediction_options: ClassVar[OptionTable] = {"top": TOP}

    can_explain = True

    def read(self, source: Source, notify: Notify) -> list["Tree"]:
        from recurra.tasks.tree import data

        return data.read(source, notify)

    def train(
        self,
        data: list["Tree"],
        valid: list["Tree"] | None,
        settings: Settings,
        run: "Run",
        notify: Notify,
    ) -> "TreeModel":
        from recurra.tasks.tree import training

        return training.train(data, valid, settings, run, notify)

    def load(self, file: ModelFile) -> "TreeModel":
        from recurra.tasks.tree.model import TreeModel

        return TreeModel(file)

    def evaluate(self, model: "TreeModel", data: list["Tree"], notify: Notify) -> "Evaluation":
        from recurra.tasks.tree import metrics

        scores = metrics.evaluate(model.network, model.labels, data)
        if unknown := sorted(scores.labels.keys() - set(model.labels)):
            count = sum(scores.labels[label].count for label in unknown)
            notify(
                f"{count:,} of {scores.nodes:,} nodes have a label that the model never learnt, "
                f"such as {unknown[0][:40]!r}. They count as wrong."
            )
        return scores

    def inputs(self, batches: Iterable[list[str]], longest: int) -> Iterator[list[str]]:
        """An open tree goes on while lines are indented."""
        lines: list[str] = []
        unclosed = size = 0
        for batch in batches:
            inputs = []
            for line in batch:
                if lines and line[:1].strip() not in ("", ")"):
                    inputs.append("\n".join(lines))
                    lines, unclosed, size = [], 0, 0
                lines.append(line)
                unclosed += line.count("(") - line.count(")")
                size += len(line) + 1
                if unclosed <= 0 or size > longest + 1 or not lines[0].lstrip().startswith("("):
                    inputs.append("\n".join(lines))
                    lines, unclosed, size = [], 0, 0
            yield inputs
        if lines:
            yield ["\n".join(lines)]

    def format_prediction(self, prediction: "Prediction") -> list[str]:
        """The words, then a line for each node, indented below its parent."""
        inner = {node.parent for node in prediction.nodes}
        depths: list[int] = []
        lines = [plain(" ".join(prediction.words))]
        for number, node in enumerate(prediction.nodes):
            depth = 0 if node.parent is None else depths[node.parent] + 1
            depths.append(depth)
            indent = "  " * min(depth, _DEEPEST_INDENT) + f"[{depth}] " * (depth > _DEEPEST_INDENT)
            scores = node.ranking or [(node.label, node.confidence)]
            parts = [f"{label} ({confidence:.2f})" for label, confidence in scores]
            parts += [] if number in inner else [prediction.words[node.start]]
            lines.append(f"  {indent}{plain('  '.join(parts))}")
        return lines

    def format_scores(self, scores: "Evaluation") -> list[str]:
        """The two accuracies, then each label's scores."""
        root = "none" if scores.root_accuracy is None else f"{scores.root_accuracy:.2f}"
        totals = table(
            ["root accuracy", root, f"{scores.trees:,} trees"],
            [["node accuracy", f"{scores.node_accuracy:.2f}", f"{scores.nodes:,} nodes"]],
        )
        rows = [
            [label, f"{own.precision:.2f}", f"{own.recall:.2f}", f"{own.count:,}"]
            for label, own in scores.labels.items()
        ]
        return [*totals, "", *table(["label", "precision", "recall", "nodes"], rows)]

    def explain(self, model: "TreeModel", text: str, **options: Any) -> dict[str, Any]:
        from recurra.tasks.tree.explain import describe

        return {"view": "tree", **describe(model, text)}

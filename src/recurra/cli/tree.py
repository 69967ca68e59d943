"""`recurra train tree`, and a tree model's results as lines for people."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading, training
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.tree.metrics import Evaluation
    from recurra.tasks.tree.model import Prediction

# Past this depth a number stands for the indent, which would make the output quadratic.
_DEEPEST_INDENT = 30


def train(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Files of trees such as (3 (2 quite) (4 good))."),
    ],
    output: training.Output,
    valid: training.Valid = None,
    resume: training.Resume = False,
    cell: Annotated[
        str | None,
        chosen.option(metavar="NAME", help="tree-lstm (default), recursive, or FILE.py:NAME."),
    ] = None,
    layers: chosen.Layers = None,
    hidden: chosen.Hidden = None,
    epochs: chosen.Epochs = None,
    minutes: chosen.Minutes = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    vectors: chosen.Vectors = None,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
) -> None:
    """Learn the label of every node from bracketed trees."""
    training.run(
        "tree",
        data,
        output,
        valid=valid or None,
        resume=resume,
        cell=cell,
        layers=layers,
        hidden=hidden,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        learning_rate=learning_rate,
        vectors=vectors,
        device=device,
        encoding=encoding,
    )


def join_lines(batches: Iterable[list[str]], longest: int) -> Iterator[list[str]]:
    """Batches of lines as batches of inputs: an open tree goes on while lines are indented."""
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


def describe_prediction(prediction: "Prediction") -> list[str]:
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


def describe_scores(result: "Evaluation") -> list[str]:
    """The two accuracies, then each label's scores."""
    root = "none" if result.root_accuracy is None else f"{result.root_accuracy:.2f}"
    totals = table(
        ["root accuracy", root, f"{result.trees:,} trees"],
        [["node accuracy", f"{result.node_accuracy:.2f}", f"{result.nodes:,} nodes"]],
    )
    rows = [
        [label, f"{scores.precision:.2f}", f"{scores.recall:.2f}", f"{scores.count:,}"]
        for label, scores in result.labels.items()
    ]
    return [*totals, "", *table(["label", "precision", "recall", "nodes"], rows)]

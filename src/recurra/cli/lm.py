"""`recurra train lm`, and a language model's results as lines for people."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading, training
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.lm.metrics import Evaluation
    from recurra.tasks.lm.model import Prediction


def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="Plain text: files, or folders of .txt.", show_default=False
        ),
    ],
    output: training.Output,
    valid: training.Valid = None,
    resume: training.Resume = False,
    unit: Annotated[
        str | None,
        chosen.option(metavar="word|char", help="By default words, unless the text has no spaces."),
    ] = None,
    vocabulary: Annotated[
        int | None, chosen.option(metavar="N", help="The most tokens to know; 30,000 by default.")
    ] = None,
    ngram: Annotated[
        int | None, chosen.option(metavar="N", help="Count a Kneser-Ney N-gram model instead.")
    ] = None,
    cell: chosen.Cell = None,
    layers: chosen.Layers = None,
    hidden: chosen.Hidden = None,
    one_way: Annotated[bool, typer.Option("--one-way", hidden=True)] = True,  # It always is.
    dropout: Annotated[
        float | None, chosen.option(metavar="SHARE", help="By default, fitted to text and time.")
    ] = None,
    window: Annotated[
        int | None, chosen.option(metavar="N", help="The tokens that a gradient flows back over.")
    ] = None,
    batch: Annotated[
        int | None, chosen.option(metavar="N", help="The places that are read side by side.")
    ] = None,
    epochs: chosen.Epochs = None,
    minutes: chosen.Minutes = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
) -> None:
    """Learn a language model from plain text."""
    training.run(
        "lm",
        data,
        output,
        valid=valid,
        resume=resume,
        unit=unit,
        vocabulary=vocabulary,
        ngram=ngram,
        cell=cell,
        layers=layers,
        hidden=hidden,
        dropout=dropout,
        window=window,
        batch=batch,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        learning_rate=learning_rate,
        device=device,
        encoding=encoding,
    )


def describe_prediction(prediction: "Prediction") -> list[str]:
    """A prediction as lines for people."""
    rows = [
        [_visible(filler.text) + " (unknown)" * filler.unknown, f"{filler.probability:.3f}"]
        for filler in prediction.ranking
    ]
    details = table(rows[0], rows[1:])
    if prediction.unknown:
        details.append(f"unknown in the text: {plain(' '.join(map(_visible, prediction.unknown)))}")
    return [plain(prediction.text), *(f"  {line}" for line in details)]


def _visible(token: str) -> str:
    return {"\n": "(line end)", " ": "(space)"}.get(token, token if token.strip() else ascii(token))


def describe_scores(scores: "Evaluation") -> list[str]:
    """An evaluation as lines for people."""
    rows = [
        ["loss, in nats a token", f"{scores.loss:.4f}"],
        ["words and line ends" if scores.unit == "word" else "characters", f"{scores.tokens:,}"],
        ["unknown", f"{scores.unknown_rate:.2f}%"],
    ]
    if scores.marked_rate:
        rows.append(["written as <unk>", f"{scores.marked_rate:.2f}%"])
    return table(["perplexity", f"{scores.perplexity:.2f}"], rows)

"""`recurra train translate`, and a translation model's results as lines for people."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading, training
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.translate.metrics import Evaluation
    from recurra.tasks.translate.model import Translation


def train(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="Files of source<TAB>target lines.")
    ],
    output: training.Output,
    valid: training.Valid = None,
    resume: training.Resume = False,
    cell: chosen.Cell = None,
    layers: chosen.Layers = None,
    hidden: Annotated[
        int | None,
        chosen.option(metavar="N", help="The width; by default, fitted to the data and the time."),
    ] = None,
    one_way: Annotated[
        bool | None, chosen.option("--one-way", help="Read the source from left to right only.")
    ] = None,
    no_attention: Annotated[
        bool, chosen.option("--no-attention", help="Give the decoder one vector for the source.")
    ] = False,
    merges: Annotated[
        int | None,
        chosen.option(metavar="N", help="Subword units beyond single characters, a language."),
    ] = None,
    dropout: Annotated[
        float | None, chosen.option(metavar="SHARE", help="By default, more for more epochs.")
    ] = None,
    epochs: chosen.Epochs = None,
    minutes: chosen.Minutes = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
) -> None:
    """Learn to translate from pairs of sentences."""
    training.run(
        "translate",
        data,
        output,
        valid=valid or None,
        resume=resume,
        cell=cell,
        layers=layers,
        hidden=hidden,
        one_way=one_way,
        attention=not no_attention,
        merges=merges,
        dropout=dropout,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        learning_rate=learning_rate,
        device=device,
        encoding=encoding,
    )


def describe_prediction(prediction: "Translation") -> list[str]:
    """The translation alone, so that the output's lines match the input's."""
    return [plain(prediction.translation)]


def describe_scores(evaluation: "Evaluation") -> list[str]:
    """An evaluation as lines for people."""
    rows = [
        ["BLEU", f"{evaluation.bleu:.2f}"],
        ["chrF", f"{evaluation.chrf:.2f}"],
        ["Length ratio", f"{evaluation.length_ratio:.2f}"],
    ]
    scores = table(["Sentences", f"{evaluation.sentences:,}"], rows)
    return [*scores, f"sacreBLEU signature: {evaluation.signature}"]

"""`recurra train ocr` and `speech`, and their results as lines for people."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading, training
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.transcribe.metrics import Evaluation
    from recurra.tasks.transcribe.model import Prediction

Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...", help="Lists of path<TAB>text, or folders with a .gt.txt for each file."
    ),
]
Augment = Annotated[bool, chosen.option(help="Vary the samples at random.")]
OpenVocabulary = Annotated[
    bool, chosen.option("--open-vocabulary", help="For speech: never prefer the training words.")
]


def train(
    context: typer.Context,
    data: Data,
    output: training.Output,
    valid: training.Valid = None,
    resume: training.Resume = False,
    cell: chosen.Cell = None,
    layers: chosen.Layers = None,
    hidden: chosen.Hidden = None,
    one_way: chosen.OneWay = None,
    epochs: chosen.Epochs = None,
    minutes: chosen.Minutes = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    augment: Augment = True,
    open_vocabulary: OpenVocabulary = False,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
) -> None:
    """Both commands, each of which is named after its task."""
    training.run(
        str(context.info_name),
        data,
        output,
        valid=valid or None,
        resume=resume,
        cell=cell,
        layers=layers,
        hidden=hidden,
        one_way=one_way,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        learning_rate=learning_rate,
        augment=augment,
        open_vocabulary=open_vocabulary,
        device=device,
        encoding=encoding,
    )


def describe_prediction(prediction: "Prediction") -> list[str]:
    """A line of a training list, with the confidence as a further column."""
    return [
        f"{plain(prediction.path or '')}\t{plain(prediction.text)}\t{prediction.confidence:.2f}"
    ]


def describe_scores(scores: "Evaluation") -> list[str]:
    rows = [
        ["characters", f"{scores.characters:,}", f"{scores.cer:.2f}%"],
        ["words", f"{scores.words:,}", f"{scores.wer:.2f}%"],
        ["whole samples", f"{scores.samples:,}", f"{100 - scores.sentence_accuracy:.2f}%"],
    ]
    return table(["", "count", "error rate"], rows)

"""Reading images and hearing speech as two `Task`s, which differ only in their front end."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from recurra.modelfile import ModelFile
from recurra.tasks import base
from recurra.tasks.base import Notify, Source, Task
from recurra.tasks.options import ONE_WAY, setting
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.transcribe.front_end import FrontEnd
    from recurra.tasks.transcribe.metrics import Evaluation
    from recurra.tasks.transcribe.model import Prediction, Transcriber
    from recurra.training import Run


@dataclass(frozen=True, kw_only=True)
class Settings(base.Settings):
    """What is None is fitted to the data and the time."""

    one_way: Annotated[bool, ONE_WAY] = False
    augment: Annotated[
        bool, setting("Vary the samples at random, as by default.", flag="--augment/--no-augment")
    ] = True
    open_vocabulary: Annotated[bool, setting("For speech: never prefer the training words.")] = (
        False
    )


class TranscriptionTask(Task["Transcriber"]):
    data_help = "Lists of path<TAB>text, or folders with a .gt.txt for each file."
    settings = Settings

    @abstractmethod
    def front_end(self) -> "type[FrontEnd]":
        """Each is imported only when it is asked for, because each has libraries of its own."""

    def train(
        self, data: Source, valid: Source | None, settings: Settings, run: "Run", notify: Notify
    ) -> "Transcriber":
        from recurra.tasks.transcribe import training

        return training.train(self, data, valid, settings, run, notify)

    def load(self, file: ModelFile) -> "Transcriber":
        from recurra.tasks.transcribe.model import Transcriber

        return Transcriber(file)

    def evaluate(self, model: "Transcriber", data: Source, notify: Notify) -> "Evaluation":
        return model.evaluate(data, notify)

    def format_prediction(self, prediction: "Prediction") -> list[str]:
        """A line of a training list, with the confidence as a further column."""
        text = plain(prediction.text.replace("\n", " "))
        return [f"{plain(prediction.path or '')}\t{text}\t{prediction.confidence:.2f}"]

    def format_scores(self, scores: "Evaluation") -> list[str]:
        rows = [
            ["characters", f"{scores.characters:,}", f"{scores.cer:.2f}%"],
            ["words", f"{scores.words:,}", f"{scores.wer:.2f}%"],
            ["whole samples", f"{scores.samples:,}", f"{100 - scores.sentence_accuracy:.2f}%"],
        ]
        return table(["", "count", "error rate"], rows)


class OcrTask(TranscriptionTask):
    """The text of an image."""

    noun = "OCR"
    summary = "Learn to read images of lines of text."
    training_extra = predicting_extra = "ocr"

    def front_end(self) -> "type[FrontEnd]":
        from recurra.tasks.transcribe.ocr import Ocr

        return Ocr


class SpeechTask(TranscriptionTask):
    """The text of a recording."""

    noun = "speech"
    summary = "Learn to write down recordings."
    training_extra = predicting_extra = "speech"

    def front_end(self) -> "type[FrontEnd]":
        from recurra.tasks.transcribe.speech import Speech

        return Speech

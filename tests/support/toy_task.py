"""A whole task in one module: each word votes for the labels that it was seen with."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from typing import Annotated, ClassVar

from recurra.modelfile import ModelFile
from recurra.tasks.base import Model, Settings, Task
from recurra.tasks.options import Option, setting
from recurra.text.files import read_text
from recurra.text.terminal import plain


@dataclass(frozen=True, kw_only=True)
class VoteSettings(Settings):
    shortest: Annotated[int, setting("Ignore shorter words.", "N")] = 1


@dataclass
class Prediction:
    label: str

    to_json = asdict


@dataclass
class Scores:
    accuracy: float

    to_json = asdict


class VoteModel(Model):
    def __init__(self, file):
        super().__init__(file)
        self.votes = file.setting("votes", dict[str, list[str]])

    def predict(self, text, *, otherwise="?"):
        if not isinstance(text, str):
            return [self.predict(each, otherwise=otherwise) for each in text]
        votes = Counter(label for word in text.split() for label in self.votes.get(word, []))
        return Prediction(max(votes, key=votes.get, default=otherwise))


class VoteTask(Task[VoteModel]):
    noun = "voting"
    summary = "Learn which words go with which label."
    data_help = "Files of text<TAB>label lines."
    settings = VoteSettings
    prediction_options: ClassVar = {"otherwise": Option("The label if no word is known.", "LABEL")}

    def read(self, source, notify):
        texts = [read_text(path, encoding=source.encoding).text for path in source.paths]
        return [line.split("\t") for text in texts for line in text.splitlines()]

    def train(self, data, valid, settings, run, notify):
        votes = defaultdict(list)
        for text, label in data:
            for word in text.split():
                if len(word) >= settings.shortest:
                    votes[word].append(label)
        model = self.load(ModelFile(self.name, {"votes": dict(votes)}, {}))
        if run.output:
            model.save(run.output)
        return model

    def load(self, file):
        return VoteModel(file)

    def evaluate(self, model, data, notify):
        right = sum(model.predict(text).label == label for text, label in data)
        return Scores(100 * right / len(data))

    def format_prediction(self, prediction):
        return [plain(prediction.label)]

    def format_scores(self, scores):
        return [f"accuracy {scores.accuracy:.2f}"]

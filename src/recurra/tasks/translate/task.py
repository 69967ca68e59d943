"""Translation as a `Task`."""

from typing import TYPE_CHECKING, Any, ClassVar

from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source, Task
from recurra.tasks.options import Option, OptionTable
from recurra.tasks.translate.settings import Settings
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.pairs import Pair
    from recurra.tasks.translate.metrics import Evaluation
    from recurra.tasks.translate.model import Translation, Translator
    from recurra.training import Run


class TranslationTask(Task["Translator"]):
    """A sentence in another language for each sentence."""

    noun = "translation"
    summary = "Learn to translate from pairs of sentences."
    data_help = "Files of source<TAB>target lines."
    training_extra = predicting_extra = "translate"

    settings = Settings
    prediction_options: ClassVar[OptionTable] = {
        "beam": Option("The width of the search.", "N", type=int, panel="Translation")
    }

    can_explain = aligned_output = True

    def read(self, source: Source, notify: Notify) -> list["Pair"]:
        from recurra.tasks.translate import data

        return data.read(source, notify)

    def train(
        self,
        data: list["Pair"],
        valid: list["Pair"] | None,
        settings: Settings,
        run: "Run",
        notify: Notify,
    ) -> "Translator":
        from recurra.tasks.translate import training

        return training.train(data, valid, settings, run, notify)

    def load(self, file: ModelFile) -> "Translator":
        from recurra.tasks.translate.model import Translator

        return Translator(file)

    def evaluate(self, model: "Translator", data: list["Pair"], notify: Notify) -> "Evaluation":
        from recurra.tasks.translate.metrics import References

        found = model.predict([pair.left for pair in data])
        return References([pair.right for pair in data]).score([each.translation for each in found])

    def format_prediction(self, prediction: "Translation") -> list[str]:
        """The translation alone, so that the output's lines match the input's."""
        return [plain(prediction.translation)]

    def format_scores(self, scores: "Evaluation") -> list[str]:
        rows = [
            ["BLEU", f"{scores.bleu:.2f}"],
            ["chrF", f"{scores.chrf:.2f}"],
            ["Length ratio", f"{scores.length_ratio:.2f}"],
        ]
        totals = table(["Sentences", f"{scores.sentences:,}"], rows)
        return [*totals, f"sacreBLEU signature: {scores.signature}"]

    def explain(self, model: "Translator", text: str, **options: Any) -> dict[str, Any]:
        from recurra.tasks.translate.explain import describe

        return {"view": "alignment", **describe(model, text)}

"""Language modelling as a `Task`."""

import re
from itertools import takewhile
from typing import TYPE_CHECKING, Any, ClassVar

from recurra.errors import DataError
from recurra.modelfile import ModelFile
from recurra.tasks.base import Notify, Source, Task
from recurra.tasks.lm.settings import Settings
from recurra.tasks.options import TOP, Option, OptionTable
from recurra.text.terminal import plain, table

if TYPE_CHECKING:
    from recurra.tasks.lm.metrics import Evaluation
    from recurra.tasks.lm.model import LanguageModel, Prediction
    from recurra.training import Run


class LanguageTask(Task["LanguageModel"]):
    """The probability of the next word or character, from a network or from n-gram counts."""

    noun = "language"
    summary = "Learn a language model from plain text."
    data_help = "Plain text: files, or folders of .txt."

    settings = Settings
    prediction_options: ClassVar[OptionTable] = {
        "choices": Option(
            "Rank these fillers for the ___.",
            "A,B,C",
            parse=lambda choices: re.split("[,，]", choices),
            panel=TOP.panel,
        ),
        "top": TOP,
    }

    can_explain = can_export = can_generate = can_serve = True
    sample_text = "a cup of ___ please"

    def train(
        self, data: Source, valid: Source | None, settings: Settings, run: "Run", notify: Notify
    ) -> "LanguageModel":
        from recurra.tasks.lm import metrics, ngram, training
        from recurra.tasks.lm.data import encode, read_corpus, text_blocks
        from recurra.training import is_leader

        text = read_corpus(text_blocks(data, notify), settings.unit, settings.vocabulary, notify)
        held = encode(text_blocks(valid, notify), text.vocabulary) if valid else None
        if held is not None and not len(held):
            raise DataError("Expected text to validate on, but it is empty. Leave out --valid.")
        if run.progress:
            notify(text.describe())
        if settings.ngram is None:
            return training.train(text, held, settings, run, notify)
        description, tensors = ngram.fit(text.ids, len(text.vocabulary), settings.ngram)
        stored = {"vocabulary": text.vocabulary.to_json(), "ngram": description}
        model = self.load(ModelFile(self.name, stored, tensors))
        if run.output and is_leader():
            model.save(run.output)
        if held is not None and run.progress:
            loss = -float(model.scorer.read(model.scorer.start(), held)[0].mean(dtype=float))
            notify(f"valid loss {loss:.2f}  perplexity {metrics.perplexity(loss):.2f}")
        return model

    def load(self, file: ModelFile) -> "LanguageModel":
        from recurra.tasks.lm.model import LanguageModel

        return LanguageModel(file)

    def evaluate(self, model: "LanguageModel", data: Source, notify: Notify) -> "Evaluation":
        from recurra.tasks.lm import metrics
        from recurra.tasks.lm.data import text_blocks

        return metrics.evaluate(model.scorer, model.vocabulary, text_blocks(data, notify))

    def format_prediction(self, prediction: "Prediction") -> list[str]:
        rows = [
            [_visible(filler.text) + " (unknown)" * filler.unknown, f"{filler.probability:.3f}"]
            for filler in prediction.ranking
        ]
        details = table(rows[0], rows[1:])
        if prediction.unknown:
            details.append(
                f"unknown in the text: {plain(' '.join(map(_visible, prediction.unknown)))}"
            )
        return [plain(prediction.text), *(f"  {line}" for line in details)]

    def format_scores(self, scores: "Evaluation") -> list[str]:
        rows = [
            ["loss, in nats a token", f"{scores.loss:.4f}"],
            [
                "words and line ends" if scores.unit == "word" else "characters",
                f"{scores.tokens:,}",
            ],
            ["unknown", f"{scores.unknown_rate:.2f}%"],
        ]
        if scores.marked_rate:
            rows.append(["written as <unk>", f"{scores.marked_rate:.2f}%"])
        return table(["perplexity", f"{scores.perplexity:.2f}"], rows)

    def explain(self, model: "LanguageModel", text: str, **options: Any) -> dict[str, Any]:
        from recurra.tasks.lm.explain import describe

        return {"view": "guesses", **describe(model, text, options.get("choices"))}

    def prediction_type(self) -> type:
        from recurra.tasks.lm.model import Prediction

        return Prediction

    def warm_up(self, model: "LanguageModel") -> None:
        model.predict(["hello ___", "___"])

    def examples(self, model: "LanguageModel") -> list[str]:
        """The starts of lines that the model writes, each with a blank at its end."""
        length, space = (5, " ") if model.vocabulary.tokenizer.unit == "word" else (12, "")
        drawn = (model.generate(length=length, top_k=20, seed=seed) for seed in range(8))
        lines = (list(takewhile(lambda token: token != "\n", tokens)) for tokens in drawn)
        starts = dict.fromkeys("".join(line[:-1]) for line in lines)
        return [f"{start}{space}___" for start in starts if start.strip() and "_" not in start][:4]


def _visible(token: str) -> str:
    return {"\n": "(line end)", " ": "(space)"}.get(token, token if token.strip() else ascii(token))

"""A small model of every kind, each with a function that makes any such model predict."""

from importlib import import_module

from support.exports import rich_model

KINDS = ["slots", "lm", "ngram", "ocr", "speech", "translate", "tree"]

_SENTENCES = ["fly to New York at 12:30 on may 3rd", "从北京到上海", "cancel ab-12 oslos", "", "?"]


def model_and_use(kind, folder):
    if kind == "slots":
        return rich_model(), lambda m: m.predict(_SENTENCES, tokens=True, now="2024-05-01T10:00")
    data = import_module(f"support.{'lm' if kind == 'ngram' else kind}_data")
    model = data.trained(3) if kind == "ngram" else data.trained()
    if kind == "translate":
        return model, lambda m: m.predict([data.unseen()[0][0]], beam=2)
    if kind == "tree":
        return model, lambda m: m.predict(data.trees(3), top=2)
    if kind in ("ocr", "speech"):
        data.write_data(folder, 1)
        samples = list(folder.glob("0.*"))
        return model, lambda m: m.predict(samples)
    return model, _continue


def _continue(model):
    "".join(model.generate("Ann", length=5, seed=0))
    return model.predict(["Ann grew ___ in Spain", "Eve grew"], top=1)

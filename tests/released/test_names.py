"""The Python names that the user docs show stay where they are shown."""

import inspect
from functools import reduce
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from released.answers import FOLDER, INPUTS, MODELS

import recurra
from recurra import modelfile
from recurra.explain import page
from recurra.tasks.slots.data import check, convert, from_dicts, read

ROOMS = FOLDER.parents[1] / "examples" / "rooms"
NAMES = {
    "recurra": "RecurraError cross_validate evaluate load modelfile nn train",
    "recurra.explain": "page policy",
    "recurra.export": "to_int8 to_onnx",
    "recurra.graph": """cell exp layer_norm log maximum mean minimum relu row_sum sigmoid softplus
        sqrt tanh where""",
    "recurra.modelfile": "ModelFile check_writable read replacing write",
    "recurra.nn": "Attentive CRF GRU LSTM RNN Recurrent Recursive accelerate from_keras",
    "recurra.serve": "Options create_app",
    "recurra.tasks.slots.data": "check convert from_dicts read",
    "recurra.training": "Options train",
}
# The docs name these without a module. Each is pinned in the public package that exports it.
ERRORS = [
    "recurra.explain:ExplainError",
    "recurra.graph:CellError",
    "recurra.modelfile:ModelFileError",
    "recurra.tasks.slots.data:DataError",
]
KEYWORDS = {
    "recurra:train": "task data output valid device resume progress",
    "recurra:evaluate": "model data against",
    "recurra:cross_validate": "task data folds",
    "recurra.export:to_onnx": "path lengths state",
    "recurra.export:to_int8": "model path",
    "recurra.graph:cell": "state init",
    "recurra.graph:layer_norm": "epsilon",
    "recurra.nn:Recurrent": """cell input_size hidden_size num_layers bidirectional batch_first
        device dtype dropout recurrent_dropout sizes""",
    "recurra.nn:Recurrent.forward": "lengths",
    "recurra.nn:Attentive": """input_size hidden_size memory_size batch_first recurrent_dropout
        sizes device dtype""",
    "recurra.nn:Attentive.forward": "lengths memory_lengths",
    "recurra.nn:Recursive": "cell input_size hidden_size num_layers dropout sizes device dtype",
    "recurra.nn:CRF": "num_tags",
    "recurra.serve:Options": "token",
}
PREDICTIONS = [
    (
        "slots-full",
        "fly from Oslo to Paris tomorrow",
        """text intent confidence in_scope ranking.0.intent ranking.0.confidence tokens
        slots.0.slot slots.0.start slots.0.end slots.0.text slots.0.value slots.0.confidence
        slots.0.role slots.0.group""",
    ),
    ("lm-ngram", "Ann grew", "text unknown ranking.0.text ranking.0.probability ranking.0.unknown"),
    ("ocr", INPUTS / "digits.png", "text confidence path"),
    ("speech", INPUTS / "up.wav", "text confidence path"),
    ("translate", "I buy two cats at home.", "text translation confidence"),
    (
        "tree",
        "(not good)",
        """text words label confidence nodes.0.parent nodes.0.start nodes.0.end nodes.0.label
        nodes.0.confidence nodes.0.given nodes.0.ranking""",
    ),
]
SENTENCES = [
    {"text": text, "intent": intent, "slots": [{"slot": "day", "start": 0, "end": 6}]}
    for text, intent in [
        ("Monday we leave", "go"),
        ("Friday we leave", "go"),
        ("Sunday we stay", "stay"),
        ("Monday we stay", "stay"),
    ]
]
EVALUATIONS = [
    (
        "slots-full",
        SENTENCES,
        "slot_f1 intent_accuracy sentence_accuracy seen_values unseen_values out_of_scope",
    ),
    ("lm-ngram", "Ann grew up\n", "perplexity loss tokens unknown_rate marked_rate"),
    (
        "ocr",
        [(INPUTS / "digits.png", "2347")],
        "cer wer sentence_accuracy samples characters words",
    ),
    ("translate", [("I buy.", "我买。")], "bleu signature chrf length_ratio sentences"),
    ("tree", ["(neg (none not) (pos good))"], "root_accuracy node_accuracy trees nodes labels"),
]

# So little data draws notices, which are not what is tested here.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stored(name):
    return recurra.load(MODELS / f"{name}.format-1.recurra")


def missing(value, paths):
    """Those of the attributes, written as `slots.0.text`, that the value lacks."""

    def step(value, name):
        return value[int(name)] if name.isdigit() else getattr(value, name)

    lacking = []
    for path in paths.split():
        try:
            reduce(step, path.split("."), value)
        except AttributeError:
            lacking.append(path)
    return lacking


def missing_keywords(function, names):
    parameters = inspect.signature(function).parameters.values()
    named = {each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY}
    return set(names.split()) - named


@pytest.mark.parametrize("module", NAMES)
def test_a_module_keeps_its_names(module):
    imported = __import__(module, fromlist=NAMES[module].split())
    assert missing(imported, NAMES[module]) == []


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_keeps_its_place(name):
    assert issubclass(resolve_name(name), recurra.RecurraError)


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_function_keeps_its_keywords(name):
    assert missing_keywords(resolve_name(name), KEYWORDS[name]) == set()


@pytest.mark.parametrize(("name", "given", "fields"), PREDICTIONS, ids=[p[0] for p in PREDICTIONS])
def test_a_prediction_keeps_its_fields(name, given, fields):
    assert missing(stored(name).predict(given), f"to_json {fields}") == []


@pytest.mark.parametrize(("name", "data", "fields"), EVALUATIONS, ids=[e[0] for e in EVALUATIONS])
def test_an_evaluation_keeps_its_fields(name, data, fields):
    assert missing(recurra.evaluate(stored(name), data), fields) == []


def test_models_keep_their_methods():
    assert missing(stored("slots-full"), "save with_scope_threshold") == []
    assert missing_keywords(stored("slots-full").predict, "text tokens now timezone") == set()
    assert missing_keywords(stored("lm-ngram").generate, "length temperature") == set()
    found = stored("translate").align("I buy two cats at home.")
    assert found.weights.shape == (len(found.target), len(found.source))
    assert "</html>" in page(stored("lm-ngram"), "Ann grew up")


def test_what_is_only_named_keeps_its_name():
    model = stored("slots-full")
    with pytest.raises(recurra.RecurraError) as raised:
        model.predict("a" * 20_001)
    assert raised.typename == "TextTooLongError"
    with pytest.warns(UserWarning, match="day") as notices:
        result = recurra.evaluate(model, SENTENCES)
    assert {notice.category.__name__ for notice in notices} == {"DataWarning"}
    assert type(result).__name__ == "Evaluation"


def test_training_takes_the_documented_settings(tmp_path):
    settings = {"cell": "gru", "layers": 1, "hidden": 4, "epochs": 1, "seed": 1, "one_way": True}
    settings |= {"learning_rate": 0.01, "kinds": {"day": "date"}, "scope_threshold": 0.1}
    run = {"valid": SENTENCES, "device": "cpu", "resume": False, "progress": False}
    recurra.train("slots", from_dicts(SENTENCES), tmp_path / "m.recurra", **run, **settings)
    assert recurra.load(tmp_path / "m.recurra").predict("Friday we stay").intent in ("go", "stay")
    pooled = recurra.cross_validate("slots", SENTENCES, 2, hidden=4, epochs=1)
    assert 0 <= pooled.intent_accuracy <= 100


def test_slot_data_keeps_its_options_and_fields(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("a,b,room\nbook Everest,book,Everest\n", "utf-8")
    columns = {"text_column": "a", "intent_column": "b", "slot_columns": ["room"], "sheet": None}
    data = read(table, lookups={"room": ROOMS / "rooms.txt"}, encoding="utf-8", **columns)
    (span,) = data.examples[0].slots
    assert (span.slot, span.start, span.end) == ("room", 5, 12)
    assert missing(data, "notices") == []
    assert missing(convert(data, "rasa"), "content losses") == []
    assert check([ROOMS / "rooms.csv"]).errors == []


def test_layers_keep_their_methods():
    nn = recurra.nn
    for layer in nn.Recurrent("gru", 2, 3), nn.LSTM(2, 3), nn.GRU(2, 3), nn.RNN(2, 3):
        assert missing(layer, "inspect last_path numpy") == []
    assert missing(nn.Recurrent("gru", 2, 3), "output_size ragged") == []
    assert missing(nn.Attentive("gru", 2, 3, 4), "ragged recurrent") == []
    assert missing(nn.Recursive("tree-lstm", 2, 3), "last_path") == []
    assert nn.CRF(num_tags=3).decode(torch.zeros(4, 3), [1, 3]).shape == (4,)
    light = nn.GRU(2, 3).numpy()
    assert type(light).__name__ == "NumpyLayer"
    assert missing(light, "export restore") == []
    assert missing(light.stream(), "reset step") == []


def test_a_model_file_keeps_its_methods(tmp_path):
    weights = {"output": np.zeros((2, 8), np.float32)}
    modelfile.write(tmp_path / "m.recurra", modelfile.ModelFile("demo", {"tags": ["no"]}, weights))
    file = modelfile.read(tmp_path / "m.recurra")
    assert file.setting("tags", list[str]) == ["no"]
    assert file.tensor("output", (2, None)).shape == (2, 8)
    assert isinstance(file.invalid("a reason"), modelfile.ModelFileError)

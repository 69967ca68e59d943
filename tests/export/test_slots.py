import json
import random
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra.export import ExportError, to_int8, to_onnx
from recurra.export.onnx import program
from support.exports import checked_session, rich_model
from support.programs import interpreted, onnx_inputs
from support.slot_models import ROOT, booking_model, example, train, travel

EXAMPLE = ROOT / "examples" / "onnx_slots.py"
Tagger = runpy.run_path(EXAMPLE)["Tagger"]

TEXTS = [
    "Arrive TAIPEI on November 2nd!",
    "fly to New York City at 12:30, or -4, (.5) 1,500.25 and 3/4",
    "leave rio de janeiro on may 3rd",
    "",
    " \u200b\n",
    "?!",
    "🚕 to Bern 👩‍👩‍👧 🇳🇴 1️⃣ 12️⃣ 1.2️⃣",
    "订2张iPhone 15从北京到哈尔滨的票，零下−4度",
    "İzmir'den Bursa’ya, Straße nach Ulm, ＯＳＬＯ x² ❶ ١٢",
    "oslos cafe\u0301s Cafés ´ \ud800",
    "cancel AB-123 xy-98765ab-1",
    "fly to " + "o" * 101,
    "fly to oslo, not to bern, sorry I mean lima at 50% by C# or .NET",
    "不去北京了，從臺北到上海 NO",
    "leave oslo, no, leave bern on friday, not monday",
    "mail Jo.Ng+x@mail.example.org, or ring (415) 555-0134 或者一三八零零一三八零零零",
]


def assert_example_agrees(model, path, texts=TEXTS, asked=()):
    to_onnx(model, path)
    checked_session(path)
    tagger = Tagger(path)
    for expected in model.predict(texts, asked=asked):
        found = tagger.predict(expected.text, asked)
        assert found["intent"] == expected.intent
        assert found["confidence"] == pytest.approx(expected.confidence, abs=1e-4)
        assert len(found["slots"]) == len(expected.slots)
        for slot, wanted in zip(found["slots"], expected.slots, strict=True):
            assert slot == pytest.approx({key: getattr(wanted, key) for key in slot}, abs=1e-4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def rich_export(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "rich.onnx"
    to_onnx(rich_model(), path)
    return path


def test_the_example_agrees_with_the_predictor_on_hard_texts(path):
    long = "leave new york on may 3rd " * 500
    assert_example_agrees(rich_model(), path, [*TEXTS, long])
    assert len(rich_model().predict(long).slots) > 100


def test_the_example_takes_a_question_as_the_predictor_does(path):
    asked = [str(label) for label in rich_model().labels[-2:]]
    assert_example_agrees(rich_model(), path, [*TEXTS, "oslo", "ab-123 please"], asked)
    assert Tagger(path).predict("oslo", asked) != Tagger(path).predict("oslo")


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_example_reads_corrections_as_the_predictor_does(language, path):
    parts = {
        "en": "to Lima|from Bern|Quito|Friday|on Monday|, not|, no,|or|(not|)|, sorry, I mean"
        "|I don't want to fly|instead of",
        "zh": "去成都|从北京|西安|明天|后天|，不对，|，|不|不是|和|了|，改成",
    }[language].split("|")
    draw, gap = random.Random(0), " " * (language == "en")
    texts = [gap.join(draw.choices(parts, k=draw.randint(3, 7))) for _ in range(150)]
    assert_example_agrees(booking_model(language), path, texts)


def test_the_metadata_gives_the_predictors_inputs_for_any_text(rich_export):
    model, tagger, draw = rich_model(), Tagger(rich_export), random.Random(0)
    parts = [*"0179٣²-−–.,:/'( )\t!?~_’İıßoOé北京上海々あ한ก้🎉\u0301\u200d\u20e3\ufe0f\x00\x1c"]
    parts += [
        "new york ",
        "city",
        " rio de janeiro",
        "ab-",
        "oslo",
        "s",
        "123",
        "@",
        "@ab.org",
        "四五六七",
    ]
    parts += ["%", "c", "#", "臺", "NO"]
    for text in [
        *TEXTS,
        *("".join(draw.choices(parts, k=draw.randint(1, 12))) for _ in range(1500)),
    ]:
        reading, tokens = model.read(text), list(tagger.tokens(text))
        assert tokens == list(zip(*reading.tokens, strict=True)), text
        features, (terms,) = (interpreted(model, text, name) for name in ("features", "terms"))
        assert [*map(sorted, tagger.features(text, tokens))] == [*map(sorted, features)], text
        assert tagger.terms(reading.tokens.words) == terms
        for word in reading.tokens.words:
            assert tuple(tagger.pieces(word)) == model.vectors.numbers(word)
    assert len(tagger.pieces("cafés")) == 2


def test_a_batch_gives_what_its_sentences_give_alone(rich_export):
    session, model = checked_session(rich_export), rich_model()
    names = ["intents", "slots", "confidences"]
    inputs = onnx_inputs(model, TEXTS)
    intents, spans, confidences = session.run(names, inputs)
    for number, text in enumerate(TEXTS):
        alone, own = session.run(names, onnx_inputs(model, [text])), spans[:, 0] == number
        np.testing.assert_allclose(intents[number], alone[0][0], atol=1e-5)
        np.testing.assert_array_equal(spans[own, 1:], alone[1][:, 1:])
        np.testing.assert_allclose(confidences[own], alone[2], atol=1e-5)
    nothing = session.run(None, {name: array[:0] for name, array in inputs.items()})
    assert list(map(len, nothing)) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        ([record | {"intent": "only"} for record in travel()], {}),
        ([record | {"slots": []} for record in travel()], {}),
        ([record | {"intent": None} for record in travel()], {}),
        ([example("hi", "greet"), example("to [oslo](to)", "go"), example("bye", "bye")], {}),
        (travel(), {"cell": "none"}),
        (travel(), {"cell": "jordan", "one_way": True}),
    ],
    ids=["one intent", "no slots", "no intents", "three examples", "none", "one way"],
)
def test_every_kind_of_model_exports_both_ways(data, settings, path, tmp_path):
    model = train(data, **settings | {"hidden": 16, "epochs": 2})
    assert_example_agrees(model, path)
    to_int8(model, tmp_path / "small.recurra")
    size = path.stat().st_size
    # ONNX has the rounded weights, but multiplies in float32.
    small = recurra.load(tmp_path / "small.recurra")
    widened = replace(small.file, settings=small.file.settings | {"products": "float32"})
    assert_example_agrees(type(small)(widened), path)
    assert path.stat().st_size < 0.75 * size


def test_a_released_model_with_roles(path):
    model = recurra.load(ROOT / "tests" / "released" / "first" / "format-1.recurra")
    assert any(label.role for label in model.labels)
    assert_example_agrees(model, path)


def test_a_wrong_export_fails_its_check(path, monkeypatch):
    def turned(transitions, start, end):
        return right(transitions, start + 30 * (np.arange(len(start)) == 1), end)

    right = program.Moves
    to_onnx(rich_model(), path.with_name("right.onnx"))
    monkeypatch.setattr(program, "Moves", turned)
    with pytest.raises(ExportError, match=r"nothing was written: on sentences .* other slots"):
        to_onnx(rich_model(), path)
    assert not path.exists()


def test_exporting_needs_no_pytorch_and_the_example_no_recurra(path, tmp_path):
    rich_model().save(tmp_path / "m.recurra")
    script = """
import runpy, sys
sys.modules["torch"] = None
import recurra, recurra.export
model, *sys.argv = sys.argv[1:]
recurra.export.to_onnx(recurra.load(model), sys.argv[1])
sys.modules.update({name: None for name in sys.modules if name.startswith("recurra")})
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    command = [sys.executable, "-c", script, tmp_path / "m.recurra", EXAMPLE, path, "fly to oslo"]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert (found["intent"], found["slots"][0]["text"]) == ("book", "oslo")

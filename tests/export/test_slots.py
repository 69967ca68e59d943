import json
import random
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch

import recurra
from recurra.export import ExportError, to_int8, to_onnx
from recurra.export.onnx import program
from recurra.export.onnx.program import slot_inputs
from recurra.tasks.slots.augmentation import Encoded
from recurra.tasks.slots.network import Batch
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.training import SlotTask
from support.exports import checked_session, rich_data, rich_model, write_vectors
from support.slot_models import ROOT, example, train, travel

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
]


def assert_example_agrees(model, path, texts=TEXTS):
    to_onnx(model, path)
    checked_session(path)
    tagger = Tagger(path)
    for expected in model.predict(texts):
        found = tagger.predict(expected.text)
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


@pytest.mark.parametrize("cell", ["lstm", "jordan", "none"])
def test_the_network_the_predictor_and_the_export_give_the_same_scores(cell, path, tmp_path):
    vectors = write_vectors(tmp_path / "vectors.txt", 8)
    task = SlotTask(rich_data(), (), Settings(cell=cell, hidden=8, layers=2, vectors=vectors))
    network, rng = task.network.eval().requires_grad_(False), torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.normal_(std=0.3, generator=rng)
    model = task.model()
    texts = [text for text in TEXTS if model.read(text).words]
    readings = [model.read(text) for text in texts]

    sentences = [Encoded(words=r.words, rows=r.rows, tags=[], intent=None) for r in readings]
    batch = Batch.of(sentences, task.vectors)
    tags, intents = network(network.embed(batch), batch)
    margins = np.array([model.scorer.bag.scores(reading.words) for reading in readings])
    intents = (intents + torch.from_numpy(margins)).softmax(1)
    tags += (intents @ network.intent_tags)[batch.owners]

    predicted = model.scorer([r.words for r in readings], [row for r in readings for row in r.rows])
    to_onnx(model, path)
    chances, scores = checked_session(path).run(["intents", "scores"], slot_inputs(model, texts))
    real = np.arange(scores.shape[1]) < batch.lengths.numpy()[:, None]
    for actual in (predicted.tags, scores[real]):
        np.testing.assert_allclose(actual, tags, atol=1e-5 * tags.abs().max().item())
    for actual in (predicted.intents[:, 0], chances):
        np.testing.assert_allclose(actual, intents, atol=1e-5)
    assert not scores[~real].any()


def test_the_example_agrees_with_the_predictor_on_hard_texts(path):
    long = "leave new york on may 3rd " * 500
    assert_example_agrees(rich_model(), path, [*TEXTS, long])
    assert len(rich_model().predict(long).slots) > 100


def test_the_metadata_gives_the_predictors_inputs_for_any_text(rich_export):
    model, tagger, draw = rich_model(), Tagger(rich_export), random.Random(0)
    parts = [*"0179٣²-−–.,:/'( )\t!?~_’İıßoOé北京上海々あ한ก้🎉\u0301\u200d\u20e3\ufe0f\x00\x1c"]
    parts += ["new york ", "city", " rio de janeiro", "ab-", "oslo", "s", "123"]
    for text in [
        *TEXTS,
        *("".join(draw.choices(parts, k=draw.randint(1, 12))) for _ in range(3000)),
    ]:
        reading, tokens = model.read(text), list(tagger.tokens(text))
        assert tokens == list(map(tuple, reading.tokens)), text
        assert [*map(sorted, tagger.features(text, tokens))] == [*map(sorted, reading.rows)], text
        assert sorted(tagger.terms(reading.words)) == sorted(
            model.scorer.bag.numbers(reading.words)
        )
        for word in reading.words:
            assert tagger.pieces(word) == model.scorer.vectors.numbers(word)
    assert len(tagger.pieces("cafés")) == 2


def test_a_batch_gives_what_its_sentences_give_alone(rich_export):
    session, model = checked_session(rich_export), rich_model()
    names = ["intents", "slots", "confidences"]
    inputs = slot_inputs(model, TEXTS)
    intents, spans, confidences = session.run(names, inputs)
    for number, text in enumerate(TEXTS):
        alone, own = session.run(names, slot_inputs(model, [text])), spans[:, 0] == number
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
    assert_example_agrees(recurra.load(tmp_path / "small.recurra"), path)
    assert path.stat().st_size < 0.75 * size


def test_a_released_model_with_roles(path):
    model = recurra.load(ROOT / "tests" / "released" / "first" / "format-1.recurra")
    assert any(label.role for label in model.labels)
    assert_example_agrees(model, path)


def test_a_wrong_export_fails_its_check(path, monkeypatch):
    def turned(model):
        moves = right(model)
        return moves._replace(start=moves.start + 30 * (np.arange(len(moves.start)) == 1))

    right = program.slot_moves
    to_onnx(rich_model(), path.with_name("right.onnx"))
    monkeypatch.setattr(program, "slot_moves", turned)
    with pytest.raises(ExportError, match=r"nothing was written: on the text .* other slots"):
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

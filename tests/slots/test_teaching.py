"""Learning from a teacher and from unlabelled text. Nothing is downloaded."""

import json
import shutil
import signal
import subprocess
import sys
from copy import copy
from itertools import product
from random import Random

import numpy as np
import pytest

from recurra.cli import main
from recurra.errors import RecurraError
from recurra.export import to_int8, to_onnx
from recurra.modelfile.hashing import key_of
from recurra.program.interpreter import interpret
from recurra.program.words import from_tags, to_tags
from recurra.tasks.slots import scope, training
from recurra.tasks.slots.corpus import Corpus
from recurra.tasks.slots.data import from_dicts
from recurra.tasks.slots.features import terms
from recurra.tasks.slots.teaching import lessons, teacher
from recurra.tasks.slots.teaching.encoder import Encoder
from recurra.tasks.slots.teaching.pseudo_labels import familiarity, is_chatter
from recurra.tasks.slots.teaching.synthesis import make_up
from support.exports import checked_session
from support.gpus import ON_GPU
from support.programs import given, onnx_inputs
from support.slot_models import CITIES, example, found, train, travel
from support.teachers import write_teacher

LOGS = [
    *(f"{start} {city}" for start, city in product(["fly to", "weather in"], ["rome", "paris"])),
    *(f"please fly to {city}" for city in CITIES),
    *(f"weather in {city} please" for city in CITIES),
    "fly to zanzibarro",
    "fly to zanzibarro!",
    "fly to oslo 415-555-0134",
    "fly to bern 415-555-0134",
    "fly to lima ann@fernlea.example",
    "fly to perth ann@fernlea.example",
]
CHATTER = [f"{a} {b}" for a, b in product(["my aunt bakes", "we adore"], ["scones", "muffins"])]


@pytest.fixture(scope="module", autouse=True)
def brief_lessons():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lessons, "_MADE_UP", 128)
        patch.setattr(teacher, "_READINGS", 110)
        patch.setattr(teacher, "_RATE", 0.02)  # The encoder has everything to learn.
        patch.setattr(scope, "_sorted_stock", lambda _: scope.Stock([], []))  # a second a model
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_teacher(tmp_path_factory.mktemp("teacher"))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "logs.txt"
    path.write_text("\n".join([*LOGS, *CHATTER]))
    return path


@pytest.fixture(scope="module")
def taught(folder, logs):
    return train(travel(), teacher=folder, unlabelled=logs, epochs=10)


def assert_reads_travel(model):
    trip, weather = model.predict(["fly to cairo", "weather in quito"])
    assert (trip.intent, found(trip), trip.in_scope) == ("book", [("to", "cairo")], True)
    assert (weather.intent, found(weather)) == ("weather", [("place", "quito")])


def test_a_taught_model_is_an_ordinary_file(taught, tmp_path):
    assert_reads_travel(taught)
    taught.save(tmp_path / "a.recurra")
    to_int8(taught, tmp_path / "small.recurra")
    script = (
        "import recurra, sys; print(recurra.load(sys.argv[1]).predict('fly to cairo').intent,"
        "{'torch', 'transformers'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "small.recurra"]
    assert subprocess.check_output(command, text=True) == "book set()\n"


def test_every_back_end_gives_the_cosines_to_the_centroids(taught, tmp_path):
    texts, model = ["fly to rome", "?", "weather in new york please"], copy(taught)
    readings = list(map(model.read, texts))
    sums = np.array([model.vectors.lookup(each.tokens.words).sum(0) for each in readings])
    directions = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)
    model.exported = ["cosines"]
    to_onnx(model, tmp_path / "a.onnx")
    session, inputs = checked_session(tmp_path / "a.onnx"), onnx_inputs(model, texts)
    for cosines in (
        model.function(["cosines"])(*model.arguments(readings))[0],
        [interpret(model.program, given(model, text), ["cosines"])["cosines"][0] for text in texts],
        session.run(["cosines"], {i.name: inputs[i.name] for i in session.get_inputs()})[0],
    ):
        np.testing.assert_allclose(cosines, directions @ model.file.tensors["centroids"], atol=1e-5)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
def test_a_teacher_on_a_gpu(device, folder, logs):
    assert_reads_travel(train(travel(), teacher=folder, unlabelled=logs, epochs=10, device=device))


def test_a_model_teaches_itself_from_logs_but_not_from_their_chatter(logs):
    # Examples that vary leave room for a new word.
    words = "now soon today quickly again then first instead maybe also"
    varied = [example(f"fly to [oslo](to) {word}", "book") for word in words.split()]
    model = train([*travel(), *varied], unlabelled=logs, epochs=8)
    assert_reads_travel(model)
    assert "please" in model.vocabulary
    assert "scones" not in model.vocabulary
    assert not any(each.in_scope for each in model.predict(CHATTER))


def test_chatter_teaches_the_detector_what_to_turn_away(monkeypatch):
    corpus = Corpus(from_dicts(travel()), whole_sentence=True)
    stock = scope.Stock([], [["play", "jazz"], ["call", "mum"]], 2)
    chatter = [terms(corpus.phrase(line).words) for line in CHATTER]
    before, after = (
        scope._detector(corpus.sentences, each, [])[0].margins([terms(["scones"])]).item()
        for each in (stock, stock._replace(logged=chatter))
    )
    assert after < before - 0.1
    monkeypatch.setattr(scope, "_sorted_stock", lambda _: stock)
    lines = list(map(corpus.phrase, ["play some jazz", "i would like to fly to tokyo or to rome"]))
    assert scope.look_foreign(corpus.sentences, lines) == [True, False]


def test_the_logs_leave_no_text_and_what_one_line_has_leaves_no_hash(taught, tmp_path):
    taught.save(tmp_path / "a.recurra")
    content = (tmp_path / "a.recurra").read_bytes()
    assert not [w for w in ("please", "zanzibarro", "fernlea", "0134") if w.encode() in content]
    tensors = taught.file.tensors.values()
    keys = {key for each in tensors if each.dtype == np.uint64 for key in each.tolist()}
    assert key_of("please") in keys
    assert keys.isdisjoint(map(key_of, ["zanzibarro", "to zanzibarro", "zanz-", "0134", "fernlea"]))


@pytest.mark.parametrize("stopped", [teacher.Teacher, training.SlotObjective])
def test_a_stopped_run_ends_as_a_whole_one_does(stopped, taught, folder, logs, tmp_path):
    loss, steps = stopped.loss, []

    def interrupting(self, batch, step):
        steps.append(step.number)
        if len(steps) == 5:
            signal.raise_signal(signal.SIGINT)
        return loss(self, batch, step)

    settings = {"teacher": folder, "unlabelled": logs, "epochs": 10, "output": tmp_path / "a"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopped, "loss", interrupting)
        with pytest.raises(KeyboardInterrupt):
            train(travel(), **settings)
        assert not any(b"zanzibarro" in path.read_bytes() for path in tmp_path.iterdir())
        if stopped is training.SlotObjective:
            patch.setattr(teacher.Teacher, "loss", None)  # The teacher has finished.
        model = train(travel(), resume=True, **settings)
    assert steps[4:6] == [4, 5]
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    for name, tensor in taught.file.tensors.items():
        np.testing.assert_array_equal(model.file.tensors[name], tensor, name)


def test_the_command_cross_validates_with_a_teacher_in_little_time(folder, logs, tmp_path, capsys):
    data = tmp_path / "data.jsonl"
    data.write_text("\n".join(map(json.dumps, travel())))
    options = ["--teacher", folder, "--unlabelled", logs, "--minutes", "0.005", "--hidden", "32"]
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, ["eval", "slots", data, "--folds", "2", "--json", *options])))
    assert not exit.value.code
    assert json.loads(capsys.readouterr().out)["sentences"] == len(travel())


@pytest.mark.parametrize("left_out", ["intent", "slots"])
def test_data_with_only_slots_or_only_intents(left_out, folder, logs):
    data = [{key: each[key] for key in each if key != left_out} for each in travel()]
    answer = train(data, teacher=folder, unlabelled=logs, epochs=10).predict("fly to cairo")
    expected = ("book", []) if left_out == "slots" else (None, [("to", "cairo")])
    assert (answer.intent, found(answer)) == expected


def configured(**changes):
    def change(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "There is no folder"),
        (lambda f: (f / "config.json").unlink(), "with a config.json"),
        (lambda f: (f / "vocab.txt").unlink(), "Save its tokenizer"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "a pickle can run"),
        (lambda f: (f / "model.safetensors").write_text("cut"), "cannot be loaded as a teacher"),
        (configured(model_type="gpt2"), "its type is 'gpt2'"),
        (configured(model_type="own", auto_map={"AutoModel": "own.Model"}), "its type is 'own'"),
        (configured(num_hidden_layers=2), "the weights lack encoder.layer.1"),
    ],
)
def test_an_unsuitable_teacher_is_refused(spoil, message, folder, tmp_path):
    spoil(spoilt := shutil.copytree(folder, tmp_path / "copy"))
    with pytest.raises(RecurraError, match=message):
        train(travel(), teacher=spoilt)


def test_a_teacher_of_another_language_is_refused(folder):
    with pytest.raises(RecurraError, match="cannot read 100% of the examples' tokens"):
        train([example("去[北京](to)", "book")], teacher=folder)


def test_a_gated_teacher_says_to_log_in(monkeypatch):
    import huggingface_hub

    def refuse(*_):
        raise huggingface_hub.errors.GatedRepoError.__new__(huggingface_hub.errors.GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(RecurraError, match=r"is a gated model.*hf auth login"):
        train(travel(), teacher="someone/gated")


def test_made_up_sentences_are_new_and_have_the_teachers_words(folder):
    corpus = Corpus(from_dicts(travel()), whole_sentence=True)
    made = make_up(corpus, Encoder("tiny", folder), 200, Random(0))
    assert len(set(made)) == 200
    assert all(len(phrase.words) == len(phrase.marks) for phrase in made)
    assert {word for phrase in made for word in phrase.words} & {"madrid", "dublin", "vienna"}
    for sentence in corpus.sentences:
        assert from_tags(to_tags(sentence.spans, len(sentence.phrase.words))) == sentence.spans


@pytest.mark.parametrize("foreign", [0, 1500])
def test_the_line_for_chatter_follows_its_share(foreign):
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.normal(size=3000), rng.normal(-3, size=foreign)])
    chatter = is_chatter(familiarity(rng.normal(size=500), scores))
    assert chatter[:3000].mean() < (0.1 if foreign else 0.025)
    assert chatter[3000:].sum() >= 0.85 * foreign

"""Training, predicting, storing and the commands."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import recurra
from recurra.api import DataWarning
from recurra.cells import find
from recurra.cli import main
from recurra.errors import DataError
from recurra.modelfile import ModelFileError
from recurra.tasks.transcribe.augmentation import Jitter
from recurra.tasks.transcribe.ctc import frames_needed
from recurra.tasks.transcribe.features import HEIGHT, PackedBatch, Sample
from recurra.tasks.transcribe.model import Transcriber
from recurra.tasks.transcribe.network import Network, Shape
from recurra.tasks.transcribe.ocr import Ocr
from recurra.tasks.transcribe.speech import Speech
from support import ocr_data, speech_data

TASKS = {"ocr": ocr_data, "speech": speech_data}
TINY = {"hidden": 32, "layers": 1, "epochs": 1}


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    return exit.value.code, *capsys.readouterr()


def random_feature_maps(*widths):
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(width, HEIGHT), dtype=np.uint8) for width in widths]


@pytest.mark.parametrize("task", TASKS)
def test_new_samples_are_read(tmp_path, task):
    data = TASKS[task].write_data(tmp_path, 30, seed=1)
    scores = recurra.evaluate(TASKS[task].trained(), data)
    assert scores.samples == 30
    assert scores.cer <= 2


def test_models_of_single_words_read_several(tmp_path):
    ocr_data.render("427 é北3 7742").save(tmp_path / "a.png")
    assert ocr_data.trained().predict(tmp_path / "a.png").text == "427 é北3 7742"
    soundfile.write(tmp_path / "a.wav", speech_data.say("up 北京 off off up"), 8000)
    assert speech_data.trained().predict(tmp_path / "a.wav").text == "up 北京 off off up"


def test_unknown_letters_get_less_confidence(tmp_path):
    for text in "4273", "WQ%m":
        ocr_data.render(text).save(tmp_path / f"{text}.png")
    known, unknown = ocr_data.trained().predict([tmp_path / "4273.png", tmp_path / "WQ%m.png"])
    assert 0 < unknown.confidence < known.confidence <= 1


def test_scores_do_not_depend_on_the_batch():
    network = Network(find("lstm"), Shape(1, 32, True), 5)
    feature_maps = random_feature_maps(1, 40, 7, 104, 2, 301)
    packed = PackedBatch.of(feature_maps)
    network(packed)  # Batch norm then gives blank columns features that are not zero.
    with torch.no_grad():
        together = network.eval()(packed).split(packed.lengths)
        for feature_map, scores in zip(feature_maps, together, strict=True):
            torch.testing.assert_close(
                network(PackedBatch.of([feature_map])), scores, atol=1e-5, rtol=0
            )


def test_lists_threads_and_copies_agree(tmp_path):
    ocr_data.write_data(tmp_path, 70)
    ocr_data.render(" ").save(tmp_path / "3.png")
    model, paths = ocr_data.trained(), sorted(tmp_path.glob("*.png"))
    model.save(tmp_path / "m.recurra")
    found = model.predict(paths)
    assert [each.path for each in found] == list(map(str, paths))
    assert model.predict([]) == []
    for copy in recurra.load(tmp_path / "m.recurra"), pickle.loads(pickle.dumps(model)):
        assert copy.predict(paths) == found
    with ThreadPoolExecutor(4) as pool:
        for alone, batched in zip(pool.map(model.predict, paths), found, strict=True):
            assert alone == replace(batched, confidence=pytest.approx(batched.confidence, abs=1e-5))


@pytest.mark.parametrize("front_end", [Ocr(), Speech(8000), Speech(16000)])
def test_augmentation_keeps_every_text_and_room_for_it(front_end):
    texts = ["abc", "aabb", "a" * 11, "b"]
    samples = list(map(Sample, random_feature_maps(1, 13, 73, 1), texts))
    for seed in range(20):
        packed, varied = front_end.augment(samples, Jitter(np.random.default_rng(seed), 1), True)
        assert " ".join(varied).split() == texts
        assert all(frames_needed(t) <= n for t, n in zip(varied, packed.lengths, strict=True))
        assert packed.pixels.isfinite().all()
        assert not packed.pixels[~packed.inside].any()


@pytest.mark.parametrize("task", TASKS)
def test_the_seed_decides_the_weights(tmp_path, task):
    data = TASKS[task].write_data(tmp_path)
    options = [{}, {}, {"seed": 1}, {"augment": False}]
    models = [recurra.train(task, data, **TINY, **each) for each in options]
    first, *others = (model.file.tensors["scores.weight"] for model in models)
    assert [np.array_equal(first, other) for other in others] == [True, False, False]


def test_a_users_cell_is_stored_without_its_source(tmp_path):
    source = tmp_path / "cells.py"
    source.write_bytes((Path(__file__).parents[2] / "examples/my_cells.py").read_bytes())
    data, output = speech_data.write_data(tmp_path), tmp_path / "m.recurra"
    options = {"cell": f"{source}:mgu", "one_way": True, "open_vocabulary": True}
    model = recurra.train("speech", data, output, **options, **TINY)
    source.unlink()
    assert recurra.load(output).predict(tmp_path / "0.wav") == model.predict(tmp_path / "0.wav")
    assert (model.file.settings["words"], model.file.settings["bidirectional"]) == ([], False)


def test_samples_that_cannot_be_learnt_are_named_and_left_out(tmp_path):
    (data,) = ocr_data.write_data(tmp_path, 3)
    ocr_data.render(" ").save(tmp_path / "blank.png")
    with data.open("a") as file:
        file.write(f"0.png\t{'x' * 200}\nblank.png\ty\n1.png\t\n")
    with pytest.warns(DataWarning) as caught:
        model = recurra.train("ocr", data, **TINY)
    short, blank, empty = (str(warning.message) for warning in caught)
    assert short.startswith(f"{data}:4: {tmp_path / '0.png'}: is too short for its text")
    assert "blank.png: is too short for its text (it is blank)" in blank
    assert empty.endswith("1.png: has no text, so it is left out.")
    assert not {"x", "y"} & set(model.alphabet)
    with pytest.warns(DataWarning), pytest.raises(DataError, match="No sample is left to train"):
        recurra.train("ocr", [(tmp_path / "blank.png", "y")])


def test_holding_out_loses_no_character(tmp_path):
    ocr_data.write_data(tmp_path, 130)
    pairs = [(tmp_path / f"{number}.png", chr(0x4E00 + number)) for number in range(130)]
    assert len(recurra.train("ocr", pairs, **TINY).alphabet.strip()) == 130


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate": 10**9}, "'rate' should be 8000 or 16000"),
        ({"layers": 10**9}, "'layers' should be at most 16"),
        ({"hidden": 33}, "no cell for 128 inputs and 33 units"),
        ({"alphabet": "ab"}, "should be float32"),
        ({"alphabet": "aa"}, "a character twice"),
        ({"words": ["a" * 10**6]}, "too many or too long"),
        ({"bidirectional": 1}, "should be bool"),
    ],
)
def test_the_loader_checks_settings(changes, message):
    file = speech_data.trained().file
    with pytest.raises(ModelFileError, match=message):
        Transcriber(replace(file, settings=file.settings | changes))


@pytest.mark.parametrize("task", TASKS)
def test_the_commands(tmp_path, capsys, task):
    (data,), output = TASKS[task].write_data(tmp_path), tmp_path / "m.recurra"
    options = "-o", output, "--epochs", 1, "--hidden", 32, "--layers", 1, "--valid", data
    code, out, err = command(capsys, "train", task, data, *options)
    assert (code, out, recurra.load(output).task) == (0, "", task)
    assert "Kept epoch 1:  cer" in err

    TASKS[task].trained().save(output)
    name, text = data.read_text("utf-8").splitlines()[0].split("\t")
    sample, gone = tmp_path / name, tmp_path / "gone"
    assert command(capsys, "predict", output, sample)[1].split("\t")[:2] == [str(sample), text]
    code, out, err = command(capsys, "predict", output, gone, sample, "--json")
    failed, found = map(json.loads, out.splitlines())
    assert code == 1
    assert f"{gone}: cannot be read" in failed["error"]
    assert found == {"text": text, "confidence": pytest.approx(1, abs=0.5), "path": str(sample)}
    assert json.loads(command(capsys, "eval", output, data, "--json")[1])["wer"] == 0
    assert "error rate" in command(capsys, "eval", output, data)[1]

    sample.write_text("not a sample")
    code, _, err = command(capsys, "train", task, data, *options)
    assert code == 1
    assert f"{data}:1: {sample}: expected a" in err

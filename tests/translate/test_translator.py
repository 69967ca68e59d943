import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra.api import from_file
from recurra.cli import main
from recurra.errors import RecurraError
from recurra.modelfile import ModelFileError
from recurra.tasks.translate.settings import Settings
from recurra.tasks.translate.training import fit
from support.translate_data import pairs, trained, unseen, write_data

SOURCES, TARGETS = map(list, zip(*unseen(), strict=True))
OWN_CELL = """
from recurra.graph import cell, tanh

@cell(state={"h": 5})
def narrow(w, x, h):
    return tanh(w.h(x, h, size=5))
"""


def texts(predictions):
    return [prediction.translation for prediction in predictions]


def test_unseen_sentences_come_out_exactly_with_their_punctuation_and_spaces():
    found = texts(trained().predict(SOURCES))
    assert sum(map(str.__eq__, found, TARGETS)) >= 38


def test_a_sentence_is_translated_alike_alone_in_a_batch_and_on_threads():
    model, batch = trained(), [*SOURCES[:6], "", "We buy " * 12, " ", "🎉", SOURCES[0]]
    together = model.predict(batch)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(model.predict, batch))
    assert [each.text for each in together] == batch
    assert texts(alone) == texts(together)
    assert [p.confidence for p in alone] == pytest.approx([p.confidence for p in together], 1e-5)
    assert together[6].translation == together[8].translation == ""


def test_a_paragraph_is_translated_sentence_by_sentence():
    model, paragraph = trained(), " ".join(SOURCES)
    assert len(paragraph) > 1000
    assert model.predict(paragraph).translation == "".join(texts(model.predict(SOURCES)))
    found, whole = model.align(" ".join(SOURCES[:2])), model.predict(" ".join(SOURCES[:2]))
    assert "".join(found.target).replace("</s>", "") == found.translation == whole.translation
    assert found.weights.shape == (len(found.target), len(found.source))
    assert found.weights.sum(1) == pytest.approx(1)
    assert np.exp(np.log(found.probabilities).mean()) == pytest.approx(whole.confidence, 1e-5)


def test_a_model_of_paragraphs_reads_as_many_sentences_as_it_learnt_from():
    data = [(f"{a} {b}", "two") for a, b in zip(SOURCES[:4], SOURCES[4:8], strict=True)]
    model = recurra.train("translate", data, hidden=32, epochs=1)
    assert model.sources("We buy. I sell. You want.") == ["We buy. I sell.", "You want."]


def test_the_alignment_belongs_to_the_translation():
    found, prediction = trained().align(SOURCES[0]), trained().predict(SOURCES[0])
    assert "".join(found.source) == f" {SOURCES[0]}</s>"
    assert "".join(found.target) == f"{prediction.translation}</s>"
    assert found.weights.shape == (len(found.target), len(found.source))
    assert found.weights.sum(1) == pytest.approx(1)
    assert np.exp(np.log(found.probabilities).mean()) == pytest.approx(prediction.confidence, 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict("x" * 1001), "at most 1,000 characters"),
        (lambda model: model.predict([], beam=0), "beam must be a whole number from 1 to 64"),
        (lambda model: model.predict([3]), "a text as a str, but got int"),
        (lambda model: model.align(" "), "the text is empty"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(RecurraError, match=message):
        call(trained())


def test_a_saved_or_pickled_model_translates_the_same(tmp_path):
    trained().save(tmp_path / "m.recurra")
    for copy in (recurra.load(tmp_path / "m.recurra"), pickle.loads(pickle.dumps(trained()))):
        assert copy.predict(SOURCES[:3]) == trained().predict(SOURCES[:3])


@pytest.mark.parametrize(
    ("settings", "tensors", "message"),
    [
        ({"hidden": 10**9}, {}, "'hidden' should be at most"),
        ({"layers": 3}, {}, "is missing"),
        ({"hidden": 4096}, {}, "cannot be built"),
        ({"growth": 1e300}, {}, "'growth' should be at most"),
        ({"attention": "yes"}, {}, "'attention' should be bool"),
        ({}, {"source_units": np.zeros(0, np.uint8)}, "not a SentencePiece model"),
        ({}, {"target_units": np.arange(99, dtype=np.uint8)}, "not a SentencePiece model"),
        ({}, {"bias": np.zeros(3, np.float32)}, "'bias' should be"),
    ],
)
def test_a_damaged_file_is_refused(settings, tensors, message):
    file = trained().file
    with pytest.raises(ModelFileError, match=message):
        from_file(replace(file, settings=file.settings | settings, tensors=file.tensors | tensors))


def test_units_of_another_size_than_the_network_are_refused():
    file = trained().file
    with pytest.raises(ModelFileError, match="should be float32"):
        from_file(
            replace(file, tensors=file.tensors | {"target_units": file.tensors["source_units"]})
        )


def test_three_pairs_train_repeatably():
    first, second = (recurra.train("translate", pairs()[:3], hidden=32, epochs=9) for _ in "ab")
    assert all((first.file.tensors[name] == t).all() for name, t in second.file.tensors.items())


def test_a_model_of_ones_own_cell_needs_no_source(tmp_path):
    (source := tmp_path / "own.py").write_text(OWN_CELL)
    options = {"cell": f"{source}:narrow", "hidden": 7, "layers": 1, "one_way": True, "epochs": 1}
    model = recurra.train("translate", pairs()[:9], tmp_path / "m.recurra", **options)
    source.unlink()
    assert recurra.load(tmp_path / "m.recurra").predict("I buy") == model.predict("I buy")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cell": "none"}, "--no-attention"),
        ({"cell": "tree-lstm"}, "tree"),
        ({"dropout": 1.0}, "dropout must be"),
        ({"merges": -1}, "merges must be"),
        ({"epochs": 0}, "epochs must be"),
        ({"minutes": -1}, "minutes must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(RecurraError, match=message):
        recurra.train("translate", pairs()[:3], **settings)


def test_less_time_or_data_gives_a_smaller_network_and_fewer_passes_less_dropout():
    whole, hurried = (fit(Settings(minutes=minutes), 450_000, 2700) for minutes in (30, 2))
    small, huge = (fit(Settings(), units, 2700) for units in (5000, 50_000_000))
    assert small.shape.hidden < hurried.shape.hidden < whole.shape.hidden
    assert hurried.dropout < whole.dropout > huge.dropout
    assert huge.options.epochs < small.options.epochs


def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(command, *more):
        with pytest.raises(SystemExit) as exit:
            main([*command.split(), *more])
        return exit.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOMP_SPINCOUNT", "1000")
    monkeypatch.setattr("recurra.cli.train.keep_freed_memory", lambda: None)
    write_data(tmp_path)
    options = "--hidden 32 --layers 1 --epochs 1 --merges 0 --dropout 0.1 --no-attention"
    code, out, err = run(f"train translate orders.tsv -o plain.recurra {options}")
    assert (code, out) == (0, "")
    assert "Pairs: 152, and 8 to validate" in err
    assert "bleu" in err
    with pytest.raises(RecurraError, match="no alignment"):
        recurra.load("plain.recurra").align("I buy")

    trained().save("m.recurra")
    source, target = pairs()[0]
    assert run("predict m.recurra --beam 2", source, "", source)[1] == f"{target}\n\n{target}\n"
    assert run("predict m.recurra", "a" * 1001, source)[:2] == (1, f"\n{target}\n")
    answer = json.loads(run("predict m.recurra --json", source)[1])
    assert (answer["text"], answer["translation"]) == (source, target)
    scores = json.loads(run("eval m.recurra orders.tsv --json")[1])
    assert scores["bleu"] > 95
    assert scores["sentences"] == 160
    assert "tok:zh" in run("eval m.recurra orders.tsv")[1]

"""The guide's worked examples, its corpora, and that its tables are those of the scripts."""

import importlib
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from recurra.cli import main

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/guide.md").read_text("utf-8")


@pytest.fixture
def script(monkeypatch):
    """Imports one of the guide's scripts by its name."""
    monkeypatch.syspath_prepend(ROOT / "examples/guide")
    return importlib.import_module


def test_the_linear_elman_network_minds_the_order(script):
    def outputs(inputs):
        return script("worked").linear_elman(torch.tensor(inputs))[1].tolist()

    assert outputs([[1, 1], [1, 1], [2, 2]]) == [[4, 4], [12, 12], [32, 32]]
    assert outputs([[2, 2], [1, 1], [1, 1]]) == [[8, 8], [20, 20], [44, 44]]


@pytest.mark.parametrize("feedback", [0.45, 0.5, 0.55])
def test_its_gradient_is_a_power(script, feedback):
    expected = 2 * (2 * feedback) ** 200
    assert script("worked").sensitivity(feedback, 200) == pytest.approx(expected, rel=1e-4)


def test_one_lstm_cell_adds_shows_and_forgets(script):
    worked = script("worked")
    assert worked.LSTM_INPUTS == [[3, 1, 0], [4, 1, 0], [2, 0, 0], [1, 0, 1], [3, -1, 0]]
    values = worked.one_lstm_cell()
    assert np.round(values["c"], 2).tolist() == [3, 7, 7, 7, 0]
    assert np.round(values["h"], 2).tolist() == [0, 0, 0, 7, 0]


@pytest.mark.parametrize("corpus", ["canteen", "france"])
def test_test_sentences_are_unseen_balanced_and_of_the_stated_gap(script, corpus):
    grammar = script("corpora").GRAMMARS[corpus]
    seen = set(grammar.mixed(500, 200, seed=0))
    for gap in (grammar.least_gap, 10, 200):
        clozes = grammar.unseen(40, gap, 0, seen)
        assert len(set(clozes) - seen) == 40
        assert [cloze.answer for cloze in clozes] == grammar.answers * 10
        for cloze in clozes:
            cue = grammar.cues[grammar.answers.index(cloze.answer)]
            assert cloze.before[-gap - len(cue) : -gap] == cue


def test_the_cloze_experiment_runs(script, monkeypatch):
    cloze = script("cloze")
    for name, value in {"LINES": 160, "TESTS": 8, "EPOCHS": 1, "RATES": [0.01]}.items():
        monkeypatch.setattr(cloze, name, value)
    data = cloze.Data(script("corpora").GRAMMARS["france"])
    assert cloze.run_ngram(16, data)["accuracy"][4] == 100
    gradients = cloze.run_cell("lstm", "remembering", data, seed=0)["untrained"]
    assert gradients[1] > gradients[101] > gradients[201] > 0


def test_the_atis_experiment_runs(script, tmp_path):
    lines = (
        f'{{"text": "to {city}", "slots": [{{"slot": "city", "start": 3, "end": 7}}]}}\n'
        for city in ("Oslo", "Bern", "Rome", "Riga")
    )
    text = "".join(lines)
    for part in ("train", "valid", "test"):
        (tmp_path / f"{part}.jsonl").write_text(text)
    measured = script("atis").run(tmp_path, "elman/one-way", seed=0)
    assert [point["epoch"] for point in measured["valid"]] == [n / 2 for n in range(1, 13)]
    assert measured["test"]["slot F1"] == 100


def test_the_tables_are_what_the_scripts_print(script):
    for table in script("tables").TABLES:
        assert table() in GUIDE


def test_the_guide_shows_every_picture():
    shown = set(re.findall(r"\]\(guide/(.+?)\)", GUIDE))
    assert shown == {path.name for path in (ROOT / "docs/guide").iterdir()}


def test_the_equations_are_those_of_the_cells(capsys):
    for cell in ("elman", "lstm", "gru"):
        with pytest.raises(SystemExit):
            main(["cells", cell])
    printed = re.findall(r"^ +(\w\[t\] = .*)", capsys.readouterr().out, re.MULTILINE)
    shown = re.findall(r"^(\w\[t\] = .*?)(?:  .*)?$", GUIDE, re.MULTILINE)
    assert len(shown) == 11
    assert shown == printed


def test_every_network_has_the_three_seeds_that_the_guide_claims(script):
    read, cloze = script("results").read, script("cloze")
    groups = [read("atis", model=model) for model in script("atis").MODELS]
    for corpus, cell, start in itertools.product(cloze.GRAMMARS, cloze.CELLS, cloze.STARTS):
        groups.append(read("cloze", corpus=corpus, model=cell, start=start))
    for runs in groups:
        assert sorted(run["seed"] for run in runs) == [0, 1, 2]

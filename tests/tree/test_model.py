import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra.api import DataWarning
from recurra.errors import RecurraError
from recurra.graph import CellError
from recurra.modelfile import ModelFileError
from recurra.tasks.tree.model import TreeModel
from support.tree_data import deep_tree, trained, trees

TINY = {"hidden": 16, "epochs": 1}


def test_it_learns_negation_through_the_structure():
    scores = recurra.evaluate(trained(), trees(100, seed=1))
    assert scores.root_accuracy >= 95
    assert scores.node_accuracy >= 98


def test_a_prediction_labels_every_node():
    found = trained().predict("(none (none not) (pos good))", top=5)
    assert (found.label, found.words) == ("neg", ("not", "good"))
    assert [(n.parent, n.start, n.end, n.label, n.given) for n in found.nodes] == [
        (None, 0, 2, "neg", "none"),
        (0, 0, 1, "none", "none"),
        (0, 1, 2, "pos", "pos"),
    ]
    for node in found.nodes:
        assert node.ranking[0] == (node.label, node.confidence)
        assert sum(chance for _, chance in node.ranking) == pytest.approx(1, abs=1e-5)


def test_labels_case_and_neighbours_in_the_batch_change_nothing():
    alone = trained().predict("(neg (none not) (pos good))")
    texts = ["", "(NOT Good)", deep_tree(40), "  ", "not good"]
    found = trained().predict(texts)
    assert [prediction.text for prediction in found] == texts
    assert [prediction.label for prediction in found] == [None, "neg", "pos", None, "neg"]
    for same in (found[1], found[4]):
        assert same.confidence == pytest.approx(alone.confidence, abs=1e-5)


def test_scores_count_only_labelled_nodes_and_unknown_labels_as_wrong():
    with pytest.warns(DataWarning, match="1 of 3 nodes have a label that the model never learnt"):
        scores = recurra.evaluate(trained(), "(_ (none not) (_ (new the) (pos good)))")
    assert scores.root_accuracy is None
    assert scores.node_accuracy == pytest.approx(200 / 3)
    assert scores.to_json()["labels"]["none"] == {"precision": 50, "recall": 100, "count": 1}


def test_a_tree_5000_deep_trains_predicts_prints_and_pickles(tmp_path):
    deep, path = deep_tree(5000), tmp_path / "deep.recurra"
    path.touch()
    model = recurra.train("tree", [deep, "(neg bad)"], path, **TINY)
    found = pickle.loads(pickle.dumps(model)).predict(deep)
    assert found == pickle.loads(pickle.dumps(recurra.load(path).predict(deep)))
    assert json.loads(json.dumps(found.to_json()))["nodes"][-1]["parent"] == 9998


def test_an_unseen_word_is_known_by_its_vector(tmp_path):
    rows = {"good": 1, "fine": 1, "great": 1, "superb": 1, "bad": -1, "poor": -1, "dire": -1}
    path = tmp_path / "vectors.txt"
    path.write_text("".join(f"{word} {f'{n} ' * 8}\n" for word, n in rows.items()))
    data = ["(pos good)", "(pos fine)", "(pos great)", "(neg bad)", "(neg poor)"]
    with pytest.warns(DataWarning, match="cover 5 of the 5"):
        recurra.train("tree", data, tmp_path / "m.recurra", vectors=path, hidden=16)
    found = recurra.load(tmp_path / "m.recurra").predict(["Superb", "(dire)"])
    assert [(each.label, each.confidence > 0.8) for each in found] == [("pos", True), ("neg", True)]


def test_a_users_cell_is_stored_without_its_source(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text(
        "from recurra.graph import cell, tanh\n"
        "@cell(state={'y': 6})\n"
        "def mine(w, x, y, y_right):\n"
        "    return tanh(w.y(x, y, y_right))\n"
    )
    path = tmp_path / "m.recurra"
    model = recurra.train("tree", trees(20), path, cell=f"{source}:mine", layers=2, **TINY)
    source.unlink()
    assert recurra.load(path).predict("(not (the good))") == model.predict("(not (the good))")


def test_one_seed_gives_one_model():
    first, second = (recurra.train("tree", trees(20), **TINY).file.tensors for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_cells_of_the_other_kind_are_refused():
    with pytest.raises(CellError, match="expected a cell for trees, but 'gru'"):
        recurra.train("tree", trees(3), cell="gru")
    sentence = {"text": "lamp on", "intent": "on", "slots": []}
    with pytest.raises(CellError, match="expected a cell for sequences, but 'tree-lstm'"):
        recurra.train("slots", [sentence], cell="tree-lstm")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(pos good) (neg bad)", "expected one tree, but a second follows"),
        ("(pos (pos good)", "never closed"),
        ("(" * 2_000_001, "at most 2,000,000 characters"),
        (7, "as a string, but got a int"),
    ],
    ids=["two", "open", "long", "number"],
)
def test_what_is_not_one_tree(text, message):
    with pytest.raises(RecurraError, match=message):
        trained().predict(text)


@pytest.mark.parametrize(
    "change",
    [
        lambda settings: settings.update(hidden=10**9),
        lambda settings: settings.update(layers=10**9),
        lambda settings: settings.update(labels=["pos", "pos", "neg"]),
        lambda settings: settings["labels"].append("more"),
        lambda settings: settings["words"].pop(),
        lambda settings: next(iter(settings["cell"].values()))["inputs"].append(["more", 4]),
    ],
)
def test_a_file_that_does_not_fit_together_is_refused(change):
    settings = copy.deepcopy(trained().file.settings)
    change(settings)
    with pytest.raises(ModelFileError, match="cannot be used"):
        TreeModel(replace(trained().file, settings=settings))

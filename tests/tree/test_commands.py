import io
import json
import re

import pytest

from recurra.cli import main
from support.tree_data import deep_tree, trained, write_data


@pytest.fixture
def run(capsys, monkeypatch):
    def command(*arguments, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return stopped.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def model(tmp_path):
    trained().save(tmp_path / "m.recurra")
    return tmp_path / "m.recurra"


def test_train_and_eval(run, tmp_path):
    (data,), path = write_data(tmp_path), tmp_path / "m.recurra"
    code, _, err = run(
        "train", "tree", data, "--valid", data, "-o", path, "--hidden=16", "--epochs=2"
    )
    assert code == 0
    scores = json.loads(run("eval", path, data, "--json")[1])
    assert f"root {scores['root_accuracy']:.2f}  nodes {scores['node_accuracy']:.2f}\nWrote" in err
    assert re.match(r"root accuracy +[\d.]+ +60 trees\nnode accuracy", run("eval", path, data)[1])


def test_predict_prints_an_outline(run, model):
    _, out, _ = run("predict", model, "(not (the\x1b good))")
    assert re.sub(r" \(.*?\)", "", out).splitlines()[:4] == [
        "not the\\x1b good",
        "  neg",
        "    none  not",
        "    pos",
    ]


def test_standard_input_takes_deep_trees_and_trees_over_several_lines(run, model):
    lines = ["(neg", "  (none not)", "  (pos good)", ")", "(pos (pos good)", deep_tree(5000), "(a"]
    code, out, err = run("predict", model, "--json", stdin="\n".join(lines))
    several, unclosed, deep, last = map(json.loads, out.splitlines())
    assert (code, several["label"], len(deep["nodes"])) == (1, "neg", 10001)
    assert (unclosed["line"], last["line"]) == (5, 7)
    assert "line 5: a bracket of this tree is never closed" in err
    assert len(run("predict", model, deep_tree(5000))[1]) < 100 * 10001


def test_the_tree_cells_are_listed_with_their_equations(run):
    assert "\ntree-lstm     For trees" in run("cells")[1]
    assert run("cells", "recursive")[1].endswith(
        "h = tanh(W_h x + U_h h_left + V_h h_right + b_h)\n"
    )

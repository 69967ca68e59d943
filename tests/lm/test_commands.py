import io
import json

import pytest

from recurra.cli import main
from support.lm_data import trained, write_data
from support.slot_models import travel_model


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command in a folder that has `text.txt` and the model `m`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recurra.cli.limit_spinning", lambda: None)
    monkeypatch.setattr("recurra.cli.train.keep_freed_memory", lambda: None)
    write_data(tmp_path)
    trained().save("m")

    def run(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *more])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--unit char --cell gru --hidden 8 --layers 2 --epochs 1 --window 9", "set aside"),
        ("--ngram 3 --valid text.txt", "valid loss"),
    ],
)
def test_train_and_eval(run, options, said):
    code, out, err = run(f"train lm text.txt -o new {options}")
    assert (code, out) == (0, "")
    assert said in err
    scores = json.loads(run("eval new text.txt --json")[1])
    assert 1 < scores["perplexity"] < 30
    assert scores["unknown_rate"] == 0
    assert run("eval new text.txt")[1].split()[:2] == ["perplexity", f"{scores['perplexity']:.2f}"]


def test_predict(run):
    line = "Zoe grew up in ___ and so now speaks fluent French"
    ranking = json.loads(run("predict m --json --choices Spain,France,Peru", line)[1])["ranking"]
    assert [filler["text"] for filler in ranking] == ["France", "Spain", "Peru"]
    shown = run("predict m --top 1", line, "so now speaks fluent French")[1].splitlines()
    assert shown[1].split()[0] == "France"
    assert shown[2] == "  unknown in the text: Zoe"
    assert shown[4].startswith("  (line end)")


def test_generate_flushes_every_token(run, monkeypatch):
    seen = []

    class Terminal(io.StringIO):
        def flush(self):
            seen.append(self.getvalue())

    monkeypatch.setattr("sys.stdout", Terminal())
    assert run("generate m --length 2 --temperature 0", "Ann")[0] == 0
    assert seen == ["Ann", "Ann grew", "Ann grew up", "Ann grew up\n"]


def test_generate_shows_a_prompts_escapes_as_text(run):
    assert run("generate m --length 0", "a\x1b[2J\nb")[1] == "a\\x1b[2J\nb\n"


def test_generate_refuses_before_it_prints(run):
    assert run("generate m Ann --top-p 2")[:2] == (1, "")
    travel_model().save("slots")
    assert "Expected a language model" in run("generate slots")[2]
